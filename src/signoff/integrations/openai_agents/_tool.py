"""One gated tool. Its `needs_approval` asks Signoff whether to pause; only a permit runs its body."""

import json
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    ModelBehaviorError,
    ModelResponse,
    RunContextWrapper,
    ToolApprovalItem,
    ToolInputGuardrailData,
    ToolOutputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
    UserError,
)
from agents.tool import invoke_function_tool, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from signoff.client import admin_calls, calls
from signoff.client.running import CallResult
from signoff.client.scripts import Script
from signoff.integrations._arguments import Arguments, cannot_take
from signoff.integrations._pausing import AdapterOptions, find_or_submit, log, run_call, run_reply, text_hash
from signoff.integrations._replying import Replying, changes_in, known_to
from signoff.integrations._tools import REPLY, ToolCall, ToolReply, arun, error_reply, to_reply
from signoff.integrations.openai_agents._arguments import arguments_of, put_in_context
from signoff.model.errors import SignoffError
from signoff.model.kinds import NOTICE
from signoff.model.values import Json, JsonObject
from signoff.model.views import Permit

_MACHINE_SECONDS = 10  # for policy, and for an effect that is under way
_NOT_AN_OBJECT = "ERROR: The arguments must be a JSON object, such as {}. That is not a yes, and nothing ran."
_BLOCKED = "ERROR: The changed arguments did not pass the tool's guardrails. Your reply was not sent."

# `needs_approval` isn't shown the model's message.
_responses: WeakKeyDictionary[RunContextWrapper[Any], ModelResponse] = WeakKeyDictionary()


def note_response(
    context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse, gated: Collection[str]
) -> None:
    _responses[context] = response
    for call in _calls_in(response):
        # The SDK would pause such a call without asking, and no decision could ever end that pause.
        if name_of(call) in gated and _parsed(call.arguments) is None:
            _answer(context, agent, call, _NOT_AN_OBJECT)


