"""The auditor's report: one row of CSV for each proposal, newest first."""

import csv
import io
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from signoff.ledger import listing, tags
from signoff.ledger.listing import Listing
from signoff.ledger.reader import Reader
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import State
from signoff.model.text import spreadsheet_cell
from signoff.model.values import JsonObject
from signoff.service.door import Door
from signoff.service.presenting import present

HEADERS = {"Content-Disposition": 'attachment; filename="signoff-report.csv"'}
MEDIA_TYPE = "text/csv; charset=utf-8"
COLUMNS = (
    *(
        "received_at",
        "ended_at",
        "proposal_id",
        "action",
        "summary",
        "args",
        "requester",
        "on_behalf_of",
        "reason",
    ),
    *("rule", "policy_version", "approved_by", "rejected_by", "edited_by", "granted_on", "passkey_required"),
    *("status", "explanation", "digest"),
)
_PAGE = 200


def report(door: Door, actor: str, *, since: str, until: str, action: str, person: str) -> AsyncIterator[str]:
    """It refuses before it gives the first row."""
    directory = door.directory
    if not directory.reads_everything(actor):
        raise SignoffError("not_eligible", "Only auditors and operators may read the report.")
    start, end = _moment("since", since, timedelta(0)), _moment("until", until, timedelta(days=1))
    if start and end and start >= end:
        raise invalid({"until": "must be after `since`"})
    for field, value in (("action", action), ("person", person)):
        if not value.isprintable():
            raise invalid({field: "must be a name"})
    # A leaver's name is in no directory, and a `userName` that was used again stands for both its holders.
    users = door.service.availability.scim.by_id.values()
    names = (
        {person, *(each.name for each in users if person.casefold() in each.identifiers)} if person else set()
    )
    involved = tags.has_any([tags.GRANTED, *(f"name:{name}" for name in names)]) if names else None
    return _rows(door, Listing(None, only=involved, since=start, until=end, action=action or None), names)


async def _rows(door: Door, wanted: Listing, names: set[str]) -> AsyncIterator[str]:
    yield "\ufeff" + _as_csv([COLUMNS])  # without the mark, Excel guesses the encoding

    def page(reader: Reader) -> tuple[str, int | None]:
        states, last = listing.page(reader, wanted, _PAGE)
        rows = (_row(state) for state in states if not names or names & _involved(state))
        return _as_csv([row[name] for name in COLUMNS] for row in rows), last

    while True:
        text, last = await door.service.ledger.read(page)
        yield text
        if last is None:
            return
        wanted = replace(wanted, before=last)


def _involved(state: State) -> set[str | None]:
    voters = (name for vote in state.votes for name in (vote.sender.actor, vote.principal))
    return {state.requester, state.request.on_behalf_of, *voters, *state.revisers, *state.granted_by}


def _row(state: State) -> JsonObject:
    shown = present(state)

    def voters(*decisions: str) -> list[str]:
        votes = (vote for vote in shown.votes if vote.decision in decisions)
        return [vote.approver + f" for {vote.acting_for}" * bool(vote.acting_for) for vote in votes]

    values = shown.model_dump(include=set(COLUMNS)) | {
        "proposal_id": shown.id,
        "summary": (shown.inspection or {}).get("summary"),
        "approved_by": "; ".join([*voters("approve", "answer"), *shown.granted_by]),
        "rejected_by": "; ".join(voters("reject")),
        "edited_by": "; ".join(state.revisers),
        "passkey_required": "yes" if shown.passkey_required else "no",
    }
    return {
        name: f"{it:%Y-%m-%dT%H:%M:%SZ}" if isinstance(it, datetime) else spreadsheet_cell(it)
        for name, it in values.items()
    }


def _as_csv(rows: Iterable[Iterable[str]]) -> str:
    csv.writer(out := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return out.getvalue()


def _moment(field: str, text: str, if_a_day: timedelta) -> datetime | None:
    """A day is a whole day in UTC."""
    if not text:
        return None
    try:
        given = datetime.fromisoformat(text)
        moment = given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
        return moment + if_a_day if len(text) <= len("2030-01-31") else moment
    except (ValueError, OverflowError):
        raise invalid(
            {field: "must be a day or a time, such as 2030-01-31 or 2030-01-31T09:00:00Z"}
        ) from None
