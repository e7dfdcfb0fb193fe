"""The directory at one moment: SCIM's people, who is away, their delegates, and who is past their budget."""

from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

import structlog

from signoff.config.live import LiveConfig
from signoff.ledger import people
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.scim_records import ScimRecords
from signoff.ledger.writer import Writer
from signoff.model.directory import Directory
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.views import Absence

log = structlog.get_logger()


def day_of(time_zone: str, now: datetime) -> str:
    return now.astimezone(ZoneInfo(time_zone)).date().isoformat()


class Availability:
    """Doors use the absences as they were last read. A transaction reads them anew."""

    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        self._read: tuple[tuple[str, ...], Directory | None, list[Absence]] = ((), None, [])
        self.scim = ScimRecords(live.settings.deployment)

    def synced(self, reader: Reader) -> Directory:
        """The directory with all that SCIM had sent before this read."""
        if self._live.latest_settings.scim:
            self.scim.catch_up(reader, self._live.directory.api_keys)
            self._live.use_records(lambda: self.scim.by_id)
        return self._live.directory

    def absences(self, reader: Reader, now: datetime) -> list[Absence]:
        stored, directory, (known, then, found) = (
            people.absences(reader, now),
            self._live.directory,
            self._read,
        )
        if stored != known or directory is not then:
            found = sorted(filter(None, map(self._verified, stored)), key=lambda each: each.starts_at)
            self._read = (stored, directory, found)
        return found

    def directory(self, now: datetime, absences: Iterable[Absence] | None = None) -> Directory:
        known = self._read[2] if absences is None else absences
        away = {each.person: each.delegate for each in known if each.starts_at <= now < each.ends_at}
        return self._live.directory.at_a_moment(away=away) if away else self._live.directory

    def directory_in(self, writer: Writer) -> Directory:
        self.synced(writer)
        directory = self.directory(writer.now, self.absences(writer, writer.now))
        if not (budgets := directory.with_budgets):
            return directory
        used = people.interruptions(writer)
        today = {zone: day_of(zone, writer.now) for zone in {person.time_zone for person in budgets.values()}}
        over = frozenset(
            name
            for name, person in budgets.items()
            if used.get((name, today[person.time_zone]), 0) >= (person.daily_budget or 0)
        )
        return directory.at_a_moment(away=directory.away, over_budget=over)

    def count_interruptions(self, writer: Writer, names: Iterable[str]) -> None:
        for name in names:
            if (person := self._live.directory.people.get(name)) and person.daily_budget is not None:
                people.count_interruption(writer, name, day_of(person.time_zone, writer.now))

    def _verified(self, stored: str) -> Absence | None:
        try:
            envelope = Envelope.model_validate_json(stored)
            envelope.verify(self._live.directory, self._live.settings.deployment, GATE, recorded=True)
            absence = Absence.model_validate(envelope.content | {"by": envelope.actor})
        except (SignoffError, ValueError) as error:
            log.warning("absence.ignored", cause=getattr(error, "detail", "it can't be read"))
            return None
        names_own_delegate = absence.delegate is None or absence.person == absence.by
        return absence if envelope.kind == "absence" and names_own_delegate else None
