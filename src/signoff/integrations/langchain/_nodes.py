"""Helpers for custom graphs: make a gated call inside a node, or route to a gated ToolNode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from langchain_core.messages import AIMessage
from langgraph.constants import END
from langgraph.types import Send

from signoff.integrations._tools import AnyGate
from signoff.integrations.langchain._pausing import DEFAULT_APP, CallAttempt, NamedCall, Thread
from signoff.model.errors import NotDone
from signoff.model.views import Permit, Proposal


@dataclass(frozen=True)
class Result:
    """How a gated call ended. `text` is fit for a model. `proposal` is None if Signoff didn't take it."""

    succeeded: bool
    text: str
    proposal: Proposal | None


def gated(
    gate: AnyGate,
    action: str,
    args: Mapping[str, Any],
    *,
    key: str,
    reason: str,
    run: Callable[[Permit], Any] | None = None,
    on_behalf_of: str | None = None,
    app: str = DEFAULT_APP,
) -> Result:
    """Propose an action from a node, and pause the graph until it has an outcome.

    `key` names one proposal for the thread's life; with another action or other arguments, it raises.
    For an action that its requester runs, `run` is called once, and must use its permit's `args`.
    """
    reply = _attempt(gate, action, args, key, reason, on_behalf_of, app).run(run or _no_run)
    return Result(reply.succeeded, reply.text, reply.proposal)


async def agated(
    gate: AnyGate,
    action: str,
    args: Mapping[str, Any],
    *,
    key: str,
    reason: str,
    run: Callable[[Permit], Any] | None = None,
    on_behalf_of: str | None = None,
    app: str = DEFAULT_APP,
) -> Result:
    """`gated`, for an async node. `run` is called on the event loop, and may be async."""
    reply = await _attempt(gate, action, args, key, reason, on_behalf_of, app).arun(run or _no_run)
    return Result(reply.succeeded, reply.text, reply.proposal)


def route_calls(state: Any, *, to: str = "tools") -> list[Send] | str:
    """`tools_condition`, but each call of the last message gets a task of its own, and pauses by itself."""
    if not (messages := messages_in(state)):
        raise ValueError("`route_calls` found no messages: the state must have them under `messages`.")
    calls = messages[-1].tool_calls if isinstance(messages[-1], AIMessage) else []
    return [Send(to, [{**call, "type": "tool_call"}]) for call in calls] or END


def messages_in(state: Any) -> Sequence[Any]:
    return (state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)) or []


def _attempt(
    gate: AnyGate, action: str, args: Mapping[str, Any], key: str, reason: str, person: str | None, app: str
) -> CallAttempt:
    if not isinstance(key, str) or not key:
        raise ValueError(f"`key` must be text that names this call within its thread, not {key!r}.")
    thread = Thread.current(app)
    return CallAttempt(gate, thread, NamedCall(action, args, [thread.reference, key], reason), lambda: person)


def _no_run(permit: Permit) -> NoReturn:
    raise NotDone(f"{permit.action} is run by its requester, and the node gave no `run`")
