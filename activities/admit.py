"""Inspect a new proposal and have policy rule on it."""

import traceback
from functools import partial

import structlog

from signoff.actions.definition import Outage
from signoff.config.live import Live
from signoff.desk import Desk
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.model.hooks import Inspection
from signoff.model.ruling import Ruling
from signoff.model.state import State

log = structlog.get_logger()

INSPECT_IS_DOWN = "its system can't be inspected"


async def inspect(live: Live, state: State) -> Inspection | None:
    action = live.actions.get(state.request.action)
    try:
        return await action.inspection(state.call()) if action else None
    except Outage as outage:
        log_outage(state, "inspect", outage)
        raise


def log_outage(state: State, hook: str, outage: Outage) -> None:
    trace = "".join(traceback.format_exception(outage.__cause__)) if outage.__cause__ else None
    log_failure(state, hook, str(outage), trace)


def log_failure(state: State, hook: str, cause: str, trace: str | None, **more: object) -> None:
    said = state.masking.hide({"cause": cause} | ({"exception": trace} if trace else {}))
    log.warning("hook.failed", hook=hook, **said, **more)


def judge(live: Live, writer: Writer, state: State, inspection: Inspection | None) -> Ruling:
    """Under the writer's lock, so that two proposals can't both take a limit's last share."""
    policy = live.policy
    if inspection and inspection.refuse is not None:
        return policy.deny(inspection.refuse)
    facts = inspection.facts if inspection else {}
    return policy.judge(state.request, state.requester, facts, writer.now, partial(writer.used, state))


async def admit(desk: Desk, state: State) -> State:
    try:
        inspection = await inspect(desk.live, state)
    except Outage as outage:
        return (await desk.commit(state.id, m.Hold(INSPECT_IS_DOWN, str(outage)))).state

    def rule(writer: Writer) -> State:
        current = writer.get(state.id)
        return desk.apply(
            writer, current, m.Admit(inspection, judge(desk.live, writer, current, inspection))
        ).state

    return await desk.ledger.write(rule)
