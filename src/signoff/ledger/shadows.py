"""Where the shadow policy would have ruled otherwise. It is no part of a proposal's audit trail."""

import json

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import dumps
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.state import State
from signoff.model.values import JsonObject

_S = t.shadows.c


def keep(writer: Writer, version: str, proposal_id: str, verdicts: JsonObject | None) -> None:
    seq = sa.select(t.proposals.c.seq).where(t.proposals.c.id == proposal_id).scalar_subquery()
    writer.connection.execute(
        t.shadows.insert().values(version=version, seq=seq, verdicts=verdicts and dumps(verdicts))
    )


def counts(reader: Reader, version: str) -> tuple[int, int]:
    """How many were compared, and how many differ."""
    query = sa.select(sa.func.count(), sa.func.count(_S.verdicts)).where(_S.version == version)
    compared, different = reader.connection.execute(query).one()
    return compared, different


def differences(
    reader: Reader, version: str, *, before: int | None, size: int
) -> tuple[list[tuple[State, JsonObject]], int | None]:
    """Newest first, and where the next page starts."""
    query = sa.select(_S.seq, _S.verdicts, t.proposals.c.state).join(t.proposals, t.proposals.c.seq == _S.seq)
    query = query.where(_S.version == version, _S.verdicts.is_not(None), _S.seq < (before or 2**62))
    rows = reader.connection.execute(query.order_by(_S.seq.desc()).limit(size + 1)).all()
    found = [(State.model_validate_json(row.state), json.loads(row.verdicts)) for row in rows[:size]]
    return found, rows[size - 1].seq if len(rows) > size else None
