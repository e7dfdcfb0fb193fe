"""What every adapter does with a model's tool call: key it, propose it, run it once, and answer the model.

The generators here are client scripts. Run them with `run(gate, script, body)` or `await arun(…)`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypeVar

from signoff.client import AsyncGate, Gate, calls
from signoff.client.model_messages import error_message, question_message, result_message
from signoff.client.running import CallResult, run_to_outcome
from signoff.client.scripts import Script
from signoff.client.transport import GuardedFunction, no_function
from signoff.model.errors import SignoffError
from signoff.model.kinds import NOTICE, QUESTION
from signoff.model.values import Json, JsonObject, exact, fingerprint
from signoff.model.views import Permit, Proposal

T = TypeVar("T")
AnyGate = Gate | AsyncGate

ASK_HUMAN = "ask_human"
ASK_HUMAN_HELP = (
    "Ask a person to decide something that is ambiguous, and get their answer. An answer approves no action."
)
ASK_HUMAN_SCHEMA: JsonObject = {
    "type": "object",
    "required": ["question", "reason"],
    "additionalProperties": False,
    "properties": {
        "question": {"type": "string", "description": "What you need to know, complete in itself."},
        "reason": {"type": "string", "description": "Why you can't decide it yourself."},
        "options": {"type": "array", "items": {"type": "string"}, "description": "Up to 10 short choices."},
        "suggestion": {"type": "string", "description": "The answer that you would give."},
    },
}
NOTIFY_HUMAN = "notify_human"
NOTIFY_HUMAN_HELP = "Tell a person how your work stands. No reply comes back."
NOTIFY_HUMAN_SCHEMA: JsonObject = {
    "type": "object",
    "required": ["message"],
    "additionalProperties": False,
    "properties": {"message": {"type": "string"}},
}
REPLY = "signoff_reply"
REPLY_HELP = "Answer an approver's question. Use it only after another tool has answered with QUESTION."
REPLY_SCHEMA: JsonObject = {
    "type": "object",
    "required": ["id", "reply"],
    "additionalProperties": False,
    "properties": {
        "id": {"type": "string", "description": "The id in the QUESTION answer."},
        "reply": {"type": "string", "description": "Your answer, for the approver."},
        "arguments": {
            "type": "string",
            "description": "Only to change the call: those that change, as JSON.",
        },
    },
}


def human_tools(*, ask: bool, notify: bool) -> dict[str, tuple[str, JsonObject]]:
    """The description and the schema of each tool that Signoff adds to an agent, by name."""
    asking = {ASK_HUMAN: (ASK_HUMAN_HELP, ASK_HUMAN_SCHEMA)} if ask else {}
    return asking | ({NOTIFY_HUMAN: (NOTIFY_HUMAN_HELP, NOTIFY_HUMAN_SCHEMA)} if notify else {})


@dataclass(frozen=True)
class ToolCall:
    """Everything here must be the same when the call is replayed, or Signoff says `key_reused`.

    `place` locates the call: the adapter's name, the thread, the message's position and the call's id.
    """

    action: str
    args: Mapping[str, Any]
    place: Sequence[Json]
    reason: str = ""
    on_behalf_of: str | None = None
    reference: str | None = None
    sent: Mapping[str, Any] | None = None  # the model's arguments, if `args` holds the validated ones
    evidence: Sequence[JsonObject] = ()

    @property
    def key(self) -> str:
        """The key uses the model's own arguments, so a default such as a new UUID doesn't change it."""
        args = self.args if self.sent is None else self.sent
        content = exact({"place": list(self.place), "action": self.action, "args": dict(args)})
        return "call:" + fingerprint(content).removeprefix("sha256:")


def question(args: Mapping[str, Any], role: str, place: Sequence[Json], **more: Any) -> ToolCall:
    """The model's call of `ask_human`. The role is the developer's choice, never the model's."""
    asked = {name: args.get(name) for name in ("question", "options", "suggestion") if args.get(name)}
    return ToolCall(QUESTION, asked | {"role": role}, place, str(args.get("reason") or ""), **more)


