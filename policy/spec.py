"""The rules of a policy file, as they are written."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictFloat, StrictInt, model_validator

from signoff.model.directory import Name
from signoff.model.errors import ConfigError
from signoff.model.kinds import NOTICE, QUESTION
from signoff.model.ruling import DEFAULT_EXPIRY, Adjustment, Effect, LevelThresholds
from signoff.model.values import Duration
from signoff.policy.calendars import CalendarSpec
from signoff.policy.grading import DEFAULTS
from signoff.policy.routing_spec import RoutingSpec
from signoff.policy.written import Written, as_list


def _as_source(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _any_change(value: object) -> object:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return dict.fromkeys(value, "any")
    return value


Source = Annotated[
    str,
    Field(min_length=1, max_length=10_000),
    BeforeValidator(_as_source, json_schema_input_type=str | bool | float),
]
Share = Annotated[StrictFloat, Field(ge=0, le=1)]


class LimitSpec(Written):
    name: Name | None = None
    count: Annotated[StrictInt, Field(ge=0)] | None = None
    sum: Source | None = None
    max: Annotated[StrictFloat, Field(ge=0)] | None = None
    per: Duration
    by: Source | None = None

    @model_validator(mode="after")
    def _counts_or_sums(self) -> Self:
        given = (self.count is not None, self.sum is not None, self.max is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise ConfigError("give either `count`, or `sum` with `max`")
        return self

    @property
    def ceiling(self) -> float:
        return (self.count if self.sum is None else self.max) or 0


class GrantSpec(Written):
    by: Source
    at_most: Duration
    count: Annotated[StrictInt, Field(ge=1, le=100_000)]


class GradedSpec(Written):
    silent: Share | None = None
    notify: Share | None = None
    confirm: Share | None = None
    learning_rate: Annotated[StrictFloat, Field(ge=0, le=0.2)] = 0.05
    over_budget: Literal["wait", "run"] = "wait"

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, given: Any) -> Any:
        """If any level has a number, only those levels are used. Otherwise all are, unless turned off."""
        if not isinstance(given, dict):
            return {**DEFAULTS} if given is True else given
        off = {
            level for level in DEFAULTS if level in given and any(given[level] is no for no in (None, False))
        }
        defaults = {} if given.keys() & DEFAULTS.keys() - off else DEFAULTS
        return {key: value for key, value in {**defaults, **given}.items() if key not in off}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for (upper, more), (level, less) in pairwise(self.thresholds.items()):
            if less >= more:
                raise ConfigError(f"must be below `{upper}`, which is {more}", level)
        return self

    @property
    def thresholds(self) -> LevelThresholds:
        return {level: value for level in DEFAULTS if (value := getattr(self, level)) is not None}


class AuditSpec(Written):
    share: Share
    role: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"share": given}


_ASKING = ("approver_role", "remind_after", "escalate", "adjustable", "calendar", "expiry_clock")
_BELONGS_TO = {
    **dict.fromkeys(("limit", "graded", "audit"), ("allow",)),
    **dict.fromkeys((*_ASKING, "quorum", "approvers", "stages", "grant", "passkey"), ("require_approval",)),
    "expires_in": ("allow", "require_approval"),
}
_NOT_FOR_BUILT_INS = ("quorum", "approvers", "stages", "adjustable", "graded", "audit", "grant", "passkey")


class RuleSpec(RoutingSpec):
    name: Annotated[str, Field(max_length=128)] | None = None
    action: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
    when: Source | None = None
    effect: Effect
    message: str | None = None
    limit: LimitSpec | None = None
    expires_in: Duration = DEFAULT_EXPIRY
    calendar: Name | None = None
    expiry_clock: Literal["wall", "working_hours"] = "wall"
    adjustable: Annotated[dict[str, Adjustment], BeforeValidator(_any_change)] = Field(default_factory=dict)
    graded: Annotated[GradedSpec | None, BeforeValidator(lambda given: None if given is False else given)] = (
        None
    )
    audit: AuditSpec | None = None
    grant: GrantSpec | None = None
    passkey: Literal["required"] | None = None

    @model_validator(mode="after")
    def _fits_its_effect(self) -> Self:
        for key, effects in _BELONGS_TO.items():
            if (
                key in self.model_fields_set
                and self.effect not in effects
                and not (self.graded and key in _ASKING)
            ):
                graded = ", or with `graded`" * (key in _ASKING)
                raise ConfigError(f"is valid only with effect {' or '.join(effects)}{graded}", key)
        names_nobody = not (self.approver_role or self.approvers or self.stages)
        if self.effect == "require_approval" and names_nobody and self.action != (QUESTION,):
            raise ConfigError("require_approval needs an `approver_role`, `approvers` or `stages`", "effect")
        if self.graded and names_nobody:
            raise ConfigError("needs an `approver_role`, for whom to ask or alert", "graded")
        if self.expiry_clock == "working_hours" and self.calendar is None:
            raise ConfigError("needs a `calendar`", "expiry_clock")
        return self

    @model_validator(mode="after")
    def _fits_a_built_in(self) -> Self:
        if QUESTION in self.action and self.effect == "allow":
            raise ConfigError("only a person can answer a question: use require_approval or deny", "effect")
        if NOTICE in self.action and self.effect == "require_approval":
            raise ConfigError("nobody decides a notice: use allow or deny", "effect")
        for key in _NOT_FOR_BUILT_INS if {QUESTION, NOTICE} & set(self.action) else ():
            if key in self.model_fields_set:
                raise ConfigError(
                    "is not for notices, nor for questions, where the first answer is the answer", key
                )
        return self

    @model_validator(mode="after")
    def _timers_can_fire(self) -> Self:
        for at, part in self.parts():
            part.check_timers(self.expires_in, *at)
        return self


class PolicySpec(Written):
    rules: tuple[RuleSpec, ...]
    calendars: dict[Name, CalendarSpec] = Field(default_factory=dict)
