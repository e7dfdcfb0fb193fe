"""An app whose LangGraph threads pause on a gate, and the resumers that carry them on."""

import json
import subprocess
import sys
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from langgraph.checkpoint.memory import InMemorySaver
from standardwebhooks import Webhook

from signoff.integrations.langchain import Resumer
from support import until
from support.langchain_agent import (
    agent,
    awaited,
    call,
    following,
    refund_tool,
    script,
    thread,
)
from support.provider import SECRET
from support.stack import environment


class World:
    """One app, with its effects and the outputs of its resumed runs."""

    def __init__(self, server, cursor):
        self.server, self.gate, self.cursor, self.app = server, server.gate("agent"), cursor, uuid.uuid4().hex
        self.runs, self.outputs, self.saver = [], [], InMemorySaver()

    def agent(self, *tools, gate=None, **options):
        options = {"saver": self.saver, "app": self.app} | options
        return agent(gate or self.gate, refund_tool(self.runs.append), *tools, **options)

    def resumer(self, graph, gate=None, **options):
        options = {"app": self.app, "on_result": lambda *given: self.outputs.append(given)} | options
        return Resumer(gate or self.gate, graph, **options)

    def following(self, graph, **options):
        return following(self.resumer(graph, **options), cursor=self.cursor)

    def pause(self, graph, order, name="t", **more):
        return self.server.get(*awaited(graph.invoke(script([call(order, **more)]), thread(name))))

    def ending(self, name="t"):
        def ended():
            return [out for at, out in self.outputs if at == name and "__interrupt__" not in out]

        return until(ended, what=f"the end of thread {name}")[0]["messages"][-1].text

    def delivery(self, proposal, type):
        (event,) = self.server.events(proposal, type)
        return signed(json.dumps({"data": event.model_dump(mode="json")}))


def signed(body, secret=SECRET, at=None):
    at = at or datetime.now(UTC)
    headers = {"Webhook-Id": "e_1", "Webhook-Timestamp": str(int(at.timestamp()))}
    return body.encode(), headers | {"Webhook-Signature": Webhook(secret).sign("e_1", at, body)}


@contextmanager
def python(*words, cwd, url, token):
    env = environment(SIGNOFF_URL=url, SIGNOFF_TOKEN=token)
    command = [sys.executable, *words]
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