def notice(args: Mapping[str, Any], role: str, place: Sequence[Json], **more: Any) -> ToolCall:
    return ToolCall(NOTICE, {"message": args.get("message"), "role": role}, place, "A status notice.", **more)


@dataclass(frozen=True)
class ToolReply:
    """`state` is what the adapter does next.

    - `waiting`: no outcome yet. Pause, and come again.
    - `over`: give the model `text`.
    - `unreachable`: Signoff didn't answer. A call that was paused stays paused; else give the model `text`.
    """

    state: Literal["waiting", "over", "unreachable"]
    text: str
    call_result: CallResult | None = field(default=None, repr=False)
    error: SignoffError | None = field(default=None, repr=False)  # in place of an outcome
    permit: Permit | None = field(default=None, repr=False)  # to be passed to `complete`

    @property
    def proposal(self) -> Proposal | None:
        return self.call_result.last if self.call_result else None

    @property
    def succeeded(self) -> bool:
        return self.proposal is not None and self.proposal.status in ("succeeded", "answered", "notified")


def submit(call: ToolCall, *, claim: bool = False) -> Script[ToolReply]:
    """Propose the call, or find its proposal. It never runs the tool; after `claim`, go on to `complete`."""
    try:
        first, permit = yield from _propose(call, claim)
        last = yield from last_revision(first)
    except SignoffError as error:
        return error_reply(error)
    return replace(to_reply(CallResult(first, last)), permit=permit)


def last_revision(first: Proposal) -> Script[Proposal]:
    return (yield from calls.wait(first.id, timeout=0)) if first.superseded_by else first


def complete(
    first: Proposal, seconds: float | None = 0, permit: Permit | None = None, *, questions: bool = False
) -> Script[ToolReply]:
    """Wait up to `seconds` for people, and run the tool if it is approved. A permit is for one call.

    With `questions`, an approver's question ends the call, so that the model can reply.
    """
    try:
        result = yield from run_to_outcome(first, seconds, permit, questions=questions)
    except SignoffError as error:
        return error_reply(error)
    if questions and result.last.needs_reply:
        return ToolReply("over", question_message(result, REPLY), result)
    return to_reply(result)


def run(gate: AnyGate, script: Script[T], body: GuardedFunction = no_function) -> T:
    """`body` must use its permit's `args`. It may raise `NotDone` or `Unclear`."""
    return gate._transport.run(script, body)


async def arun(gate: AnyGate, script: Script[T], body: GuardedFunction = no_function) -> T:
    return await gate._transport.arun(script, body)


def _propose(call: ToolCall, claim: bool) -> Script[tuple[Proposal, Permit | None]]:
    reason = call.reason.strip()[:4000] or f"The model called {call.action}, and gave no reason."
    more: dict[str, Any] = {"on_behalf_of": call.on_behalf_of, "reference": call.reference}
    more |= {"evidence": call.evidence} if call.evidence else {}
    if claim:
        return (
            yield from calls.propose_and_claim(call.action, call.args, key=call.key, reason=reason, **more)
        )
    return (yield from calls.propose(call.action, call.args, key=call.key, reason=reason, **more)), None


def to_reply(call_result: CallResult) -> ToolReply:
    is_over = call_result.ran or calls.has_outcome(call_result.last)
    return ToolReply("over" if is_over else "waiting", result_message(call_result), call_result)


def error_reply(error: SignoffError) -> ToolReply:
    is_outage = error.code in ("unavailable", "internal", "unexpected_response", "unauthenticated")
    return ToolReply("unreachable" if is_outage else "over", error_message(error), error=error)


def answered_by_signoff(*_: object, **__: object) -> NoReturn:
    """The function of `ask_human` and `notify_human`. The adapter answers them before it would be called."""
    raise TypeError("This tool works only behind the Signoff adapter that added it.")
