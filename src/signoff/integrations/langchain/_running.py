"""Run a LangChain tool once under a permit, and replace its message with Signoff's."""

import json
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, cast

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from signoff.client.running import Unclear
from signoff.client.transport import defer_cancellation
from signoff.integrations._arguments import Arguments, cannot_take, check
from signoff.integrations._replying import Replying, known_to
from signoff.integrations._tools import ToolReply
from signoff.integrations.langchain._arguments import arguments_of, received, schema_of
from signoff.integrations.langchain._pausing import CallAttempt
from signoff.model.errors import NotDone
from signoff.model.values import Json, JsonObject
from signoff.model.views import Permit


class RunOnce:
    """Wraps a tool so that it runs once, and only with the approved arguments.

    Middleware that is listed after Signoff's runs inside the permit, and may retry a call or change it.
    """

    def __init__(self, tool: BaseTool, approved: JsonObject) -> None:
        self._tool, self._approved, self._first_run = tool, approved, threading.Lock()
        self._output: Any = None
        self.error: Exception | None = None
        # The copy calls the original's methods, because the tool may keep state.
        self._checked = tool.model_copy(
            update={"_parse_input": self._parse, "_run": tool._run, "_arun": tool._arun}
        )
        self.tool = tool.model_copy(update={"invoke": self._invoke, "ainvoke": self._ainvoke})

    def _invoke(self, *given: Any, **named: Any) -> Any:
        if self._first_run.acquire(blocking=False):
            with self._keeping_error():
                self._output = self._checked.invoke(*given, **named)
        return self._outcome()

    async def _ainvoke(self, *given: Any, **named: Any) -> Any:
        if self._first_run.acquire(blocking=False):
            with self._keeping_error():
                self._output = await self._checked.ainvoke(*given, **named)
        return self._outcome()

    @contextmanager
    def _keeping_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = error

    def _outcome(self) -> Any:
        """A retry gets the result of the first run."""
        if self.error:
            raise self.error
        if self._output is None:
            raise RuntimeError("the tool was called again before it had returned; a permit is for one run")
        return self._output

    def _parse(self, given: Any, call_id: str | None) -> Any:
        try:
            parsed = self._tool._parse_input(given, call_id)
        except Exception as error:  # users' validators may raise anything, and the tool has not run
            raise cannot_take(error) from error
        check(received(self._tool, parsed, given), self._approved)
        return parsed


@dataclass
class ToolRun:
    request: ToolCallRequest
    tool: BaseTool
    arguments: Arguments
    attempt: CallAttempt
    output: Any = None  # a ToolMessage, a Command or a list of them, once the tool has returned in this pass

    def run(self, handler: Callable[[ToolCallRequest], Any], permit: Permit) -> Json:
        request, once = self._approved_request(permit)
        with _without_pausing():
            self.output = handler(request)
            return self._result(once)

    async def arun(self, handler: Callable[[ToolCallRequest], Awaitable[Any]], permit: Permit) -> Json:
        request, once = self._approved_request(permit)

        async def handle() -> Any:
            return await handler(request)

        # An exception in a parallel call cancels this one, but can't stop a tool's thread.
        with _without_pausing():
            self.output = await defer_cancellation(handle())
            return self._result(once)

    def answer(self, reply: ToolReply) -> Any:
        """Return the tool's output, with its artifact and updates, but with the text of `reply`."""

        def with_reply(message: ToolMessage) -> ToolMessage:
            media = _media(message)
            content = [{"type": "text", "text": reply.text}, *media] if media else reply.text
            status = "success" if reply.succeeded else "error"
            return message.model_copy(
                update={"content": content, "status": status, "name": self.request.tool_call["name"]}
            )

        return self._rewritten(self.output or refusal(self.request, ""), with_reply)

    def _approved_request(
        self, permit: Permit, first_args: JsonObject | None = None
    ) -> tuple[ToolCallRequest, RunOnce]:
        approved = self.arguments.for_tool(
            permit.args, self.attempt.first.args if self.attempt.first else first_args or {}
        )
        once, call = RunOnce(self.tool, approved), self.request.tool_call.copy()
        call["args"] = deepcopy(self.arguments.to_send(approved))
        return self.request.override(tool_call=call, tool=once.tool), once

    def _result(self, once: RunOnce) -> Json:
        said: list[ToolMessage] = []

        def note(message: ToolMessage) -> ToolMessage:
            said.append(message)
            return message

        self._rewritten(self.output, note)
        result: Json = str(said[0].text) if said else None
        if result and result[0] in "{[":
            # LangChain serialised the result, and `failed_when` may need its fields.
            with suppress(ValueError, RecursionError):
                result = json.loads(result)
        is_error = bool(said) and said[0].status == "error"
        if once.error and (isinstance(once.error, NotDone) or not is_error):
            # Other middleware caught the tool's exception.
            raise once.error
        if is_error:
            raise Unclear(result)
        return result

    def _rewritten(self, output: Any, change: Callable[[ToolMessage], ToolMessage]) -> Any:
        """Apply `change` to the message that answers this call, wherever it is in the output."""
        if isinstance(output, ToolMessage):
            return change(output) if output.tool_call_id == self.request.tool_call["id"] else output
        if isinstance(output, Command):
            return replace(output, update=self._rewritten(output.update, change))
        if isinstance(output, list):
            return [self._rewritten(item, change) for item in output]
        if (
            isinstance(output, dict)
            and output.get("tool_call_id")
            and "tool" in map(output.get, ("role", "type"))
        ):
            return self._rewritten(convert_to_messages([output])[0], change)
        if isinstance(output, dict) and "messages" in output:
            return output | {"messages": self._rewritten(output["messages"], change)}
        return output


@dataclass
class ReplyRun(ToolRun):
    """A reply to an approver's question. Its permit is for the tool whose call was asked about."""

    gated: Mapping[str, BaseTool] = field(default_factory=dict)

    def _approved_request(
        self, permit: Permit, first_args: JsonObject | None = None
    ) -> tuple[ToolCallRequest, RunOnce]:
        replying = cast(Replying, self.attempt.replying)
        tool, call = self.gated[replying.tool], self.request.tool_call.copy()
        arguments = arguments_of(tool, known_to(schema_of(tool), permit.args))
        call["name"] = tool.name
        first_call = ToolRun(self.request.override(tool_call=call), tool, arguments, self.attempt)
        return first_call._approved_request(permit, replying.defaults)


def refusal(request: ToolCallRequest, text: str) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


def _media(message: ToolMessage) -> list[JsonObject]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]


@contextmanager
def _without_pausing() -> Iterator[None]:
    try:
        yield
    except GraphInterrupt:
        raise RuntimeError("a gated tool can't call interrupt(): its permit is for one run") from None
