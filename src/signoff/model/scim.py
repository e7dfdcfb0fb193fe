"""The users and groups that an identity provider has sent, and the people that they make.

A person's name is the `userName` that they first came with. It stays theirs through a rename and after their
deletion, because proposals and votes hold names. A newcomer with a used `userName` is called `NAME#2`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Literal

from signoff.model.directory import Person, SyncedPerson, is_an_address
from signoff.model.values import Frozen, Json, JsonObject

ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
RecordKind = Literal["User", "Group"]


class ScimRecord(Frozen):
    id: str
    kind: RecordKind
    version: int  # it rises with every change of any record
    resource: JsonObject | None  # as SCIM gives it; None once it is deleted
    name: str = ""
    user_names: tuple[str, ...] = ()  # all that the user has had
    other_ids: tuple[str, ...] = ()  # all their addresses and `externalId`s, without case
    is_active: bool = False
    left_at: datetime | None = None  # the latest deactivation

    @cached_property
    def label(self) -> str:
        """What no two records of one kind may share."""
        return str(
            (self.resource or {}).get("userName" if self.kind == "User" else "displayName") or ""
        ).casefold()

    @cached_property
    def identifiers(self) -> frozenset[str]:
        return frozenset([*map(str.casefold, self.user_names), *self.other_ids])

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(each.get("value") for each in (self.resource or {}).get("members") or ())

    @cached_property
    def person(self) -> SyncedPerson:
        """With no roles."""
        resource = self.resource or {}
        manager = ((resource.get(ENTERPRISE) or {}).get("manager") or {}).get("value")
        return SyncedPerson.model_construct(
            email=email_of(resource),
            manager=manager or None,
            scim_id=self.id,
            external_id=resource.get("externalId"),
            user_name=resource.get("userName", ""),
            user_names=self.user_names,
        )

    def person_with(self, roles: tuple[str, ...]) -> SyncedPerson:
        if roles not in self._by_roles:
            self._by_roles[roles] = self.person.model_copy(update={"roles": roles})
        return self._by_roles[roles]

    @cached_property
    def _by_roles(self) -> dict[tuple[str, ...], SyncedPerson]:
        """The directory is made anew after each change, and a new copy of everyone would slow a sync."""
        return {}


def email_of(resource: JsonObject) -> str | None:
    def rank(email: Json) -> tuple[bool, bool]:
        return not email.get("primary"), email.get("type") != "work"

    listed = [each.get("value") for each in sorted(resource.get("emails") or (), key=rank)]
    return next((each for each in (*listed, resource.get("userName")) if each and is_an_address(each)), None)


def other_ids_of(resource: JsonObject) -> set[str]:
    return {str(each).casefold() for each in (email_of(resource), resource.get("externalId")) if each}


def reused_in(records: Iterable[ScimRecord]) -> frozenset[str]:
    """The identifiers that more than one user has had."""
    holders = Counter(identifier for each in records for identifier in each.identifiers)
    return frozenset(identifier for identifier, count in holders.items() if count > 1)


def people_in(
    records: Collection[ScimRecord], roles_by_group: Mapping[str, Iterable[str]]
) -> dict[str, Person]:
    """The active users. Groups within groups are not followed."""
    given = {group.casefold(): roles for group, roles in roles_by_group.items()}
    held = defaultdict[str, set[str]](set)
    for group in (each for each in records if each.kind == "Group" and each.label in given):
        for member in group.members:
            held[member].update(given[group.label])
    return {
        each.name: each.person_with(tuple(sorted(held[each.id]))) if each.id in held else each.person
        for each in records
        if each.is_active
    }
