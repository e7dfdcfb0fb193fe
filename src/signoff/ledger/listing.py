"""Filtered lists of proposals. A list and its count share one condition, so they can't disagree."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader, parsed
from signoff.ledger.tags import has_any
from signoff.model.state import State, Status
from signoff.model.text import searchable

_P = t.proposals.c
_AMOUNT = re.compile("[0-9]+([.,][0-9]+)+")


@dataclass(frozen=True)
class Listing:
    readable_by: Collection[str] | None  # None for everything
    statuses: Collection[Status] = ()
    only: sa.ColumnElement[bool] | None = field(default=None, compare=False)
    due_after: datetime | None = None  # also sorts by deadline, rather than newest first
    since: datetime | None = None
    until: datetime | None = None
    requester: str | None = None
    action: str | None = None
    words: str = ""
    id: str | None = None
    before: int | None = None  # where a page of the newest first starts; unlike an offset, it costs nothing

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        optional: list[Any] = [
            None if self.readable_by is None else has_any(self.readable_by),
            _P.status.in_(self.statuses) if self.statuses else None,
            self.only,
            _P.expires_at > self.due_after if self.due_after else None,
            _P.received_at >= self.since if self.since else None,
            _P.received_at < self.until if self.until else None,
            _P.requester == self.requester if self.requester else None,
            _P.action == self.action if self.action else None,
            _P.id == self.id if self.id else None,
            _P.seq < self.before if self.before is not None else None,
        ]
        return [condition for condition in optional if condition is not None]


def _query(listing: Listing, *columns: Any) -> sa.Select[Any]:
    query = sa.select(*columns).select_from(t.proposals).where(*listing.conditions())
    if words := searchable(listing.words).split():
        query = query.join(t.search_texts, t.search_texts.c.seq == _P.seq).where(*map(_has, words))
    return query


def _has(word: str) -> sa.ColumnElement[bool]:
    """An amount is shown as 1,234.10, and stored as 123410."""
    spellings = {word, re.sub("^[0.,]+(?=[0-9])|[.,]", "", word) if _AMOUNT.fullmatch(word) else word}
    return sa.or_(*(t.search_texts.c.text.contains(each, autoescape=True) for each in sorted(spellings)))


def count(reader: Reader, listing: Listing) -> int:
    return reader.connection.scalar(_query(listing, sa.func.count())) or 0


def numbered(reader: Reader, listing: Listing, *, skip: int, size: int) -> dict[int, State]:
    """The states are read apart, so that the rows that are skipped or sorted are small ones."""
    seq = t.search_texts.c.seq if listing.words.strip() else _P.seq  # the database starts from that table
    urgency = (_P.expires_at, _P.seq) if listing.due_after else ()
    found = _query(listing, seq).order_by(*urgency or [seq.desc()]).offset(skip).limit(size).correlate(None)
    query = sa.select(_P.seq, _P.state).where(_P.seq.in_(found)).order_by(*urgency or [_P.seq.desc()])
    return {row.seq: parsed(row.state) for row in reader.connection.execute(query)}


def select(reader: Reader, listing: Listing, *, skip: int, size: int) -> list[State]:
    return list(numbered(reader, listing, skip=skip, size=size).values())


def start_of_previous(reader: Reader, listing: Listing, size: int) -> int | None:
    """The `before` of the page before the listing's. It is None for the first page."""
    newer = _query(replace(listing, before=None), _P.seq).where(_P.seq >= listing.before)
    start: int | None = reader.connection.scalar(newer.order_by(_P.seq).offset(size).limit(1))
    return start


def page(reader: Reader, listing: Listing, size: int) -> tuple[list[State], int | None]:
    """Newest first, and where the next page starts. That stays put while more arrive."""
    found = numbered(reader, listing, skip=0, size=size + 1)
    return list(found.values())[:size], list(found)[size - 1] if len(found) > size else None
