"""Everything that can happen to a proposal. Whatever takes I/O to learn comes inside the message."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import ClassVar, Literal

from signoff.model.format_1 import HoldCode
from signoff.model.hooks import HookName, Inspection, Lookup, Reply, ReportedOutcome
from signoff.model.masking import Masking
from signoff.model.ruling import Ruling
from signoff.model.state import Attempt, Sender, State
from signoff.model.values import Json, JsonObject


@dataclass(frozen=True)
class Obstacle:
    """Why a proposal can't go on just now. It waits, and is tried again."""

    code: HoldCode
    why: str
    cause: str | None = None  # a hook's own words
    action: str | None = None  # which action it is about, since a plan has several
    hook: HookName = "execute"  # the hook that can't be called yet


@dataclass(frozen=True)
class Objection:
    """Why a proposal's clearance no longer holds. It ends as `stale`."""

    cause: str
    why: str
    details: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class LastCheck:
    """What `service.last_check` found. With neither an obstacle nor an objection, an attempt may be made."""

    policy_version: str
    obstacle: Obstacle | None = None
    objection: Objection | None = None


@dataclass(frozen=True)
class Tick:
    pass


@dataclass(frozen=True)
class Admit:
    inspection: Inspection | None
    ruling: Ruling
    plan: State | None = None  # if the proposal is a plan's step
    run_by: Literal["signoff", "requester"] = "signoff"
    grant: tuple[str, list[str]] | None = None  # the proposal whose approval covers it, and who gave that


@dataclass(frozen=True)
class ChildEnded:
    """For a plan: one of its steps, or its question about one, is final."""

    child: State


@dataclass(frozen=True)
class StepCorrected:
    """For a plan: the provider has contradicted the ending of one of its steps."""

    step: State


@dataclass(frozen=True)
class StepWaits:
    """For a plan: its present step has begun or ceased to wait for something."""

    step: State


@dataclass(frozen=True)
class NoLongerNeeded:
    """For a step's retry, or the question about it: an earlier try has taken effect after all."""

    earlier_try: str


@dataclass(frozen=True)
class Restored:
    """The ledger is a backup, and Temporal knows, or can't rule out, that the proposal went further."""

    may_have_run: bool
    ended_as: str | None = None


@dataclass(frozen=True)
class Sample:
    draw: float  # uniform, from 0 up to 1


@dataclass(frozen=True)
class Summarise:
    person: str
    waiting: int = 0  # how many proposals the message tells of; 0 if another proposal carries it


@dataclass(frozen=True)
class Hold:
    version: int  # of the state that was found to be held
    obstacle: Obstacle


@dataclass(frozen=True)
class Execute:
    """Signoff claims the proposal, to run it."""

    last_check: LastCheck
    report_within: timedelta


@dataclass(frozen=True)
class Attempted:
    """The provider's reply to one attempt."""

    attempt: Attempt
    reply: Reply
    stalled: bool = False  # nothing was sent because the worker stood still, not because of the provider


@dataclass(frozen=True)
class Overdue:
    """An attempt has had no reply in time. One may still come."""

    attempt: Attempt
    cause: str


@dataclass(frozen=True)
class Reconcile:
    """After an unclear attempt: what the provider says, and whether another attempt may be considered."""

    attempt: Attempt  # the latest one when the provider was asked
    lookup: Lookup | None
    last_check: LastCheck | None = None  # given only for an idempotent action
    retry_for: timedelta = timedelta(0)


@dataclass(frozen=True)
class Sent:
    """A message from a person or a service. Only these are refused, and every refusal is audited."""

    sender: Sender
    verb: ClassVar[str]  # what the audit trail says was attempted


@dataclass(frozen=True)
class Voting(Sent):
    """Gives a vote or takes one back."""

    # How many retractions of its sender the door had seen. A lower number marks a delayed copy.
    retractions: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Decide(Voting):
    verb = "decide"
    decision: Literal["approve", "reject"]
    digest: str | None
    comment: str | None = None
    grant_for: timedelta | None = None
    passkey: JsonObject | None = None  # its proof, once that has been verified


@dataclass(frozen=True)
class Answer(Voting):
    verb = "answer"
    digest: str | None
    option: str | None
    text: str | None = None


@dataclass(frozen=True)
class Withdraw(Sent):
    verb = "withdraw"
    comment: str | None = None


@dataclass(frozen=True)
class Retract(Voting):
    verb = "retract"
    comment: str | None = None


@dataclass(frozen=True)
class GiveComment(Sent):
    verb = "comment"
    text: str
    needs_reply: bool = False


@dataclass(frozen=True)
class GiveFeedback(Sent):
    verb = "feedback"
    right: bool
    comment: str | None = None


@dataclass(frozen=True)
class Revise(Sent):
    verb = "revise"
    digest: str | None
    args: JsonObject
    max_revisions: int
    comment: str | None = None
    generated: tuple[tuple[str | int, ...], ...] = ()
    masking: Masking = field(default_factory=Masking)
    # The ruling on the new arguments. Without it, the lifecycle only says whether it would refuse.
    admit: Admit | None = None


@dataclass(frozen=True)
class RequestPermit(Sent):
    """The requester asks for the permit to run the action itself."""

    verb = "claim"
    permit: str
    valid_until: datetime
    report_within: timedelta | None  # None where Signoff runs the action
    # Without it, the lifecycle only says whether it would refuse.
    last_check: LastCheck | None = None


@dataclass(frozen=True)
class Report(Sent):
    verb = "report"
    permit: str
    outcome: ReportedOutcome
    result: Json = None
    by_test: bool = False  # the action's `failed_when` gave this outcome, against what was reported


@dataclass(frozen=True)
class Settle(Sent):
    verb = "settle"
    applied: bool
    comment: str


Message = (
    Tick
    | Admit
    | ChildEnded
    | StepCorrected
    | StepWaits
    | NoLongerNeeded
    | Restored
    | Sample
    | Summarise
    | Hold
    | Execute
    | Attempted
    | Overdue
    | Reconcile
    | Decide
    | Answer
    | Withdraw
    | Retract
    | GiveComment
    | GiveFeedback
    | Revise
    | RequestPermit
    | Report
    | Settle
)
