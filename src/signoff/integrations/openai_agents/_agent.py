"""An agent that gates its tools and refuses those that it can't gate, and the release of its paused calls."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    ItemHelpers,
    Model,
    ModelResponse,
    RunContextWrapper,
    RunState,
    TContext,
    Tool,
    ToolApprovalItem,
    UserError,
)
from agents.tool import ToolOriginType, get_function_tool_origin
from openai.types.responses import ResponseFunctionToolCall

from signoff.integrations._pausing import AdapterOptions
from signoff.integrations._tools import AnyGate, answered_by_signoff
from signoff.integrations.openai_agents._ids import UniqueIds
from signoff.integrations.openai_agents._tool import GatedTool, name_of, note_response

_USE_THE_PROXY = "the SDK hides whether an MCP call has failed. Put `signoff mcp` in front of the server"


@dataclass(kw_only=True)
class SignoffAgent(Agent[TContext]):
    """An `Agent` whose tools run only with Signoff's permit, unless they are named in `safe`.

    A call that waits for people interrupts the run. To go on, here or in another process, `release` its
    `RunState` and run that. `conversation` names the conversation, and must be the same then.
    """

    gate: AnyGate = field(repr=False)
    conversation: str | Callable[[RunContextWrapper[TContext]], str]
    safe: Collection[str] = ()
    actions: Mapping[str, str] = field(default_factory=dict)
    on_behalf_of: str | Callable[[RunContextWrapper[TContext]], str | None] | None = None
    ask_role: str | None = None
    notify_role: str | None = None
    wait: float | timedelta | None = 0

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self._check(self._options())

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hooks" and isinstance(value, AgentHooks.__origin__ | None):  # type: ignore[attr-defined]
            value = value if isinstance(value, _Hooks) else _Hooks(value)
        if name == "model" and isinstance(value, Model) and not isinstance(value, UniqueIds):
            value = UniqueIds(value)
        super().__setattr__(name, value)

    async def get_all_tools(self, run_context: RunContextWrapper[TContext]) -> list[Tool]:
        """The SDK asks at each turn and on resuming, so a tool that is added later is gated too."""
        self._check(self._options())
        tools = [*await super().get_all_tools(run_context), *self._own_tools()]
        return [gated.for_the_sdk() if (gated := self._gated(tool)) else tool for tool in tools]

    def _own_tools(self) -> list[Tool]:
        return [
            FunctionTool(name, words, deepcopy(schema), answered_by_signoff, strict_json_schema=False)
            for name, (words, schema) in self._options().own_tools.items()
        ]

    def _gated(self, tool: Tool) -> GatedTool | None:
        options = self._options()
        if isinstance(tool, FunctionTool) and (tool.name in options.own_tools or not self._is_safe(tool)):
            return GatedTool(tool, self, options, self._origin, self._gated_tools)
        return None

    def _gated_tools(self) -> dict[str, GatedTool]:
        gated = filter(None, map(self._gated, [*self.tools, *self._own_tools()]))
        return {it.tool.qualified_name: it for it in gated}

    def _options(self) -> AdapterOptions:
        return AdapterOptions(self.gate, self.safe, self.actions, self.ask_role, self.notify_role, self.wait)

    def _origin(self, context: RunContextWrapper[Any]) -> tuple[str, str | None]:
        conversation = self.conversation(context) if callable(self.conversation) else self.conversation
        person = self.on_behalf_of(context) if callable(self.on_behalf_of) else self.on_behalf_of
        return _checked_conversation(conversation), person

    def _is_safe(self, tool: Tool) -> bool:
        if not isinstance(tool, FunctionTool):
            return tool.name in self.safe
        origin = get_function_tool_origin(tool)
        return tool.qualified_name in self.safe or bool(origin and origin.mcp_server_name in self.safe)

    def _check(self, options: AdapterOptions) -> None:
        if not callable(self.conversation):
            _checked_conversation(self.conversation)
        for tool in self.tools:
            if tool.name in options.own_tools:
                raise UserError(f"Signoff adds a tool named {tool.name!r}; rename the agent's own.")
            if not self._is_safe(tool) and (why := _why_ungateable(tool)):
                _refuse(tool.name, why)
        for server in self.mcp_servers:
            if server.name not in self.safe:
                _refuse(server.name, _USE_THE_PROXY)
        for target in self.handoffs:
            if isinstance(target, Agent):
                _check_handoff(self, target)


class _Hooks(AgentHooks[Any]):
    """Runs Signoff's hooks, and then the user's."""

    def __init__(self, theirs: AgentHooks[Any] | None) -> None:
        self._theirs = AgentHooks[Any]() if theirs is None else theirs
        for name in dir(self._theirs):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(self._theirs, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_theirs"), name)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        if isinstance(agent, SignoffAgent):
            note_response(context, agent, response, agent._gated_tools())
        await self._theirs.on_llm_end(context, agent, response)

    async def on_handoff(
        self, context: RunContextWrapper[Any], agent: Agent[Any], source: Agent[Any]
    ) -> None:
        if isinstance(source, SignoffAgent):  # a `Handoff` shows its target only now
            _check_handoff(source, agent)
        await self._theirs.on_handoff(context, agent=agent, source=source)


def _why_ungateable(tool: Tool) -> str | None:
    if not isinstance(tool, FunctionTool):
        return f"it is a {type(tool).__name__}, and only function tools can be gated. Remove it"
    origin = get_function_tool_origin(tool)
    if origin and origin.type is ToolOriginType.MCP:
        return _USE_THE_PROXY
    if origin and origin.type is ToolOriginType.AGENT_AS_TOOL:
        return "it is an agent, with tools of its own. Make that a SignoffAgent"
    return None


def _check_handoff(source: SignoffAgent[Any], target: Agent[Any]) -> None:
    if not isinstance(target, SignoffAgent) and target.name not in source.safe:
        raise UserError(
            f"After a handoff, the tools of {target.name!r} would run ungated. "
            "Make it a SignoffAgent, or name it in `safe`."
        )


def _refuse(name: str, why: str) -> NoReturn:
    raise UserError(f"Signoff can't gate {name!r}: {why}. To let it run ungated here, name it in `safe`.")


def _checked_conversation(conversation: object) -> str:
    if not (isinstance(conversation, str) and conversation.strip()):
        raise UserError(f"`conversation` must give the conversation's id as text, not {conversation!r}.")
    return conversation


S = TypeVar("S", bound=RunState[Any, Any])


async def release(state: S, *, wait: float | timedelta | None = 0) -> S:
    """Release each paused call that no longer waits, whether approved or not. Returns `state`, to be run.

    It first waits up to `wait` seconds for all decisions; None waits until they are made. It runs no tool.
    The SDK asks `needs_approval` only once, so the calls are approved in the state.
    """
    if not isinstance(state, RunState):
        raise TypeError(f"Pass a RunState, such as result.to_state(), not a {type(state).__name__}.")
    items = state.get_interruptions()
    answers = await asyncio.gather(*(_may_resume(state, item, wait) for item in items))
    for item, may_resume in zip(items, answers, strict=True):
        if may_resume:
            state.approve(item)  # This only lets the call ask for Signoff's permit.
    return state


async def _may_resume(
    state: RunState[Any, Any], item: ToolApprovalItem, wait: float | timedelta | None
) -> bool:
    # The SDK has no public way to the run that a call belongs to, or to that run's context and input.
    while nested := state._find_nested_approval_state(item):
        state, item = nested
    agent, call = item.agent, item.raw_item
    if not (
        isinstance(agent, SignoffAgent) and isinstance(call, ResponseFunctionToolCall) and state._context
    ):
        return False
    if (tool := agent._gated_tools().get(name_of(call))) is None:
        return False  # It is a safe tool with its own approval, which the caller must give.
    context = copy(state._context)
    context.turn_input = ItemHelpers.input_to_new_input_list(state._original_input)
    return not await tool.still_waits(context, call, replace(tool.options, wait=wait).seconds)
