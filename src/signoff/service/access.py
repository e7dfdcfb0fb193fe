"""Begin and end the inbox's sessions, and end the access of those who have left the directory."""

from datetime import UTC, datetime, timedelta

from signoff.ledger import passkeys, scim_records, sessions, tokens
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Directory
from signoff.model.state import Sender
from signoff.service import grants
from signoff.service.core import Service
from signoff.service.door import Door

SESSION_LASTS = timedelta(hours=12)


async def begin_session(door: Door, name: str) -> str:
    door.service.allowances.take(name, "messages")
    return await door.service.ledger.write(lambda writer: sessions.begin(writer, name, SESSION_LASTS))


async def session_owner(door: Door, session_id: str) -> str | None:
    def read(reader: Reader) -> str | None:
        door.service.availability.synced(reader)
        return sessions.owner(reader, session_id, door.now())

    return await door.service.ledger.read_by_key(read)


async def end_session(door: Door, session_id: str) -> None:
    await door.service.ledger.write(lambda writer: sessions.end(writer, session_id))


class Leavers:
    """Revoke their tokens, sessions and passkeys for good, so that a name's next holder inherits none."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._checked: Directory | None = None
        self._policy_version: str | None = None

    async def revoke(self) -> None:
        live, ledger = self._service.live, self._service.ledger
        directory, version = live.directory, live.policy.version
        if (directory is self._checked and version == self._policy_version) or not live.is_current:
            return
        # A token that is newer than our config may be of a newcomer whom another replica knows already.
        written_at = datetime.fromtimestamp(live.written_at, UTC)

        def find(reader: Reader) -> tuple[list[tokens.Token], list[str], list[passkeys.Enrolled]]:
            present = self._service.availability.synced(reader)

            def is_void(name: str, since: datetime) -> bool:
                # A user from SCIM leaves only by a signed deactivation, and not by a slip in the config.
                is_gone = (
                    name not in present and since < written_at and not scim_records.has_named(reader, name)
                )
                return is_gone or not present.was_here_since(name, since)

            return (
                [each for each in tokens.listed(reader) if is_void(each.name, each.created_at)],
                sorted(sessions.owners(reader, began_before=written_at) - present.people.keys()),
                [each for each in passkeys.listed(reader) if is_void(each.owner, each.created_at)],
            )

        def revoke(writer: Writer) -> None:
            found, names, enrolled = find(writer)
            for token in found:
                tokens.revoke(writer, token)
            for name in names:
                sessions.end_all(writer, name)
            for each in enrolled:
                passkeys.remove(writer, each, Sender())

        if any(await ledger.read(find)):
            await ledger.write(revoke)
        await grants.end_the_void(self._service)
        self._checked, self._policy_version = directory, version
