"""Every change to the ledger. Each takes the lock that keeps what it has read true; see `locks.py`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from signoff.ledger import signals, unsent, waiting
from signoff.ledger import tables as t
from signoff.ledger.chain import GATE, Link, dumps
from signoff.ledger.engines import Statement, run_together
from signoff.ledger.locks import EVERYTHING, MissingLocks
from signoff.ledger.reader import LAST_SEQ, MessageRecord, PostedCard, Reader, message_key, parsed
from signoff.ledger.signals import Signal
from signoff.ledger.unsent import ProposalRow, Unsent
from signoff.lifecycle.draft import Transition, refused
from signoff.model.directory import Key
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.hooks import HookName
from signoff.model.ruling import LimitUsage
from signoff.model.state import CLAIMED, UNCLAIMED, AuditEvent, Sender, State, Status
from signoff.model.values import JsonObject

_EVENT, _DETAILS, _MESSAGE, _CLAIM = (
    table.insert().inline() for table in (t.events, t.event_details, t.messages, t.claims)
)
_UNCLAIM = t.claims.delete().where(*(column == sa.bindparam(column.name) for column in t.claims.c))
_PASS_RESOURCE = sa.text(
    "INSERT INTO resources (id, holder, turn) VALUES (:id, :holder, 1)"
    " ON CONFLICT (id) DO UPDATE SET holder = excluded.holder, turn = resources.turn + 1"
)


@dataclass(frozen=True)
class Signed:
    """A verified envelope, and the key that verified it."""

    envelope: Envelope
    key: Key


class Writer(Reader):
    """It keeps the rows of proposals back until the commit, or until its `connection` is used."""

    def __init__(self, reader: Reader, now: datetime, locks: Collection[str]) -> None:
        super().__init__(reader.connection)
        self._fetched, self.now, self._locks = reader._fetched, now, locks
        self.written: list[tuple[State | None, AuditEvent]] = []
        self.answered: set[str] = set()  # proposals with news for whoever waits on them
        self.to_signal: list[Signal] = []  # after the commit
        self.deadlines: list[datetime] = []  # those that its changes were found to meet
        self.at_the_commit: list[Statement] = []  # for rows that many share
        self._unsent, self._numbers = Unsent(), iter(range(0))
        self._own_messages: dict[tuple[object, ...], MessageRecord] = {}

    @property
    def connection(self) -> sa.Connection:
        run_together(self._connection, self._unsent.take())
        return self._connection

    def take_the_rest(self) -> list[Statement]:
        """The statements that must go before the commit."""
        rest, self.at_the_commit = [*self._unsent.take(), *self.at_the_commit], []
        return rest

    def lock(self, *names: str) -> None:
        if EVERYTHING not in self._locks and (missing := [each for each in names if each not in self._locks]):
            raise MissingLocks(missing)

    def find(self, proposal_id: str) -> State | None:
        """It locks the proposal. A plan's steps and questions all use the plan's lock."""
        if proposal_id not in self._unsent.proposals and proposal_id.isprintable():
            for stored, seq, head in self.rows(unsent.PROPOSAL, id=proposal_id):
                self._unsent.note_as_read(ProposalRow(parsed(stored), seq, head))
        row = self._unsent.proposals.get(proposal_id)
        self.lock((row and row.state.plan_id) or proposal_id)
        return row.state if row else None

    def message_record(self, proposal_id: str, sender: Sender) -> MessageRecord | None:
        own = self._own_messages.get((proposal_id, sender.actor, sender.message_id))
        return own or super().message_record(proposal_id, sender)

    def save(self, old: State | None, step: Transition, signed: Signed | None = None) -> None:
        """Store a transition with its events, the record of its message, and the proposals that it made."""
        new = step.state
        if old:
            self.get(old.id)
        if signed:
            self._keep_message(new.id, signed.envelope.sender, signed.envelope, step.refusal)
        if not step.events:
            return
        if old and old.status in UNCLAIMED and self.now < old.expires_at:
            self.deadlines.append(old.expires_at)
        row = self._unsent.proposals[new.id] if old else None
        first, head = self._append(new, _with_signature(step.events, signed), row.head if row else None)
        self._unsent.proposals[new.id] = ProposalRow(new, row.seq if row else first, head)
        self._unsent.statements += [*_claim_rows(step), *waiting.after_a_step(old, new, first, self.now)]
        if old:
            self._pass_the_resource(old, new)
        self._update_limit_usage(old, new)
        for made in (*filter(None, [step.successor]), *step.children):
            self.save(None, made)
            if not made.state.final:
                self.wake(made.state.id)

    def save_refusal(self, state: State, signed: Signed, refusal: SignoffError) -> Transition:
        step = Transition(state, (refused(signed.envelope.sender, signed.envelope.kind, refusal),), refusal)
        self.save(state, step, signed)
        return step

    def save_ignored(self, state: State, sender: Sender, refusal: SignoffError) -> None:
        self._keep_message(state.id, sender, None, refusal)
        self.note(state, refused(sender, "message", refusal))

    def note(self, state: State, event: AuditEvent) -> None:
        """Add to a proposal's audit trail without changing the proposal."""
        self.save(state, Transition(state, (event,)))

    def signal(self, signal: Signal, *, at_once: bool = True) -> None:
        """Otherwise it is sent only when it falls due."""
        self._unsent.statements.append(signals.to_store(signal, self.now))
        self.to_signal += [signal] if at_once else []

    def wake(self, proposal_id: str) -> None:
        """Have its workflow started after the commit, or told to read the ledger anew."""
        self.signal(Signal.to_wake(proposal_id))

    def keep_waiting(self, state: State, action: str, hook: HookName) -> None:
        """Leave a held proposal to be woken. It keeps its place, if it has one."""
        place = self.connection.execute(waiting.PLACE, {"id": state.id}).first()
        seq, failures = place or (self._unsent.proposals[state.id].seq, 0)
        self._unsent.statements += waiting.to_hold(state, action, hook, seq, failures, self.now)

    def drop_signals(self, proposal_id: str) -> None:
        self._unsent.statements.append(signals.to_drop_all(proposal_id))

    def reserve(self, proposal_id: str, charge: LimitUsage) -> None:
        if not self.charge_id(proposal_id, charge):
            self.lock(f"limit {charge.limit} {charge.group}")
            share = {
                "limit_id": charge.limit,
                "rule": charge.rule,
                "group_id": charge.group,
                "amount": charge.amount,
            }
            self._connection.execute(
                t.charges.insert(), {"proposal_id": proposal_id, "at": self.now, "live": True, **share}
            )

    def pause(self, action: str | None, requester: str | None, reason: str | None, by: Sender) -> None:
        self.lock(EVERYTHING)
        if not any((pause.action, pause.requester) == (action, requester) for pause in self.pauses()):
            row = {"action": action or "", "requester": requester or "", "reason": reason}
            self.connection.execute(t.pauses.insert(), {**row, "operator": by.actor, "at": self.now})
            self.note_on_the_gate(
                AuditEvent("paused", by, {"action": action, "requester": requester}, {"reason": reason})
            )

    def resume(self, action: str | None, requester: str | None, by: Sender) -> None:
        self.lock(EVERYTHING)
        which = (t.pauses.c.action == (action or ""), t.pauses.c.requester == (requester or ""))
        if self.connection.execute(t.pauses.delete().where(*which)).rowcount:
            self.note_on_the_gate(AuditEvent("resumed", by, {"action": action, "requester": requester}))

    def is_first(self, sender: Sender) -> bool:
        """Count a request about the gate itself. It is false for a repeat of one that has an id."""
        if sender.message_id is None:
            return True
        self.lock(GATE)
        if is_new := self.message_record(GATE, sender) is None:
            self._keep_message(GATE, sender, None, None)
        return is_new

    def upsert(self, table: sa.Table, row: JsonObject, **if_present: object) -> None:
        self.lock(_lock_of(table, *(row[column.name] for column in table.primary_key)))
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
        self.lock(_lock_of(t.settings, name))
        self.connection.execute(t.settings.delete().where(t.settings.c.name == name))

    def set_once(self, name: str, value: str) -> bool:
        if is_new := self.setting(name) is None:
            self.set(name, value)
        return is_new

    def note_on_the_gate(self, *events: AuditEvent) -> None:
        self.lock(GATE, _lock_of(t.settings, GATE))
        _, head = self._append(None, events, self.setting(GATE))
        self.set(GATE, head)

    def _append(self, state: State | None, events: Sequence[AuditEvent], head: str | None) -> tuple[int, str]:
        """Returns the first one's number and the last one's hash."""
        chain, numbers = state.id if state else GATE, [self._next_number() for _ in events]
        for seq, event in zip(numbers, events, strict=True):
            link = Link.of(event, chain, seq, self.now)
            row = link.row(head) | {"position": seq if self._connection.dialect.name == "sqlite" else None}
            self._unsent.statements.append((_EVENT, row))
            head = str(row["hash"])
            if link.salted:
                self._unsent.statements.append((_DETAILS, {"seq": seq, "details": dumps(link.salted)}))
        self.written += [(state, event) for event in events]
        self.answered.add(chain)
        return numbers[0], str(head)

    def _next_number(self) -> int:
        """It is drawn while the chain's lock is held, so numbers rise along each chain."""
        if number := next(self._numbers, None):
            return number
        if self._connection.dialect.name == "sqlite":
            self._numbers = iter(range((self.connection.scalar(LAST_SEQ) or 0) + 1, 2**63))
        else:
            [(first,)] = self.rows(unsent.NEXT_NUMBERS)
            self._fetched.pop((unsent.NEXT_NUMBERS,), None)
            self._numbers = iter(range(first, first + unsent.NUMBERS_IN_A_BLOCK))
        return next(self._numbers)

    def _keep_message(
        self, proposal_id: str, sender: Sender, envelope: Envelope | None, refusal: SignoffError | None
    ) -> None:
        row = {
            "envelope": envelope and envelope.model_dump_json(),
            "refusal": refusal and dumps(refusal.args),
        }
        self._unsent.statements.append((_MESSAGE, message_key(proposal_id, sender) | row))
        self._own_messages[proposal_id, sender.actor, sender.message_id] = MessageRecord(envelope, refusal)
        self.answered.add(proposal_id)

    def _pass_the_resource(self, old: State, new: State) -> None:
        if (holds := new.status in CLAIMED) != (old.status in CLAIMED):
            if holds:  # giving it back needs no lock, since nobody takes it before that has been committed
                self.lock(new.resource)
            row = {"id": new.resource, "holder": new.id if holds else None}
            self._unsent.statements.append((_PASS_RESOURCE, row))

    def _update_limit_usage(self, old: State | None, new: State) -> None:
        if new.ruling is None or not (new.ruling.effect == "allow" or (new.covered and not new.votes)):
            return
        if old is None or old.ruling is None:
            if new.ruling.charge and (new.may_have_effect or new.status is Status.NOTIFIED):
                self.reserve(new.id, new.ruling.charge)
        elif old.may_have_effect != new.may_have_effect:
            mine = t.charges.update().where(t.charges.c.proposal_id == new.id)
            self._connection.execute(mine.values(live=new.may_have_effect))


def _lock_of(table: sa.Table, *key: object) -> str:
    return " ".join(map(str, (table.name, *key)))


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
