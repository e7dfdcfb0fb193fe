"""Every change to the ledger. A writer holds the ledger's one lock, so what it reads stays true."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from signoff.ledger import tables as t
from signoff.ledger.chain import GATE, Link, dumps
from signoff.ledger.engines import Statement, execute_together
from signoff.ledger.reader import PostedCard, Reader
from signoff.ledger.tags import tags_of
from signoff.lifecycle.draft import Transition, refused
from signoff.model.directory import Key
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.ruling import LimitUsage
from signoff.model.state import CLAIMED, UNCLAIMED, AuditEvent, Sender, State, Status
from signoff.model.text import searchable
from signoff.model.values import JsonObject

_SEARCHED_CHARS = 1000
_E, _P, _given = t.events.c, t.proposals.c, sa.bindparam
_LAST_SEQ_AND_HEAD = sa.select(
    sa.select(sa.func.max(_E.seq)).scalar_subquery(),
    sa.select(_E.hash).where(_E.chain == _given("chain")).order_by(_E.seq.desc()).limit(1).scalar_subquery(),
)
_EVENT, _DETAILS, _MESSAGE, _PROPOSAL, _TAG, _CLAIM = (
    table.insert().inline()
    for table in (t.events, t.event_details, t.messages, t.proposals, t.tags, t.claims)
)
_UPDATE = t.proposals.update().where(_P.id == _given("proposal"))
_UNCLAIM = t.claims.delete().where(*(column == _given(column.name) for column in t.claims.c))
_ITS_SEQ = sa.select(_P.seq).where(_P.id == _given("proposal")).scalar_subquery()
_LATER_TAG = t.tags.insert().inline().values(tag=_given("tag"), seq=_ITS_SEQ)
_UNTAG = t.tags.delete().where(t.tags.c.tag == _given("tag"), t.tags.c.seq == _ITS_SEQ)
_PASS_RESOURCE = sa.text(
    "INSERT INTO resources (id, holder, turn) VALUES (:id, :holder, 1)"
    " ON CONFLICT (id) DO UPDATE SET holder = excluded.holder, turn = resources.turn + 1"
)


@dataclass(frozen=True)
class Signed:
    """A verified envelope, and the key that verified it."""

    envelope: Envelope
    key: Key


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


@dataclass
class Writer(Reader):
    now: datetime
    written: list[tuple[State | None, AuditEvent]] = field(default_factory=list)
    answered: set[str] = field(default_factory=set)  # proposals with news for whoever waits on them
    # Proposals whose workflows must be started or woken after the commit.
    to_wake: list[str] = field(default_factory=list)
    # The deadlines that its changes were found to meet.
    deadlines: list[datetime] = field(default_factory=list)

    def save(self, old: State | None, step: Transition, signed: Signed | None = None) -> None:
        """Store a transition with its events, the record of its message, and the proposals that it made."""
        new = step.state
        changes = (
            [self._message(new.id, signed.envelope.sender, signed.envelope, step.refusal)] if signed else []
        )
        if not step.events:
            execute_together(self.connection, changes)
            return
        if old and old.status in UNCLAIMED and self.now < old.expires_at:
            self.deadlines.append(old.expires_at)
        first, head = self._append(new, _with_signature(step.events, signed), changes)
        values = {"head": head}
        if old is None or new.version != old.version:
            values |= {**columns(new), "state": new.model_dump_json()}
        if old is None or new.digest != old.digest:
            values["search"] = search_text(new)
        if old is None:
            changes.append((_PROPOSAL, {"id": new.id, "seq": first, **values}))
            changes += [(_TAG, {"tag": tag, "seq": first}) for tag in tags_of(new)]
        else:
            changes.append((_UPDATE, {"proposal": new.id, **values}))
            changes += [*_dependent_rows(old, new), *_claim_rows(step)]
        execute_together(self.connection, changes)
        self._update_limit_usage(old, new)
        if step.successor:
            self.save(None, step.successor)
        for child in step.children:
            self.save(None, child)
            self.to_wake += [] if child.state.final else [child.state.id]

    def save_refusal(self, state: State, signed: Signed, refusal: SignoffError) -> Transition:
        step = Transition(state, (refused(signed.envelope.sender, signed.envelope.kind, refusal),), refusal)
        self.save(state, step, signed)
        return step

    def save_ignored(self, state: State, sender: Sender, refusal: SignoffError) -> None:
        execute_together(self.connection, [self._message(state.id, sender, None, refusal)])
        self.note(state, refused(sender, "message", refusal))

    def note(self, state: State, event: AuditEvent) -> None:
        """Add to a proposal's audit trail without changing the proposal."""
        self.save(state, Transition(state, (event,)))

    def reserve(self, proposal_id: str, charge: LimitUsage) -> None:
        if not self.charge_id(proposal_id, charge):
            share = {
                "limit_id": charge.limit,
                "rule": charge.rule,
                "group_id": charge.group,
                "amount": charge.amount,
            }
            self.connection.execute(
                t.charges.insert(), {"proposal_id": proposal_id, "at": self.now, "live": True, **share}
            )

    def pause(self, action: str | None, requester: str | None, reason: str | None, by: Sender) -> None:
        if not any((pause.action, pause.requester) == (action, requester) for pause in self.pauses()):
            row = {"action": action or "", "requester": requester or "", "reason": reason}
            self.connection.execute(t.pauses.insert(), {**row, "operator": by.actor, "at": self.now})
            self.note_on_the_gate(
                AuditEvent("paused", by, {"action": action, "requester": requester}, {"reason": reason})
            )

    def resume(self, action: str | None, requester: str | None, by: Sender) -> None:
        which = (t.pauses.c.action == (action or ""), t.pauses.c.requester == (requester or ""))
        if self.connection.execute(t.pauses.delete().where(*which)).rowcount:
            self.note_on_the_gate(AuditEvent("resumed", by, {"action": action, "requester": requester}))

    def is_first(self, sender: Sender) -> bool:
        """Count a request about the gate itself. It is false for a repeat of one that has an id."""
        if sender.message_id is None:
            return True
        if is_new := self.message_record(GATE, sender) is None:
            execute_together(self.connection, [self._message(GATE, sender, None, None)])
        return is_new

    def upsert(self, table: sa.Table, row: JsonObject, **if_present: object) -> None:
        insert = (sqlite if self.connection.dialect.name == "sqlite" else postgresql).insert(table)
        changes = {name: insert.excluded[name] for name in row} | if_present
        self.connection.execute(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes), row
        )

    def keep_card(self, card: PostedCard) -> None:
        self.upsert(t.cards, vars(card))

    def keep_policy(self, version: str, rules: list[JsonObject]) -> None:
        """Rulings name a policy by its version; its text is kept once."""
        if self.set_once(f"policy {version}", self.now.isoformat()):
            self.note_on_the_gate(
                AuditEvent("policy_loaded", data={"policy_version": version, "rules": rules})
            )

    def set(self, name: str, value: str) -> None:
        self.upsert(t.settings, {"name": name, "value": value})

    def unset(self, name: str) -> None:
        self.connection.execute(t.settings.delete().where(t.settings.c.name == name))

    def set_once(self, name: str, value: str) -> bool:
        if is_new := self.setting(name) is None:
            self.connection.execute(t.settings.insert(), {"name": name, "value": value})
        return is_new

    def note_on_the_gate(self, event: AuditEvent) -> None:
        changes: list[Statement] = []
        _, head = self._append(None, [event], changes)
        execute_together(self.connection, changes)
        self.set(GATE, head)

    def _append(
        self, state: State | None, events: Sequence[AuditEvent], changes: list[Statement]
    ) -> tuple[int, str]:
        """Add their rows to `changes`, and return the first one's number and the last one's hash."""
        chain = state.id if state else GATE
        ((last, head),) = self.connection.execute(_LAST_SEQ_AND_HEAD, {"chain": chain}).all()
        first = (last or 0) + 1
        for seq, event in enumerate(events, first):
            link = Link.of(event, chain, seq, self.now)
            changes.append((_EVENT, row := link.row(head)))
            head = row["hash"]
            if link.salted:
                changes.append((_DETAILS, {"seq": seq, "details": dumps(link.salted)}))
        self.written += [(state, event) for event in events]
        self.answered.add(chain)
        return first, str(head)

    def _message(
        self, proposal_id: str, sender: Sender, envelope: Envelope | None, refusal: SignoffError | None
    ) -> Statement:
        row = {
            "envelope": envelope and envelope.model_dump_json(),
            "refusal": refusal and dumps(refusal.args),
        }
        key = {"proposal_id": proposal_id, "actor": sender.actor, "message_id": sender.message_id}
        self.answered.add(proposal_id)
        return _MESSAGE, key | row

    def _update_limit_usage(self, old: State | None, new: State) -> None:
        if new.ruling is None or new.ruling.effect != "allow":
            return
        if old is None or old.ruling is None:
            if new.ruling.charge and (new.may_have_effect or new.status is Status.NOTIFIED):
                self.reserve(new.id, new.ruling.charge)
        elif old.may_have_effect != new.may_have_effect:
            mine = t.charges.update().where(t.charges.c.proposal_id == new.id)
            self.connection.execute(mine.values(live=new.may_have_effect))


