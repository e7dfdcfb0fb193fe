"""The audit trail as JSON Lines or CSV: a record for each event, masked as in the API."""

import csv
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TextIO

from signoff.ledger import scans
from signoff.ledger.chain import GATE, Link
from signoff.ledger.reader import Reader
from signoff.ledger.scans import StoredRow
from signoff.ledger.store import Ledger
from signoff.ledger.verify import UNREADABLE
from signoff.model.errors import SetupError
from signoff.model.state import State
from signoff.model.text import spreadsheet_cell
from signoff.model.values import JsonObject
from signoff.service.presenting import shown_details

_PAGE = 200
_OWN_COLUMNS = ("status", "decision", "acting_for", "comment", "explanation", "args", "reason", "evidence")
COLUMNS = (
    *("seq", "at", "proposal_id", "action", "requester", "on_behalf_of", "digest", "rule", "policy_version"),
    *("type", "actor", "door", "message_id", *_OWN_COLUMNS, "result", "data", "erased", "hash"),
)


def records(
    ledger: Ledger, *, since: datetime | None, until: datetime | None, proposal_id: str | None
) -> Iterator[JsonObject]:
    """Each page has its own transaction, so that a slow reader of the output doesn't hold up the ledger."""
    with ledger.reading() as reader:
        positions = range(1, reader.place_events() + 1)
    while True:
        with ledger.reading() as reader:
            reader.begin_snapshot()  # otherwise an erasure could clear a state's masking between two reads
            rows = scans.event_rows(
                reader, positions, since=since, until=until, chain=proposal_id, size=_PAGE
            )
            page = _page(reader, rows)
        yield from page
        if len(page) < _PAGE:
            return
        positions = range(page[-1]["seq"] + 1, positions.stop)


def _page(reader: Reader, rows: list[StoredRow]) -> list[JsonObject]:
    try:
        states = scans.states(reader, {row["chain"] for row in rows})
        return [_record(row, states.get(row["chain"])) for row in rows]
    except UNREADABLE:
        raise SetupError(
            f"A value at or after event {rows[0]['seq']} can't be read; run `signoff audit verify`."
        ) from None


def _record(row: StoredRow, state: State | None) -> JsonObject:
    link, ruling = Link.from_row(row), state.ruling if state else None
    # Without the proposal's row we can't know what to mask, so no details are shown.
    details = shown_details(link, state) if state else link.details if link.chain == GATE else {}
    return {
        "seq": row["position"],
        "at": link.at,
        "proposal_id": None if link.chain == GATE else link.chain,
        "action": state and state.request.action,
        "requester": state and state.requester,
        "on_behalf_of": state and state.request.on_behalf_of,
        "digest": state and state.digest,
        "rule": ruling and ruling.rule,
        "policy_version": ruling and ruling.policy_version,
        "type": link.type,
        "actor": link.actor,
        "door": link.door,
        "message_id": link.message_id,
        "data": link.data | details,
        "erased": sorted(link.commitments.keys() - link.salted.keys()),
        "hash": row["hash"],
    }


def write_lines(found: Iterable[JsonObject], out: TextIO) -> None:
    out.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in found)


def write_csv(found: Iterable[JsonObject], out: TextIO) -> None:
    out.write("\ufeff")  # without it, Excel guesses the encoding
    rows = csv.writer(out, quoting=csv.QUOTE_ALL)
    rows.writerow(COLUMNS)
    for record in found:
        values = record["data"] | record | {"erased": record["erased"] or None}
        rows.writerow(
            [record["seq"], record["at"], *(spreadsheet_cell(values.get(name)) for name in COLUMNS[2:])]
        )
