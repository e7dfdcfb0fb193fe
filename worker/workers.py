"""The Temporal workers of a process, and the Schedule of the sweep."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from importlib.metadata import version
from typing import Any

import structlog
from temporalio import client as sdk
from temporalio.service import RPCError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from signoff.activities.background import DeliveryActivity, SweepActivity
from signoff.activities.outcome import OutcomeActivity
from signoff.activities.proposal import ProposalActivities
from signoff.channels import channels_in
from signoff.ledger import heartbeats
from signoff.model.errors import LedgerDown, SignoffError
from signoff.service.core import Service
from signoff.service.deliveries import Deliveries
from signoff.service.sweep import Sweep
from signoff.worker import restoring
from signoff.worker.assembly import background
from signoff.worker.temporal_client import TemporalClient
from signoff.workflows import wire
from signoff.workflows.one_activity import CheckWorkflow, DeliveryWorkflow, SweepWorkflow
from signoff.workflows.proposal import ProposalWorkflow

log = structlog.get_logger()

WORKFLOWS = [ProposalWorkflow, SweepWorkflow, CheckWorkflow]
_BUILD = f"signoff-{version('signoff')}"  # or the SDK hashes every loaded module at start-up
_SHUTDOWN_GRACE = timedelta(seconds=10)


def sandbox() -> SandboxedWorkflowRunner:
    """Our modules hold no state, so they needn't be imported anew for every run."""
    return SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("signoff"))


@asynccontextmanager
async def working(service: Service, temporal: TemporalClient, queues: Collection[str]) -> AsyncIterator[None]:
    """The main queue runs the workflows. Any other runs only the hooks of the actions that name it."""
    await restoring.check(service, temporal)
    proposals = ProposalActivities(service)
    everything: list[Callable[..., Any]] = [
        proposals.receive,
        proposals.abandon,
        SweepActivity(Sweep(service, temporal)).run,
        OutcomeActivity(service).await_outcome,
    ]
    workers = [
        Worker(
            temporal.client,
            task_queue=queue,
            workflows=WORKFLOWS if queue == temporal.task_queue else [],
            activities=[
                proposals.advance,
                proposals.receive_with_hooks,
                proposals.dry_run,
                *(everything if queue == temporal.task_queue else []),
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
        stack.push_async_callback(proposals.steps.execution.drain, _SHUTDOWN_GRACE.total_seconds())
        for worker in workers:
            await stack.enter_async_context(worker)
        await stack.enter_async_context(_beating(service, queues))
        if temporal.task_queue in queues:
            await stack.enter_async_context(background(_keep_sweeping(service, temporal)))
            await stack.enter_async_context(_delivering(service, temporal))
        yield


@asynccontextmanager
async def _beating(service: Service, queues: Collection[str]) -> AsyncIterator[None]:
    name = secrets.token_hex(8)

    async def beat(*, running: bool) -> None:
        try:
            if running:
                await service.workflows.ping()  # a worker that can't reach Temporal does no work
            works = running and service.live.is_current
            await service.ledger.write(lambda writer: heartbeats.beat(writer, name, queues, running=works))
        except (SignoffError, LedgerDown) as error:
            log.info("worker.not_reported", cause=str(error))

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
async def _delivering(service: Service, temporal: TemporalClient) -> AsyncIterator[None]:
    channels = channels_in(service.live)
    deliveries = Deliveries(service, channels, temporal.start_delivery)
    await deliveries.begin()
    async with AsyncExitStack() as stack:
        if channels:
            worker = Worker(
                temporal.client,
                task_queue=temporal.delivery_queue,
                workflows=[DeliveryWorkflow],
                activities=[DeliveryActivity(deliveries).run],
                workflow_runner=sandbox(),
                build_id=_BUILD,
            )
            await stack.enter_async_context(worker)
            await stack.enter_async_context(background(deliveries.relay()))
        yield


async def _keep_sweeping(service: Service, temporal: TemporalClient) -> None:
    """The Schedule lives in Temporal's database. Make it at the start, and again should that be lost."""
    every, starting = service.live.settings.sweep_every, True
    while True:
        try:
            await _ensure_schedule(temporal.client, temporal.task_queue, every, starting)
            starting = False
        except RPCError as error:
            log.warning("sweep.not_scheduled", cause=str(error))
        await asyncio.sleep(2 if starting else max(every.total_seconds(), 10))


async def _ensure_schedule(client: sdk.Client, queue: str, every: timedelta, starting: bool) -> None:
    name = f"{wire.SWEEP}.{queue}"
    schedule = sdk.Schedule(
        sdk.ScheduleActionStartWorkflow(wire.SWEEP, id=name, task_queue=queue),
        sdk.ScheduleSpec(intervals=[sdk.ScheduleIntervalSpec(every)]),
        sdk.SchedulePolicy(catchup_window=timedelta(seconds=10)),
    )
    try:
        await client.create_schedule(name, schedule, trigger_immediately=True)
    except sdk.ScheduleAlreadyRunningError:
        if starting:
            handle = client.get_schedule_handle(name)
            await handle.update(lambda _: sdk.ScheduleUpdate(schedule))
            await handle.trigger()
