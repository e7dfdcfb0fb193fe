"""Which workers are alive. Temporal remembers a dead one for minutes, so they say so themselves."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer

EVERY = timedelta(seconds=3)
_MISSED = 4 * EVERY
_W = t.workers.c


def beat(writer: Writer, worker: str, queues: Collection[str], *, running: bool = True) -> None:
    gone = (_W.id == worker) | (_W.seen_at < writer.now - timedelta(days=1)) & _W.task_queue.in_(queues)
    writer.connection.execute(t.workers.delete().where(gone))
    rows = [
        {"id": worker, "task_queue": queue, "seen_at": writer.now, "running": running} for queue in queues
    ]
    writer.connection.execute(t.workers.insert(), rows)


def alive(reader: Reader, now: datetime) -> Counter[str]:
    """How many workers each task queue has."""
    return Counter(
        reader.connection.scalars(sa.select(_W.task_queue).where(_W.running, _W.seen_at > now - _MISSED))
    )


def last(reader: Reader, queue: str) -> datetime | None:
    found: datetime | None = reader.connection.scalar(
        sa.select(sa.func.max(_W.seen_at)).where(_W.task_queue == queue)
    )
    return found