@dataclass(frozen=True)
class GatedTool:
    tool: FunctionTool
    agent: Agent[Any]
    options: AdapterOptions
    origin: Callable[[RunContextWrapper[Any]], tuple[str, str | None]]  # the conversation, and for whom
    siblings: Callable[[], dict[str, "GatedTool"]]  # all the agent's gated tools, by name

    def for_the_sdk(self) -> FunctionTool:
        shown = copy(self.tool)
        shown.needs_approval, shown.on_invoke_tool = self._must_pause, self._invoke
        # These settings apply to the tool's function, not to the wait for Signoff or to its message.
        shown.timeout_seconds = shown.output_json_schema = shown._output_type_adapter = None
        return shown

    async def _must_pause(self, context: RunContextWrapper[Any], args: JsonObject, call_id: str) -> bool:
        response = _responses.get(context)
        fresh = next((call for call in _calls_in(response) if call.call_id == call_id), None)
        if fresh and not await self._passes_guardrails(context, fresh):
            return False  # the SDK is about to run them itself, and to act on what they say
        said = [ItemHelpers.extract_text(item) for item in response.output] if response and fresh else []
        call = self._call(context, arguments_of(self.tool, args), call_id, "\n".join(filter(None, said)))
        if await self._is_a_blocked_reply(context, call, call_id):
            return False
        joined = await arun(self.options.gate, self._join(call))
        if joined.proposal is None:
            if fresh:
                _answer(context, self.agent, fresh, joined.text)
            return False
        if call.action == NOTICE:
            return False
        try:
            return await arun(self.options.gate, _waits(joined.proposal.id, self.options.seconds))
        except SignoffError as error:
            log.warning("%s is paused, as its proposal can't be read: %s", call_id, error.code)
            return True

    def _join(self, call: ToolCall) -> Script[ToolReply]:
        if self.tool.name != REPLY:
            return (yield from find_or_submit(call))
        try:
            first = yield from self._replying(call).send()
        except SignoffError as error:
            return error_reply(error)
        return to_reply(CallResult(first, first))

    async def still_waits(
        self, context: RunContextWrapper[Any], paused: ResponseFunctionToolCall, seconds: float | None
    ) -> bool:
        args = arguments_of(self.tool, _parsed(paused.arguments) or {})
        call = self._call(context, args, paused.call_id, "")
        try:
            finding = calls.get(str(args.sent.get("id"))) if self.tool.name == REPLY else calls.find(call.key)
            if found := await arun(self.options.gate, finding):
                return await arun(self.options.gate, _waits(found.id, seconds))
        except SignoffError as error:
            log.warning("%s stays paused: %s", paused.call_id, error)
            return True
        raise UserError(
            f"Signoff has no proposal for the paused call {paused.call_id!r}. "
            "The gate's identity, `conversation` and `actions` must be what they were when it paused."
        )

    async def _passes_guardrails(
        self, context: RunContextWrapper[Any], call: ResponseFunctionToolCall
    ) -> bool:
        """Guardrails run before the proposal, because Signoff may run an allowed action at once."""
        about = ToolContext.from_agent_context(context, call.call_id, call, self.agent)
        for guardrail in self.tool.tool_input_guardrails or ():
            verdict = await guardrail.run(ToolInputGuardrailData(about, self.agent))
            if verdict.behavior["type"] != "allow":
                return False
        return True

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> str:
        if (sent := _parsed(arguments)) is None:
            return _NOT_AN_OBJECT
        args, call_id = arguments_of(self.tool, sent), context.tool_call_id
        call = self._call(context, args, call_id, "")
        gate, replying = self.options.gate, self._replying(call)
        if await self._is_a_blocked_reply(context, call, call_id):
            return _BLOCKED
        if self.tool.name == REPLY:
            reply = await run_reply(gate, replying, 0, partial(self._run_the_first_call, context, replying))
        else:
            reply = await run_call(gate, call, 0, args, partial(self._run, context, args))
        if _cannot_continue(reply) and self._was_paused(context):
            # It is too late to pause, and any answer would end the call for good.
            raise UserError(f"The paused call {call_id!r} can't go on now; run its state again. {reply.text}")
        for name in replying.tools_of(replying.first.action) if replying.first else ():
            reply = replace(reply, text=await self.siblings()[name]._guarded_output(context, reply.text))
        return reply.text

    def _was_paused(self, context: ToolContext[Any]) -> bool:
        if (call := context.tool_call) is None:
            return False
        status = context.get_approval_status(
            call.name, call.call_id, tool_namespace=call.namespace, current_invocation=_item(self.agent, call)
        )
        return bool(status)

    def _replying(self, call: ToolCall) -> Replying:
        schemas = {name: it.tool.params_json_schema for name, it in self.siblings().items()}
        return Replying(call, self.options.actions, schemas)

    async def _is_a_blocked_reply(
        self, context: RunContextWrapper[Any], call: ToolCall, call_id: str
    ) -> bool:
        """The SDK runs only the guardrails of the tool that was called, and a reply stands for another."""
        try:
            if self.tool.name != REPLY or not (changes := changes_in(call.args)):
                return False
            asked = await arun(self.options.gate, calls.get(str(call.args.get("id"))))
        except SignoffError as error:
            return error.code not in (
                "not_found",
                "invalid_arguments",
                "invalid_json",
            )  # sending those says why
        for name in self._replying(call).tools_of(asked.action):
            tool = self.siblings()[name]
            changed = json.dumps(known_to(tool.tool.params_json_schema, asked.args) | changes)
            as_if = ResponseFunctionToolCall(
                type="function_call", call_id=call_id, name=tool.tool.name, arguments=changed
            )
            if not await tool._passes_guardrails(context, as_if):
                return True
        return False

    async def _guarded_output(self, context: ToolContext[Any], text: str) -> str:
        for guardrail in self.tool.tool_output_guardrails or ():
            verdict = await guardrail.run(ToolOutputGuardrailData(context, self.agent, text))
            if verdict.behavior["type"] == "raise_exception":
                raise ToolOutputGuardrailTripwireTriggered(guardrail, verdict)
            if verdict.behavior["type"] == "reject_content":
                return verdict.behavior["message"]
        return text

    async def _run_the_first_call(self, context: ToolContext[Any], replying: Replying, permit: Permit) -> Any:
        asked, own = self.siblings()[replying.tool], copy(context)
        args = arguments_of(asked.tool, known_to(asked.tool.params_json_schema, permit.args))
        own.tool_name = asked.tool.name
        return await asked._run(own, args, args.for_tool(permit.args, replying.defaults))

    async def _run(self, context: ToolContext[Any], args: Arguments, approved: JsonObject) -> Any:
        # Left to itself, the SDK turns an exception or a timeout into text, which would pass for a result.
        tool = set_function_tool_failure_error_function(copy(self.tool), None)
        tool.timeout_behavior = "raise_exception"
        put_in_context(tool, args, approved, context)
        try:
            return await invoke_function_tool(
                function_tool=tool, context=context, arguments=context.tool_arguments
            )
        except ModelBehaviorError as error:  # from a function tool inside one that is made by hand
            if str(error).partition(":")[0] == f"Invalid JSON input for tool {context.tool_name}":
                raise cannot_take(error) from error
            raise

    def _call(self, context: RunContextWrapper[Any], args: Arguments, call_id: str, said: str) -> ToolCall:
        conversation, person = self.origin(context)
        # Within a run the SDK keeps ids unique, so the run's input is all the position that is needed.
        place = ["openai-agents", conversation, *_position(context), self.agent.name, call_id]
        name = self.tool.qualified_name
        return self.options.call(name, args, place, said, on_behalf_of=person, reference=conversation)


