"""The names and payloads that Temporal's histories hold. Histories outlive releases: add, never change."""

from dataclasses import dataclass
from typing import Any

PROPOSAL = "signoff.proposal"
SWEEP = "signoff.sweep"
DELIVERY = "signoff.delivery"
CHECK = "signoff.check"
SEND = "signoff.send"  # counts one signed message, and answers
MARKER = "signoff.marker"  # its id is this, a dot and the task queue
PROBE = "probe"
MESSAGE = "message"
LOOK_AGAIN = "look_again"  # unsigned, since it says nothing: the workflow only reads the ledger anew
STATUS = "status"

RECEIVE = "signoff.receive"
ERRAND = "signoff.errand"  # counts a message that needs the action's hooks
ABANDON = "signoff.abandon"
ADVANCE = "signoff.advance"
RESTART_LOST = "signoff.restart_lost"
RUN_CHECK = "signoff.run_check"
DELIVER = "signoff.deliver"
AWAIT_OUTCOME = "signoff.await_outcome"
AWAIT_APPROVAL = "signoff.await_approval"
TAKE_SIGNED = "signoff.take_signed"


@dataclass(frozen=True)
class Outcome:
    """How a proposal stands. Only `status == "succeeded"` means that the effect happened."""

    id: str
    status: str
    final: bool
    explanation: str
    digest: str | None = None
    result: Any = None
    superseded_by: str | None = None


@dataclass(frozen=True)
class Counted:
    outcome: Outcome
    permit: str | None = None  # as JSON, without its secret, if the message was the one claim


@dataclass(frozen=True)
class Job:
    """Work for an ordinary activity: `admit`, `execute` or `reconcile`."""

    proposal_id: str
    work: str
    task_queue: str


@dataclass(frozen=True)
class Standing:
    """The ledger's state of a proposal, as far as its workflow needs it."""

    outcome: Outcome
    version: int
    task_queue: str
    wake_at: float | None = None
    job: Job | None = None
    is_waiting: bool = False  # it is held, and will be woken by `LOOK_AGAIN`


@dataclass(frozen=True)
class Receipt:
    """What came of a message. `is_errand` says that it is valid, but needs the action's hooks."""

    standing: Standing | None
    is_errand: bool = False
    refusal: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Delivery:
    """One event, by its number in the ledger, for one receiver on one channel."""

    proposal_id: str
    event: int
    channel: str
    to: str
    only_updates: bool = False  # true if it only updates the cards that the receiver already has
