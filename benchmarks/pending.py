"""Two gates side by side, with 1,000 and with 10,000 pending proposals, each with its real workflow."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from benchmarks.figures import Figure, at_most
from benchmarks.gate import Dev, Proposal
from benchmarks.timing import medians_ms
from signoff.config.places import DevAccess

FEW, MANY, TURNS = 1_000, 10_000, 100
IDLE_SECONDS = 300  # ten sweeps, of which one lists every workflow


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    few, many = Dev(folder / "few"), Dev(folder / "many")
    with few.process, many.process:
        waiting = {dev: _fill(dev, count + TURNS) for dev, count in ((few, FEW), (many, MANY))}
        filled = time.perf_counter()
        asyncio.run(_until_no_task_waits(many))
        yield Figure("10,000 pending: until the worker has caught up, s", time.perf_counter() - filled)
        time.sleep(15)
        gate = psutil.Process(many.process.popen.pid)
        (temporal,) = (child for child in gate.children(True) if child.name() == "temporal")
        before = [sum(one.cpu_times()[:2]) for one in (gate, temporal)]
        time.sleep(IDLE_SECONDS)
        own, its = (
            100 * (sum(one.cpu_times()[:2]) - used) / IDLE_SECONDS
            for one, used in zip((gate, temporal), before, strict=True)
        )
        yield at_most("10,000 pending: idle API and worker, % of a core", own, 5)
        yield Figure("10,000 pending: idle Temporal, % of a core", its)
        calls = {
            "decision": lambda dev: dev.approve(waiting[dev].pop()),
            "list": lambda dev: dev.http("/v1/proposals?status=pending", dev.lead),
        }
        for name, call in calls.items():
            small, large = medians_ms([partial(call, few), partial(call, many)], TURNS, rest_seconds=0.1)
            yield Figure(f"1,000 pending: {name}, ms", small)
            yield Figure(f"10,000 pending: {name}, ms", large)
            yield at_most(f"{name}: 10,000 over 1,000", large / small, 1.25)
        yield at_most("10,000 pending: API and worker, MB", gate.memory_info().rss / 1e6, 500)
        yield Figure("10,000 pending: Temporal, MB", temporal.memory_info().rss / 1e6)


async def _until_no_task_waits(dev: Dev) -> None:
    """The API accepts a flood faster than the worker runs the first task of each workflow."""
    client = await Client.connect(DevAccess.load(dev.folder / ".signoff").temporal)
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name="signoff"),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        report_stats=True,
    )
    while True:
        if not (await client.workflow_service.describe_task_queue(request)).stats.approximate_backlog_count:
            return
        await asyncio.sleep(1)


def _fill(dev: Dev, count: int) -> list[Proposal]:
    """In random order: approvers don't favour what a worker still has in its cache."""
    with ThreadPoolExecutor(16) as pool:
        proposals = list(pool.map(dev.propose, (f"order-{number}" for number in range(count))))
    if {proposal["status"] for proposal in proposals} != {"pending"}:
        raise SystemExit("Not all are pending.")
    random.Random(1).shuffle(proposals)
    return proposals
