"""The keys of `signoff.yaml`."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from signoff.actions.definition import ActionName, Options
from signoff.model.directory import AUDITOR, OPERATOR, SYSTEM, Key, Name, Person, Service
from signoff.model.durations import Duration
from signoff.model.values import Frozen, JsonObject
from signoff.policy.spec import Location, Misfit, Written

_BlankIsEmpty = BeforeValidator(lambda given: {} if given is None else given)


class HttpSettings(Written):
    inspect: str | None = None
    execute: str | None = None
    lookup: str | None = None
    secret: str | None = Field(None, repr=False)
    timeout: Duration = timedelta(seconds=30)


class ActionSettings(Options, Written):
    args: JsonObject
    facts: JsonObject | None = None
    http: HttpSettings = HttpSettings()


class WebhookSettings(Written):
    url: str
    secret: str | None = Field(None, repr=False)
    reads_as: Name | None = None


class TemporalSettings(Frozen):
    address: str | None = None
    namespace: str | None = None
    task_queue: Name = "signoff"
    binary: str | None = None


class Settings(Frozen):
    policy: str
    deployment: Name = "default"
    people: Annotated[dict[Name, Annotated[Person, _BlankIsEmpty]], _BlankIsEmpty] = Field(
        default_factory=dict
    )
    services: Annotated[dict[Name, Annotated[Service, _BlankIsEmpty]], _BlankIsEmpty] = Field(
        default_factory=dict
    )
    roles: tuple[Name, ...] = ()
    actions_from: tuple[str, ...] = ()
    actions: Annotated[dict[ActionName, ActionSettings], _BlankIsEmpty] = Field(default_factory=dict)
    webhooks: Annotated[dict[Name, WebhookSettings], _BlankIsEmpty] = Field(default_factory=dict)
    ledger: str | None = Field(None, repr=False)
    temporal: TemporalSettings = TemporalSettings()
    signing_key: str | None = None
    api_keys: tuple[Key, ...] = ()
    max_revisions: Annotated[int, Field(ge=0, le=100)] = 3
    sweep_every: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=30)

    @model_validator(mode="after")
    def _each_name_and_key_is_one_identity(self) -> Self:
        for name in self.services.keys() & self.people.keys():
            raise Misfit("is also the name of a person", "services", name)
        keys: list[tuple[Location, tuple[Key, ...]]] = [(("api_keys",), self.api_keys)]
        sections: dict[str, dict[str, Any]] = {"people": self.people, "services": self.services}
        for section, members in sections.items():
            if SYSTEM in members:
                raise Misfit("this name is kept for Signoff itself", section, SYSTEM)
            keys += [((section, name, "keys"), member.keys) for name, member in members.items()]
        seen = set()
        for at, owned in keys:
            for index, key in enumerate(owned):
                if key.id in seen:
                    raise Misfit("this key is listed twice; each identity needs its own", *at, index)
                seen.add(key.id)
        return self

    @property
    def known_roles(self) -> frozenset[str]:
        held = (role for person in self.people.values() for role in person.roles)
        return frozenset({OPERATOR, AUDITOR, *self.roles, *held})
