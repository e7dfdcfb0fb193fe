"""Who exists, which roles they hold now, and which keys speak for them."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, StrictInt, field_validator

from signoff.model.errors import suggest
from signoff.model.values import Frozen

SYSTEM = "system"
OPERATOR = "operator"
AUDITOR = "auditor"


def _name(text: str) -> str:
    if not (0 < len(text) <= 128 and text.isprintable() and text == text.strip()):
        raise ValueError(f"{text!r} is not a name: use 1 to 128 printable characters, no space at either end")
    return text


Name = Annotated[str, AfterValidator(_name)]


def is_an_address(text: str) -> bool:
    return bool(re.fullmatch(r"[^\s@<>,;:()\"\\]+@[^\s@<>,;:()\"\\]+", text))


def _address(text: str) -> str:
    if not is_an_address(text):
        raise ValueError("must be one e-mail address, such as lead@example.com")
    return text


Address = Annotated[str, AfterValidator(_address)]


def _time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (LookupError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}{suggest(name, available_timezones())}") from None


TimeZone = Annotated[str, AfterValidator(_time_zone)]
ChannelName = Literal["mail", "slack", "feishu"]


class Key(Frozen):
    public_key: str = Field(description="An Ed25519 public key in base64, as `signoff key create` prints it.")
    status: Literal["active", "retired", "revoked"] = Field(
        "active",
        description="`active`, `retired` or `revoked`. A retired key signs nothing new, but what it signed "
        "still counts. Revoking a key also voids its votes and proposals that are not yet "
        "claimed.",
    )

    @property
    def id(self) -> str:
        return "k_" + hashlib.sha256(base64.b64decode(self.public_key)).hexdigest()[:16]

    @field_validator("public_key")
    @classmethod
    def _is_ed25519(cls, text: str) -> str:
        try:
            if len(base64.b64decode(text, validate=True)) == 32:
                return text
        except ValueError:
            pass
        raise ValueError("must be the 32 bytes of an Ed25519 public key in base64; see `signoff key create`")


Base64Url = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=4096)]


class Passkey(Frozen):
    id: Base64Url = Field(description="The passkey's id, as the inbox's Passkeys page shows it.")
    public_key: Base64Url = Field(
        description="The passkey's public key in COSE form, as the same page shows it."
    )

    @property
    def fingerprint(self) -> str:
        """For people to compare."""
        digest = hashlib.sha256(f"{self.id} {self.public_key}".encode()).hexdigest()
        return "-".join(digest[at : at + 4] for at in range(0, 24, 4))


class Person(Frozen):
    roles: tuple[Name, ...] = Field(
        (),
        description="The roles that this person holds. `operator` and `auditor` are built in, and you name "
        "the others.",
    )
    manager: Name | None = Field(None, description="The person whom a rule with `manager_of` asks.")
    email: Address | None = Field(
        None,
        description="The address to which Signoff sends mail. Single sign-on also goes by it, if the "
        "person has no `oidc_subject`.",
    )
    slack: Name | None = Field(None, description="The person's member id in Slack.")
    feishu: Name | None = Field(None, description="The person's `open_id` in Feishu.")
    oidc_subject: str | None = Field(
        None, description="The subject of the person's account at the single sign-on provider."
    )
    notify: tuple[ChannelName, ...] | None = Field(
        None,
        description="The channels on which this person is told, in place of those of their roles. `[]` "
        "means none.",
    )
    time_zone: TimeZone = Field(
        "UTC",
        description="The time zone of this person's days, for budgets and absences, such as `Europe/Berlin`.",
    )
    daily_budget: Annotated[StrictInt, Field(ge=0)] | None = Field(
        None,
        description="How many new proposals and questions a day this person is told of one by one. Further "
        "ones come in a summary. Without it, there is no limit.",
    )
    keys: tuple[Key, ...] = Field(
        (),
        description="The public keys with which this person signs messages that they send through Temporal "
        "or a broker.",
    )
    passkeys: tuple[Passkey, ...] = Field(
        (),
        description="The passkeys that count without a countersignature. An operator needs one here to "
        "countersign those of other people.",
    )

    def account_on(self, channel: str) -> str | None:
        return {"mail": self.email, "slack": self.slack, "feishu": self.feishu}[channel]


class SyncedPerson(Person):
    """One who comes from SCIM."""

    scim_id: str
    external_id: str | None
    user_name: str
    user_names: tuple[str, ...]  # all that they have had


class Limits(Frozen):
    proposals_per_minute: Annotated[StrictInt, Field(ge=1, le=10_000_000)] = Field(
        60_000,
        description="The most proposals, questions, notices and plans that a sender may make in a minute. "
        "A repeat under the same key doesn't count.",
    )
    pending: Annotated[StrictInt, Field(ge=1)] = Field(
        100_000,
        description="The most proposals, questions, notices and plans that a sender may have open at once.",
    )
    checks_per_minute: Annotated[StrictInt, Field(ge=1)] = Field(
        6_000, description="The most dry runs that a sender may ask for in a minute."
    )
    messages_per_minute: Annotated[StrictInt, Field(ge=1)] = Field(
        6_000,
        description="The most votes, answers, revisions, comments, feedback, absences and sign-ins from a "
        "sender in a minute.",
    )
    refusals_per_minute: Annotated[StrictInt, Field(ge=1)] = Field(
        600,
        description="The most audited refusals that a sender may cause in a minute. If "
        "`proposals_per_minute` is lower, that applies.",
    )
    megabytes_per_minute: Annotated[StrictInt, Field(ge=1)] = Field(
        100,
        description="The most megabytes of proposals and messages that Signoff stores for a sender in a "
        "minute.",
    )


class ServiceAccount(Frozen):
    roles: tuple[Name, ...] = Field(
        (), description="The only role that a service can hold is `auditor`, which reads every proposal."
    )
    require_on_behalf_of: bool = Field(
        False, description="Refuse this service's proposals unless they name the person it acts for."
    )
    limits: Limits | None = Field(
        None, description="This service's own limits. A key that it leaves out follows the general `limits`."
    )
    keys: tuple[Key, ...] = Field(
        (),
        description="The public keys with which this service signs messages that it sends through Temporal "
        "or a broker.",
    )

    @field_validator("roles")
    @classmethod
    def _only_reads(cls, roles: tuple[str, ...]) -> tuple[str, ...]:
        if set(roles) - {AUDITOR}:
            raise ValueError(f"a service can never approve, settle or pause; its only role can be {AUDITOR}")
        return roles


@dataclass(frozen=True)
class Directory:
    people: Mapping[str, Person] = field(default_factory=dict)
    services: Mapping[str, ServiceAccount] = field(default_factory=dict)
    api_keys: tuple[Key, ...] = ()
    left_at: Mapping[str, datetime] = field(default_factory=dict)  # the latest deactivation by SCIM
    reused: frozenset[str] = frozenset()  # names, addresses and ids that SCIM has given to several people
    # These two come from the ledger, and are true only at the moment when they were read.
    away: Mapping[str, str | None] = field(default_factory=dict)  # each absent person's delegate, if any
    over_budget: frozenset[str] = frozenset()

    def __contains__(self, name: object) -> bool:
        return name in self.people or name in self.services

    def roles_of(self, name: str) -> frozenset[str]:
        member = self.people.get(name) or self.services.get(name)
        return frozenset(member.roles if member else ())

    def holders(self, roles: Iterable[str]) -> frozenset[str]:
        found = [self._index.holders.get(role, frozenset()) for role in roles]
        return found[0] if len(found) == 1 else frozenset[str]().union(*found)

    @property
    def with_budgets(self) -> Mapping[str, Person]:
        return self._index.with_budgets

    def at_a_moment(
        self, *, away: Mapping[str, str | None], over_budget: frozenset[str] = frozenset()
    ) -> "Directory":
        """It shares our index, which takes a pass over all people to make."""
        copy = replace(self, away=away, over_budget=over_budget)
        vars(copy)["_index"] = self._index
        return copy

    def delegators(self, name: str) -> list[str]:
        """Those for whom a person may decide just now."""
        found = (away for away, delegate in self.away.items() if delegate == name and away in self.people)
        return sorted(found) if name in self.people else []

    def was_here_since(self, name: str, moment: datetime) -> bool:
        """What someone had or did before a deactivation stays void, even if they come back."""
        return name not in self.left_at or self.left_at[name] < moment

    def called(self, word: str) -> set[str]:
        """The people whose name that is, or whose `userName` it is now. After a rename there may be two."""
        return ({word} & self.people.keys()) | self._index.by_user_name.get(word.casefold(), set())

    def manager_of(self, name: str | None) -> str | None:
        """Identity providers name a manager by SCIM's id, by their own id, by `userName` or by address."""
        if not (name and name in self.people and (word := self.people[name].manager)):
            return None
        if word.casefold() in self.reused:
            return None
        found = self._index.by_id.get(word) or self.called(word) or self.with_address(word)
        return next(iter(found)) if len(found) == 1 else None

    def with_address(self, email: str) -> set[str]:
        return self._index.by_email.get(email.casefold(), set())

    def is_operator(self, name: str) -> bool:
        return name in self.people and OPERATOR in self.people[name].roles

    def reads_everything(self, name: str) -> bool:
        return bool(self.roles_of(name) & {OPERATOR, AUDITOR})

    @property
    def keys(self) -> Mapping[str, tuple[Key, str | None]]:
        """Each key by id, with its owner. An API key has no owner, and signs for anyone who has signed in."""
        return self._index.keys

    @cached_property
    def _index(self) -> "_Index":
        members: dict[str, Person | ServiceAccount] = {**self.people, **self.services}
        by_role, by_email, by_id, by_user_name = (defaultdict[str, set[str]](set) for _ in range(4))
        for name, person in self.people.items():
            for role in person.roles:
                by_role[role].add(name)
            if person.email:
                by_email[person.email.casefold()].add(name)
            if isinstance(person, SyncedPerson):
                by_user_name[person.user_name.casefold()].add(name)
                for each in (person.scim_id, person.external_id or person.scim_id):
                    by_id[each].add(name)
        return _Index(
            by_email=by_email,
            by_id=by_id,
            by_user_name=by_user_name,
            holders={role: frozenset(names) for role, names in by_role.items()},
            with_budgets={name: one for name, one in self.people.items() if one.daily_budget is not None},
            keys={
                **{key.id: (key, None) for key in self.api_keys},
                **{key.id: (key, name) for name, member in members.items() for key in member.keys},
            },
        )


@dataclass(frozen=True)
class _Index:
    by_email: Mapping[str, set[str]]
    by_id: Mapping[str, set[str]]
    by_user_name: Mapping[str, set[str]]
    holders: Mapping[str, frozenset[str]]
    with_budgets: Mapping[str, Person]
    keys: Mapping[str, tuple[Key, str | None]]
