"""Inspect a new proposal and have policy rule on it."""

import traceback
from contextlib import AbstractContextManager

import structlog

from signoff.actions.definition import Outage
from signoff.activities.judging import admission, compare_with_the_shadow, steps_of
from signoff.config.live import Live
from signoff.desk import Desk
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.model.hooks import Inspection
from signoff.model.state import State
from signoff.model.values import MAX_BYTES, canonical
from signoff.tracing import hook_span

log = structlog.get_logger()

INSPECT_IS_DOWN = "its system can't be inspected"


async def inspect(live: Live, state: State) -> Inspection | None:
    if state.kind == "plan":
        return _of_plan([await inspect(live, step) for step in steps_of(state)])
    action = live.actions.get(state.request.action)
    try:
        with span("inspect", state):
            return await action.inspection(state.call()) if action else None
    except Outage as outage:
        log_outage(state, "inspect", outage)
        raise


def _of_plan(found: list[Inspection | None]) -> Inspection:
    """The steps' inspections are its records, so that the digest covers them."""
    records = [one and one.model_dump(mode="json") for one in found]
    if len(canonical(records)) > MAX_BYTES:
        return Inspection(refuse=f"its inspections are larger than {MAX_BYTES // 1024} KiB, too much to show")
    undoable = {one.reversible if one else None for one in found}
    reversible = False if False in undoable else None if None in undoable else True
    return Inspection(records=records, reversible=reversible)


def span(hook: str, state: State) -> AbstractContextManager[None]:
    return hook_span(hook, state.trace, state.id, state.request.action)


def log_outage(state: State, hook: str, outage: Outage) -> None:
    trace = "".join(traceback.format_exception(outage.__cause__)) if outage.__cause__ else None
    log_failure(state, hook, str(outage), trace)


def log_failure(state: State, hook: str, cause: str, trace: str | None, **more: object) -> None:
    said = state.masking.hide({"cause": cause} | ({"exception": trace} if trace else {}))
    log.warning("hook.failed", hook=hook, **said, **more)


async def admit(desk: Desk, state: State) -> State:
    try:
        inspection = await inspect(desk.live, state)
    except Outage as outage:
        return (await desk.commit(state.id, m.Hold(state.version, INSPECT_IS_DOWN, str(outage)))).state

    def rule(writer: Writer) -> State:
        current = writer.get(state.id)
        current = desk.doubt_if_lost(writer, current)
        step = desk.apply(writer, current, admission(desk, writer, current, inspection))
        if step.state.ruling and not current.ruling:
            compare_with_the_shadow(desk, writer, current, inspection)
        return step.state

    return await desk.ledger.write(rule)
