"""The Temporal workers of a process, and the Schedule of the sweep."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from importlib.metadata import version
from typing import Any

import structlog
from temporalio import client as temporal
from temporalio.service import RPCError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from signoff.activities.checking import Checks
from signoff.activities.deliveries import Deliveries
from signoff.activities.outcome import Outcomes
from signoff.activities.proposal import ProposalActivities
from signoff.activities.sweep import Sweep
from signoff.channels.configured import channels_in
from signoff.desk import Desk
from signoff.ledger import heartbeats
from signoff.ledger.store import LedgerDown
from signoff.model.errors import SignoffError
from signoff.worker import restoring
from signoff.worker.assembly import background
from signoff.workflows import wire
from signoff.workflows.check import CheckWorkflow
from signoff.workflows.delivery import DeliveryWorkflow
from signoff.workflows.proposal import ProposalWorkflow
from signoff.workflows.sweep import SweepWorkflow

log = structlog.get_logger()

WORKFLOWS = [ProposalWorkflow, SweepWorkflow, CheckWorkflow]
_BUILD = f"signoff-{version('signoff')}"  # or the SDK hashes every loaded module at start-up
_SHUTDOWN_GRACE = timedelta(seconds=10)


def sandbox() -> SandboxedWorkflowRunner:
    """Our modules hold no state, so they needn't be imported anew for every run."""
    return SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("signoff"))


@asynccontextmanager
async def working(desk: Desk, queues: Collection[str]) -> AsyncIterator[None]:
    """The main queue runs the workflows. Any other runs only the hooks of the actions that name it."""
    await _check_for_a_restore(desk)
    steps = ProposalActivities(desk)
    everything: list[Callable[..., Any]] = [
        steps.receive,
        steps.abandon,
        Sweep(desk).run,
        Outcomes(desk).await_outcome,
    ]
    workers = [
        Worker(
            desk.courier.client,
            task_queue=queue,
            workflows=WORKFLOWS if queue == desk.courier.task_queue else [],
            activities=[
                steps.advance,
                steps.errand,
                Checks(desk).run_check,
                *(everything if queue == desk.courier.task_queue else []),
            ],
            workflow_runner=sandbox(),
            build_id=_BUILD,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_concurrent_activities=500,
            graceful_shutdown_timeout=_SHUTDOWN_GRACE,
        )
        for queue in queues
    ]
    async with AsyncExitStack() as stack:
        stack.push_async_callback(steps.effects.drain, _SHUTDOWN_GRACE.total_seconds())
        for worker in workers:
            await stack.enter_async_context(worker)
        await stack.enter_async_context(_beating(desk, queues))
        if desk.courier.task_queue in queues:
            await stack.enter_async_context(background(_keep_sweeping(desk)))
            await stack.enter_async_context(_delivering(desk))
        yield


async def _check_for_a_restore(desk: Desk) -> None:
    """Before any work is taken: a ledger that is behind could run an effect again."""
    while True:
        try:
            if await restoring.is_behind(desk):
                await restoring.reconcile(desk)
            return
        except (RPCError, LedgerDown) as error:
            log.warning("worker.waiting", cause=str(error))
            await asyncio.sleep(1)


@asynccontextmanager
async def _beating(desk: Desk, queues: Collection[str]) -> AsyncIterator[None]:
    name = secrets.token_hex(8)

    async def beat(*, running: bool) -> None:
        with suppress(SignoffError, LedgerDown):
            if running:
                await desk.courier.retention()  # a worker that can't reach Temporal does no work
            works = running and desk.live.is_current
            await desk.ledger.write(lambda writer: heartbeats.beat(writer, name, queues, running=works))

    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(heartbeats.EVERY.total_seconds())
            await beat(running=True)

    await beat(running=True)
    try:
        async with background(keep_beating()):
            yield
    finally:
        await beat(running=False)


@asynccontextmanager
async def _delivering(desk: Desk) -> AsyncIterator[None]:
    channels = channels_in(desk.live)
    deliveries = Deliveries(desk, channels)
    await deliveries.begin()
    async with AsyncExitStack() as stack:
        if channels:
            worker = Worker(
                desk.courier.client,
                task_queue=deliveries.task_queue,
                workflows=[DeliveryWorkflow],
                activities=[deliveries.deliver],
                workflow_runner=sandbox(),
                build_id=_BUILD,
            )
            await stack.enter_async_context(worker)
            await stack.enter_async_context(background(deliveries.relay()))
        yield


async def _keep_sweeping(desk: Desk) -> None:
    """The Schedule lives in Temporal's database. Make it at the start, and again should that be lost."""
    every, starting = desk.live.settings.sweep_every, True
    while True:
        try:
            await _ensure_schedule(desk.courier.client, desk.courier.task_queue, every, starting)
            starting = False
        except RPCError as error:
            log.warning("sweep.not_scheduled", cause=str(error))
        await asyncio.sleep(2 if starting else max(every.total_seconds(), 10))


async def _ensure_schedule(client: temporal.Client, queue: str, every: timedelta, starting: bool) -> None:
    name = f"{wire.SWEEP}.{queue}"
    schedule = temporal.Schedule(
        temporal.ScheduleActionStartWorkflow(wire.SWEEP, id=name, task_queue=queue),
        temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(every)]),
        temporal.SchedulePolicy(catchup_window=timedelta(seconds=10)),
    )
    try:
        await client.create_schedule(name, schedule, trigger_immediately=True)
    except temporal.ScheduleAlreadyRunningError:
        if starting:
            handle = client.get_schedule_handle(name)
            await handle.update(lambda _: temporal.ScheduleUpdate(schedule))
            await handle.trigger()
