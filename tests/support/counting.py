"""What one proposal costs, in things that can be counted. A process that imports this records its SQL."""

import os
import sqlite3
from collections import Counter, defaultdict
from pathlib import Path

import sqlalchemy as sa
from temporalio.api.enums.v1 import EventType

from support import until

TRACE = "SQL_TRACE"  # the variable that names the file


def _trace(connection, _):
    def note(sql):
        with open(os.environ[TRACE], "a") as file:
            file.write(f"{id(connection)} {' '.join(sql.split())}\n")

    if isinstance(connection, sqlite3.Connection):
        connection.set_trace_callback(note)


if TRACE in os.environ:
    sa.event.listen(sa.Pool, "connect", _trace)


def counted(stack):
    """Make a stack on SQLite record its statements."""
    with (stack.folder / "python_actions.py").open("a") as actions:
        actions.write(f"\nimport {__name__}\n")
    stack.settings["sweep_every"] = "1h"
    stack.save()
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    stack.dev.env |= {TRACE: str(stack.folder / "sql"), "PYTHONPATH": path}
    return stack


def cost(stack, amount):
    """The least of a few tries: a busy machine adds polls and retries, and nothing takes any away."""
    tries = [_one(stack, amount) for _ in range(3)]
    return {name: min(each[name] for each in tries) for name in tries[0]}


def _one(stack, amount):
    (stack.folder / "sql").write_text("")
    proposal = stack.propose(stack.provider.order(), amount, action="credit")
    if proposal.status == "pending":
        until(lambda: _history(stack, proposal)[EventType.EVENT_TYPE_TIMER_STARTED])
        stack.approve(proposal)
    stack.finished_history(proposal)
    history, changes = _history(stack, proposal), _transactions(stack, proposal)
    return {
        "history events": history.total(),
        "workflow tasks": history[EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED],
        "ordinary activities": history[EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED],
        "ledger transactions": len(changes),
        "statements in them": sum(map(len, changes)),
        "ledger events": len(stack.events(proposal)),
    }


def _history(stack, proposal):
    history = stack.temporal(lambda client: client.get_workflow_handle(proposal.id).fetch_history())
    return Counter(event.event_type for event in history.events)


def _transactions(stack, proposal):
    under_way, ended = defaultdict(list), []
    for line in (stack.folder / "sql").read_text().splitlines():
        connection, _, sql = line.partition(" ")
        if sql == "COMMIT":
            ended.append(under_way.pop(connection, []))
        elif sql == "BEGIN IMMEDIATE":
            under_way[connection] = []
        elif " workers " not in sql and "DELETE FROM signals" not in sql:  # they may share the transaction
            under_way[connection].append(sql)
    return [statements for statements in ended if any(proposal.id in sql for sql in statements)]
