"""What a proxy has said of its client: that it waits for a call, or has been told the outcome.

A row confers nothing. It warns approvers, and tells a retry from a new call.
"""

from datetime import datetime

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer


def keep(writer: Writer, proposal_id: str, state: str) -> None:
    writer.upsert(t.callers, {"proposal_id": proposal_id, "state": state, "at": writer.now})


def find(reader: Reader, proposal_id: str) -> tuple[str, datetime] | None:
    query = sa.select(t.callers.c.state, t.callers.c.at).where(t.callers.c.proposal_id == proposal_id)
    row = reader.connection.execute(query).first()
    return row and (row.state, row.at)
