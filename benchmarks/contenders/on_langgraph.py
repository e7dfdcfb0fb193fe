"""LangGraph's `interrupt`, with its PostgreSQL checkpointer and synchronous checkpoints."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from benchmarks.contenders import Contender
from benchmarks.effects import pay


class Refund(TypedDict, total=False):
    name: str
    approved: bool
    paid: str


@asynccontextmanager
async def running(folder: Path, database: str) -> AsyncIterator[Contender]:
    draft, own = StateGraph(Refund), threading.local()
    draft.add_node("ask", lambda state: {"approved": interrupt(state["name"])})
    draft.add_node("execute", lambda state: pay(state["name"]) if state["approved"] else {})
    draft.add_edge(START, "ask").add_edge("ask", "execute")

    allowed = (
        StateGraph(Refund).add_node("execute", lambda state: pay(state["name"])).add_edge(START, "execute")
    )

    def run(name: str, given: Any, which: str = "asking") -> str:
        if not hasattr(own, which):  # a checkpointer serves one caller at a time
            graph = draft if which == "asking" else allowed
            setattr(own, which, graph.compile(checkpointer=PostgresSaver(pool)))
        getattr(own, which).invoke(given, {"configurable": {"thread_id": name}}, durability="sync")
        return name

    with ConnectionPool(database, max_size=8, kwargs={"autocommit": True, "row_factory": dict_row}) as pool:
        PostgresSaver(pool).setup()
        yield Contender(
            lambda name: run(name, {"name": name}),
            lambda name: run(name, Command(resume=True)),
            guarded=lambda name: run(name, {"name": name}, "allowed"),
        )
