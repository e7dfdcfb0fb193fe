"""What policy said about one proposal, kept whole so that later edits can't loosen it."""

from datetime import timedelta
from typing import Literal

from signoff.model.values import Frozen, JsonObject

DEFAULT_EXPIRY = timedelta(minutes=30)

Effect = Literal["allow", "deny", "require_approval"]


class Escalation(Frozen):
    after: timedelta
    to: str


class Stage(Frozen):
    """One demand for approvals. A plan has those of all its steps, side by side."""

    role: str
    quorum: int = 1
    remind_after: timedelta | None = None
    escalate: tuple[Escalation, ...] = ()

    def roles(self, escalations: int) -> tuple[str, ...]:
        return (self.role, *(step.to for step in self.escalate[:escalations]))


class Charge(Frozen):
    """A share of a cumulative limit."""

    limit: str
    rule: str  # tells apart the unnamed limits of one action that measure the same thing
    group: str
    amount: float


class Ruling(Frozen):
    effect: Effect
    policy_version: str
    rule: str | None = None
    source: JsonObject | None = None  # the rule as it was written
    message: str | None = None
    expires_in: timedelta = DEFAULT_EXPIRY
    stages: tuple[Stage, ...] = ()
    charge: Charge | None = None
