"""Shared by the adapters whose framework ends a run to pause, and repeats the call to resume."""

import hashlib
import logging
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from signoff.client import calls
from signoff.client.running import CallResult
from signoff.client.scripts import Script
from signoff.client.transport import defer_cancellation
from signoff.integrations import _tools
from signoff.integrations._arguments import Arguments
from signoff.integrations._replying import Replying
from signoff.integrations._tools import ASK_HUMAN, NOTIFY_HUMAN, AnyGate, ToolCall, ToolReply
from signoff.model.errors import NotDone, SignoffError
from signoff.model.values import Json, JsonObject, coerce_json
from signoff.model.views import Permit

log = logging.getLogger("signoff")

ToolBody = Callable[[Permit], Coroutine[Any, Any, Any]]


@dataclass(frozen=True)
class AdapterOptions:
    """An adapter's options, checked."""

    gate: AnyGate
    safe: Collection[str]
    actions: Mapping[str, str]
    ask_role: str | None
    notify_role: str | None
    wait: float | timedelta | None

    def __post_init__(self) -> None:
        if not hasattr(self.gate, "_transport"):  # a wrapper that passes attributes on will do
            raise TypeError(f"`gate` must be a Gate or an AsyncGate, not a {type(self.gate).__name__}.")
        # In a string, `in` would find every part of a name.
        if isinstance(self.safe, str) or not all(isinstance(name, str) for name in self.safe):
            raise TypeError('`safe` is a list of names, such as ["get_order"].')
        if both := sorted(set(self.safe) & set(self.actions)):
            raise ValueError(f"{both[0]!r} is in both `safe` and `actions`.")
        if self.seconds is not None and not self.seconds >= 0:
            raise ValueError("`wait` must not be negative; None waits until people have decided.")

    @property
    def seconds(self) -> float | None:
        return self.wait.total_seconds() if isinstance(self.wait, timedelta) else self.wait

    @property
    def own_tools(self) -> dict[str, tuple[str, JsonObject]]:
        asking = _tools.human_tools(ask=bool(self.ask_role), notify=bool(self.notify_role))
        return asking | {_tools.REPLY: (_tools.REPLY_HELP, _tools.REPLY_SCHEMA)}

    def call(self, name: str, args: Arguments, place: Sequence[Json], said: str, **more: Any) -> ToolCall:
        if name == ASK_HUMAN and self.ask_role:
            return _tools.question(args.sent, self.ask_role, place, **more)
        if name == NOTIFY_HUMAN and self.notify_role:
            return _tools.notice(args.sent, self.notify_role, place, **more)
        return ToolCall(
            self.actions.get(name, name), args.shown, place, coerce_json(said), sent=args.sent, **more
        )


def text_hash(text: str) -> str:
    """Hash text for use in a key, which can't hold every character."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def find_or_submit(call: ToolCall, *, claim: bool = False) -> Script[ToolReply]:
    """Look for the proposal before submitting, because a repeated call may have another reason."""
    try:
        found = yield from calls.find(call.key)
        if found is None:
            reply = yield from _tools.submit(call, claim=claim)
            if reply.proposal or reply.state == "unreachable":
                return reply
            if (found := (yield from calls.find(call.key))) is None:
                # If it exists now, another process proposed it first.
                return reply
    except SignoffError as error:
        return _tools.error_reply(error)
    return _tools.to_reply(CallResult(found, found))


async def run_call(
    gate: AnyGate,
    call: ToolCall,
    seconds: float | None,
    arguments: Arguments,
    body: Callable[[JsonObject], Coroutine[Any, Any, Any]],
) -> ToolReply:
    """Propose the call, wait up to `seconds`, and run `body` with the arguments if they are approved."""
    joined = await _tools.arun(gate, find_or_submit(call, claim=True))
    if joined.call_result is None:
        return joined
    first = joined.call_result.first
    run = _to_the_end(lambda permit: body(arguments.for_tool(permit.args, first.args)))
    return await _tools.arun(gate, _tools.complete(first, seconds, joined.permit, questions=True), run)


async def run_reply(gate: AnyGate, replying: Replying, seconds: float | None, body: ToolBody) -> ToolReply:
    return await _tools.arun(gate, replying.send_and_complete(seconds), _to_the_end(body))


def _to_the_end(body: ToolBody) -> ToolBody:
    async def run(permit: Permit) -> Any:
        try:  # An exception in a parallel call cancels this one, but can't stop a tool's thread.
            return await defer_cancellation(body(permit))
        except NotDone:
            raise
        except Exception:  # Only the model is told of the exception, and it gets no traceback.
            log.exception("The tool of %s raised", permit.proposal_id)
            raise

    return run
