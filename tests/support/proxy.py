"""TCP proxies on loopback, which fail as a network does when a test tells them to."""

import asyncio
import re
import socket
import struct
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

_CHUNK_BYTES = 65_536
_COMMITS = re.compile(rb"COMMIT(; NOTIFY [^;]*)?\0$")


def reserve_port():
    """A socket that is bound and doesn't listen, and its port, on which a server may come and go."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform != "linux":  # only Linux lets a server listen on a port that is held
        holder.close()
    return holder, port


class TcpProxy:
    """It runs on a thread of its own, and passes bytes to and from a port on loopback."""

    def __init__(self, target_port):
        self.target_port, (self._holder, self.port) = target_port, reserve_port()
        self._loop, self._server = asyncio.new_event_loop(), None
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._open = {}  # each connection's task, and an event that is clear while it is silent

    def __enter__(self):
        self._thread.start()
        self.accept()
        return self

    def __exit__(self, *_):
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._holder.close()

    def accept(self):
        """Take new connections again."""
        self._run(self._accept())

    def refuse(self):
        """Refuse new connections until `accept`. The open ones go on."""
        self._run(self._refuse())

    def cut(self):
        """Refuse new connections until `accept`, and close the open ones."""
        self._run(self._cut())

    @contextmanager
    def silent(self):
        """The open connections pass nothing on until the block ends. New ones work."""
        self._run(self._each_open(asyncio.Event.clear))
        try:
            yield
        finally:
            self._run(self._each_open(asyncio.Event.set))

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _accept(self):
        if self._server is None:
            self._server = await asyncio.start_server(self._connected, "127.0.0.1", self.port, backlog=256)

    async def _refuse(self):
        if server := self._server:
            self._server = None
            server.close()

    async def _cut(self):
        await self._refuse()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _each_open(self, change):
        for passing in self._open.values():
            change(passing)

    def _connected(self, reader, writer):
        passing = asyncio.Event()
        passing.set()
        task = asyncio.create_task(self._serve(reader, writer, passing))
        self._open[task] = passing
        task.add_done_callback(self._open.pop)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, from_client, to_client, passing):
        with suppress(OSError):  # the server is down
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target_port)
            requests, answers = self._streams(from_client, from_server)
            relays = [
                asyncio.create_task(_relay(requests, to_server, passing)),
                asyncio.create_task(_relay(answers, to_client, passing)),
            ]
            try:
                done, _ = await asyncio.wait(relays, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                to_server.close()
                for relay in relays:
                    relay.cancel()

    def _streams(self, from_client, from_server):
        """What to pass on in each direction. The connection is closed when either ends."""
        return _chunks(from_client), _chunks(from_server)


async def _chunks(reader):
    while data := await reader.read(_CHUNK_BYTES):
        yield data


async def _relay(chunks, writer, passing):
    with suppress(OSError, asyncio.IncompleteReadError):
        async for data in chunks:
            await passing.wait()
            writer.write(data)
            await writer.drain()
    await passing.wait()


@dataclass
class Transaction:
    statements: list[list[bytes]] = field(default_factory=list)  # the values of each

    def mentions(self, text):
        return any(text.encode() in value for values in self.statements for value in values)

    def wrote(self, event, order_id):
        """One statement stores the event. Another stores its proposal's state, which names the order."""
        order = f'"{order_id}"'.encode()
        events = [values for values in self.statements if event.encode() in values]
        states = [values for values in self.statements if any(order in value for value in values)]
        return bool(_proposal_ids(events) & _proposal_ids(states))


def _proposal_ids(statements):
    return {value for values in statements for value in values if value.startswith(b"p_")}


class PostgresProxy(TcpProxy):
    """If `loses_answer(transaction)` is true at a COMMIT, the server commits and the client isn't told.

    `lost` has those transactions. With `cuts_after_loss`, PostgreSQL is then away until `accept`.
    """

    def __init__(self, url):
        target = urlsplit(url)
        super().__init__(target.port)
        plain = "sslmode=disable&gssencmode=disable"
        self.url = f"postgresql://{target.username}@127.0.0.1:{self.port}{target.path}?{plain}"
        self.loses_answer, self.cuts_after_loss, self.lost = lambda transaction: False, False, []

    def _streams(self, from_client, from_server):
        chosen = []

        async def requests():
            length = await from_client.readexactly(4)  # the first message has no type
            yield length + await from_client.readexactly(int.from_bytes(length) - 4)
            transaction = Transaction()
            async for data, messages in _messages(from_client):
                for kind, body in messages:
                    if kind == b"B":
                        transaction.statements.append(_parameters(body))
                    elif kind == b"Q":
                        if body.startswith(b"BEGIN"):
                            transaction = Transaction()
                        transaction.statements += _literals(body)
                        if _COMMITS.search(body) and self.loses_answer(transaction):
                            chosen.append(transaction)
                yield data

        async def answers():
            async for data, messages in _messages(from_server):
                if not chosen:
                    yield data
                elif (b"C", b"COMMIT\0") in messages:
                    self.lost += chosen
                    if self.cuts_after_loss:
                        await self._refuse()
                        for task in self._open:
                            task.cancel()
                    return
                elif any(kind == b"Z" for kind, _ in messages):  # the commit failed
                    return

        return requests(), answers()


async def _messages(reader):
    """Each chunk that arrives, with the messages that it completes, as (type, body)."""
    pending = b""
    async for data in _chunks(reader):
        pending, messages, start = pending + data, [], 0
        while len(pending) >= start + 5:
            end = start + 1 + int.from_bytes(pending[start + 1 : start + 5])
            if end > len(pending):
                break
            messages.append((pending[start : start + 1], pending[start + 5 : end]))
            start = end
        pending = pending[start:]
        yield data, messages


def _literals(query):
    """The quoted values of each statement in the body of a Query message."""
    statements = [[]]
    for token in re.findall(rb"'(?:[^']+|'')*+'|;", query):
        if token == b";":
            statements.append([])
        else:
            statements[-1].append(token[1:-1])
    return statements


def _parameters(bind):
    """The values in the body of a Bind message. A NULL is empty."""
    _portal, _statement, rest = bind.split(b"\0", 2)
    at = 2 + 2 * int.from_bytes(rest[:2])  # past the format codes
    count, at, values = int.from_bytes(rest[at : at + 2]), at + 2, []
    for _ in range(count):
        length = max(struct.unpack_from("!i", rest, at)[0], 0)
        values.append(rest[at + 4 : at + 4 + length])
        at += 4 + length
    return values
