"""One message for all that has waited quietly for a person who is past their budget."""

from datetime import datetime

from signoff.ledger import listing, tags
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle.messages import Summarise
from signoff.model.state import State
from signoff.service.core import Service

_MOST = 500


async def send_summaries(service: Service) -> None:
    for name, person in service.live.directory.people.items():
        summary = _Summary(service, name)
        waiting = (
            []
            if person.daily_budget is None or name in service.directory.away
            else await service.ledger.read(summary.due)
        )
        if waiting:
            await service.ledger.write(summary.send)


class _Summary:
    def __init__(self, service: Service, person: str) -> None:
        self._service, self._person, self._last = service, person, f"summary {person}"

    def due(self, reader: Reader) -> list[State]:
        now, last = self._service.ledger.now(), reader.setting(self._last)
        wanted = listing.Listing(None, only=tags.among([tags.quiet(self._person)]), due_after=now)
        waiting = listing.select(reader, wanted, skip=0, size=_MOST)
        since = min((state.received_at for state in waiting), default=now)
        since = max(since, datetime.fromisoformat(last)) if last else since
        return waiting if now - since >= self._service.live.settings.summary_every else []

    def send(self, writer: Writer) -> None:
        waiting = self.due(writer)
        for state in waiting:
            self._service.apply(
                writer, state, Summarise(self._person, len(waiting) if state is waiting[-1] else 0)
            )
        if waiting:
            writer.set(self._last, writer.now.isoformat())
