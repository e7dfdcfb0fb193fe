"""The proposals that wait for a worker: those that are approved, and those that are held.

A row lasts as long as its proposal's status. It says only when a try is worth making. It confers nothing,
since every try makes the whole last check.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.engines import Statement
from signoff.model.format_1 import HoldCode
from signoff.model.hooks import HookName
from signoff.model.state import State, Status

_TURN = timedelta(seconds=10)  # after this, a proposal that makes no progress no longer holds up others
_WAKE_AGAIN_AFTER = timedelta(seconds=60)
_FAILURES = ("inspect_down", "provider_down", "unknown_action")

_W, _other, _given = t.waiting.c, t.waiting.alias("other").c, sa.bindparam
_NEW = t.waiting.insert().inline()
_DROP = t.waiting.delete().where(_W.proposal_id == _given("proposal"))
PLACE = sa.select(_W.seq, _W.failures).where(_W.proposal_id == _given("id"))
_IS_AHEAD = (_other.resource == _W.resource) & (_other.seq < _W.seq)
_IS_PAUSED, _OTHER_IS_PAUSED = (
    sa.exists()
    .where(
        (t.pauses.c.action == "") | (t.pauses.c.action == row.action),
        (t.pauses.c.requester == "") | (t.pauses.c.requester == row.requester),
    )
    .correlate_except(t.pauses)
    for row in (_W, _other)
)
_WAITS_FOR_THE_RESOURCE = _other.turn_until.is_(None) & (
    (_other.held_for == "resource_busy") | ((_other.held_for == "paused") & ~_OTHER_IS_PAUSED)
)
AHEAD = (
    sa.select(_other.turn_until)
    .where(
        _W.proposal_id == _given("id"), _IS_AHEAD, _other.turn_until.is_not(None) | _WAITS_FOR_THE_RESOURCE
    )
    .order_by(_other.turn_until.desc().nulls_first())
    .limit(1)
)
_NOW = _given("now", type_=t.Moment)
_COUNTS = (
    sa.select(
        _W.action,
        _W.hook,
        _W.held_for,
        sa.func.count(),
        sa.func.count().filter(_W.due_at <= _NOW),
        sa.func.count().filter(_W.turn_until > _NOW),
    )
    .where(_W.held_for.is_not(None))
    .group_by(_W.action, _W.hook, _W.held_for)
)
_IS_TAKEN = sa.exists().where(t.resources.c.id == _W.resource, t.resources.c.holder.is_not(None))
_IS_BEHIND = sa.exists().where(_IS_AHEAD, (_other.turn_until > _NOW) | _WAITS_FOR_THE_RESOURCE)
_READY = (
    sa.select(_W.proposal_id)
    .where(*(_W[name] == _given(name) for name in ("action", "hook", "held_for")), _W.due_at <= _NOW)
    .where(
        (_W.held_for != "paused") | ~_IS_PAUSED, (_W.held_for != "resource_busy") | ~(_IS_TAKEN | _IS_BEHIND)
    )
    .order_by(_W.failures, _W.seq)
    .limit(_given("most"))
)


@dataclass(frozen=True)
class HeldGroup:
    """The proposals that are held for one reason, and want one hook."""

    action: str
    hook: HookName
    held_for: HoldCode
    count: int
    due: int
    woken: int  # and not yet dealt with


def after_a_step(old: State | None, new: State, seq: int, now: datetime) -> Iterator[Statement]:
    if old and old.status is new.status:
        return
    if old and (old.held or _takes_a_place(old)):
        yield _DROP, {"proposal": new.id}
    if _takes_a_place(new):
        yield _NEW, _row(new, seq) | {"turn_until": now + _TURN}


def to_hold(
    state: State, action: str, hook: HookName, seq: int, failures: int, now: datetime
) -> list[Statement]:
    """Each failure makes a proposal wait longer, so one that always fails costs little."""
    wait = timedelta(0)
    if state.held_for in _FAILURES:
        failures = max(failures + 1, state.last_claim)
        wait = timedelta(seconds=min(0.125 * 2**failures, 5) if failures < 40 else 60)
    held = {"action": action, "hook": hook, "held_for": state.held_for, "failures": failures}
    due = {"due_at": max(now + wait, state.not_before or now)}
    return [(_DROP, {"proposal": state.id}), (_NEW, _row(state, seq) | held | due)]


def _takes_a_place(state: State) -> bool:
    return state.status is Status.APPROVED and state.run_by == "signoff"


def _row(state: State, seq: int) -> dict[str, object]:
    return {
        "proposal_id": state.id,
        "seq": seq,
        "action": state.request.action,
        "hook": "execute",
        "requester": state.requester,
        "resource": state.resource if state.status is Status.APPROVED else None,
        "failures": 0,
    }


def held(connection: sa.Connection, now: datetime) -> list[HeldGroup]:
    return [HeldGroup(*row) for row in connection.execute(_COUNTS, {"now": now})]


def ready(connection: sa.Connection, group: HeldGroup, now: datetime, most: int) -> list[str]:
    """Those whose pause has ended, or whose turn on their resource has come. The oldest come first."""
    which = {"action": group.action, "hook": group.hook, "held_for": group.held_for}
    return list(connection.scalars(_READY, {**which, "now": now, "most": most}))


def take(connection: sa.Connection, ids: Collection[str], now: datetime) -> list[str]:
    """Mark them as woken. It leaves out those that another process is changing, or has just taken."""
    free = sa.select(_W.proposal_id).where(_W.proposal_id.in_(ids), _W.due_at <= now).order_by(_W.seq)
    taken = list(connection.scalars(free.with_for_update(skip_locked=True)))
    woken = {"due_at": now + _WAKE_AGAIN_AFTER, "turn_until": now + _TURN}
    connection.execute(t.waiting.update().where(_W.proposal_id.in_(taken)).values(woken))
    return taken
