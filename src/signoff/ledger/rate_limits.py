"""A requester's rate and pending limits. They are kept here so that every replica and door agrees.

Each proposal adds its share of a minute to a debt that time pays off. `open_at_most` only ever
overstates, so open proposals are counted only when it reaches the limit.
"""

from datetime import timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.writer import Writer
from signoff.model.errors import SignoffError
from signoff.model.state import OPEN

_MINUTE = timedelta(minutes=1)
_R = t.requesters.c
_ROW = sa.select(_R.paid_off_at, _R.open_at_most).where(_R.name == sa.bindparam("name"))


def check_rate_limit(writer: Writer, requester: str, per_minute: int, most_open: int) -> None:
    rows = writer.connection.execute(_ROW, {"name": requester}).all()
    paid_off_at, is_open = rows[0] if rows else (writer.now, most_open)
    paid_off_at = max(paid_off_at, writer.now) + _MINUTE // per_minute
    if (wait := paid_off_at - writer.now - _MINUTE) > timedelta(0):
        detail = f"{requester} may make {per_minute} proposals a minute; nothing was created."
        raise SignoffError("rate_limited", detail, retry_after=wait.total_seconds())
    if is_open >= most_open:
        p = t.proposals.c
        query = sa.select(sa.func.count()).where(p.requester == requester, p.status.in_(OPEN))
        is_open = writer.connection.scalar(query) or 0
    if is_open >= most_open:
        detail = f"{requester} has {is_open} open proposals, which is its limit; nothing was created."
        raise SignoffError("too_many_pending", detail, retry_after=30)
    writer.upsert(t.requesters, {"name": requester, "paid_off_at": paid_off_at, "open_at_most": is_open + 1})
