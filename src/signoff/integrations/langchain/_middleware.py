"""The gate around every tool call of an agent or a ToolNode."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from signoff.client.model_messages import error_message
from signoff.integrations._pausing import AdapterOptions
from signoff.integrations._replying import Replying
from signoff.integrations._tools import REPLY, AnyGate, ToolCall, answered_by_signoff
from signoff.integrations.langchain._arguments import arguments_of, schema_of
from signoff.integrations.langchain._nodes import messages_in
from signoff.integrations.langchain._pausing import DEFAULT_APP, CallAttempt, Thread, reference_prefix
from signoff.integrations.langchain._running import ReplyRun, ToolRun, refusal
from signoff.model.errors import SignoffError
from signoff.model.values import Json

Output = ToolMessage | Command[Any]


class SignoffMiddleware(AgentMiddleware[Any, Any]):
    """Every tool that isn't listed in `safe` runs only with Signoff's permit.

    A tool's action has its name, unless `actions` maps it to another. `ask_role` adds the tool `ask_human`,
    and `notify_role` adds `notify_human`. `app` tells this graph's threads from another's, for the resumer.
    """

    def __init__(
        self,
        gate: AnyGate,
        *,
        safe: Collection[str] = (),
        actions: Mapping[str, str] | None = None,
        on_behalf_of: str | Callable[[ToolCallRequest], str | None] | None = None,
        ask_role: str | None = None,
        notify_role: str | None = None,
        app: str = DEFAULT_APP,
    ) -> None:
        self._options = AdapterOptions(gate, safe, dict(actions or {}), ask_role, notify_role, 0)
        reference_prefix(app)
        self._safe, self._on_behalf_of, self._app = frozenset(safe), on_behalf_of, app
        self.tools: list[BaseTool] = [
            StructuredTool(name=name, description=words, args_schema=schema, func=answered_by_signoff)
            for name, (words, schema) in self._options.own_tools.items()
        ]

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A gated `ToolNode` for a graph of your own. Lead to it with `route_calls`."""
        return ToolNode(
            [*self.tools, *tools],
            wrap_tool_call=self.wrap_tool_call,
            awrap_tool_call=self.awrap_tool_call,
            **options,
        )

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Output]
    ) -> Output:
        if request.tool_call["name"] in self._safe and not self._is_own(request):
            return handler(request)
        if request.tool is None:
            return _no_such_tool(request)
        tool = self._tool_run(request, request.tool)
        output: Output = tool.answer(tool.attempt.run(partial(tool.run, handler)))
        return output

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Output]]
    ) -> Output:
        if request.tool_call["name"] in self._safe and not self._is_own(request):
            return await handler(request)
        if request.tool is None:
            return _no_such_tool(request)
        tool = self._tool_run(request, request.tool)
        output: Output = tool.answer(await tool.attempt.arun(partial(tool.arun, handler)))
        return output

    def _is_own(self, request: ToolCallRequest) -> bool:
        return any(request.tool is tool for tool in self.tools)

    def _tool_run(self, request: ToolCallRequest, tool: BaseTool) -> ToolRun:
        thread, name, sent = Thread.current(self._app), request.tool_call["name"], request.tool_call["args"]
        if "__pregel_push" not in request.runtime.config.get("metadata", {}).get("langgraph_path", ()):
            # In one task, a pause would hide the other calls and run the finished ones again.
            raise ValueError(
                "Each gated call needs a task of its own: lead to the ToolNode with `route_calls`, "
                "in place of `tools_condition` or a plain edge."
            )
        position, reason = _origin(request)
        place = [thread.reference, position, request.tool_call["id"]]
        args = arguments_of(tool, sent)
        if self._is_own(request):
            call = self._options.call(name, args, place, reason)
        else:
            call = ToolCall(self._options.actions.get(name, name), args.shown, place, reason, sent=sent)
        person = self._on_behalf_of
        attempt = CallAttempt(
            self._options.gate,
            thread,
            call,
            lambda: person(request) if callable(person) else person,
            questions=True,
        )
        if name == REPLY and self._is_own(request):
            gated = {it.name: it for it in request.runtime.tools if it.name not in self._safe}
            schemas = {name: schema_of(it) for name, it in gated.items()}
            attempt.replying = Replying(
                replace(call, reference=thread.reference), self._options.actions, schemas
            )
            return ReplyRun(request, tool, args, attempt, gated=gated)
        return ToolRun(request, tool, args, attempt)


def _origin(request: ToolCallRequest) -> tuple[Json, str]:
    """The position of the message that made the call, and its words.

    A position is the ids of the message and of the one before it. An index would come round again in a
    trimmed list, and a task's id changes when the thread is replayed or its state is updated.
    """
    messages, wanted = messages_in(request.state), request.tool_call["id"]
    task = request.runtime.config["configurable"]["checkpoint_ns"]
    for index, message in reversed(list(enumerate(messages))):
        if isinstance(message, AIMessage) and any(call["id"] == wanted for call in message.tool_calls):
            before = getattr(messages[index - 1], "id", None) if index else None
            return [before, message.id] if message.id else task, str(message.text)
    return task, ""


def _no_such_tool(request: ToolCallRequest) -> ToolMessage:
    """Refuse the call. If proposed, it could name any action; if passed on, it could run ungated."""
    error = SignoffError("unknown_action", f"There is no tool named {request.tool_call['name']!r}")
    return refusal(request, error_message(error))
