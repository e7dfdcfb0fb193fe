"""A relay to PostgreSQL on loopback, in a process of its own. It delays and counts the round trips."""

import asyncio
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import uvloop

from signoff.serving import free_port


@dataclass(frozen=True)
class FarDatabase:
    url: str
    delay_ms: Any  # these two are shared values
    round_trips: Any


class _Side(asyncio.Protocol):
    other: Any = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.other.transport.write(data)

    def connection_lost(self, error: Exception | None) -> None:
        if self.other:
            self.other.transport.close()


def _relay(far: FarDatabase, target: int, listening: Any) -> None:
    class Client(_Side):
        """Its driver sends a request in one piece, and waits for the answer before it sends the next."""

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._connecting = asyncio.ensure_future(self._connect())

        async def _connect(self) -> None:
            _, self.other = await asyncio.get_running_loop().create_connection(_Side, "127.0.0.1", target)
            self.other.other = self

        def data_received(self, data: bytes) -> None:
            far.round_trips.value += 1
            if self.other is None:
                self._connecting.add_done_callback(lambda _: self.other.transport.write(data))
            else:
                asyncio.get_running_loop().call_later(far.delay_ms.value / 1000, self._pass_on, data)

        def _pass_on(self, data: bytes) -> None:
            if not self.other.transport.is_closing():
                self.other.transport.write(data)

    async def serve() -> None:
        server = await asyncio.get_running_loop().create_server(Client, "127.0.0.1", urlsplit(far.url).port)
        listening.set()
        await server.serve_forever()

    uvloop.run(serve())


@contextmanager
def far_database(url: str) -> Iterator[FarDatabase]:
    near, forking = urlsplit(url), multiprocessing.get_context("fork")
    address = f"postgresql://{near.username}@127.0.0.1:{free_port()}{near.path}"
    far, listening = FarDatabase(address, forking.RawValue("i"), forking.RawValue("q")), forking.Event()
    process = forking.Process(target=_relay, args=(far, near.port, listening))
    process.start()
    try:
        listening.wait()
        yield far
    finally:
        process.terminate()
        process.join()
