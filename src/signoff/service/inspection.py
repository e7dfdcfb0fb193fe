"""Call the hooks that only read, each within its capacity. Trace and log the calls of all hooks."""

import traceback
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import TypeVar

import structlog

from signoff.actions.definition import Definition, Outage
from signoff.config.live import LiveConfig
from signoff.lifecycle import messages as m
from signoff.model.errors import SignoffError
from signoff.model.hooks import Call, HookName, Inspection
from signoff.model.state import State
from signoff.model.values import MAX_BYTES, canonical
from signoff.service.core import Service
from signoff.service.evaluate import steps_of
from signoff.tracing import hook_span

T = TypeVar("T")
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
            return m.Obstacle("unknown_action", why, action=part.request.action)
    return None


def at_capacity(action: Definition, hook: HookName) -> m.Obstacle:
    why = f"{action.name} is busy, or its calls keep failing"
    return m.Obstacle("action_busy", why, action=action.name, hook=hook)


class NoAnswer(Outage):
    def __init__(self, obstacle: m.Obstacle) -> None:
        super().__init__(obstacle.cause or obstacle.why)
        self.obstacle = obstacle


def not_inspected() -> SignoffError:
    return SignoffError(
        "unavailable", "The action's system could not be inspected; nothing changed. Try again."
    )


async def inspect(service: Service, state: State) -> Inspection | None:
    if state.kind == "plan":
        return _of_plan([await inspect(service, step) for step in steps_of(state)])
    action = service.live.actions.get(state.request.action)
    if action is None or action.inspect is None:
        return None
    return await ask(service, action, "inspect", state, action.inspection)


async def ask(
    service: Service, action: Definition, hook: HookName, state: State, call: Callable[[Call], Awaitable[T]]
) -> T:
    bulkhead = service.bulkheads[action.name, hook]
    if (leave := await service.take_a_place(action.name, hook, state)) is None:
        raise NoAnswer(at_capacity(action, hook))
    try:
        with span(hook, state):
            answer = await call(state.call(service.live.directory.roles_of))
    except Outage as outage:
        bulkhead.note_failure(state.id)
        trace = "".join(traceback.format_exception(outage.__cause__)) if outage.__cause__ else None
        log_failure(state, hook, str(outage), trace)
        why = "its system can't be inspected"
        raise NoAnswer(m.Obstacle("inspect_down", why, str(outage), action.name, hook)) from None
    finally:
        leave()
    bulkhead.note_success()
    return answer


def would_be_slow(service: Service, state: State) -> bool:
    """Whether `inspect` would keep us waiting. A hook that has no room left says so at once."""
    parts = steps_of(state) if state.kind == "plan" else [state]
    found = (service.bulkheads.get((part.request.action, "inspect")) for part in parts)
    return any(each and each.is_slow and each.in_use < each.size for each in found)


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


def log_failure(state: State, hook: str, cause: str, trace: str | None, **more: object) -> None:
    said = state.masking.hide({"cause": cause} | ({"exception": trace} if trace else {}))
    log.warning("hook.failed", hook=hook, **said, **more)
