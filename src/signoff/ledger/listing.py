"""Filtered lists of proposals. A list and its count share one condition, so they can't disagree."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader, parsed
from signoff.ledger.tags import has_any
from signoff.model.state import State, Status
from signoff.model.text import searchable

_P = t.proposals.c


@dataclass(frozen=True)
class Listing:
    readable_by: Collection[str] | None  # None for everything
    statuses: Collection[Status] = ()
    only: sa.ColumnElement[bool] | None = field(default=None, compare=False)
    due_after: datetime | None = None  # also sorts by deadline, rather than newest first
    since: datetime | None = None
    requester: str | None = None
    action: str | None = None
    words: str = ""
    id: str | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        optional: list[Any] = [
            None if self.readable_by is None else has_any(self.readable_by),
            _P.status.in_(self.statuses) if self.statuses else None,
            self.only,
            _P.expires_at > self.due_after if self.due_after else None,
            _P.received_at >= self.since if self.since else None,
            _P.requester == self.requester if self.requester else None,
            _P.action == self.action if self.action else None,
            _P.id == self.id if self.id else None,
            *(_P.search.contains(word, autoescape=True) for word in searchable(self.words).split()),
        ]
        return [condition for condition in optional if condition is not None]


def count(reader: Reader, listing: Listing) -> int:
    query = sa.select(sa.func.count()).select_from(t.proposals).where(*listing.conditions())
    return reader.connection.scalar(query) or 0


def select(reader: Reader, listing: Listing, *, skip: int, size: int) -> list[State]:
    order = (_P.expires_at, _P.seq) if listing.due_after else (_P.seq.desc(),)
    query = sa.select(_P.state).where(*listing.conditions()).order_by(*order).offset(skip).limit(size)
    return [parsed(stored) for stored in reader.connection.scalars(query)]


def page(
    reader: Reader, listing: Listing, *, before: int | None, size: int
) -> tuple[list[State], int | None]:
    """Newest first, and where the next page starts. Unlike an offset, that stays put while more arrive."""
    query = sa.select(_P.seq, _P.state).where(*listing.conditions()).order_by(_P.seq.desc()).limit(size + 1)
    rows = reader.connection.execute(query if before is None else query.where(_P.seq < before)).all()
    states = [State.model_validate_json(row.state) for row in rows[:size]]
    return states, rows[size - 1].seq if len(rows) > size else None
