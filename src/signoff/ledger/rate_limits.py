"""A requester's rate and pending limits. They are kept here so that every replica and door agrees.

Each proposal adds its share of a minute to a debt that time pays off. `open_at_most` only ever
overstates, so open proposals are counted only when it nears the limit.

All of a requester's proposals write one row, so they hold it only while they commit. If it has by then no
room left, the write is refused, and the transaction starts again.
"""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.writer import Writer
from signoff.model.errors import SignoffError
from signoff.model.state import OPEN

_MINUTE_US = 60_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_NEAR = 32  # about as many as may be committing at once, which would otherwise all have to start again
_R = t.requesters.c
USAGE = sa.select(_R.paid_off_us, _R.open_at_most).where(_R.name == sa.bindparam("name"))
_ADD_IF_THERE_IS_ROOM = sa.text(
    """
    INSERT INTO requesters AS r (name, paid_off_us, open_at_most) VALUES (:name, :now + :share, :open + 1)
    ON CONFLICT (name) DO UPDATE SET
        paid_off_us = CASE
            WHEN r.paid_off_us < :now THEN :now + :share
            WHEN r.paid_off_us + :share <= :latest THEN r.paid_off_us + :share
        END,
        open_at_most = CASE WHEN r.open_at_most - :ended < :most_open THEN r.open_at_most - :ended + 1 END
    """
)


def check_rate_limit(writer: Writer, requester: str, per_minute: int, most_open: int) -> None:
    now, share = (writer.now - _EPOCH) // timedelta(microseconds=1), _MINUTE_US // per_minute
    [(paid_off, open_at_most)] = writer.rows(USAGE, name=requester) or [(now, _open_now(writer, requester))]
    if (wait := max(paid_off, now) + share - now - _MINUTE_US) > 0:
        detail = f"{requester} may make {per_minute} proposals a minute; nothing was created."
        raise SignoffError("rate_limited", detail, retry_after=wait / 1e6)
    is_open = open_at_most
    if open_at_most + _NEAR >= most_open:
        writer.lock(f"count of {requester}")  # or two would take the same ended proposals off
        is_open = _open_now(writer, requester)
    if is_open >= most_open:
        detail = f"{requester} has {is_open} open proposals, which is its limit; nothing was created."
        raise SignoffError("too_many_pending", detail, retry_after=30)
    rate = {"now": now, "share": share, "latest": now + _MINUTE_US}
    pending = {"open": is_open, "ended": open_at_most - is_open, "most_open": most_open}
    writer.at_the_commit.append((_ADD_IF_THERE_IS_ROOM, {"name": requester, **rate, **pending}))


def _open_now(writer: Writer, requester: str) -> int:
    p = t.proposals.c
    query = sa.select(sa.func.count()).where(p.requester == requester, p.status.in_(OPEN))
    return writer.connection.scalar(query) or 0
