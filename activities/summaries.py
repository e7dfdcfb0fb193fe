"""One message for all that has waited quietly for a person who is past their budget."""

from datetime import datetime

from signoff.desk import Desk
from signoff.ledger import listing, tags
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle.messages import Summarise
from signoff.model.state import State

_MOST = 500


async def send_summaries(desk: Desk) -> None:
    for name, person in desk.live.directory.people.items():
        summary = _Summary(desk, name)
        waiting = (
            []
            if person.daily_budget is None or name in desk.directory.away
            else await desk.ledger.read(summary.due)
        )
        if waiting:
            await desk.ledger.write(summary.send)


class _Summary:
    def __init__(self, desk: Desk, person: str) -> None:
        self._desk, self._person, self._last = desk, person, f"summary {person}"

    def due(self, reader: Reader) -> list[State]:
        now, last = self._desk.ledger.now(), reader.setting(self._last)
        wanted = listing.Listing(None, only=tags.among([tags.quiet(self._person)]), due_after=now)
        waiting = listing.select(reader, wanted, skip=0, size=_MOST)
        since = min((state.received_at for state in waiting), default=now)
        since = max(since, datetime.fromisoformat(last)) if last else since
        return waiting if now - since >= self._desk.live.settings.summary_every else []

    def send(self, writer: Writer) -> None:
        waiting = self.due(writer)
        for state in waiting:
            self._desk.apply(
                writer, state, Summarise(self._person, len(waiting) if state is waiting[-1] else 0)
            )
        if waiting:
            writer.set(self._last, writer.now.isoformat())
