"""Run a LangChain tool under a permit, and put Signoff's answer in the place of what the tool said."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from signoff.client.running import Unclear
from signoff.integrations._tools import Reply
from signoff.integrations.langchain._pausing import Attempt
from signoff.model.errors import NotDone
from signoff.model.values import Json, JsonObject, field_errors
from signoff.model.views import Permit


@dataclass
class ToolRun:
    request: ToolCallRequest
    attempt: Attempt
    output: Any = None  # a ToolMessage, a Command or a list of them, once the tool has returned in this pass

    def run(self, handler: Callable[[ToolCallRequest], Any], permit: Permit) -> Json:
        with _without_pausing():
            self.output = handler(self._cleared(permit))
        return self._result()

    async def arun(self, handler: Callable[[ToolCallRequest], Awaitable[Any]], permit: Permit) -> Json:
        with _without_pausing():
            self.output = await handler(self._cleared(permit))
        return self._result()

    def answer(self, reply: Reply) -> Any:
        """The tool's own output, with its artifact and its updates, but with the words of `reply`."""

        def told(message: ToolMessage) -> ToolMessage:
            media = _media(message)
            content = [{"type": "text", "text": reply.text}, *media] if media else reply.text
            status = "success" if reply.succeeded else "error"
            return message.model_copy(update={"content": content, "status": status})

        return self._rewritten(self.output or refusal(self.request, ""), told)

    def _cleared(self, permit: Permit) -> ToolCallRequest:
        sent, first = self.attempt.call.args, self.attempt.first
        filled = {name for name, value in (first.args if first else {}).items() if name not in sent}
        defaults = {name for name in filled if first and permit.args.get(name) == first.args[name]}
        args = _fitted(self.request.tool, permit.args, defaults) if self.request.tool else permit.args
        return self.request.override(tool_call={**self.request.tool_call, "args": args})

    def _result(self) -> Json:
        said: list[ToolMessage] = []

        def note(message: ToolMessage) -> ToolMessage:
            said.append(message)
            return message

        self._rewritten(self.output, note)
        result: Json = str(said[0].text) if said else None
        if result and result[0] in "{[":  # LangChain has made text of it, and `failed_when` may want fields
            with suppress(ValueError, RecursionError):
                result = json.loads(result)
        if said and said[0].status == "error":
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
        if isinstance(output, dict) and output.get("tool_call_id") and "tool" in _roles(output):
            return self._rewritten(convert_to_messages([output])[0], change)
        if isinstance(output, dict) and "messages" in output:
            return output | {"messages": self._rewritten(output["messages"], change)}
        return output


def refusal(request: ToolCallRequest, text: str) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


def _roles(message: JsonObject) -> tuple[Json, Json]:
    return message.get("role"), message.get("type")


def _media(message: ToolMessage) -> list[JsonObject]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]


@contextmanager
def _without_pausing() -> Iterator[None]:
    try:
        yield
    except GraphInterrupt:
        raise RuntimeError("a gated tool can't call interrupt(): its permit is for one run") from None


def _fitted(tool: BaseTool, approved: JsonObject, defaults: set[str]) -> JsonObject:
    """`defaults` names what only the action's schema added; the tool needn't take those."""
    schema = tool.tool_call_schema
    if tool.args_schema is None:
        return approved
    args = {name: value for name, value in approved.items() if name in tool.args or name not in defaults}
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return args
    # LangChain would drop these in silence, and the tool would do something other than what was approved.
    is_open = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
    if not is_open and (unknown := sorted(args.keys() - tool.args.keys())):
        raise NotDone(f"the tool {tool.name} has no argument {unknown[0]!r}")
    try:
        schema.model_validate(args)
    except ValidationError as error:
        raise NotDone(f"the tool can't take the approved arguments: {field_errors(error).detail}") from None
    return args
