"""A DBOS workflow that waits in `recv`, on PostgreSQL."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from dbos import DBOS, WorkflowHandle

from benchmarks.contenders import Contender
from benchmarks.effects import pay

_notified: dict[str, threading.Event] = {}


@DBOS.step()
def notify(name: str) -> None:
    _notified[name].set()


@DBOS.step()
def execute(name: str) -> dict[str, str]:
    return pay(name)


@DBOS.workflow()
def refund(name: str) -> dict[str, str] | None:
    notify(name)
    return execute(name) if DBOS.recv("decision", timeout_seconds=8 * 3600) else None


@DBOS.workflow()
def allowed_refund(name: str) -> dict[str, str]:
    return execute(name)


def propose(name: str) -> WorkflowHandle[object]:
    _notified[name] = threading.Event()
    run = DBOS.start_workflow(refund, name)
    _notified[name].wait()
    return run


def approve(run: WorkflowHandle[object]) -> None:
    DBOS.send(run.workflow_id, True, "decision")
    run.get_result()


@asynccontextmanager
async def running(folder: Path, database: str) -> AsyncIterator[Contender]:
    DBOS(config={"name": "bench", "system_database_url": database, "log_level": "WARNING"})
    await asyncio.to_thread(DBOS.launch)
    try:
        yield Contender(propose, approve, guarded=allowed_refund)
    finally:
        await asyncio.to_thread(DBOS.destroy)
