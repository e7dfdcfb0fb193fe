"""Reads over the whole ledger, a page at a time, for audits, erasures and backtests."""

import json
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import ERASED, GATE, Link
from signoff.ledger.reader import LINKS, Reader
from signoff.model.state import OPEN, State
from signoff.model.values import Json, JsonObject

StoredRow = Mapping[Any, Any]

_PAGE = 500
_P, _E = t.proposals.c, t.events.c
_LAST_EVENT = sa.select(_E.type).where(_E.chain == _P.id).order_by(_E.seq.desc()).limit(1).scalar_subquery()


def paged(reader: Reader, query: sa.Select[Any], *key: sa.Column[Any]) -> Iterator[StoredRow]:
    """The rows in the order of a unique key. Only one page of them is in memory at a time."""
    rest = query = query.order_by(*key).limit(_PAGE)
    while True:
        rows = reader.connection.execute(rest).mappings().all()
        yield from rows
        if len(rows) < _PAGE:
            return
        rest = query.where(sa.tuple_(*key) > tuple(rows[-1][column.name] for column in key))


def event_hashes(reader: Reader, up_to: int) -> Iterator[tuple[int, str]]:
    rows = paged(reader, sa.select(_E.position, _E.hash).where(_E.position <= up_to), _E.position)
    return ((row["position"], row["hash"]) for row in rows)


def event_rows(
    reader: Reader,
    positions: range,
    *,
    since: datetime | None,
    until: datetime | None,
    chain: str | None,
    size: int,
) -> list[StoredRow]:
    """The first `size` events that have one of those positions and pass the filters."""
    query = LINKS.where(_E.position >= positions.start, _E.position < positions.stop)
    query = query.order_by(_E.position).limit(size)
    query = query.where(_E.at >= _as_stored(since)) if since else query
    query = query.where(_E.at < _as_stored(until)) if until else query
    query = query.where(_E.chain == chain) if chain else query
    return list(reader.connection.execute(query).mappings())


def _as_stored(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def links_of_proposals(reader: Reader) -> Iterator[Link]:
    return map(Link.from_row, paged(reader, LINKS.where(_E.chain != GATE), _E.seq))


def denials(reader: Reader, after: int) -> Iterator[StoredRow]:
    """Those after a position, and those that have none yet."""
    later = (_E.position > after) | _E.position.is_(None)
    return paged(reader, LINKS.where(_E.type == "denied", later), _E.seq)


def messages(reader: Reader) -> Iterator[tuple[str, JsonObject, list[Json]]]:
    """Each one's proposal, its body, and the words of its refusal."""
    for row in paged(reader, sa.select(t.messages), *t.messages.primary_key):
        body = json.loads(row["envelope"])["body"] if row["envelope"] else {}
        yield row["proposal_id"], body, json.loads(row["refusal"] or "[]")[1:]


def states(reader: Reader, ids: Collection[str]) -> dict[str, State]:
    rows = reader.connection.execute(sa.select(_P.id, _P.state).where(_P.id.in_(ids)))
    return {row.id: State.model_validate_json(row.state) for row in rows}


def states_in_order(reader: Reader, after: int, up_to: int, size: int) -> dict[int, State]:
    """The next `size` proposals, keyed by the number of each one's first event."""
    query = sa.select(_P.seq, _P.state).where(_P.seq > after, _P.seq <= up_to).order_by(_P.seq).limit(size)
    return {row.seq: State.model_validate_json(row.state) for row in reader.connection.execute(query)}


def ended_and_not_erased(reader: Reader, received_by: datetime) -> Iterator[str]:
    query = sa.select(_P.id, _P.seq).where(_P.received_at <= received_by, _P.status.not_in(OPEN))
    return (row["id"] for row in paged(reader, query.where(_LAST_EVENT != ERASED), _P.seq))


def not_erased(reader: Reader, ids: Collection[str]) -> set[str]:
    """Those of the ids that were never erased, or that have had an event since."""
    return set(reader.connection.scalars(sa.select(_P.id).where(_P.id.in_(ids), _LAST_EVENT != ERASED)))


def exists(reader: Reader, proposal_id: str) -> bool:
    """Whether there is such a row. It doesn't parse the state, which may be damaged."""
    query = sa.select(_P.id).filter_by(id=proposal_id)
    return proposal_id.isprintable() and reader.connection.scalar(query) is not None


def open_with_content(reader: Reader, content: str) -> list[str]:
    return list(reader.connection.scalars(sa.select(_P.id).where(_P.content == content, _P.status.in_(OPEN))))
