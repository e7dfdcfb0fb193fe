"""Choose the proposals that an erasure covers.

A family is a set of proposals that copy text from one another, such as a proposal and its revisions.
A family is erased whole or not at all.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from signoff.ledger import erasure, scans
from signoff.ledger.chain import ERASED
from signoff.ledger.reader import Reader
from signoff.ledger.store import Ledger
from signoff.ledger.verify import UNREADABLE, flaw_in
from signoff.model import format_1
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError
from signoff.model.state import State
from signoff.model.text import searchable
from signoff.model.values import Json, JsonObject

_CANT_READ = "A stored value can't be read; run `signoff audit verify`."


def _mentioning(reader: Reader, text: str) -> list[str]:
    """Search events and messages, with their sensitive values. A state has no text that its events lack."""
    wanted, found = searchable(text), {}
    for link in scans.links_of_proposals(reader):
        said = [value for name, (_, value) in link.salted.items() if not erasure.is_kept(link, name, value)]
        if _mentions(said, wanted):
            found[link.chain] = True
    for proposal_id, body, refusal in scans.messages(reader):
        said = [value for name, value in body.items() if name not in ("salt", ERASED)]
        if _mentions([said, refusal], wanted):
            found[proposal_id] = True
    return list(found)


def _mentions(value: Json, wanted: str) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(_mentions(item, wanted) for item in value)
    return value is not None and wanted in searchable(str(value))


@dataclass
class Selection:
    due: dict[str, str] = field(default_factory=dict)  # id: a summary that holds no personal text
    kept: dict[str, str] = field(default_factory=dict)  # id: why it can't be erased now
    starts: list[str] = field(default_factory=list)  # one from each family in `due`


class Eraser:
    """With a `cutoff`, a family is erased only if all of it had ended by then."""

    def __init__(self, ledger: Ledger, cutoff: datetime | None) -> None:
        self._ledger, self._cutoff = ledger, cutoff
        self._quoted_by: dict[str, set[str]] = defaultdict(set)
        self._read_up_to = 0

    def select(self, ids: Collection[str], text: str | None) -> Selection:
        """Select by the cutoff if there is one, or else by the text, or else by the ids."""
        selection = Selection()
        with self._ledger.reading() as reader:
            reader.begin_snapshot()
            _require_known(reader, ids)
            self._read_new_quotes(reader)
            try:
                chosen = _mentioning(reader, text) if text else ids
            except UNREADABLE:
                raise SetupError(_CANT_READ) from None
            for start in scans.ended_and_not_erased(reader, self._cutoff) if self._cutoff else chosen:
                due, obstacle = ([], None) if start in selection.due else self._due(reader, start)
                if obstacle:
                    selection.kept[start] = obstacle
                elif due:
                    selection.starts.append(start)
                    selection.due |= {state.id: _summary(state) for state in due}
        return selection

    def erase(self, selection: Selection, key: SigningKey, why: JsonObject) -> list[str]:
        """Each family is checked again in its own transaction. One that can't be erased joins `kept`."""
        erased = []
        for start in selection.starts:
            with self._ledger.writing() as writer:
                self._read_new_quotes(writer)
                due, obstacle = self._due(writer, start)
                for state in due:
                    erasure.erase(writer, state, key, why)
            erased += [state.id for state in due]
            selection.kept |= {start: obstacle} if obstacle else {}
        return erased

    def _due(self, reader: Reader, start: str) -> tuple[list[State], str | None]:
        try:
            family = self._family(reader, start)
        except UNREADABLE:
            return [], "it or a relative can't be read; run `signoff audit verify`"
        if self._cutoff and any(not each.ended_at or each.ended_at > self._cutoff for each in family):
            return [], None
        if obstacle := next(filter(None, (_obstacle(reader, state) for state in family)), None):
            return [], obstacle
        not_erased = scans.not_erased(reader, [state.id for state in family])
        return [state for state in family if state.id in not_erased], None

    def _family(self, reader: Reader, start: str) -> list[State]:
        found: dict[str, State] = {}
        waiting = [start]
        while waiting:
            if (next_id := waiting.pop(0)) not in found:
                state = found[next_id] = reader.get(next_id)
                relatives = (state.parent.id if state.parent else None, state.supersedes, state.superseded_by)
                waiting += [
                    *filter(None, relatives),
                    *state.children,
                    *sorted(self._quoted_by.get(next_id, ())),
                ]
        return list(found.values())

    def _read_new_quotes(self, reader: Reader) -> None:
        """A cool-down denial quotes the comment or the arguments of a proposal that it names."""
        last = reader.last_position()
        for row in scans.denials(reader, self._read_up_to):
            for quoted in _quoted_in(row):
                self._quoted_by[quoted].add(row["chain"])
        self._read_up_to = last


def _quoted_in(denial: scans.StoredRow) -> list[str]:
    try:
        terms = json.loads(denial["data"])["terms"]
    except UNREADABLE:
        raise SetupError(_CANT_READ) from None
    if "code" not in terms:
        return format_1.quoted_proposals(denial["details"] or "")
    return [terms["quotes"]] if terms["quotes"] else []


def _require_known(reader: Reader, ids: Iterable[str]) -> None:
    for proposal_id in ids:
        if not scans.exists(reader, proposal_id):
            raise SetupError(f"There is no proposal {proposal_id!r} in this ledger; nothing was erased.")


def _obstacle(reader: Reader, state: State) -> str | None:
    if not state.final:
        return f"{state.id} is still {state.status}"
    if flaw := flaw_in(reader, state.id):
        return f"erasing would hide a finding: {flaw}"
    for twin in scans.open_with_content(reader, state.content):
        if reader.identical_late_success(reader.get(twin)):
            return f"{twin} is open, and its last check needs {state.id} to see that it is a repeat"
    return None


def _summary(state: State) -> str:
    return f"{state.received_at:%Y-%m-%d}  {state.status}  {state.request.action}  by {state.requester}"
