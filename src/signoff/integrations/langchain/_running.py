"""Run a LangChain tool under a permit, and put Signoff's answer in the place of what the tool said."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from signoff.client.running import Unclear
from signoff.client.transport import unhurried
from signoff.integrations._arguments import Arguments
from signoff.integrations._tools import ToolReply
from signoff.integrations.langchain._once import Once
from signoff.integrations.langchain._pausing import CallPass
from signoff.model.errors import NotDone
from signoff.model.values import Json, JsonObject
from signoff.model.views import Permit


@dataclass
class ToolRun:
    request: ToolCallRequest
    tool: BaseTool
    arguments: Arguments
    attempt: CallPass
    output: Any = None  # a ToolMessage, a Command or a list of them, once the tool has returned in this pass

    def run(self, handler: Callable[[ToolCallRequest], Any], permit: Permit) -> Json:
        request, once = self._cleared(permit)
        with _without_pausing():
            self.output = handler(request)
            return self._result(once)

    async def arun(self, handler: Callable[[ToolCallRequest], Awaitable[Any]], permit: Permit) -> Json:
        request, once = self._cleared(permit)

        async def handle() -> Any:
            return await handler(request)

        with _without_pausing():  # a sibling's exception cancels this call, but would not stop a thread
            self.output = await unhurried(handle())
            return self._result(once)

    def answer(self, reply: ToolReply) -> Any:
        """The tool's own output, with its artifact and its updates, but with the words of `reply`."""

        def told(message: ToolMessage) -> ToolMessage:
            media = _media(message)
            content = [{"type": "text", "text": reply.text}, *media] if media else reply.text
            status = "success" if reply.succeeded else "error"
            return message.model_copy(update={"content": content, "status": status})

        return self._rewritten(self.output or refusal(self.request, ""), told)

    def _cleared(self, permit: Permit) -> tuple[ToolCallRequest, Once]:
        approved = self.arguments.fitted(permit.args, self.attempt.first.args if self.attempt.first else {})
        once, call = Once(self.tool, approved), self.request.tool_call.copy()
        call["args"] = deepcopy(self.arguments.to_send(approved))
        return self.request.override(tool_call=call, tool=once.tool), once

    def _result(self, once: Once) -> Json:
        said: list[ToolMessage] = []

        def note(message: ToolMessage) -> ToolMessage:
            said.append(message)
            return message

        self._rewritten(self.output, note)
        result: Json = str(said[0].text) if said else None
        if result and result[0] in "{[":  # LangChain has made text of it, and `failed_when` may want fields
            with suppress(ValueError, RecursionError):
                result = json.loads(result)
        is_error = bool(said) and said[0].status == "error"
        if once.error and (isinstance(once.error, NotDone) or not is_error):  # something has caught it
            raise once.error
        if is_error:
            raise Unclear(result)
        return result

    def _rewritten(self, output: Any, change: Callable[[ToolMessage], ToolMessage]) -> Any:
        """With `change` applied to the message that answers this call, wherever it is."""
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
