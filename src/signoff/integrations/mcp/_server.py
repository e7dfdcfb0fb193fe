"""The MCP server that clients see. It gates tools, and forwards resources and prompts."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_to_notification
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from signoff.integrations.mcp import _results
from signoff.integrations.mcp._catalog import Catalog
from signoff.integrations.mcp._eliciting import Elicitations
from signoff.integrations.mcp._gating import Gating
from signoff.integrations.mcp._presence import Presence
from signoff.integrations.mcp._upstream import LOST, Upstream
from signoff.model.errors import suggest
from signoff.model.values import JsonObject
from signoff.version import VERSION

log = logging.getLogger("signoff")

R = TypeVar("R", bound=types.Result)
Context = ServerRequestContext[Any]

HUNG_UP = "signoff.hung_up"  # in an HTTP request's scope: a list, which is empty while the client is there
_MAX_SESSIONS = 1000
_WRITTEN_WITHIN_SECONDS = 2


class Proxy(Server[Any]):
    def __init__(
        self, upstream: Upstream, catalog: Catalog, gating: Gating, presence: Presence, seconds: float
    ) -> None:
        self._upstream, self._catalog, self._gating, self._seconds = upstream, catalog, gating, seconds
        self._bus, self._sessions = InMemorySubscriptionBus(), deque[ServerSession](maxlen=_MAX_SESSIONS)
        self._presence, self._elicitations = presence, Elicitations()
        self._answered = deque[tuple[object, str, float]](
            maxlen=_MAX_SESSIONS
        )  # requests, with their proposals
        self._refreshing: set[asyncio.Task[None]] = set()
        self.subscriptions = ListenHandler(self._bus)
        super().__init__(
            "signoff",
            version=VERSION,
            # Without this, each call over HTTP would wait for a tool listing.
            get_tool_input_schema=self._input_schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=self.subscriptions,
        )
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._on_initialized
        )
        self.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self._on_cancelled
        )
        upstream.listeners.append(self._changed)

    async def mirror(self, client: Client) -> None:
        """Offer what the upstream offers."""
        self.instructions, offered = client.instructions, client.server_capabilities
        paged = types.PaginatedRequestParams
        if offered.resources:
            self._forward("resources/list", paged, lambda to, of: to.list_resources(cursor=of.cursor))
            self._forward(
                "resources/templates/list", paged, lambda to, of: to.list_resource_templates(cursor=of.cursor)
            )
            self._forward(
                "resources/read", types.ReadResourceRequestParams, lambda to, of: to.read_resource(of.uri)
            )
        if offered.prompts:
            self._forward("prompts/list", paged, lambda to, of: to.list_prompts(cursor=of.cursor))
            self._forward(
                "prompts/get",
                types.GetPromptRequestParams,
                lambda to, of: to.get_prompt(of.name, of.arguments),
            )
        if offered.completions:
            self._forward("completion/complete", types.CompleteRequestParams, _complete)

    def get_capabilities(self, *given: Any, **named: Any) -> types.ServerCapabilities:
        found = super().get_capabilities(*given, **named)
        for lists in (found.tools, found.prompts, found.resources):
            if lists:
                lists.list_changed = True
        if found.resources:
            found.resources.subscribe = False
        return found

    def _forward(self, method: str, params: type[Any], use: Callable[[Client, Any], Awaitable[R]]) -> None:
        async def handle(_: Context, given: Any) -> R:
            return _as_ours(await self._upstream.send(lambda client: use(client, given), again_after=LOST))

        self.add_request_handler(method, params, handle)

    def _can_elicit(self, context: Context) -> bool:
        offered = context.session.client_capabilities
        if can := bool(offered and offered.elicitation):
            self._upstream.offer_elicitation(self._elicitations.ask)
        return can

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        self._can_elicit(context)
        await self._refresh()
        return types.ListToolsResult(tools=self._catalog.listing())

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        can_elicit, self._upstream.has_had_a_call = self._can_elicit(context), True
        answer = partial(self._answer, context, params)
        result = await (self._elicitations.during(context, params, answer) if can_elicit else answer())
        if isinstance(result, types.InputRequiredResult) or params.name in self._catalog.safe:
            return result
        if (ended := _results.ended_in(result)) and not _has_hung_up(context):
            self._presence.note(ended, "answered")
            self._answered.append((context.request_id, ended, monotonic()))
        return result

    async def _on_cancelled(self, _: Context, params: types.CancelledNotificationParams) -> None:
        """The client gave up just as its answer went out, so its retry must join."""
        same = [each for request_id, each, _ in self._answered if request_id == params.request_id]
        for proposal_id in same[-1:]:
            self._presence.note(proposal_id, "gone")

    def note_a_broken_pipe(self) -> None:
        """The latest answers may never have been written, so their retries must join."""
        for _, proposal_id, at in self._answered:
            if monotonic() - at < _WRITTEN_WITHIN_SECONDS:
                self._presence.note(proposal_id, "gone")

    async def _answer(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        name, args, catalog = params.name, params.arguments or {}, self._catalog
        deadline = monotonic() + self._seconds
        if self._input_schema(name) is None:
            await self._refresh()
        if self._input_schema(name) is None:
            known = [*catalog.tools, *catalog.own]
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {name[:128]!r}{suggest(name, known)}")
        if name == catalog.wait_tool:
            return await self._gating.wait(args, deadline)
        if name not in catalog.safe:
            return await self._gating.call(name, args, deadline)
        result = await self._upstream.send(
            lambda client: client.call_tool(name, args, progress_callback=context.session.report_progress),
            again_after=(SessionNotFoundError,),
        )
        is_older = context.protocol_version not in MODERN_PROTOCOL_VERSIONS
        if is_older and not isinstance(result.structured_content, dict | None):
            result.structured_content = {"result": result.structured_content}
        return _as_ours(result)

    def _input_schema(self, name: str) -> JsonObject | None:
        tool = self._catalog.own.get(name) or self._catalog.tools.get(name)
        return tool.input_schema if tool else None

    async def _refresh(self) -> None:
        """Refresh the tool list, but keep the old one if the upstream is slow or down."""

        async def refresh() -> None:
            if failure := await self._catalog.try_refresh(60):
                log.warning("Can't list the upstream's tools: %s", failure)

        task = asyncio.create_task(refresh())
        self._refreshing.add(task)
        task.add_done_callback(self._refreshing.discard)
        # A client may list the tools within a call's time, to check that call's result.
        await asyncio.wait([task], timeout=self._seconds / 3)

    async def _on_initialized(self, context: Context, _: types.NotificationParams) -> None:
        self._sessions.append(context.session)

    async def _changed(self, event: ServerEvent) -> None:
        await self._bus.publish(event)
        for session in list(self._sessions):  # Clients of older protocol revisions don't subscribe.
            try:
                await asyncio.wait_for(session.send_notification(event_to_notification(event, {})), 1)
            except Exception as error:
                # The session has ended, or its client has stopped reading.
                log.debug("A client was not told of a changed list: %s", type(error).__name__)


def _has_hung_up(context: Context) -> bool:
    """Before revision 2026-07-28, a request goes on after its HTTP connection has closed."""
    return bool(context.request and context.request.scope.get(HUNG_UP))


async def _complete(client: Client, params: types.CompleteRequestParams) -> types.CompleteResult:
    context = params.context.arguments if params.context else None
    return await client.complete(params.ref, params.argument.model_dump(), context)


def _as_ours(result: R) -> R:
    meta = {name: value for name, value in (result.meta or {}).items() if name != types.SERVER_INFO_META_KEY}
    return result.model_copy(update={"meta": meta or None})
