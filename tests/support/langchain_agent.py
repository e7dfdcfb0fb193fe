"""A LangChain agent whose model follows the script in the last human message. Also a process to kill."""

import json
import os
import sqlite3
import sys
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from signoff import Gate
from signoff.integrations.langchain import Resumer, SignoffMiddleware

os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"


class Scripted(GenericFakeChatModel):
    """Each turn of the script is a list of calls. After the last, it repeats what it was told."""

    before: object = None

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *args, **options):
        if self.before:
            self.before(messages)
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        turns, done = json.loads(messages[start].text), sum(m.type == "ai" for m in messages[start:])
        said = AIMessage("Arrived broken", tool_calls=turns[done]) if done < len(turns) else messages[-1].text
        return GenericFakeChatModel(messages=iter([said]))._generate(messages)


def model(before=None):
    return Scripted(messages=iter(()), before=before)


def call(order, amount=48_700, *, name="refund", id="call_1", **more):
    args = {"order_id": getattr(order, "id", order), "amount_minor": amount, "currency": "RUB", **more}
    return {"name": name, "id": id, "args": args}


def script(*turns):
    return {"messages": [("user", json.dumps(turns))]}


def thread(name=None):
    return {"configurable": {"thread_id": name or uuid.uuid4().hex}}


def refund_tool(record):
    @tool
    def refund(order_id: str, amount_minor: int, currency: str) -> dict:
        """Pay money back."""
        record(amount_minor)
        return {"paid": amount_minor}

    return refund


def agent(gate, *tools, saver=None, action="self_run", before=None, outer=(), **options):
    gated = SignoffMiddleware(gate, actions={"refund": action}, **options)
    saver = InMemorySaver() if saver is None else saver or None
    return create_agent(model(before), tools, middleware=[*outer, gated], checkpointer=saver)


def on_disk(path):
    saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False, timeout=30))
    saver.setup()
    return saver


def awaited(output):
    return [pause.value["proposal_id"] for pause in output["__interrupt__"]]


def told(output):
    return [message.text for message in output["messages"] if message.type == "tool"]


def end_of_feed(gate, cursor=None):
    while (page := gate.feed(cursor=cursor)).items:
        cursor = page.next_cursor
    return page.next_cursor


@contextmanager
def following(resumer, **options):
    stop = threading.Event()
    runner = threading.Thread(target=resumer.run, kwargs={"stop": stop, **options})
    runner.start()
    try:
        yield
        assert runner.is_alive()
    finally:
        stop.set()
        runner.join()


def main(mode, name, given):
    def record(amount):
        with Path("effects").open("a") as effects:
            print(amount, file=effects)

    def hang(_):
        print("thinking", flush=True)
        threading.Event().wait()

    gate, before = Gate(), hang if mode == "hang" else None
    graph = agent(gate, refund_tool(record), saver=on_disk("threads.db"), app=name, before=before)
    if mode == "start":
        print(*awaited(graph.invoke(json.loads(given), thread(name))), flush=True)
        threading.Event().wait()

    def show(_, output):
        print(json.dumps(output["messages"][-1].text), flush=True)

    Resumer(gate, graph, app=name, on_result=show).run(cursor=given)


if __name__ == "__main__":
    main(*sys.argv[1:])
