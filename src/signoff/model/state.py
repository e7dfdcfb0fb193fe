"""Everything the ledger keeps about a proposal."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import chain, repeat, takewhile
from typing import Literal

from signoff.model import format_1
from signoff.model.directory import SYSTEM
from signoff.model.format_1 import HoldCode
from signoff.model.hooks import Call, Inspection
from signoff.model.kinds import KINDS, Kind
from signoff.model.masking import Masking
from signoff.model.ruling import Level, Requirement, Ruling
from signoff.model.values import Frozen, Json, JsonObject, fingerprint


class Status(StrEnum):
    RECEIVED = "received"
    PENDING = "pending"
    APPROVED = "approved"
    EXECUTING = "executing"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DENIED = "denied"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    SUPERSEDED = "superseded"
    STALE = "stale"
    RUNNING = "running"
    PARTIAL = "partial"
    ANSWERED = "answered"
    NOTIFIED = "notified"
    ERRORED = "errored"  # it ran and ended with an error, perhaps after doing part of its work


UNCLAIMED = frozenset({Status.RECEIVED, Status.PENDING, Status.APPROVED})
CLAIMED = frozenset({Status.EXECUTING, Status.UNKNOWN})
OPEN = UNCLAIMED | CLAIMED | {Status.RUNNING}

ASKING_EVENTS = ("asked", "reminded", "escalated", "stage_opened", "reassigned")
LATE_EVENTS = ("late_success", "late_failure")  # the provider has contradicted the ending
DELIVERY_EVENTS = ("delivery_failed", "delivered")

# Spelt out, so that a field added to either model leaves the digests of stored proposals as they are.
_DIGESTED_REQUEST = {"action", "args", "on_behalf_of", "reason", "evidence"}
_DIGESTED_INSPECTION = {
    *("refuse", "resource", "version", "facts"),
    *("summary", "system", "diff", "records", "reversible"),
}


def proposal_id(deployment: str, requester: str, key: str) -> str:
    return _short_id([deployment, requester, key])


def successor_id(predecessor: str) -> str:
    return _short_id(["revision", predecessor])


def child_id(parent: str, number: int) -> str:
    # With four parts it can't equal a `proposal_id`, which has three.
    return _short_id(["child", parent, str(number), ""])


def _short_id(parts: list[str]) -> str:
    return "p_" + fingerprint(parts).removeprefix("sha256:")[:24]


class Request(Frozen):
    """What the requester asked for, normalised."""

    action: str
    args: JsonObject
    reason: str
    evidence: tuple[str | JsonObject, ...] = ()
    on_behalf_of: str | None = None
    confidence: float | None = None
    reference: str | None = None
    doubt: str | None = None
    alternatives: tuple[JsonObject, ...] = ()  # each a `label`, and perhaps other `args` for the action


class Sender(Frozen):
    """Who sent a message, and through which door."""

    actor: str = SYSTEM
    door: str | None = None
    message_id: str | None = None


class CountedVote(Frozen):
    sender: Sender
    decision: Literal["approve", "reject", "answer"]
    at: datetime
    comment: str | None = None
    option: str | None = None
    acting_for: str | None = None
    grant_for: timedelta | None = None

    @property
    def principal(self) -> str:
        """Whose authority it uses."""
        return self.acting_for or self.sender.actor

    def audited_fields(self) -> list[str | None]:
        """The fields that `audit verify` compares with the vote's event."""
        return [
            self.sender.actor,
            self.sender.door,
            self.decision,
            self.comment,
            self.acting_for,
            self.option,
        ]


class GivenComment(Frozen):
    sender: Sender
    text: str
    needs_reply: bool
    at: datetime


class GivenFeedback(Frozen):
    sender: Sender
    right: bool
    at: datetime
    comment: str | None = None


@dataclass(frozen=True)
class Attempt:
    """Names one call of the provider."""

    claim: int
    number: int  # from 1 within each claim


class Claim(Frozen):
    """The right to run the effect. Only a reply that nothing was sent gives it back for another claim."""

    number: int = 0  # from 1; it is 0 if it stands in for a missing claim, or was stored in format 1
    at: datetime
    report_by: datetime
    attempts: int = 1
    answered: tuple[int, ...] = ()  # the attempts whose reply has been recorded
    overdue: int = 0  # the latest attempt that was recorded as having no reply in time
    unclear: bool = False
    restored: bool = False  # it stands in for one that a backup lacks
    permit: str | None = None  # the permit's fingerprint, where the requester runs the action

    @property
    def latest_attempt(self) -> Attempt:
        return Attempt(self.number, self.attempts)


class Progress(Frozen):
    """How far one requirement has come."""

    opened_at: datetime | None = None
    escalations: int = 0
    reminded: bool = False
    spent: tuple[str, ...] = ()  # those who voted before it opened, and so can't count toward it
    seated: tuple[str, ...] = ()  # the approvers counted toward it, for display only


