"""The rules of a policy file, as they are written."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictFloat, StrictInt, model_validator

from signoff.model.directory import Name
from signoff.model.durations import Duration, spell_duration
from signoff.model.kinds import NOTICE, QUESTION
from signoff.model.ruling import DEFAULT_EXPIRY, Effect, Escalation, Stage
from signoff.model.values import Frozen

Location = tuple[str | int, ...]


class Misfit(ValueError):
    """A setting that doesn't fit the others. `at` leads from the object that was checked to that setting."""

    def __init__(self, problem: str, *at: str | int) -> None:
        super().__init__(problem)
        self.at: Location = at


def _as_source(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Source = Annotated[str, BeforeValidator(_as_source), Field(min_length=1, max_length=10_000)]


class Written(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _nothing_left_blank(cls, given: Any) -> Any:
        # A blank `when:` or `limit:` read as absent would allow more than its author meant.
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise Misfit("has no value; give it one, or remove the key", key)
        return given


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
            raise Misfit("give either `count`, or `sum` with `max`")
        return self

    @property
    def ceiling(self) -> float:
        return (self.count if self.sum is None else self.max) or 0


class EscalationSpec(Written):
    after: Duration
    to: Name


_BELONGS_TO = {
    "limit": {"allow"},
    "expires_in": {"allow", "require_approval"},
    **{key: {"require_approval"} for key in ("approver_role", "quorum", "remind_after", "escalate")},
}


class RuleSpec(Written):
    name: Annotated[str, Field(max_length=128)] | None = None
    action: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)]
    when: Source | None = None
    effect: Effect
    message: str | None = None
    limit: LimitSpec | None = None
    approver_role: Name | None = None
    quorum: Annotated[StrictInt, Field(ge=1, le=100)] = 1
    remind_after: Duration | None = None
    escalate: Annotated[tuple[EscalationSpec, ...], Field(max_length=20)] = ()
    expires_in: Duration = DEFAULT_EXPIRY

    @model_validator(mode="after")
    def _fits_its_effect(self) -> Self:
        for key, effects in _BELONGS_TO.items():
            if key in self.model_fields_set and self.effect not in effects:
                raise Misfit(f"is valid only with effect {' or '.join(sorted(effects))}", key)
        if self.effect == "require_approval" and self.approver_role is None and self.action != (QUESTION,):
            raise Misfit("require_approval needs an `approver_role`", "effect")
        return self

    @model_validator(mode="after")
    def _fits_a_built_in(self) -> Self:
        if QUESTION in self.action and self.effect == "allow":
            raise Misfit("only a person can answer a question: use require_approval or deny", "effect")
        if QUESTION in self.action and self.quorum != 1:
            raise Misfit("the first answer to a question is the answer", "quorum")
        if NOTICE in self.action and self.effect == "require_approval":
            raise Misfit("nobody decides a notice: use allow or deny", "effect")
        return self

    @model_validator(mode="after")
    def _timers_can_fire(self) -> Self:
        late = f"must come before the proposal expires, after {spell_duration(self.expires_in)}"
        if self.remind_after and self.remind_after >= self.expires_in:
            raise Misfit(late, "remind_after")
        previous = timedelta(0)
        for index, step in enumerate(self.escalate):
            if step.after >= self.expires_in:
                raise Misfit(late, "escalate", index, "after")
            if step.after < previous:
                raise Misfit("must not come before the step above it", "escalate", index, "after")
            previous = step.after
        return self

    @property
    def stages(self) -> tuple[Stage, ...]:
        """A question's rule may leave the role empty, for the one that the question names."""
        if self.effect != "require_approval":
            return ()
        steps = tuple(Escalation(after=step.after, to=step.to) for step in self.escalate)
        role = self.approver_role or ""
        return (Stage(role=role, quorum=self.quorum, remind_after=self.remind_after, escalate=steps),)


class PolicySpec(Written):
    rules: tuple[RuleSpec, ...]
