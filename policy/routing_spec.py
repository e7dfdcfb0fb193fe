"""The part of a written rule that says whom it asks, and when."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from signoff.model.directory import Name
from signoff.model.durations import spell_duration
from signoff.model.errors import ConfigError
from signoff.model.ruling import Calendar, Escalation, Requirement
from signoff.model.values import Duration, Location
from signoff.policy.written import Written

Quorum = Annotated[StrictInt, Field(ge=1, le=100)]


class EscalationSpec(Written):
    after: Duration
    to: Name


class _Timers(Written):
    remind_after: Duration | None = None
    escalate: Annotated[tuple[EscalationSpec, ...], Field(max_length=20)] | None = None

    def check_timers(self, expires_in: timedelta, *at: str | int) -> None:
        late = f"must come before the proposal expires, after {spell_duration(expires_in)}"
        if self.remind_after and self.remind_after >= expires_in:
            raise ConfigError(late, *at, "remind_after")
        previous = timedelta(0)
        for index, step in enumerate(self.escalate or ()):
            if step.after >= expires_in:
                raise ConfigError(late, *at, "escalate", index, "after")
            if step.after < previous:
                raise ConfigError("must not come before the step above it", *at, "escalate", index, "after")
            previous = step.after


class ApproverSpec(_Timers):
    role: Name | None = None
    fact: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$")] | None = None
    manager_of: Literal["requester", "on_behalf_of"] | None = None
    quorum: Quorum = 1

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if sum(each is not None for each in (self.role, self.fact, self.manager_of)) != 1:
            raise ConfigError("give either `role` or `fact` or `manager_of`")
        if self.manager_of and self.quorum > 1:
            raise ConfigError("must be 1, since a person has one manager", "quorum")
        return self


class StageSpec(_Timers):
    approver_role: Name | None = None
    quorum: Quorum = 1
    approvers: Annotated[tuple[ApproverSpec, ...], Field(min_length=1, max_length=10)] | None = None

    @model_validator(mode="after")
    def _says_it_one_way(self) -> Self:
        for key in {"approver_role", "quorum"} & self.model_fields_set if self.approvers else ():
            raise ConfigError("can't stand beside `approvers`, where each entry has its own", key)
        return self


class RoutingSpec(StageSpec):
    """Timers that a stage or an approver leaves out are those written above it."""

    stages: Annotated[tuple[StageSpec, ...], Field(min_length=1, max_length=10)] | None = None

    @model_validator(mode="after")
    def _each_stage_names_someone(self) -> Self:
        for key in {"approver_role", "quorum", "approvers"} & self.model_fields_set if self.stages else ():
            raise ConfigError("can't stand beside `stages`, where each stage has its own", key)
        for index, stage in enumerate(self.stages or ()):
            if not (stage.approver_role or stage.approvers):
                raise ConfigError("needs `approver_role` or `approvers`", "stages", index)
        return self

    def parts(self) -> Iterator[tuple[Location, _Timers]]:
        """The rule itself, its stages and their approvers."""
        stages: list[tuple[Location, StageSpec]] = [
            (("stages", n), one) for n, one in enumerate(self.stages or ())
        ]
        for at, stage in (((), self), *stages):
            yield at, stage
            yield from (((*at, "approvers", n), one) for n, one in enumerate(stage.approvers or ()))

    def roles(self) -> Iterator[tuple[Location, str]]:
        for at, part in self.parts():
            yield from (
                ((*at, key), role) for key in ("approver_role", "role") if (role := getattr(part, key, None))
            )
            yield from (((*at, "escalate", n, "to"), step.to) for n, step in enumerate(part.escalate or ()))

    def demands(self, calendar: Calendar | None) -> tuple[Requirement, ...]:
        """A question's rule may name no role. The role that the question names is then asked."""
        requirements = []
        for number, stage in enumerate(self.stages or [self]):
            alone = ApproverSpec.model_construct(role=stage.approver_role, quorum=stage.quorum)
            for one in stage.approvers or [alone]:
                layers = (one, stage, self)
                steps = next((layer.escalate for layer in layers if layer.escalate is not None), ())
                requirement = Requirement(
                    role=one.role,
                    fact=one.fact and one.fact.removeprefix("facts."),
                    manager_of=one.manager_of,
                    quorum=one.quorum,
                    remind_after=next((layer.remind_after for layer in layers if layer.remind_after), None),
                    escalate=tuple(Escalation(after=step.after, to=step.to) for step in steps),
                    calendar=calendar,
                    stage=number,
                )
                requirements.append(requirement)
        return tuple(requirements)
