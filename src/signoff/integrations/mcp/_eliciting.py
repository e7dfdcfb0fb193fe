"""Pass a tool's request for input on to a client that is waiting for a call."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

_TAKEN_WITHIN_SECONDS = 60
_ANSWERED_WITHIN_SECONDS = 600
_NO_ANSWER = types.ElicitResult(action="cancel")

ToolWork = asyncio.Task[types.CallToolResult]


@dataclass
class _Elicitation:
    request: types.ElicitRequest
    answer: asyncio.Future[types.ElicitResult]
    work: ToolWork | None = None  # of the client's call that has taken it

    def settle(self, answer: object) -> None:
        if not self.answer.done():
            self.answer.set_result(answer if isinstance(answer, types.ElicitResult) else _NO_ANSWER)


class Elicitations:
    def __init__(self) -> None:
        self._open: dict[str, _Elicitation] = {}
        self._arrived = asyncio.Event()

    async def ask(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        """For the server. If no client takes the request up, the server hears that it was cancelled."""
        asked = _Elicitation(types.ElicitRequest(params=params), asyncio.get_running_loop().create_future())
        self._open[token := secrets.token_hex(16)] = asked
        self._arrived.set()
        try:
            await asyncio.wait([asked.answer], timeout=_TAKEN_WITHIN_SECONDS)
            await asyncio.wait([asked.answer], timeout=_ANSWERED_WITHIN_SECONDS if asked.work else 0)
            asked.settle(_NO_ANSWER)
            return asked.answer.result()
        finally:
            del self._open[token]

    async def during(
        self,
        context: ServerRequestContext[Any],
        params: types.CallToolRequestParams,
        answer_the_call: Callable[[], Coroutine[Any, Any, types.CallToolResult]],
    ) -> types.CallToolResult | types.InputRequiredResult:
        """From revision 2026-07-28 on, the client is asked by a result, and answers by repeating its call."""
        if params.request_state is None:
            work = asyncio.create_task(answer_the_call())
        elif (asked := self._open.get(params.request_state)) and asked.work:
            asked.settle((params.input_responses or {}).get("answer"))
            work = asked.work
        else:
            raise MCPError(types.INVALID_PARAMS, "That request for input has ended.")
        try:
            while token := await self._next(work):
                (asked := self._open[token]).work = work
                if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return types.InputRequiredResult(
                        input_requests={"answer": asked.request}, request_state=token
                    )
                await _pass_on(context, asked)
        except asyncio.CancelledError:
            work.cancel()
            raise
        return work.result()

    async def _next(self, work: ToolWork) -> str | None:
        """A request that no client has taken, or None once the call has its answer."""
        while not work.done():
            for token, asked in self._open.items():
                if asked.work is None:
                    return token
            self._arrived.clear()
            arrival = asyncio.create_task(self._arrived.wait())
            try:
                await asyncio.wait([work, arrival], return_when=asyncio.FIRST_COMPLETED)
            finally:
                arrival.cancel()
        return None


async def _pass_on(context: ServerRequestContext[Any], asked: _Elicitation) -> None:
    beside = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        asked.settle(
            await context.session.send_request(
                asked.request, types.ElicitResult, _ANSWERED_WITHIN_SECONDS, beside
            )
        )
    except MCPError:
        asked.settle(_NO_ANSWER)
    finally:
        asked.settle(_NO_ANSWER)
