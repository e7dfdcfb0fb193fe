"""A webhook that a real worker delivers resumes a LangGraph thread."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.langchain_agent import (
    end_of_feed,
)
from support.provider import SECRET
from support.resuming import World
from support.stack import Stack


@pytest.fixture(scope="module")
def cursors():
    return [None]


@pytest.fixture
def world(shared, cursors):
    cursors.append(end_of_feed(shared.gate("agent"), cursors[-1]))
    return World(shared, cursors[-1])


def test_signoffs_own_webhook_resumes_a_thread(provider, order, tmp_path):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(resumer.webhook(body, self.headers, secret=SECRET))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        hook = {"url": f"http://127.0.0.1:{server.server_port}", "secret": SECRET, "reads_as": "agent"}
        world = World(stack := Stack(tmp_path, provider, webhooks={"app": hook}), None)
        resumer = world.resumer(graph := world.agent())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with stack.dev:
            stack.approve(world.pause(graph, order))
            assert (world.ending()[:5], world.runs) == ("DONE:", [48_700])
        server.shutdown()
    stack.check_clean_ending(stack.dev)
