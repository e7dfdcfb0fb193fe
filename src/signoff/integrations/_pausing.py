"""For adapters whose framework ends a run at a pause, and makes the same call again on resuming."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from signoff.client import AsyncGate, Gate, calls
from signoff.client.running import Outcome
from signoff.client.scripts import Script
from signoff.client.telling import tell
from signoff.integrations import _tools
from signoff.integrations._tools import ASK_HUMAN, NOTIFY_HUMAN, AnyGate, Reply, ToolCall
from signoff.model.errors import NotDone, SignoffError
from signoff.model.values import Json, JsonObject, tame
from signoff.model.views import Permit

log = logging.getLogger("signoff")


@dataclass(frozen=True)
class Options:
    """An adapter's options, checked."""

    gate: AnyGate
    safe: Collection[str]
    actions: Mapping[str, str]
    ask_role: str | None
    notify_role: str | None
    wait: float | timedelta | None

    def __post_init__(self) -> None:
        if not isinstance(self.gate, Gate | AsyncGate):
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
        """The help and the schema of each tool that Signoff adds."""
        asking = {ASK_HUMAN: (_tools.ASK_HUMAN_HELP, _tools.ASK_HUMAN_SCHEMA)}
        telling = {NOTIFY_HUMAN: (_tools.NOTIFY_HUMAN_HELP, _tools.NOTIFY_HUMAN_SCHEMA)}
        return (asking if self.ask_role else {}) | (telling if self.notify_role else {})

    def call(self, name: str, args: JsonObject, place: Sequence[Json], said: str, **more: Any) -> ToolCall:
        if name == ASK_HUMAN and self.ask_role:
            return _tools.question(args, self.ask_role, place, **more)
        if name == NOTIFY_HUMAN and self.notify_role:
            return _tools.notice(args, self.notify_role, place, **more)
        return ToolCall(self.actions.get(name, name), args, place, tame(said), **more)


def mark(text: str) -> str:
    """A stand-in for text in a key, which can't hold every character."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def join(call: ToolCall) -> Script[Reply]:
    """`submit`, for a call whose reason may be lost or different when it comes again."""
    try:
        found = yield from calls.find(call.key)
        if found is None:
            reply = yield from _tools.submit(call)
            if reply.proposal or reply.state == "unreachable":
                return reply
            if (found := (yield from calls.find(call.key))) is None:  # else another process was just ahead
                return reply
    except SignoffError as error:
        return _tools._refused(error)
    return Reply("waiting", tell(Outcome(found, found)), Outcome(found, found))


async def carry(
    gate: AnyGate,
    call: ToolCall,
    seconds: float | None,
    schema: JsonObject,
    body: Callable[[JsonObject], Awaitable[Any]],
) -> Reply:
    """Take the call as far as it goes. `body` gets the approved arguments, and `schema` is its tool's."""
    joined = await _tools.arun(gate, join(call))
    if joined.outcome is None:
        return joined
    first = joined.outcome.first

    async def run(permit: Permit) -> Any:
        added = {name: value for name, value in first.args.items() if name not in call.args}
        try:
            return await body(_fitted(permit.args, added, call.args, schema))
        except NotDone:
            raise
        except Exception:  # it goes no further than the model's answer, which has no traceback
            log.exception("The tool of %s raised", permit.proposal_id)
            raise

    return await _tools.arun(gate, _tools.take_up(first, seconds), run)


def cannot_take(why: object) -> NotDone:
    return NotDone(f"the tool can't take the approved arguments: {why}")


def _fitted(
    approved: JsonObject, added: JsonObject, sent: Mapping[str, Any], schema: JsonObject
) -> JsonObject:
    """Both frameworks drop an unknown argument and fill in a missing one, and neither was approved."""
    known = schema.get("properties")
    if known is None or schema.get("additionalProperties"):
        return approved
    for name, value in defaults(schema).items():
        if value is not None and name in sent and name not in approved:
            raise cannot_take(f"it needs {name!r}")
    for name, value in approved.items():
        if name not in known and (name, value) not in added.items():
            raise cannot_take(f"it has no parameter {name!r}")
    return {name: value for name, value in approved.items() if name in known}


def defaults(schema: JsonObject) -> JsonObject:
    fields = schema.get("properties", {})
    return {name: it["default"] for name, it in fields.items() if isinstance(it, dict) and "default" in it}
