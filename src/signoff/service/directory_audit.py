"""Put every change of the directory into the audit trail, whether the config or SCIM has made it."""

from collections.abc import Collection

from signoff.ledger import members
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Directory, SyncedPerson
from signoff.model.state import AuditEvent, Sender
from signoff.model.values import JsonObject
from signoff.service.core import Service

_ACCOUNTS = ("email", "slack", "feishu", "oidc_subject", "user_name", "external_id")


class DirectoryAudit:
    """Each process records the config that it uses. A change by SCIM is recorded in its own commit."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._recorded: object = None

    async def keep_up(self) -> None:
        live, availability = self._service.live, self._service.availability
        if (written := live.latest_settings) is self._recorded or not live.is_current:
            return

        def present(reader: Reader) -> tuple[Directory, Collection[str] | None]:
            """A process that can't verify some people mustn't record them as gone."""
            directory = availability.synced(reader)
            is_partial = availability.scim.has_ignored_some
            return directory, [*directory.people, *directory.services] if is_partial else None

        def change(writer: Writer) -> None:
            writer.lock(GATE)
            record(writer, *present(writer), Sender())

        if await self._service.ledger.read(lambda reader: _changes(reader, *present(reader))):
            await self._service.ledger.write(change)
        self._recorded = written


def record(writer: Writer, directory: Directory, names: Collection[str] | None, by: Sender) -> None:
    if changes := _changes(writer, directory, names):
        members.keep(writer, {name: new for name, (_, new) in changes.items()})
        writer.note_on_the_gate(*(_event(name, old, new, by) for name, (old, new) in changes.items()))


def _changes(
    reader: Reader, directory: Directory, names: Collection[str] | None
) -> dict[str, tuple[JsonObject, JsonObject]]:
    known, found = members.entries(reader, names), {}
    for name in sorted({*known, *directory.people, *directory.services} if names is None else names):
        old = known.get(name, {})
        new = _entry(directory, name) or (old and old | {"roles": [], "is_gone": True})
        if new != old:
            found[name] = (old, new)
    return found


def _entry(directory: Directory, name: str) -> JsonObject | None:
    person = directory.people.get(name)
    if (member := person or directory.services.get(name)) is None:
        return None
    return {
        "kind": "person" if person else "service",
        "source": "scim" if isinstance(person, SyncedPerson) else "config",
        "roles": sorted(set(member.roles)),
        "keys": {key.id: key.status for key in member.keys},
        "passkeys": [each.fingerprint for each in person.passkeys] if person else [],
        "manager": person and person.manager,
        "accounts": {each: value for each in _ACCOUNTS if (value := getattr(person, each, None))},
    }


def _event(name: str, old: JsonObject, new: JsonObject, by: Sender) -> AuditEvent:
    was_here = bool(old) and not old.get("is_gone")
    kind = "member_removed" if new.get("is_gone") else "member_changed" if was_here else "member_added"
    before, after = set(old.get("roles", ())), set(new["roles"])
    data = {"name": name, "roles_given": sorted(after - before), "roles_taken": sorted(before - after)}
    data |= {key: new[key] for key in ("kind", "source", "roles", "keys", "passkeys")}
    return AuditEvent(kind, by, data, {key: new[key] for key in ("manager", "accounts") if new[key]})
