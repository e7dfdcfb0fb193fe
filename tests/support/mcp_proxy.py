"""`signoff mcp` and the MCP shop as processes, and the official client for tests that are not async."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from signoff.serving import free_port
from support import until
from support.stack import Process, environment

QUICK = ("--answer-within", "400ms")
SHOP_AUTH = {"SHOP_AUTH": "Bearer of-the-shop"}


class Shop:
    def __init__(self, folder, *options):
        self.folder, self.port = folder, free_port()
        self.command = [sys.executable, str(Path(__file__).with_name("mcp_shop.py")), str(folder), *options]
        self.on_stdio = ["--safe", "look", "--", *self.command]
        url = f"http://127.0.0.1:{self.port}/mcp"
        self.on_port = ["--safe", "look", "--upstream", url, "--header", "Authorization=SHOP_AUTH"]

    def effects(self, order):
        path = self.folder / "effects"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [args for args in map(json.loads, lines) if args["order_id"] == order.id]

    def release(self, order):
        """Let a call with the note "slow" end."""
        (self.folder / order.id).touch()

    @contextmanager
    def listening(self):
        def is_up():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        with subprocess.Popen([*self.command, "--port", str(self.port)]) as process:
            try:
                until(is_up)
                yield
            finally:
                process.kill()


def access(gate, name="agent"):
    return {"SIGNOFF_URL": gate.url, "SIGNOFF_TOKEN": gate.tokens[name], **SHOP_AUTH}


def proxy_on_port(folder, *words, **env):
    port = free_port()
    process = Process(folder, "mcp", "--port", port, *words, **env)
    process.url = f"http://127.0.0.1:{port}/mcp"
    return process


def proxy_on_stdio(*words, **env):
    args = ["-m", "signoff", "mcp", *words]
    return StdioServerParameters(command=sys.executable, args=args, env=environment(**env))


class Agent:
    """The official client, with its methods made blocking."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __getattr__(self, name):
        return lambda *given, **named: self.portal.call(partial(getattr(self.client, name), *given, **named))

    def outcome(self, pending, tool="signoff_wait"):
        id = pending if isinstance(pending, str) else id_of(pending)
        return until(lambda: status_of(result := self.call_tool(tool, {"id": id})) != "pending" and result)

    def ended(self, tool, args):
        result = self.call_tool(tool, args)
        return self.outcome(result) if status_of(result) == "pending" else result

    def pending(self, tool, args):
        """On a busy machine, the first answer may come before Signoff has given an id."""
        result = self.call_tool(tool, args)
        while id_of(result).startswith("call_"):
            result = self.call_tool("signoff_wait", {"id": id_of(result)})
        assert text_of(result).startswith("PENDING") and id_of(result) in text_of(result), result
        return result

    def proposed(self, gate, tool, args):
        """The call's proposal, once it waits for people."""
        return gate.reaches(id_of(self.pending(tool, args)), "pending")


@contextmanager
def connected(server, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Agent(portal, client)


def id_of(result):
    return result.meta["signoff/id"]


def status_of(result):
    return result.meta["signoff/status"]


def text_of(result):
    return result.content[0].text


class Relay:
    """A way to Signoff that can be slowed to a halt, or cut."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url, self.flowing = f"http://127.0.0.1:{self._listener.getsockname()[1]}", threading.Event()
        self.is_cut, self._sockets = False, []
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut = True
        while self._sockets:
            with self._sockets.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if self.is_cut:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def on_local(local, folder, **tools):
    (folder / "tools.json").write_text(json.dumps(tools))
    shop = Shop(folder, "--tools", str(folder / "tools.json"))
    env = {"SIGNOFF_URL": local.local.url, "SIGNOFF_TOKEN": local.local.token("agent")}
    return shop, proxy_on_port(folder, *QUICK, *shop.on_stdio, **env)
