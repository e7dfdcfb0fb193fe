"""Call an action's `inspect` hook, and trace and log the calls of all hooks."""

import traceback
from contextlib import AbstractContextManager

import structlog

from signoff.actions.definition import Outage
from signoff.config.live import LiveConfig
from signoff.lifecycle import messages as m
from signoff.model.errors import SignoffError
from signoff.model.hooks import Inspection
from signoff.model.state import State
from signoff.model.values import MAX_BYTES, canonical
from signoff.service.evaluate import steps_of
from signoff.tracing import hook_span

log = structlog.get_logger()


def has_hooks(live: LiveConfig, state: State) -> bool:
    """Whether only a worker can rule on it, or give its permit."""
    if state.kind != "action":
        return state.kind == "plan"
    action = live.actions.get(state.request.action)
    return action is None or action.inspect is not None


def unknown_action(live: LiveConfig, state: State) -> m.Obstacle | None:
    """During a rolling change of the config, another process may know an action that this one doesn't."""
    for part in steps_of(state) if state.kind == "plan" else [state]:
        if part.kind == "action" and part.request.action not in live.actions:
            why = f"it waits for a worker whose config has the action {part.request.action}"
            return m.Obstacle("unknown_action", why)
    return None


def inspect_is_down(outage: Outage) -> m.Obstacle:
    return m.Obstacle("inspect_down", "its system can't be inspected", str(outage))


def not_inspected() -> SignoffError:
    return SignoffError(
        "unavailable", "The action's system could not be inspected; nothing changed. Try again."
    )


async def inspect(live: LiveConfig, state: State) -> Inspection | None:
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
