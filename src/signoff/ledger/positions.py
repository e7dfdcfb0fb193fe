"""An event's position: its place in the feed, in exports and in checkpoints. Positions have no gaps.

SQLite commits one transaction at a time, so there an event's number is its position. On PostgreSQL, events
that have been committed get theirs in batches, and so no reader ever sees a higher one before a lower one.
"""

import hashlib

import sqlalchemy as sa

from signoff.ledger import engines
from signoff.ledger import tables as t

_LAST = sa.select(sa.func.coalesce(sa.func.max(t.events.c.position), 0))
_BATCH = 5000
_MAY_PLACE = sa.text(
    "SELECT EXISTS (SELECT FROM events WHERE position IS NULL)"
    " AND has_table_privilege('events', 'UPDATE') AND current_setting('transaction_read_only') = 'off'"
)
# It is one message, so a process that freezes never holds the lock.
_PLACE = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT pg_advisory_xact_lock(1397311311);
    UPDATE events
    SET position = place, position_hash = encode(sha256(convert_to(place || ' ' || hash, 'UTF8')), 'hex')
    FROM (
        SELECT seq,
            row_number() OVER (ORDER BY seq) + (SELECT coalesce(max(position), 0) FROM events) AS place
        FROM (SELECT seq FROM events WHERE position IS NULL ORDER BY seq + 0 LIMIT {_BATCH}) AS unplaced
    ) AS placed
    WHERE events.seq = placed.seq;
    COMMIT
"""


def last(connection: sa.Connection) -> int:
    return int(connection.scalar(_LAST) or 0)


def place_committed_events(connection: sa.Connection) -> int:
    """Call it outside a transaction. It returns the last position. A read-only user places none."""
    if connection.dialect.name == "sqlite":
        return last(connection)
    [(position,)], [(may_place,)] = engines.run_together(connection, [(_LAST, {}), (_MAY_PLACE, {})])
    while may_place:
        before = position
        *_, [(position,)] = engines.run_together(connection, [_PLACE, (_LAST, {})])
        may_place = position - before >= _BATCH
    return int(position)


def hash_of(position: int, event_hash: str) -> str:
    """An event's own hash covers its number. This one covers its position."""
    return hashlib.sha256(f"{position} {event_hash}".encode()).hexdigest()
