"""Run an ASGI application on a socket that is bound early, so that a clash is a clear start-up error."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.applications import Starlette

from signoff.model.errors import SetupError

LOOPBACK_IP = "127.0.0.1"


def listen(port: int, host: str = LOOPBACK_IP) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SetupError(f"Can't listen on {host}:{port}: {str(error.strerror).split(' (')[0]}.") from None
    # Connections inherit this. Without it, a reply's body waits some 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def free_port() -> int:
    """A connection that has just closed keeps the system from giving the port to another for a minute."""
    with listen(0) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has other parts to stop, in order


@asynccontextmanager
async def serving(
    app: Starlette, listener: socket.socket, ended: asyncio.Event | None = None
) -> AsyncIterator[str]:
    """Yields the URL. Requests that come before the server is up wait in the socket's backlog."""
    options = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        http="h11",  # httptools, which uvicorn prefers, puts no limit on headers
        ws="none",
        timeout_graceful_shutdown=5,
        timeout_keep_alive=30,
    )
    host, port = listener.getsockname()[:2]
    server = _Server(options)
    task = asyncio.create_task(server.serve([listener]))
    task.add_done_callback(lambda _: ended.set() if ended else None)
    try:
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        app.state.closing = server.should_exit = True
        await task
