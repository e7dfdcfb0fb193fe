"""The Temporal workers of a process, and the Schedule of the sweep."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

import structlog
from temporalio import client as sdk
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from signoff.activities.background import DeliveryActivity, SweepActivity
from signoff.activities.outcome import OutcomeActivity
from signoff.activities.proposal import ProposalActivities
from signoff.activities.signed import SignedActivity
from signoff.channels import channels_in
from signoff.ledger import heartbeats
from signoff.model.errors import LedgerDown, SignoffError
from signoff.service.core import Service
from signoff.service.relay import Relay
from signoff.service.sending import senders_for
from signoff.service.sweep import Sweep
from signoff.service.waking import Waker
from signoff.version import VERSION
from signoff.worker import restoring
from signoff.worker.assembly import background, repeat
from signoff.worker.metrics import Metrics
from signoff.worker.saturation import HookGauges, SenderGauges
from signoff.worker.temporal_client import TemporalClient
from signoff.workflows import wire
from signoff.workflows.marker import MarkerWorkflow
from signoff.workflows.one_activity import CheckWorkflow, DeliveryWorkflow, SendWorkflow, SweepWorkflow
from signoff.workflows.proposal import ProposalWorkflow

log = structlog.get_logger()

WORKFLOWS = [ProposalWorkflow, SweepWorkflow, CheckWorkflow, SendWorkflow, MarkerWorkflow]
_BUILD = f"signoff-{VERSION}"  # or the SDK hashes every loaded module at start-up
_SLOTS = 500
_LAST_DELIVERIES_SECONDS = 3
_SHUTDOWN_GRACE = timedelta(seconds=10)


def sandbox() -> SandboxedWorkflowRunner:
    """Our modules hold no state, so they needn't be imported anew for every run."""
    return SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("signoff"))


@asynccontextmanager
async def working(
    service: Service, temporal: TemporalClient, queues: Collection[str], metrics: Metrics
) -> AsyncIterator[None]:
    """The main queue runs the workflows. Any other runs only the hooks of the actions that name it."""
    await restoring.check(service, temporal)
    metrics.registry.register(HookGauges(service, queues))
    proposals = ProposalActivities(service)
    everything: list[Callable[..., Any]] = [
        proposals.receive,
        proposals.abandon,
        SweepActivity(Sweep(service, temporal)).run,
        OutcomeActivity(service).await_outcome,
        OutcomeActivity(service).await_approval,
        SignedActivity(service).take,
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
            # Far more than the hooks can use, so that only an action's own capacity ever runs out.
            max_concurrent_activities=_SLOTS + 2 * sum(each.size for each in service.bulkheads.values()),
            max_concurrent_local_activities=_SLOTS,
            max_concurrent_workflow_tasks=_SLOTS,
            # The default leaves a fifth of the timeout, so a short stall of Temporal would end an attempt.
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=_SHUTDOWN_GRACE,
        )
        for queue in queues
    ]
    async with AsyncExitStack() as stack:
        stack.push_async_callback(proposals.steps.execution.drain, _SHUTDOWN_GRACE.total_seconds())
        for worker in workers:
            await stack.enter_async_context(worker)
        await stack.enter_async_context(_beating(service, queues))
        waker = Waker(service, queues)
        await stack.enter_async_context(background(repeat(waker.wake_the_ready, waker.rest)))
        if temporal.task_queue in queues:
            await stack.enter_async_context(background(_keep_sweeping(service, temporal)))
            await stack.enter_async_context(_delivering(service, temporal, metrics))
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
async def _delivering(service: Service, temporal: TemporalClient, metrics: Metrics) -> AsyncIterator[None]:
    channels = channels_in(service.live)
    relay, senders = Relay(service, channels), list(senders_for(service, channels))
    metrics.registry.register(SenderGauges(senders))
    await relay.begin()

    async def keep_relaying() -> None:
        while True:
            queues = await relay.relay_a_batch()
            for sender in senders:
                if sender.queue.name in queues:
                    sender.has_news.set()

    async def stop_the_senders() -> None:
        await asyncio.gather(*(sender.stop(_LAST_DELIVERIES_SECONDS) for sender in senders))

    async with AsyncExitStack() as stack:
        stack.push_async_callback(stop_the_senders)
        for sender in senders:
            await stack.enter_async_context(background(repeat(sender.send_the_due, sender.rest)))
        if channels:
            await stack.enter_async_context(background(repeat(keep_relaying)))
            for_the_first_release = Worker(
                temporal.client,
                task_queue=f"{temporal.task_queue}.deliveries",
                workflows=[DeliveryWorkflow],
                activities=[DeliveryActivity(relay).run],
                workflow_runner=sandbox(),
                build_id=_BUILD,
            )
            await stack.enter_async_context(for_the_first_release)
        yield


async def _keep_sweeping(service: Service, temporal: TemporalClient) -> None:
    """Make the Schedule and the marker at the start, and again should Temporal's database be lost."""
    every, starting = service.live.settings.sweep_every, True
    while True:
        try:
            await _ensure_schedule(temporal.client, temporal.task_queue, every, starting)
            await temporal.client.start_workflow(
                wire.MARKER,
                id=f"{wire.MARKER}.{temporal.task_queue}",
                task_queue=temporal.task_queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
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
