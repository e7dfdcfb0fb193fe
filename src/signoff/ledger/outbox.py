"""The deliveries that are still to be made. Each is in one queue, and is deleted once it is done."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer

_O = t.outbox.c
_KEY = sa.tuple_(*t.outbox.primary_key)
_ADD = sa.text(
    "INSERT INTO outbox (queue, subject, event, queued_at, failures, due_at)"
    " VALUES (:queue, :subject, :event, :now, 0, :now) ON CONFLICT DO NOTHING"
).bindparams(sa.bindparam("now", type_=t.Moment))
_DUE = (
    sa.select(_O.queue, _O.subject, _O.event, _O.queued_at, _O.failures)
    .where(_O.queue == sa.bindparam("queue"), _O.due_at <= sa.bindparam("now"))
    .where(_O.subject.not_in(sa.bindparam("but", expanding=True)))
    .order_by(_O.due_at, _O.event)
    .limit(200)
)

# The queue, the subject and the event's number. A subject is a person, or for a webhook a proposal.
DeliveryKey = tuple[str, str, int]


@dataclass(frozen=True)
class Queued:
    queue: str
    subject: str
    event: int
    queued_at: datetime
    failures: int

    @property
    def key(self) -> DeliveryKey:
        return self.queue, self.subject, self.event


def add(writer: Writer, keys: Iterable[DeliveryKey]) -> None:
    rows = [
        {"queue": queue, "subject": subject, "event": event, "now": writer.now}
        for queue, subject, event in keys
    ]
    if rows:
        writer.connection.execute(_ADD, rows)


def due(reader: Reader, queue: str, now: datetime, *, but: Collection[str]) -> list[Queued]:
    return [
        Queued(*row)
        for row in reader.connection.execute(_DUE, {"queue": queue, "now": now, "but": list(but)})
    ]


def finish(writer: Writer, queue: str, done: Collection[Queued]) -> None:
    subjects, keys = {each.subject for each in done}, [each.key for each in done]
    # The first two conditions let SQLite use the primary key.
    writer.connection.execute(
        t.outbox.delete().where(_O.queue == queue, _O.subject.in_(subjects), _KEY.in_(keys))
    )


def postpone(writer: Writer, failed: Queued, by: timedelta) -> None:
    row = t.outbox.update().filter_by(queue=failed.queue, subject=failed.subject, event=failed.event)
    writer.connection.execute(row.values(failures=failed.failures + 1, due_at=writer.now + by))


def backlogs(reader: Reader) -> dict[str, tuple[int, datetime]]:
    """For each queue: how many wait, and since when the oldest does."""
    query = sa.select(_O.queue, sa.func.count(), sa.func.min(_O.queued_at)).group_by(_O.queue)
    return {queue: (count, since) for queue, count, since in reader.connection.execute(query)}


def drop_those_before(writer: Writer, moment: datetime) -> int:
    return writer.connection.execute(t.outbox.delete().where(_O.queued_at < moment)).rowcount


def other_sender(reader: Reader, queue: str, own: str, now: datetime) -> bool:
    name, _, until = (reader.setting(f"sender of {queue}") or own).partition(" ")
    return name != own and now < datetime.fromisoformat(until)


def become_the_sender(writer: Writer, queue: str, own: str, lasts: timedelta) -> bool:
    """One worker at a time sends from a queue, so its capacity and its rate hold for the whole gate."""
    writer.lock(f"settings sender of {queue}")
    if is_free := not other_sender(writer, queue, own, writer.now):
        writer.set(f"sender of {queue}", f"{own} {(writer.now + lasts).isoformat()}")
    return is_free
