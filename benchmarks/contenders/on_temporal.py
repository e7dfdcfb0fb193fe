"""Plain Temporal, on the server settings of `signoff dev`. Client and worker share a process, as there."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio import activity
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.contenders import Contender
from benchmarks.contenders.temporal_shapes import AFTER, BEFORE, Floor, Hollow, Textbook
from benchmarks.effects import pay
from signoff.worker.temporal_binary import find_temporal
from signoff.worker.temporal_server import TemporalServer, state_lock


def floor(folder: Path, database: str) -> AbstractAsyncContextManager[Contender]:
    return _running(folder, Floor)


def textbook(folder: Path, database: str) -> AbstractAsyncContextManager[Contender]:
    return _running(folder, Textbook)


def hollow(folder: Path, database: str) -> AbstractAsyncContextManager[Contender]:
    return _running(folder, Hollow)


@asynccontextmanager
async def _running(folder: Path, shape: type[Floor]) -> AsyncIterator[Contender]:
    notified: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def step(called: str) -> Callable[..., Any]:
        @activity.defn(name=called)
        async def run(name: str) -> None:
            if called == "notify":
                notified[name].set()
            elif called == "execute":
                pay(name)

        return run

    async def propose(name: str) -> WorkflowHandle[Any, Any]:
        run = await client.start_workflow(
            shape.run,
            name,
            id=name,
            task_queue="bench",
            request_eager_start=True,
            task_timeout=timedelta(seconds=5),
        )
        if shape is not Floor:
            await notified[name].wait()
        return run

    async def approve(run: WorkflowHandle[Any, Any]) -> None:
        await run.signal(Floor.approve)
        await run.result()

    sandbox = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("benchmarks"))
    async with state_lock(folder) as lock:
        server = TemporalServer(await find_temporal(None), folder, lock)
        async with server.running():
            client = await Client.connect(server.address)  # without Signoff's collection of metrics
            steps = [step(called) for called in (*BEFORE, *AFTER)]
            async with Worker(
                client,
                task_queue="bench",
                workflows=[shape],
                activities=steps,
                workflow_runner=sandbox,
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            ):
                yield Contender(propose, approve)
