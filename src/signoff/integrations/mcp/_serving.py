"""Serve the proxy on stdio or over HTTP, and stop it without losing a claimed call."""

import asyncio
import hmac
import logging
import signal
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import anyio
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from signoff.client import AsyncGate
from signoff.integrations.mcp._catalog import Catalog
from signoff.integrations.mcp._gating import Gating, ProxyOptions
from signoff.integrations.mcp._jobs import Jobs
from signoff.integrations.mcp._server import HUNG_UP, Proxy
from signoff.integrations.mcp._upstream import Upstream, cause_of
from signoff.serving import serving

log = logging.getLogger("signoff")

LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Port:
    listener: socket.socket
    host: str
    secret: str | None = field(repr=False)


async def serve(
    gate: AsyncGate, upstream: Upstream, catalog: Catalog, options: ProxyOptions, port: Port | None
) -> None:
    jobs = Jobs(gate, upstream, catalog)
    gating = Gating(gate, catalog, jobs, options)
    proxy = Proxy(upstream, catalog, gating, jobs.presence, options.answer_within.total_seconds())
    await upstream.send(proxy.mirror)
    stopping = asyncio.Event()

    def on_signal() -> None:
        if stopping.is_set():
            jobs.abandon()
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    telling = asyncio.create_task(jobs.presence.keep_telling())
    try:
        await (_on_port(proxy, port, stopping) if port else _on_stdio(proxy, gating, stopping))
    finally:
        telling.cancel()
        await gating.stop()


async def _on_stdio(proxy: Proxy, gating: Gating, stopping: asyncio.Event) -> None:
    async def serve_and_finish() -> None:
        try:
            async with stdio_server(_Input()) as (reading, writing):
                await proxy.run(reading, writing, proxy.create_initialization_options())
        except Exception as error:  # A broken pipe, for example, must not stop the approved calls.
            log.warning("The connection to the client broke: %s", cause_of(error))
            proxy.note_a_broken_pipe()
        await gating.until_idle()
        stopping.set()

    async with anyio.create_task_group() as group:
        group.start_soon(serve_and_finish)
        await stopping.wait()
        group.cancel_scope.cancel()


class _Input(anyio.AsyncFile[str]):
    """The SDK's own reading can't be cancelled, so a signal would have to wait for the client's next line."""

    def __init__(self) -> None:
        self._lines, self._loop = asyncio.Queue[str](), asyncio.get_running_loop()
        threading.Thread(target=self._read, name="signoff-stdin", daemon=True).start()

    def _read(self) -> None:
        with suppress(RuntimeError):  # the loop has ended
            try:
                with open(0, "rb", closefd=False) as lines:
                    for line in lines:
                        self._loop.call_soon_threadsafe(self._lines.put_nowait, line.decode(errors="replace"))
            except OSError as error:
                log.warning("Standard input can't be read: %s", error.strerror)
            self._loop.call_soon_threadsafe(self._lines.put_nowait, "")

    async def readline(self) -> str:
        return await self._lines.get()


async def _on_port(proxy: Proxy, port: Port, stopping: asyncio.Event) -> None:
    names = ["127.0.0.1", "localhost", "[::1]"]
    hosts = [*names, *(f"{name}:*" for name in names)]
    # Beyond loopback our host names are unknown, so the secret prevents DNS rebinding there.
    security = TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{host}" for host in hosts],
        validate_host=port.host in LOOPBACK,
    )
    app = proxy.streamable_http_app(transport_security=security)
    app.add_middleware(_noting_hang_ups)
    if port.secret:
        app.add_middleware(partial(_requiring_secret, port.secret))
    async with proxy.session_manager.run(), serving(app, port.listener, ended=stopping) as url:
        print(f"The MCP proxy is ready at {url}/mcp", file=sys.stderr)
        await stopping.wait()
        proxy.subscriptions.close()


def _noting_hang_ups(app: ASGIApp) -> ASGIApp:
    async def watched(scope: Scope, receive: Receive, send: Send) -> None:
        hung_up: list[Message] = []

        async def received() -> Message:
            if (message := await receive())["type"] == "http.disconnect":
                hung_up.append(message)
            return message

        await app({**scope, HUNG_UP: hung_up}, received, send)

    return watched


def _requiring_secret(secret: str, app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), secret.encode()):
            return await app(scope, receive, send)
        words = "Send the proxy's secret as `Authorization: Bearer SECRET`."
        return await PlainTextResponse(words, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    return guarded