def _dependent_rows(old: State, new: State) -> Iterator[Statement]:
    """The changes to a proposal's tags, and to the hold on its resource."""
    had, has = tags_of(old), tags_of(new)
    yield from ((_LATER_TAG, {"tag": tag, "proposal": new.id}) for tag in has - had)
    yield from ((_UNTAG, {"tag": tag, "proposal": new.id}) for tag in had - has)
    if (holds := new.status in CLAIMED) != (old.status in CLAIMED):
        yield _PASS_RESOURCE, {"id": new.resource, "holder": new.id if holds else None}


def _claim_rows(step: Transition) -> Iterator[Statement]:
    """The table's key refuses a second claim, unless the reply that ended the first one names it."""
    for event in step.events:
        if event.type in ("claimed", "not_sent"):
            row = {"proposal_id": step.state.id, "number": event.data["claim"]}
            yield _CLAIM if event.type == "claimed" else _UNCLAIM, row


def _with_signature(events: Sequence[AuditEvent], signed: Signed | None) -> list[AuditEvent]:
    """Tie a message's signature into the chain, at the first event that it caused."""
    linked = list(events)
    for index, event in enumerate(linked):
        if signed and event.sender == signed.envelope.sender:
            proof = {"public_key": signed.key.public_key, "signature": signed.envelope.signature}
            linked[index] = replace(event, data=event.data | proof)
            break
    return linked
