"""Where to find grants, and how often each has been used. A row confers nothing: the signed approvals do."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer

_G = t.grants.c


@dataclass(frozen=True)
class GrantRow:
    proposal_id: str  # on which it was given
    scope: str
    expires_at: datetime
    used: int
    ended: bool


def _lock(writer: Writer, scope: str) -> None:
    writer.lock(f"grant {scope}")


def keep(writer: Writer, proposal_id: str, scope: str, expires_at: datetime) -> None:
    """One that is given again, after a retraction, keeps its count."""
    _lock(writer, scope)
    writer.upsert(
        t.grants, {"proposal_id": proposal_id, "scope": scope, "expires_at": expires_at, "ended": False}
    )


def running(reader: Reader, now: datetime) -> list[GrantRow]:
    query = sa.select(t.grants).where(_G.expires_at > now, ~_G.ended).order_by(_G.expires_at)
    return [GrantRow(*row) for row in reader.connection.execute(query)]


def running_for(writer: Writer, scope: str) -> list[GrantRow]:
    _lock(writer, scope)
    query = sa.select(t.grants).where(_G.scope == scope, _G.expires_at > writer.now, ~_G.ended)
    return [GrantRow(*row) for row in writer.connection.execute(query.order_by(_G.expires_at))]


def count_a_use(writer: Writer, proposal_id: str) -> None:
    writer.connection.execute(t.grants.update().where(_G.proposal_id == proposal_id).values(used=_G.used + 1))


def end(writer: Writer, row: GrantRow) -> bool:
    _lock(writer, row.scope)
    own = t.grants.update().where(_G.proposal_id == row.proposal_id, ~_G.ended)
    return bool(writer.connection.execute(own.values(ended=True)).rowcount)
