"""Follow the feed for one broker. Its cursor is in the ledger, so an outage of any length loses nothing."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

from signoff.ledger import outbox, tags
from signoff.ledger.chain import Link
from signoff.ledger.locks import Needs
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.errors import SetupError
from signoff.model.state import OPEN, State
from signoff.model.values import JsonObject
from signoff.service.door import Door
from signoff.service.presenting import cloud_event, present_event

_BATCH = 100
_LEASE = timedelta(seconds=6)
_WAIT_SECONDS = 2


@dataclass(frozen=True)
class EventBatch:
    events: list[JsonObject]
    after: int
    last: int


class FeedCursor:
    """Every API has one, and the one that holds the lease publishes."""

    def __init__(self, door: Door, broker: str, reads_as: str | None) -> None:
        self._door, self._ledger, self._reads_as = door, door.service.ledger, reads_as
        self._cursor, self._name = f"published to {broker}", secrets.token_hex(8)
        self._renew_at = 0.0

    async def begin(self) -> None:
        """A new broker gets the events from now on, whether or not it can be reached yet."""
        await self._ledger.write(lambda writer: writer.set_once(self._cursor, str(writer.last_position())))

    async def next_batch(self) -> EventBatch | None:
        """None if another API is publishing. It waits a little for events."""
        if monotonic() >= self._renew_at:
            if not await self._ledger.write(
                lambda writer: outbox.become_the_sender(writer, self._cursor, self._name, _LEASE)
            ):
                return None
            self._renew_at = monotonic() + _LEASE.total_seconds() / 2
        if self._reads_as and self._reads_as not in self._door.current_directory():
            raise SetupError(f"`reads_as` names {self._reads_as}, who is not in the directory")
        return await self._ledger.watch("", self._read, lambda batch: batch.last > batch.after, _WAIT_SECONDS)

    async def advance(self, batch: EventBatch) -> None:
        def move(writer: Writer) -> None:
            if writer.setting(self._cursor) == str(batch.after):
                writer.set(self._cursor, str(batch.last))

        if batch.last > batch.after:
            await self._ledger.write(move, Needs((f"settings {self._cursor}",)))

    def _read(self, reader: Reader) -> EventBatch:
        after = int(reader.setting(self._cursor) or 0)
        readable = tags.readable_by(self._reads_as, self._door.directory) if self._reads_as else None
        links, last = reader.feed(readable_by=readable, after=after, size=_BATCH)
        states = {chain: reader.get(chain) for chain in {link.chain for link in links}}
        about = {chain: _about(reader, state) for chain, state in states.items()}
        return EventBatch(
            [self._event(link, states[link.chain], about[link.chain]) for link in links], after, last
        )

    def _event(self, link: Link, state: State, about: JsonObject) -> JsonObject:
        is_final = link.data.get("status") not in (None, *OPEN)
        ending = {"explanation": state.explanation, "result": state.result} if is_final else {}
        more = about | {"final": is_final} | state.masking.hide(ending)
        return cloud_event(present_event(link, state), self._door.service.deployment, more)


def _about(reader: Reader, state: State) -> JsonObject:
    """A revision, a plan's step and a chosen option have the key of the proposal that they came from."""
    first = state
    while earlier := first.supersedes or (first.parent and first.parent.id):
        first = reader.get(earlier)
    origin, hide = reader.origin(first), state.masking.hide
    return {
        "action": state.request.action,
        "requester": state.requester,
        "key": hide(origin and origin.body.get("idempotency_key")),
        "reference": hide(state.request.reference),
        "parent": state.parent and state.parent.id,
    }
