"""Keep the connection to the MCP server behind the proxy, and reconnect when it is lost."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.session import ElicitationFnT
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

log = logging.getLogger("signoff")

T = TypeVar("T")
Errors = tuple[type[Exception], ...]

LOST: Errors = (ConnectionClosedError, SessionNotFoundError)
_CONNECT_SECONDS = 120  # a command such as npx may first have to fetch the server
_STRICTEST_REVISION = "2025-11-25"
_MAX_EVENT_BYTES = 64 * 2**20  # the SDK's 1 MiB is less than a screenshot


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return self.words[0]

    def transport(self) -> Any:
        program, *args = self.words
        return stdio_client(StdioServerParameters(command=program, args=args, env=dict(self.environment)))


@dataclass(frozen=True)
class UpstreamAddress:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return httpx2.URL(self.url).netloc.decode()  # the rest may hold a secret

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        direct = {"all://127.0.0.1": None, "all://localhost": None}
        timeout = httpx2.Timeout(30, read=None)  # giving up on a slow call would lose its outcome
        async with (
            httpx2.AsyncClient(headers=dict(self.headers), timeout=timeout, mounts=direct) as http,
            streamable_http_client(
                self.url,
                http_client=http,
                keep_open_on_network_error=True,
                max_sse_event_size=_MAX_EVENT_BYTES,
            ) as streams,
        ):
            yield streams


class NotReached(MCPError):
    """Nothing was sent."""


@dataclass
class _Connection:
    client: Client | None = None
    failure: str = "the connection was closed"
    users: int = 0
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    unused: asyncio.Event = field(default_factory=asyncio.Event)


class Upstream:
    def __init__(self, target: Command | UpstreamAddress) -> None:
        self.target = target
        self.listeners: list[Callable[[ServerEvent], Awaitable[None]]] = []
        self._connection: _Connection | None = None
        self._elicit: ElicitationFnT | None = None
        self.has_had_a_call = False
        self._holders: dict[asyncio.Task[None], _Connection] = {}

    async def send(self, use: Callable[[Client], Awaitable[T]], *, again_after: Errors = ()) -> T:
        """Nothing is sent twice, except after one of the errors in `again_after`."""
        try:
            return await self._send(use)
        except again_after as error:
            log.info("Reconnecting to the MCP server %s: %s", self.target, type(error).__name__)
        return await self._send(use)

    def has_answered_with(self, error: MCPError) -> bool:
        """Whether it is the server's own word. Over HTTP, an internal error may be a gateway's."""
        if isinstance(error, (*LOST, RequestTimeoutError, NotReached)):
            return False
        if error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):  # as a bridge to a server says
            return False
        return isinstance(self.target, Command) or error.code in (
            types.INVALID_PARAMS,
            types.METHOD_NOT_FOUND,
        )

    def offer_elicitation(self, ask: ElicitationFnT) -> None:
        """A server learns of it when it connects, so one that has nothing to lose yet is connected again."""
        connection, is_news, self._elicit = self._connection, self._elicit is None, ask
        if is_news and connection and not self.has_had_a_call:
            self._retire(connection)
            if not connection.users:
                connection.unused.set()

    async def aclose(self) -> None:
        for holder, connection in self._holders.items():
            connection.unused.set()
            if not connection.tried.is_set():
                holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _send(self, use: Callable[[Client], Awaitable[T]]) -> T:
        connection = self._connection = self._connection or self._connect()
        connection.users += 1
        try:
            await connection.tried.wait()
            if connection.client is None:
                problem = f"The MCP server {self.target} can't be reached: {connection.failure}"
                raise NotReached(types.INTERNAL_ERROR, problem)
            return await use(connection.client)
        except LOST:
            self._retire(connection)
            raise
        finally:
            connection.users -= 1
            # Over HTTP, one call may break while others still use the connection.
            if connection is not self._connection and not connection.users:
                connection.unused.set()

    def _connect(self) -> _Connection:
        connection = _Connection()
        holder = asyncio.create_task(self._hold(connection))
        self._holders[holder] = connection
        holder.add_done_callback(self._holders.pop)
        return connection

    def _retire(self, connection: _Connection) -> None:
        if self._connection is connection:
            self._connection = None

    async def _hold(self, connection: _Connection) -> None:
        """Hold the connection in its own task, so that a client's cancellation can't close it."""
        # Results aren't validated, because even an invalid one shows that the tool has run.
        client = Client(
            self.target.transport(),
            cache=None,
            validate_tool_results=False,
            message_handler=self._notified,
            elicitation_callback=self._elicit,
            middleware=[_mending_tool_lists],
        )
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, client, asyncio.TaskGroup() as group:
                limit.reschedule(None)
                connection.client = client
                connection.tried.set()
                listening = group.create_task(self._listen(client))
                await connection.unused.wait()
                listening.cancel()
        except Exception as error:
            connection.failure = cause_of(error)
            if connection.client:  # A failure to connect is raised to the callers instead.
                log.warning("The connection to the MCP server %s broke", self.target)
        finally:
            self._retire(connection)
            connection.client = None
            connection.tried.set()

    async def _listen(self, client: Client) -> None:
        """From revision 2026-07-28 on, a server tells of changes only if it is asked to."""
        changes = client.listen(
            tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
        )
        try:
            async with changes as events:
                async for _ in events:
                    pass  # `_notified` gets each of them too
        except Exception as error:
            log.debug("The MCP server %s tells of no changes: %s", self.target, cause_of(error))

    async def _notified(self, message: object) -> None:
        if event := event_from_wire(getattr(message, "method", ""), None):
            for listener in self.listeners:
                await listener(event)


async def _mending_tool_lists(request: Any, call_next: Any) -> Any:
    """The SDK refuses a whole list for one tool that doesn't fit the protocol."""
    result = await call_next(request)
    if request.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    return result | {"tools": [mended for tool in result["tools"] if (mended := _mended(tool))]}


def _mended(tool: Any) -> dict[str, Any] | None:
    if not isinstance(tool, dict):
        return None
    schema = tool.get("inputSchema") or {}
    whole = tool | {"inputSchema": {"type": "object"} | schema if isinstance(schema, dict) else schema}
    bare = {name: whole[name] for name in ("name", "description", "inputSchema") if whole.get(name)}
    for each in (whole, {name: it for name, it in whole.items() if name != "outputSchema"}, bare):
        with suppress(ValidationError):
            validate_server_result("tools/list", _STRICTEST_REVISION, {"tools": [each]})
            return each
    _warn_of(ascii(tool.get("name"))[:200])
    return None


@lru_cache(1024)
def _warn_of(name: str) -> None:
    log.warning(
        "The tool %s is left out, since the server describes it in a way that MCP doesn't allow.", name
    )


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