def _cannot_continue(reply: ToolReply) -> bool:
    """Signoff is down, or holds a call that only this process would run."""
    is_held = reply.proposal is not None and calls.is_claimable(reply.proposal)
    return reply.state == "unreachable" or (reply.state == "waiting" and is_held)


def _waits(proposal_id: str, seconds: float | None) -> Script[bool]:
    """Say whether to pause. This can't claim, since the tool must run later, where it can't pause."""
    last = yield from calls.wait(proposal_id, timeout=seconds, until="approved", questions=True)
    for _ in range(_MACHINE_SECONDS * 2):
        if last.status == "received":
            last = yield from calls.wait(last.id, timeout=0.5, until="approved")
    if calls.is_claimable(last):
        pauses = yield from admin_calls.pauses()
        return any(
            it.action in (None, last.action) and it.requester in (None, last.requester) for it in pauses
        )
    if last.status in ("approved", "executing"):
        timeout = None if seconds is None else max(seconds, _MACHINE_SECONDS)
        last = yield from calls.wait(last.id, timeout=timeout)
    return not (calls.has_outcome(last) or last.needs_reply)


def _position(context: RunContextWrapper[Any]) -> list[Json]:
    """Use only what survives saving the state. The user's words tell trimmed histories apart."""
    items: list[Any] = [item for item in context.turn_input if isinstance(item, dict)]
    asked = [item.get("content") for item in items if item.get("role") == "user"]
    answered = sum(item.get("type") == "function_call_output" for item in items)
    last = asked[-1] if asked else ""
    words = last if isinstance(last, str) else "".join(part.get("text", "") for part in last)
    return [len(asked), answered, text_hash(words)]


def name_of(call: ResponseFunctionToolCall) -> str:
    return call.name if call.namespace in (None, call.name) else f"{call.namespace}.{call.name}"


def _calls_in(response: ModelResponse | None) -> list[ResponseFunctionToolCall]:
    output = response.output if response else []
    return [item for item in output if isinstance(item, ResponseFunctionToolCall)]


def _parsed(arguments: str) -> JsonObject | None:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        args = json.loads(arguments, parse_constant=refuse)
    except ValueError:
        return None
    return args if isinstance(args, dict) else None


def _answer(
    context: RunContextWrapper[Any], agent: Agent[Any], call: ResponseFunctionToolCall, text: str
) -> None:
    context.reject_tool(_item(agent, call), rejection_message=text)


def _item(agent: Agent[Any], call: ResponseFunctionToolCall) -> ToolApprovalItem:
    return ToolApprovalItem(agent=agent, raw_item=call, tool_name=call.name, tool_namespace=call.namespace)
