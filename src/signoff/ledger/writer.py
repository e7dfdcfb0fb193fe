"""Every change to the ledger. A writer holds the ledger's one lock, so what it reads stays true."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import GATE, Link, dumps
from signoff.ledger.reader import PostedCard, Reader
from signoff.ledger.tags import tags_of
from signoff.lifecycle.draft import Step, refused
from signoff.model.directory import Key
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.ruling import Charge
from signoff.model.state import CLAIMED, Event, Sender, State, Status
from signoff.model.text import searchable
from signoff.model.values import JsonObject

_SEARCHED_CHARS = 1000
_HEAD = (
    sa.select(t.events.c.hash)
    .where(t.events.c.chain == sa.bindparam("chain"))
    .order_by(t.events.c.seq.desc())
    .limit(1)
)
_UPDATE = t.proposals.update().where(t.proposals.c.id == sa.bindparam("proposal"))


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
        "recovered_at": state.ended_at if recovered else None,
    }


def search_text(state: State) -> str:
    shown = state.shown()
    summary = (shown["inspection"] or {}).get("summary") or ""
    parts = [state.id, shown["action"], state.requester, summary, dumps(shown["args"]), shown["reason"]]
    return searchable(" ".join(part[:_SEARCHED_CHARS] for part in parts))


@dataclass
class Writer(Reader):
    now: datetime
    written: list[tuple[State | None, Event]] = field(default_factory=list)
    answered: set[str] = field(default_factory=set)  # proposals with news for whoever waits on them
    stirred: list[str] = field(default_factory=list)  # made or changed by another proposal's workflow

    def save(self, old: State | None, step: Step, signed: Signed | None = None) -> None:
        """Store a step with its events, its message's verdict and all that follows from them."""
        new = step.state
        if signed:
            self._keep_message(new.id, signed.envelope.sender, signed.envelope, step.refusal)
        if not step.events:
            return
        first, head = self._append(new, _with_signature(step.events, signed))
        values = {"head": head}
        if old is None or new.version != old.version:
            values |= {**columns(new), "state": new.model_dump_json()}
        if old is None or new.digest != old.digest:
            values["search"] = search_text(new)
        if old is None:
            self.connection.execute(t.proposals.insert(), {"id": new.id, "seq": first, **values})
        else:
            self.connection.execute(_UPDATE, {"proposal": new.id, **values})
        self._retag(old, new)
        self._pass_resource(old, new)
        self._settle_charges(old, new)
        if step.successor:
            self.save(None, step.successor)
        for child in step.children:
            self.save(None, child)
            self.stirred += [] if child.state.final else [child.state.id]

    def save_refusal(self, state: State, signed: Signed, refusal: SignoffError) -> Step:
        step = Step(state, (refused(signed.envelope.sender, signed.envelope.kind, refusal),), refusal)
        self.save(state, step, signed)
        return step

    def save_ignored(self, state: State, stand_in: Sender, refusal: SignoffError) -> None:
        self._keep_message(state.id, stand_in, None, refusal)
        self.note(state, refused(stand_in, "message", refusal))

    def note(self, state: State, event: Event) -> None:
        """Add to a proposal's audit trail without changing the proposal."""
        self.save(state, Step(state, (event,)))

    def reserve(self, proposal_id: str, charge: Charge) -> None:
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
            self.announce(Event("paused", by, {"action": action, "requester": requester}, {"reason": reason}))

    def resume(self, action: str | None, requester: str | None, by: Sender) -> None:
        which = (t.pauses.c.action == (action or ""), t.pauses.c.requester == (requester or ""))
        if self.connection.execute(t.pauses.delete().where(*which)).rowcount:
            self.announce(Event("resumed", by, {"action": action, "requester": requester}))

    def keep_card(self, card: PostedCard) -> None:
        same = (column == getattr(card, column.name) for column in t.cards.primary_key)
        self.connection.execute(t.cards.delete().where(*same))
        self.connection.execute(t.cards.insert(), vars(card))

    def keep_policy(self, version: str, rules: list[JsonObject]) -> None:
        """Rulings name a policy by its version; its text is kept once."""
        if self.set_once(f"policy {version}", self.now.isoformat()):
            self.announce(Event("policy_loaded", data={"policy_version": version, "rules": rules}))

    def set(self, name: str, value: str) -> None:
        self.unset(name)
        self.set_once(name, value)

    def unset(self, name: str) -> None:
        self.connection.execute(t.settings.delete().where(t.settings.c.name == name))

    def set_once(self, name: str, value: str) -> bool:
        if is_new := self.setting(name) is None:
            self.connection.execute(t.settings.insert(), {"name": name, "value": value})
        return is_new

    def announce(self, event: Event) -> None:
        _, head = self._append(None, [event])
        self.set(GATE, head)

    def _append(self, state: State | None, events: Sequence[Event]) -> tuple[int, str]:
        chain = state.id if state else GATE
        first = self.last_seq() + 1
        head = self.connection.scalar(_HEAD, {"chain": chain})
        rows, details = [], []
        for seq, event in enumerate(events, first):
            link = Link.of(event, chain, seq, self.now)
            rows.append(link.row(head))
            head = rows[-1]["hash"]
            if link.salted:
                details.append({"seq": seq, "details": dumps(link.salted)})
        self.connection.execute(t.events.insert(), rows)
        if details:
            self.connection.execute(t.event_details.insert(), details)
        self.written += [(state, event) for event in events]
        self.answered.add(chain)
        return first, str(head)

    def _keep_message(
        self, proposal_id: str, sender: Sender, envelope: Envelope | None, refusal: SignoffError | None
    ) -> None:
        row = {
            "envelope": envelope and envelope.model_dump_json(),
            "refusal": refusal and dumps(refusal.args),
        }
        key = {"proposal_id": proposal_id, "actor": sender.actor, "message_id": sender.message_id}
        self.connection.execute(t.messages.insert(), {**key, **row})
        self.answered.add(proposal_id)

    def _retag(self, old: State | None, new: State) -> None:
        had, has = tags_of(old) if old else set(), tags_of(new)
        seq = sa.select(t.proposals.c.seq).where(t.proposals.c.id == new.id).scalar_subquery()
        if added := has - had:
            self.connection.execute(t.tags.insert().values(seq=seq), [{"tag": tag} for tag in sorted(added)])
        if gone := had - has:
            self.connection.execute(t.tags.delete().where(t.tags.c.seq == seq, t.tags.c.tag.in_(gone)))

    def _pass_resource(self, old: State | None, new: State) -> None:
        holds = new.status in CLAIMED
        if old is None or holds == (old.status in CLAIMED):
            return
        change = t.resources.update().values(holder=new.id if holds else None, turn=t.resources.c.turn + 1)
        if not self.connection.execute(change.where(t.resources.c.id == new.resource)).rowcount:
            self.connection.execute(t.resources.insert(), {"id": new.resource, "holder": new.id, "turn": 1})

    def _settle_charges(self, old: State | None, new: State) -> None:
        if new.ruling is None or new.ruling.effect != "allow":
            return
        if old is None or old.ruling is None:
            if new.ruling.charge and (new.may_have_effect or new.status is Status.NOTIFIED):
                self.reserve(new.id, new.ruling.charge)
        elif old.may_have_effect != new.may_have_effect:
            mine = t.charges.update().where(t.charges.c.proposal_id == new.id)
            self.connection.execute(mine.values(live=new.may_have_effect))


def _with_signature(events: Sequence[Event], signed: Signed | None) -> list[Event]:
    """Tie a message's signature into the chain, at the first event that it caused."""
    linked = list(events)
    for index, event in enumerate(linked):
        if signed and event.sender == signed.envelope.sender:
            proof = {"public_key": signed.key.public_key, "signature": signed.envelope.signature}
            linked[index] = replace(event, data=event.data | proof)
            break
    return linked
