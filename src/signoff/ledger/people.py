"""What the ledger keeps about approvers: their absences, and how often they were interrupted."""

from datetime import datetime

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.locks import EVERYTHING
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer

_A = t.absences.c
ABSENCES = sa.select(_A.envelope, _A.ends_at).order_by(_A.id)


def absences(reader: Reader, now: datetime) -> tuple[str, ...]:
    """The envelopes of those that have not ended."""
    return tuple(envelope for envelope, ends_at in reader.rows(ABSENCES) if ends_at > now)


def keep_absence(writer: Writer, absence_id: str, ends_at: datetime, envelope: str) -> None:
    writer.lock(EVERYTHING)
    writer.connection.execute(t.absences.delete().where(t.absences.c.ends_at <= writer.now))
    writer.connection.execute(
        t.absences.insert(), {"id": absence_id, "ends_at": ends_at, "envelope": envelope}
    )


def drop_absence(writer: Writer, absence_id: str) -> bool:
    writer.lock(EVERYTHING)
    return bool(writer.connection.execute(t.absences.delete().where(t.absences.c.id == absence_id)).rowcount)


def interruptions(reader: Reader) -> dict[tuple[str, str], int]:
    """How many cards each person got, by person and day."""
    return {(person, day): cards for person, day, cards in reader.rows(sa.select(t.interruptions))}


def count_interruption(writer: Writer, person: str, day: str) -> None:
    c = t.interruptions.c
    cards = sa.case((c.day == day, c.cards + 1), else_=1)
    writer.upsert(t.interruptions, {"person": person, "day": day, "cards": 1}, cards=cards)