@dataclass(frozen=True)
class RequirementState:
    """A requirement with its progress. Variables call it an `ask`."""

    index: int
    demand: Requirement
    progress: Progress

    @property
    def roles(self) -> tuple[str, ...]:
        return self.demand.roles(self.progress.escalations)

    @property
    def is_open(self) -> bool:
        return self.progress.opened_at is not None

    def __str__(self) -> str:
        fact, managed = self.demand.fact, self.demand.manager_of
        whose = {"requester": "its requester", "on_behalf_of": "the person it acts for", None: None}[managed]
        unnamed = [f"whoever {fact} names"] if fact else [f"the manager of {whose}"] if whose else []
        return " or ".join((*(self.demand.people or unnamed), *self.roles))


class Parent(Frozen):
    """The plan or question that a proposal was made from, and the position of its step or option."""

    id: str
    kind: Kind
    index: int
    chosen_by: str | None = None
    after: Status | None = None  # how the step's last try ended, if this one is a retry


class StepRun(Frozen):
    status: Literal["waiting", "running", "stuck", "succeeded", "skipped", "cancelled"] = "waiting"
    proposal_id: str | None = None  # of its latest try
    ended_as: Status | None = None


class State(Frozen):
    id: str
    version: int = 0
    status: Status = Status.RECEIVED
    explanation: str = "Received; policy has not judged it yet."
    requester: str
    request: Request
    # For hooks, as they were when it was first received. Rules see the present ones.
    requester_roles: tuple[str, ...] = ()
    on_behalf_of_roles: tuple[str, ...] = ()
    # The paths of arguments whose defaults are made anew for each request, such as a UUID.
    generated: tuple[tuple[str | int, ...], ...] = ()
    masking: Masking = Masking()
    run_by: Literal["signoff", "requester"] = "signoff"  # as it was on admission; a claim asks the config
    is_exclusive: bool = True  # as its action was when it was received
    origin: Sender  # the message that proposed it, or that revised its predecessor
    trace: dict[str, str] | None = None  # the requester's W3C trace context
    received_at: datetime
    expires_at: datetime
    ended_at: datetime | None = None

    revision: int = 0
    editors: tuple[str, ...] = ()
    # Approvers who changed only what the rule lets them. They may still approve.
    adjusters: tuple[str, ...] = ()
    supersedes: str | None = None
    superseded_by: str | None = None

    parent: Parent | None = None
    children: tuple[str, ...] = ()
    steps: tuple[StepRun, ...] = ()
    doubled_steps: tuple[int, ...] = ()  # the steps that took effect more than once
    granted_on: str | None = None  # the proposal whose approval covers this one
    granted_by: tuple[str, ...] = ()
    step_waits_for: str | None = None  # of a running plan; see `plans.step_waits`
    covered: bool = False  # true of a plan's step that runs on the plan's votes

    inspection: Inspection | None = None
    digest: str | None = None
    ruling: Ruling | None = None
    progress: tuple[Progress, ...] = ()  # one for each of the ruling's requirements
    told: tuple[str, ...] = ()  # who has been asked
    deferred: tuple[str, ...] = ()  # those of them who were past their budget, and got no message
    summarised: tuple[str, ...] = ()  # those of them who have since had it in a summary
    votes: tuple[CountedVote, ...] = ()
    retracted: tuple[str, ...] = ()  # a name for each time that their approval was taken back
    lapsed: tuple[CountedVote, ...] = ()  # approvals that ended with a delegation or a deactivation
    unattended: bool = False  # operators have been told that everyone who could decide is away
    comments: tuple[GivenComment, ...] = ()

    held: str | None = None  # why it is on hold, as a sentence
    hold_code: HoldCode | None = None  # read it through `held_for`
    not_before: datetime | None = None  # the provider asked not to be called again until then
    claim: Claim | None = None
    last_claim: int = 0  # the number of the latest claim
    result: Json = None
    late_success: bool = False
    late_success_at: datetime | None = None
    review_by: str | None = None  # the role that is asked, afterwards, whether it was right
    feedback: GivenFeedback | None = None
    # Its texts were removed at this time, so its digest can't be computed any more.
    erased_at: datetime | None = None

    @property
    def final(self) -> bool:
        return self.status not in OPEN

    @property
    def kind(self) -> Kind:
        return KINDS.get(self.request.action, "action")

    @property
    def plan_id(self) -> str | None:
        """The plan that this is a step of, or a question about."""
        return self.parent.id if self.parent and self.parent.kind == "plan" else None

    @property
    def demands(self) -> tuple[Requirement, ...]:
        return self.ruling.demands if self.ruling else ()

    @property
    def asks(self) -> list[RequirementState]:
        pairs = zip(self.demands, chain(self.progress, repeat(Progress())), strict=False)
        return [RequirementState(index, demand, progress) for index, (demand, progress) in enumerate(pairs)]

    @property
    def open_asks(self) -> list[RequirementState]:
        return [ask for ask in self.asks if ask.is_open]

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles that may decide so far, including backups that have been called."""
        return tuple(dict.fromkeys(role for ask in self.open_asks for role in ask.roles))

    @property
    def named(self) -> frozenset[str]:
        """The people who are asked by name."""
        return frozenset(name for ask in self.open_asks for name in ask.demand.people)

    @property
    def level(self) -> Level | None:
        return self.ruling.level if self.ruling else None

    @property
    def takes_answers(self) -> bool:
        return self.kind == "question" or (
            self.level == "escalate" and bool(self.demands) and not self.covered
        )

    @property
    def open_questions(self) -> list[GivenComment]:
        """Those that approvers have asked since the requester's last comment, while it is pending."""
        since = takewhile(lambda each: each.sender.actor != self.requester, reversed(self.comments))
        return [each for each in since if each.needs_reply and self.status is Status.PENDING][::-1]

    @property
    def revisers(self) -> tuple[str, ...]:
        """The approvers who have changed it."""
        return (*self.editors, *(name for name in self.adjusters if name not in self.editors))

    @property
    def approvers(self) -> frozenset[str]:
        """Those who have approved."""
        return frozenset(vote.sender.actor for vote in self.votes if vote.decision == "approve")

    @property
    def content(self) -> str:
        """Equal for proposals that ask for the same effect, whatever reference or time each was given."""
        # An erased proposal has no arguments left, and must not look like any other.
        if self.erased_at:
            return fingerprint(["erased", self.id, ""])
        args = deepcopy(self.request.args) if self.generated else self.request.args
        for *parents, name in self.generated:
            holder: Json = args
            for part in parents:
                holder = holder[part]
            del holder[name]
        return fingerprint([self.request.action, args])

    @property
    def resource(self) -> str:
        named = self.inspection and self.inspection.resource
        if named is None and not self.is_exclusive:
            return fingerprint(["own", self.id, ""])
        return self.content if named is None else fingerprint(str(named))

    @property
    def grant_scope(self) -> str | None:
        """Equal for the proposals that one grant can cover."""
        ruling = self.ruling
        return (
            fingerprint([self.requester, ruling.source, ruling.grant_value])
            if ruling and ruling.grant_value
            else None
        )

    @property
    def held_for(self) -> HoldCode | None:
        return None if self.held is None else self.hold_code or format_1.hold_code(self.held)

    @property
    def took_effect(self) -> bool:
        return self.status is Status.SUCCEEDED or self.late_success

    @property
    def may_have_effect(self) -> bool:
        return not self.final or self.took_effect or self.status is Status.ERRORED

    def shown(self) -> JsonObject:
        """The request and the inspection as an approver sees them."""
        found = self.inspection.model_dump(include=_DIGESTED_INSPECTION) if self.inspection else None
        asked, hide = self.request.model_dump(mode="json", include=_DIGESTED_REQUEST), self.masking.hide
        masked = {"args": self.masking.args(asked["args"]), "inspection": hide(found)}
        return asked | masked | {name: hide(asked[name]) for name in ("reason", "evidence")}

    def compute_digest(self) -> str:
        return fingerprint({"proposal_id": self.id, "requester": self.requester, **self.shown()})

    def call(self, roles_of: Callable[[str], Collection[str]] | None = None) -> Call:
        """The stored roles are not signed, so a hook is told only those that `roles_of` confirms."""

        def confirmed(name: str | None, roles: tuple[str, ...]) -> list[str]:
            return [role for role in roles if roles_of and role in roles_of(name or "")]

        return Call(
            proposal_id=self.id,
            action=self.request.action,
            args=self.request.model_copy(deep=True).args,
            idempotency_key=self.id,
            expected_version=self.inspection.version if self.inspection else None,
            not_after=self.expires_at,
            requester=self.requester,
            requester_roles=confirmed(self.requester, self.requester_roles),
            on_behalf_of=self.request.on_behalf_of,
            on_behalf_of_roles=confirmed(self.request.on_behalf_of, self.on_behalf_of_roles),
        )


@dataclass(frozen=True)
class AuditEvent:
    """One line of the audit trail.

    `data` is Signoff's own words. `details` is anyone else's, which may be personal: the ledger keeps those
    apart from the hash chain.
    """

    type: str
    sender: Sender = field(default_factory=Sender)
    data: JsonObject = field(default_factory=dict)
    details: JsonObject = field(default_factory=dict)
