"""What policy said about one proposal, kept whole so that later edits can't loosen it."""

from datetime import date, timedelta
from typing import Literal

from pydantic import Field

from signoff.model import format_1
from signoff.model.format_1 import DenialCode
from signoff.model.values import Frozen, JsonObject

DEFAULT_EXPIRY = timedelta(minutes=30)

Effect = Literal["allow", "deny", "require_approval"]
Level = Literal["silent", "notify", "confirm", "escalate"]
LevelThresholds = dict[Level, float]  # the least confidence for each level in use, from the highest down
Adjustment = Literal["any", "lower", "raise"]

CONFIDENT: tuple[Level, ...] = ("silent", "notify")
DOUBTFUL: tuple[Level, ...] = ("confirm", "escalate")


class Calendar(Frozen):
    time_zone: str
    shifts: tuple[tuple[int, int, int], ...]  # weekday from Monday as 0, then minutes since its midnight
    holidays: str | None = None
    closed: tuple[date, ...] = ()


class Escalation(Frozen):
    after: timedelta
    to: str


class Requirement(Frozen):
    """So many approvals, from the holders of a role, the people that a fact names, or a manager."""

    role: str | None = None
    fact: str | None = None
    manager_of: Literal["requester", "on_behalf_of"] | None = None
    people: tuple[str, ...] = ()
    quorum: int = 1
    remind_after: timedelta | None = None
    escalate: tuple[Escalation, ...] = ()
    calendar: Calendar | None = None  # the working hours in which the reminder and the escalations count
    stage: int = 0  # it opens once the earlier stages of its group are met
    # A person counts once in each group. A rule has one group, and a plan has one for each step.
    group: int = 0

    def roles(self, escalations: int) -> tuple[str, ...]:
        backups = (step.to for step in self.escalate[:escalations])
        return tuple(dict.fromkeys(filter(None, (self.role, *backups))))


class LimitUsage(Frozen):
    """A share of a cumulative limit."""

    limit: str
    rule: str  # tells apart the unnamed limits of one action that measure the same thing
    group: str
    amount: float


class Grading(Frozen):
    """How an `allow` rule adds oversight where the requester is unsure."""

    thresholds: LevelThresholds  # as configured
    learning_rate: float
    over_budget: Literal["wait", "run"]
    demand: Requirement


class GrantTerms(Frozen):
    """What an approver may cover besides the proposal itself."""

    by: str  # the expression, as it was written
    at_most: timedelta
    count: int


class Sampling(Frozen):
    share: float
    role: str


class Ruling(Frozen):
    """People are asked if it has `demands`. An `allow` has them too if the requester is too unsure."""

    effect: Effect
    policy_version: str
    rule: str | None = None
    source: JsonObject | None = None  # the rule as it was written
    message: str | None = None
    code: DenialCode | None = None  # for the denials that programs tell apart; read it through `denied_for`
    quotes: str | None = None  # the proposal whose words a cool-down's message repeats
    expires_in: timedelta = DEFAULT_EXPIRY
    expiry_calendar: Calendar | None = None
    demands: tuple[Requirement, ...] = ()
    adjustable: dict[str, Adjustment] = Field(default_factory=dict)
    charge: LimitUsage | None = None
    sampling: Sampling | None = None
    grading: Grading | None = None
    level: Level | None = None
    thresholds: LevelThresholds | None = None  # the learned thresholds that gave that level
    passkey: bool = False  # each approval must be signed by one
    grant: GrantTerms | None = None
    grant_value: str | None = None  # what its `by` gave, as JSON
    step_levels: tuple[Level | None, ...] = ()  # of a plan
    over_budget: bool = False  # its level asked for a person, but all were past their budget

    @property
    def denied_for(self) -> DenialCode | None:
        is_denial = self.effect == "deny"
        return self.code or (format_1.denial_code(self.rule, self.message or "") if is_denial else None)

    def terms(self) -> JsonObject:
        """The fields that hold no user's text, and so may stand in the hash chain."""
        left_out = {"policy_version", "rule", "source", "message", "charge", "grant_value"}
        left_out |= {name for name in ("grant", "passkey") if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=left_out | (set() if self.code else {"code", "quotes"}))
