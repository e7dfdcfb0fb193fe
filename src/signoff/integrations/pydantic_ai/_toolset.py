"""The gated tools: a call raises `ApprovalRequired` while it waits, and only a permit runs its body."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from pydantic_ai import (
    ApprovalRequired,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolReturn,
    ToolReturnPart,
    WrapperToolset,
)
from pydantic_ai.exceptions import UserError
from pydantic_ai.toolsets import ToolsetTool

from signoff.integrations._arguments import Arguments
from signoff.integrations._pausing import AdapterOptions, run_call, run_reply
from signoff.integrations._replying import Replying
from signoff.integrations._tools import REPLY, ToolCall
from signoff.integrations.pydantic_ai._arguments import Validation
from signoff.integrations.pydantic_ai._positions import position
from signoff.model.kinds import NOTICE
from signoff.model.values import JsonObject
from signoff.model.views import Permit

_SEEN = "signoff"  # in the metadata of each tool that has come through here
_REVEALING_KINDS = ("tool-search", "capability-load")  # the framework's own, which only show more tools


def has_passed_gate(tool_def: ToolDefinition) -> bool:
    return _SEEN in (tool_def.metadata or {}) or tool_def.tool_kind in _REVEALING_KINDS


def refuse(name: str, why: str) -> NoReturn:
    raise UserError(f"Signoff can't gate {name!r}: {why}. Remove it, or name it in `safe` to let it run.")


@dataclass
class GatedToolset(WrapperToolset[Any]):
    options: AdapterOptions
    on_behalf_of: str | Callable[[RunContext[Any]], str | None] | None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        return {
            name: replace(tool, tool_def=self._shown(tool.tool_def))
            for name, tool in tools.items()
            if name != REPLY or _was_asked_back(ctx)
        }

    def _shown(self, tool_def: ToolDefinition) -> ToolDefinition:
        tool_def = replace(tool_def, metadata={**(tool_def.metadata or {}), _SEEN: True})
        if not self._gates(tool_def):
            return tool_def
        if tool_def.kind == "external":
            refuse(tool_def.name, "it runs outside the agent")
        # Policy takes the place of `requires_approval`, and the model gets text, not the tool's own type.
        return replace(tool_def, kind="function", return_schema=None)

    def _gates(self, tool_def: ToolDefinition) -> bool:
        is_safe = tool_def.name in self.options.safe or tool_def.tool_kind in _REVEALING_KINDS
        return tool_def.name in self.options.own_tools or not is_safe

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if not self._gates(replace(tool.tool_def, name=name)):
            return await super().call_tool(name, tool_args, ctx, tool)
        response = next((it for it in reversed(ctx.messages) if isinstance(it, ModelResponse)), None)
        validation = Validation(tool_args, tool.tool_def.parameters_json_schema, _part(response, ctx))
        call = self._call(name, validation.arguments, response, ctx)
        if call.action != NOTICE and self.options.seconds is not None and not _can_pause(ctx):
            raise UserError(
                f"A call of {name!r} may have to wait for people, and this run can't pause. "
                "Add `DeferredToolRequests` to `output_type`, or give the capability `wait=None`."
            )
        extras: list[ToolReturn[Any]] = []  # what the tool gave besides its result

        async def run(name: str, tool: ToolsetTool[Any], validation: Validation, approved: JsonObject) -> Any:
            args = await validation.of(approved, name, ctx)
            own = replace(ctx, tool_call_approved=True, tool_name=name)
            value = await self.wrapped.call_tool(name, args, own, tool)
            if isinstance(value, ToolReturn):
                extras.append(value)
            return value.return_value if isinstance(value, ToolReturn) else value

        gate, seconds = self.options.gate, self.options.seconds
        if name == REPLY:
            tools = await self.wrapped.get_tools(ctx)
            gated = (each for each in tools if self._gates(replace(tools[each].tool_def, name=each)))
            schemas = {each: tools[each].tool_def.parameters_json_schema for each in gated}
            replying = Replying(call, self.options.actions, schemas)

            async def run_the_first_call(permit: Permit) -> Any:
                asked = replying.tool
                again = await Validation.afresh(permit.args, asked, schemas[asked], ctx)
                return await run(
                    asked, tools[asked], again, again.arguments.for_tool(permit.args, replying.defaults)
                )

            reply = await run_reply(gate, replying, seconds, run_the_first_call)
        else:
            reply = await run_call(
                gate, call, seconds, validation.arguments, partial(run, name, tool, validation)
            )
        was_paused = ctx.tool_call_approved or (response is not None and response.run_id != ctx.run_id)
        if call.action != NOTICE and (
            reply.state == "waiting" or (reply.state == "unreachable" and was_paused)
        ):
            found = {"signoff_id": reply.proposal.id} if reply.proposal else {}
            raise ApprovalRequired(found | {"signoff_answer": reply.text})
        return replace(extras[0], return_value=reply.text) if extras and reply.succeeded else reply.text

    def _call(
        self, name: str, arguments: Arguments, response: ModelResponse | None, ctx: RunContext[Any]
    ) -> ToolCall:
        person = self.on_behalf_of(ctx) if callable(self.on_behalf_of) else self.on_behalf_of
        place = ["pydantic-ai", ctx.conversation_id, *position(ctx.messages), ctx.tool_call_id]
        said = (response.text if response else None) or ""
        return self.options.call(
            name, arguments, place, said, on_behalf_of=person, reference=ctx.conversation_id
        )


def _was_asked_back(ctx: RunContext[Any]) -> bool:
    """The tool for replies is offered only from then on, since `TestModel` calls every tool that it sees."""
    parts = (part for message in ctx.messages for part in message.parts)
    return any(
        isinstance(part, ToolReturnPart) and str(part.content).startswith("QUESTION: ") for part in parts
    )


def _can_pause(ctx: RunContext[Any]) -> bool:
    """The framework would fail only after people were asked, and has no public way to check earlier."""
    run = getattr(ctx._output_submitter, "ctx", None)
    if run is None or run.deps.output_schema.allows_deferred_tools:
        return True
    return bool(ctx.root_capability and ctx.root_capability._handles_deferred_tool_calls(ctx))


def _part(response: ModelResponse | None, ctx: RunContext[Any]) -> ToolCallPart | None:
    """Return None if another tool made the call, and not the model."""
    found = [it for it in response.tool_calls if it.tool_call_id == ctx.tool_call_id] if response else []
    return found[0] if len(found) == 1 else None
