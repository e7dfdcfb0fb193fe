"""The reads of single proposals and of the gate's own state."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from signoff.ledger import engines, positions, waiting
from signoff.ledger import tables as t
from signoff.ledger.chain import Link
from signoff.ledger.engines import ResultRow, Statement
from signoff.ledger.tags import has_any
from signoff.model.envelope import TEMPORAL_DOOR, Envelope
from signoff.model.errors import LedgerDown, SignoffError, not_found
from signoff.model.ruling import LimitUsage
from signoff.model.state import OPEN, UNCLAIMED, Sender, State, Status
from signoff.model.views import Pause

LINKS = sa.select(t.events, t.event_details.c.details).outerjoin(
    t.event_details, t.event_details.c.seq == t.events.c.seq
)
_P, _M, _given = t.proposals.c, t.messages.c, sa.bindparam
_LINK = LINKS.where(t.events.c.seq == _given("seq"))
STATE = sa.select(_P.state).where(_P.id == _given("id"))
MESSAGE = sa.select(_M.envelope, _M.refusal).where(
    *(key == _given(key.name) for key in t.messages.primary_key)
)
RESOURCE = sa.select(t.resources.c.holder, t.resources.c.turn).where(t.resources.c.id == _given("id"))
_SAME_CONTENT = _P.content == _given("content")
LATEST_RECOVERY = (
    sa.select(_P.id, _P.recovered_at)
    .where(_SAME_CONTENT, _P.recovered_at.is_not(None))
    .order_by(_P.recovered_at.desc())
    .limit(1)
)
# `lower` keeps the planner off the status index, which is slow where there are many rejections.
_ENDING = sa.func.lower(_P.status, type_=sa.Text)
TURNED_DOWN = (
    sa.select(_P.state)
    .where(
        _SAME_CONTENT,
        sa.or_(*(_ENDING.op("=")(status.value) for status in (Status.REJECTED, Status.SUPERSEDED))),
    )
    .order_by((_P.seq + 0).desc())
    .limit(10)
)
PAUSES = sa.select(t.pauses).order_by(t.pauses.c.at)
SETTING = sa.select(t.settings.c.value).where(t.settings.c.name == _given("name"))
LAST_SEQ = sa.select(sa.func.max(t.events.c.seq))
_OVERDUE = sa.select(_P.id).where(
    sa.or_(*(_P.status == each for each in sorted(UNCLAIMED))), _P.expires_at <= _given("now")
)
LOST = "lost "  # with a proposal's id, the setting that marks it as lost in a restore
_LONGEST_KEPT_CHARS = 20_000
_parsed_lately = lru_cache(256)(State.model_validate_json)


def parsed(stored: str) -> State:
    """Parse a stored state, with a cache: each version is read several times within moments."""
    try:
        return (_parsed_lately if len(stored) <= _LONGEST_KEPT_CHARS else State.model_validate_json)(stored)
    except ValidationError as error:
        if all(each["type"] == "extra_forbidden" for each in error.errors()):
            raise LedgerDown("A newer Signoff has stored this proposal; upgrade this process.") from None
        raise


def message_key(proposal_id: str, sender: Sender) -> dict[str, Any]:
    return {"proposal_id": proposal_id, "actor": sender.actor, "message_id": sender.message_id}


@dataclass(frozen=True)
class MessageRecord:
    """What became of a message."""

    envelope: Envelope | None
    refusal: SignoffError | None


@dataclass(frozen=True)
class Resource:
    holder: str | None
    changes: int  # goes up whenever it is taken or given back


@dataclass(frozen=True)
class PostedCard:
    proposal_id: str
    channel: str
    person: str
    event: int
    card: str
    shows: str | None = None


@dataclass(frozen=True)
class Backlog:
    pending: int
    oldest_pending: datetime | None
    unknown: int
    at_risk: int  # pending, with under a fifth of their time left


class Reader:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._fetched: dict[tuple[object, ...], list[ResultRow]] = {}

    @property
    def connection(self) -> sa.Connection:
        return self._connection

    def fetch(self, reads: Sequence[Statement], first: Sequence[str] = ()) -> list[list[ResultRow]]:
        """On PostgreSQL, make reads ahead of `rows`, in one round trip. Returns the results of `first`."""
        wanted = {(query, *values.values()): (query, values) for query, values in reads}
        results = engines.run_together(self._connection, [*first, *wanted.values()])
        self._fetched.update(zip(wanted, results[len(first) :], strict=True))
        return results[: len(first)]

    def rows(self, query: sa.Executable, **values: Any) -> Sequence[ResultRow]:
        """A writer doesn't send its unsent rows for this, so the answer leaves them out."""
        fetched = self._fetched.get((query, *values.values()))
        return self._connection.execute(query, values).all() if fetched is None else fetched

    def find(self, proposal_id: str) -> State | None:
        if not proposal_id.isprintable():  # PostgreSQL would choke on a NUL
            return None
        return next((parsed(stored) for (stored,) in self.rows(STATE, id=proposal_id)), None)

    def get(self, proposal_id: str) -> State:
        if state := self.find(proposal_id):
            return state
        raise not_found()

    def earlier_success(self, plan: State, later: State) -> State | None:
        """For a retry of a step, or the question about one: another try that has taken effect."""
        if later.parent is None or not (later.parent.after or later.kind == "question"):
            return None
        others = (self.get(child) for child in plan.children if child != later.id)
        same_step = (each for each in others if each.parent and each.parent.index == later.parent.index)
        return next((each for each in same_step if each.took_effect), None)

    def begin_snapshot(self) -> None:
        """Make all later reads see one moment. Call it before the first read."""
        engines.begin_snapshot(self.connection)

    def open_ids(self) -> list[str]:
        return list(
            self.connection.scalars(sa.select(t.proposals.c.id).where(t.proposals.c.status.in_(OPEN)))
        )

    def signer_of_the_oldest_open(self) -> str | None:
        """The public key of the API that took it."""
        e = t.events.c
        first_events = sa.select(e.data).join(t.proposals, _P.seq == e.seq).order_by(_P.seq).limit(1)
        data = self.connection.scalar(first_events.where(_P.status.in_(UNCLAIMED), e.door != TEMPORAL_DOOR))
        return json.loads(data).get("public_key") if data else None

    def ids_to_check(self, now: datetime, *, all_pending: bool) -> list[str]:
        """Proposals on which the clock may have something to do that their workflow hasn't done."""
        p, always = t.proposals.c, [Status.EXECUTING, *([Status.PENDING] if all_pending else [])]
        overdue = p.status.in_(UNCLAIMED) & (p.expires_at <= now)
        return list(self.connection.scalars(sa.select(p.id).where(overdue | p.status.in_(always))))

    def overdue_ids(self, now: datetime, most: int) -> list[str]:
        return list(self.connection.scalars(_OVERDUE.limit(most), {"now": now}))

    def backlog(self, now: datetime) -> Backlog:
        p = t.proposals.c
        pending = self.connection.execute(
            sa.select(p.received_at, p.expires_at).where(p.status == Status.PENDING)
        ).all()
        return Backlog(
            pending=len(pending),
            oldest_pending=min((row.received_at for row in pending), default=None),
            unknown=self._number(sa.select(sa.func.count()).where(p.status == Status.UNKNOWN)),
            at_risk=sum(5 * (ends - now) < ends - began for began, ends in pending),
        )

    def links(self, chain: str) -> list[Link]:
        rows = self.connection.execute(LINKS.where(t.events.c.chain == chain).order_by(t.events.c.seq))
        return [Link.from_row(row) for row in rows.mappings()]

    def link(self, seq: int) -> Link | None:
        row = self.connection.execute(_LINK, {"seq": seq}).mappings().first()
        return Link.from_row(row) if row else None

    def last_seq(self) -> int:
        return self._number(LAST_SEQ)

    def last_position(self) -> int:
        return positions.last(self.connection)

    def place_events(self) -> int:
        """Give the committed events their positions, and return the last. Call it before any snapshot."""
        return positions.place_committed_events(self.connection)

    def feed(self, *, readable_by: Collection[str] | None, after: int, size: int) -> tuple[list[Link], int]:
        """Proposals' events by position, and the last position looked at. No lower one can come later."""
        last, e = self.place_events(), t.events.c
        query = LINKS.join(t.proposals, _P.id == e.chain).where(e.position > after, e.position <= last)
        if readable_by is not None:
            query = query.where(has_any(readable_by))
        rows = self.connection.execute(query.order_by(e.position).limit(size)).mappings().all()
        return list(map(Link.from_row, rows)), rows[-1]["position"] if len(rows) == size else last

    def message_record(self, proposal_id: str, sender: Sender) -> MessageRecord | None:
        for envelope, refusal in self.rows(MESSAGE, **message_key(proposal_id, sender)):
            return MessageRecord(
                envelope and Envelope.model_validate_json(envelope),
                refusal and SignoffError(*json.loads(refusal)),
            )
        return None

    def origin(self, state: State) -> Envelope | None:
        record = self.message_record(state.supersedes or state.id, state.origin)
        return record.envelope if record else None

    def unverified_count(self, proposal_id: str) -> int:
        m = t.messages.c
        return self._number(
            sa.select(sa.func.count()).where(m.proposal_id == proposal_id, m.envelope.is_(None))
        )

    def refusal_count(self, proposal_id: str, actor: str) -> int:
        refusals = sa.select(sa.func.count()).select_from(t.events)
        return self._number(refusals.filter_by(chain=proposal_id, type="refused", actor=actor))

    def used(self, state: State, charge: LimitUsage, since: datetime, other_rules: Collection[str]) -> float:
        """How much of a limit others have used. If this proposal has a share, only earlier ones count."""
        c = t.charges.c
        query = sa.select(sa.func.sum(c.amount)).where(
            c.limit_id == charge.limit,
            c.group_id == charge.group,
            c.at > since,
            c.live,
            c.rule.not_in(other_rules),
        )
        if state.supersedes:  # its share is released by the transaction that admits this proposal
            query = query.where(c.proposal_id != state.supersedes)
        if own := self.charge_id(state.id, charge):
            query = query.where(c.id < own)
        return float(self.rows(query)[0][0] or 0)

    def charge_id(self, proposal_id: str, charge: LimitUsage) -> int:
        c = t.charges.c
        mine = (c.proposal_id == proposal_id, c.limit_id == charge.limit, c.group_id == charge.group, c.live)
        return next((int(found) for (found,) in self.rows(sa.select(c.id).where(*mine))), 0)

    def resource(self, state: State) -> Resource:
        rows = self.rows(RESOURCE, id=state.resource)
        return Resource(*rows[0]) if rows else Resource(None, 0)

    def is_behind_others(self, state: State, now: datetime) -> bool:
        """Whether a proposal that was approved before it wants the same resource."""
        return any(until is None or until > now for (until,) in self.rows(waiting.AHEAD, id=state.id))

    def identical_late_success(self, state: State) -> str | None:
        """An identical proposal whose unclear attempt proved a success only after this one was sent."""
        rows = self.rows(LATEST_RECOVERY, content=state.content)
        return next((twin for twin, at in rows if at >= state.received_at), None)

    def turned_down(self, content: str) -> Iterator[State]:
        """The latest proposals with this content that were rejected or replaced."""
        return (parsed(row[0]) for row in self.rows(TURNED_DOWN, content=content))

    def pauses(self) -> list[Pause]:
        return [
            Pause(action=action or None, requester=requester or None, reason=reason, by=operator, at=at)
            for action, requester, reason, operator, at in self.rows(PAUSES)
        ]

    def cards(self, proposal_id: str, **only: str) -> list[PostedCard]:
        rows = self.connection.execute(sa.select(t.cards).filter_by(proposal_id=proposal_id, **only))
        return [PostedCard(**row) for row in rows.mappings()]

    def setting(self, name: str) -> str | None:
        return next((value for (value,) in self.rows(SETTING, name=name)), None)

    def _number(self, query: sa.Select[Any]) -> int:
        return int(self.connection.scalar(query) or 0)
