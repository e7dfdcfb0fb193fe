"""Keep the users and groups that the identity provider sends. Its calls block, so they need a thread."""

import uuid
from collections.abc import Iterator, Mapping
from itertools import chain, count

import structlog

from signoff.ledger import members
from signoff.ledger.writer import Writer
from signoff.model.directory import SYSTEM
from signoff.model.errors import SignoffError, invalid
from signoff.model.scim import RecordKind, ScimRecord, email_of, other_ids_of
from signoff.model.values import JsonObject
from signoff.service import directory_audit
from signoff.service.door import Door, not_trusted

log = structlog.get_logger()

_LONGEST_USER_NAME = 120  # a name has at most 128 characters, and may get a number


class Taken(Exception):
    """Another user or group has that name."""


class Overtaken(Exception):
    """The record has changed since it was read."""


class Provisioning:
    def __init__(self, door: Door, actor: str) -> None:
        self._door, self._by, self._availability = door, door.sender(actor), door.service.availability

    def records(self) -> Mapping[str, ScimRecord]:
        with self._door.service.ledger.reading() as reader:
            self._availability.synced(reader)
        return self._availability.scim.by_id

    def save(self, kind: RecordKind, resource: JsonObject | None, old: ScimRecord | None) -> ScimRecord:
        """With no `old` it creates a record, and with no `resource` it deletes one."""
        if not self._door.is_trusted:
            raise not_trusted()
        scim = self._availability.scim
        # A transaction of its own, so that no other change can read a record that is then rolled back.
        with self._door.service.ledger.writing() as writer:
            before = self._availability.synced(writer)
            if old and scim.by_id[old.id].version != old.version:
                raise Overtaken
            record = self._record(writer, kind, resource, old)
            scim.keep(writer, self._door.key, record)
            after = self._door.live.directory_with({**scim.by_id, record.id: record})
            ids = record.members | (old.members if old else frozenset())
            names = {record.name, *(scim.by_id[each].name for each in ids if each in scim.by_id)}
            changed = [name for name in names if before.people.get(name) != after.people.get(name)]
            directory_audit.record(writer, after, changed, self._by)
        self.records()
        return record

    def _record(
        self, writer: Writer, kind: RecordKind, resource: JsonObject | None, old: ScimRecord | None
    ) -> ScimRecord:
        scim, now = self._availability.scim, writer.now.isoformat()
        id = old.id if old else str(uuid.uuid4())
        if resource is not None:
            created = old.resource["meta"]["created"] if old and old.resource else now
            meta = {
                "resourceType": kind,
                "created": created,
                "lastModified": now,
                "version": f'W/"{scim.next_version}"',
            }
            resource = {name: it for name, it in resource.items() if name != "password"} | {
                "id": id,
                "meta": meta,
            }
        record = ScimRecord(id=id, kind=kind, version=scim.next_version, resource=resource)
        if record.label and any(
            (it.label, it.kind) == (record.label, kind) and it.id != id for it in scim.by_id.values()
        ):
            raise Taken(f"Another {kind.lower()} is called {record.label}.")
        if kind == "Group":
            return record
        was_active, said = old.is_active if old else True, (resource or {"active": False}).get("active")
        is_active = was_active if said is None else said
        if resource and is_active:  # nothing may stand in the way of a deactivation
            self._check_against_the_config(resource, old)
            self._check_against_the_others(resource, old)
        user_names = [*(old.user_names if old else ()), *([resource["userName"]] if resource else [])]
        return ScimRecord(
            **record.model_dump(include={"id", "kind", "version"}),
            resource=resource,
            name=old.name if old else self._new_name(writer, resource or {}),
            user_names=tuple(dict.fromkeys(user_names)),
            other_ids=tuple(sorted({*(old.other_ids if old else ()), *other_ids_of(resource or {})})),
            is_active=is_active,
            left_at=writer.now if was_active and not is_active else old.left_at if old else None,
        )

    def _check_against_the_others(self, resource: JsonObject, old: ScimRecord | None) -> None:
        _check_the_user_name(resource["userName"])
        email, external_id = (email_of(resource) or "").casefold(), resource.get("externalId")
        for other in self._availability.scim.by_id.values():
            if other.is_active and other.id != (old and old.id):
                person = other.person
                if email == (person.email or " ").casefold() or (
                    external_id and external_id == person.external_id
                ):
                    raise Taken(
                        f"{person.user_name} has the same address or externalId. One human is one user."
                    )

    def _check_against_the_config(self, resource: JsonObject, old: ScimRecord | None) -> None:
        """One human must not be two people, or they could approve their own proposal."""
        settings, email = self._door.live.latest_settings, (email_of(resource) or "").casefold()
        for name in (SYSTEM, *settings.people, *settings.services):
            known = settings.people[name].email or "" if name in settings.people else ""
            is_alike = name.casefold() == resource["userName"].casefold() or (
                email and email == known.casefold()
            )
            if is_alike and name != (old and old.name):
                advice = (
                    " Take them out of it first. They stay the same person only if they have the same name"
                    " and address in both."
                ) * (name in settings.people)
                raise Taken(f"Signoff's config has {name}, with that name or address.{advice}")

    def _new_name(self, writer: Writer, resource: JsonObject) -> str:
        _check_the_user_name(wanted := resource["userName"])
        used = {each.name for each in self._availability.scim.by_id.values()}
        email = (email_of(resource) or "").casefold()

        def free() -> Iterator[str]:
            for name in chain([wanted], (f"{wanted}#{number}" for number in count(2))):
                earlier = members.entries(writer, [name]).get(name)
                # Someone who moves from the config to SCIM, with the same address, stays the same person.
                is_theirs = earlier and email and earlier["accounts"].get("email", "").casefold() == email
                if name not in used and name not in self._door.directory and (is_theirs or not earlier):
                    yield name

        if (name := next(free())) != wanted:
            log.warning("scim.new_person", name=name, cause=f"someone else has been called {wanted}")
        return name


def _check_the_user_name(name: str) -> None:
    if not (0 < len(name) <= _LONGEST_USER_NAME and name.isprintable() and name == name.strip()):
        raise invalid({"userName": f"must be 1 to {_LONGEST_USER_NAME} printable characters, and not padded"})


def check_the_caller(door: Door, actor: str) -> None:
    scim = door.live.latest_settings.scim
    if scim is None or actor != scim.service or actor not in door.directory.services:
        raise SignoffError("not_eligible", "Only the service that the config's `scim` names may use SCIM.")
