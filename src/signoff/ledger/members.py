"""The directory as the audit trail last described it. A row confers nothing; it shows what has changed."""

import json
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.values import JsonObject

_M = t.members.c
_KEEP = sa.text(
    "INSERT INTO members (name, entry) VALUES (:name, :entry)"
    " ON CONFLICT (name) DO UPDATE SET entry = excluded.entry"
)


def entries(reader: Reader, names: Collection[str] | None = None) -> dict[str, JsonObject]:
    """Those who have left are among them. It may give more than those named."""
    query = sa.select(t.members)
    if names is not None and len(names) <= 500:
        query = query.where(_M.name.in_(names))
    return {name: json.loads(entry) for name, entry in reader.connection.execute(query)}


def keep(writer: Writer, changed: Mapping[str, JsonObject]) -> None:
    writer.lock(GATE)
    writer.connection.execute(
        _KEEP, [{"name": name, "entry": json.dumps(it)} for name, it in changed.items()]
    )
