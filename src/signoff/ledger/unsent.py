"""The rows that a transaction has changed and not yet sent. A proposal's row is sent once, as it ends up."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import dumps
from signoff.ledger.engines import Statement
from signoff.ledger.tags import tags_of
from signoff.model.state import State, Status
from signoff.model.text import searchable
from signoff.model.values import JsonObject

_SEARCHED_CHARS = 1000
_P, _given = t.proposals.c, sa.bindparam
PROPOSAL = sa.select(_P.state, _P.seq, _P.head).where(_P.id == _given("id"))
NEXT_NUMBERS = sa.select(sa.func.nextval("event_numbers"))  # the first of a block, on PostgreSQL
NUMBERS_IN_A_BLOCK = 16
# Copying rows, as logical replication does, leaves the sequence where it was.
NUMBERS_ARE_BEHIND = sa.text(
    "SELECT (SELECT max(seq) FROM events)"
    f" >= last_value + CASE WHEN is_called THEN {NUMBERS_IN_A_BLOCK} ELSE 0 END FROM event_numbers"
)
CATCH_UP_NUMBERS = sa.text("SELECT setval('event_numbers', max(seq)) FROM events")

_INSERT, _TAG = (table.insert().inline() for table in (t.proposals, t.tags))
# Behind the lock stands this test: if the row has changed since it was read, the NULL is refused.
_IF_UNCHANGED = sa.case((_P.head == _given("old_head"), _given("new_head", type_=sa.Text)))
_UPDATE = t.proposals.update().where(_P.id == _given("proposal")).values(head=_IF_UNCHANGED)
_SEARCH_TEXT = sa.text(
    "INSERT INTO search_texts VALUES (:seq, :text) ON CONFLICT (seq) DO UPDATE SET text = excluded.text"
)
_UNTAG = t.tags.delete().where(t.tags.c.tag == _given("tag"), t.tags.c.seq == _given("seq"))


def columns(state: State) -> JsonObject:
    recovered = state.status is Status.SUCCEEDED and state.claim and state.claim.unclear
    return {
        "status": state.status.value,
        "action": state.request.action,
        "requester": state.requester,
        "received_at": state.received_at,
        "expires_at": state.expires_at,
        "content": state.content,
        "recovered_at": state.ended_at if recovered else state.late_success_at,
    }


def search_text(state: State) -> str:
    shown = state.shown()
    summary = (shown["inspection"] or {}).get("summary") or ""
    parts = [state.id, shown["action"], state.requester, summary, dumps(shown["args"]), shown["reason"]]
    return searchable(" ".join(part[:_SEARCHED_CHARS] for part in parts))


@dataclass(frozen=True)
class ProposalRow:
    state: State
    seq: int  # of its first event
    head: str  # the hash of its last event


@dataclass
class Unsent:
    statements: list[Statement] = field(default_factory=list)
    proposals: dict[str, ProposalRow] = field(default_factory=dict)  # as this transaction sees them
    _stored: dict[str, ProposalRow] = field(default_factory=dict)  # as the database has them

    def note_as_read(self, row: ProposalRow) -> None:
        self.proposals[row.state.id] = self._stored[row.state.id] = row

    def take(self) -> list[Statement]:
        taken, self.statements = self.statements, []
        for proposal_id, row in self.proposals.items():
            if row is not (old := self._stored.get(proposal_id)):
                taken += _statements_for(old, row)
                self._stored[proposal_id] = row
        return taken


def _statements_for(old: ProposalRow | None, new: ProposalRow) -> Iterator[Statement]:
    state = new.state
    values: JsonObject = {}
    if old is None or state.version != old.state.version:
        values |= {**columns(state), "state": state.model_dump_json()}
    if old is None or state.erased_at != old.state.erased_at or state.digest != old.state.digest:
        yield _SEARCH_TEXT, {"seq": new.seq, "text": search_text(state)}
    if old is None:
        yield _INSERT, {"id": state.id, "seq": new.seq, "head": new.head, **values}
    else:
        yield _UPDATE, {"proposal": state.id, "old_head": old.head, "new_head": new.head, **values}
    had, has = tags_of(old.state) if old else set(), tags_of(state)
    yield from ((_TAG, {"tag": tag, "seq": new.seq}) for tag in has - had)
    yield from ((_UNTAG, {"tag": tag, "seq": new.seq}) for tag in had - has)
