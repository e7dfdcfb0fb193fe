"""A stand-in for Temporal's server. It runs the real workflow class, and gives its activities to workers."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace

from temporalio.activity import ActivityCancellationDetails
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.testing import ActivityEnvironment

from signoff.model.errors import SignoffError
from signoff.service.sweep import RunningWorkflows
from signoff.workflows import wire
from signoff.workflows.proposal import ProposalWorkflow
from simulation.loop import OWNER, Process, moment

QUEUE = "signoff"
SWEEP_SECONDS = 10
_SILENT_SECONDS = 5  # after this, a worker's heartbeat or workflow task has timed out
_INFO = replace(ActivityEnvironment.default_info(), task_queue=QUEUE)


class Temporal(Process):
    def __init__(self, world):
        super().__init__(world.loop, "temporal")
        self.world, self.runs, self.skew = world, {}, 0
        self._sweep_now = asyncio.Event()

    def start(self, proposal_id, *messages):
        if proposal_id in self.runs:
            return False
        self.runs[proposal_id] = Run(self, proposal_id, messages)
        return True

    def signal(self, proposal_id, name, *messages):
        if run := self.runs.get(proposal_id):
            run.workflow.signal(name, _raw(messages))
            run.after_a_step()

    def signal_with_start(self, proposal_id, name, *messages):
        self.start(proposal_id)
        self.signal(proposal_id, name, *messages)

    def trigger_sweep(self):
        self._sweep_now.set()

    async def keep_sweeping(self):
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_SECONDS):
                    await self._sweep_now.wait()
            self._sweep_now.clear()
            with suppress(Exception):  # the next sweep is the retry
                await Attempt(self, await self.a_worker(), wire.RESTART_LOST, [], 1).result()

    async def a_worker(self):
        while not (ready := [worker for worker in self.world.gate.workers if worker.is_running]):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        return self.loop.dice.choice(ready)


class Attempt:
    """One try of an activity, on one worker."""

    def __init__(self, temporal, worker, name, args, number):
        self._loop, self._worker = temporal.loop, worker
        self._environment = ActivityEnvironment()
        self._environment.info = replace(_INFO, attempt=number)
        self._task = worker.spawn(self._run(worker.activities[name], args))

    async def _run(self, activity, args):
        await asyncio.sleep(self._loop.latency())
        return await self._environment.run(activity, *args)

    async def result(self, patience=float("inf")):
        """Raises `TimeoutError` if its worker has been silent for too long. The attempt may still go on."""
        began = heard_at = self._loop.time()
        while not self._task.done():
            await asyncio.wait([self._task], timeout=min(1, patience))
            now = self._loop.time()
            heard_at = now if self._worker.is_running else heard_at
            if not self._task.done() and (now - heard_at >= _SILENT_SECONDS or now - began >= patience):
                raise TimeoutError
        return self._task.result()

    def cancel(self, **why):
        """Its worker hears of that with its next heartbeat."""
        if not self._task.done():
            self._worker.later(1, self._environment.cancel, ActivityCancellationDetails(**why))


class _ContinueAsNew(BaseException):
    pass


class Run(Process):
    """One run of a proposal's workflow. Its history is durable, so it stops only when Temporal does."""

    def __init__(self, temporal, proposal_id, messages):
        self.loop, self.name, self.died_at = temporal.loop, "workflow", None
        self.temporal, self.id, self.has_a_long_history = temporal, proposal_id, False
        self._conditions, self._attempts = [], []
        self.workflow = self.context().run(ProposalWorkflow, _raw(messages))
        self.spawn(self._run(messages))

    @property
    def frozen_until(self):
        return self.temporal.frozen_until

    async def _run(self, messages):
        try:
            await self.workflow.run(_raw(messages))
        except _ContinueAsNew as then:
            self.kill()
            self.temporal.start(self.id, *then.args)
        except ApplicationError:  # there is no such proposal
            pass
        self.kill()

    def kill(self):
        if self.died_at is None:
            super().kill()
            del self.temporal.runs[self.id]
            for attempt in self._attempts:
                attempt.cancel(not_found=True)

    def after_a_step(self):
        for holds, future in self._conditions:
            if not future.done() and holds():
                future.set_result(None)
        self._conditions = [each for each in self._conditions if not each[1].done()]

    async def wait_for(self, holds):
        self._conditions.append((holds, future := self.loop.create_future()))
        await future

    async def activity(self, name, args, retry_policy, within, *, is_local):
        world, began = self.temporal.world, self.loop.time()
        for number in itertools.count(1):
            worker, fault = await self.temporal.a_worker(), world.fault_at("activity", self.id)
            attempt = Attempt(self.temporal, worker, name, args, number)
            self._attempts += [] if is_local else [attempt]
            backoff = retry_policy.initial_interval * 2 ** min(number - 1, 10)
            pause = min(backoff, retry_policy.maximum_interval)
            try:
                patience = self.loop.dice.choice((0.001, 0.1, 1)) if fault == "overlaps its retry" else 600
                result = await attempt.result(patience)
                if fault != "runs twice":
                    return result
            except asyncio.CancelledError:
                attempt.cancel(cancel_requested=True)
                raise _activity_error() from None
            except TimeoutError:
                if not is_local:
                    attempt.cancel(timed_out=True)
            except Exception as error:  # the run reports any that it doesn't expect
                pause = getattr(error, "next_retry_delay", None) or pause
            if within and self.loop.time() - began > within.total_seconds():
                raise _activity_error()
            await asyncio.sleep(pause.total_seconds())
        return None


def _activity_error():
    names = ("scheduled_event_id", "started_event_id", "identity", "activity_type", "activity_id")
    return ActivityError("cancelled or timed out", retry_state=None, **dict.fromkeys(names))


def _raw(messages):
    return [SimpleNamespace(payload=SimpleNamespace(data=message)) for message in messages]


class WorkflowApi:
    """What the workflow uses of `temporalio.workflow`."""

    sleep = staticmethod(asyncio.sleep)

    def info(self):
        run = OWNER.get()
        return SimpleNamespace(
            workflow_id=run.id,
            workflow_type=wire.PROPOSAL,
            is_continue_as_new_suggested=lambda: run.has_a_long_history,
        )

    def time(self):
        run = OWNER.get()
        return moment(run.loop.time() + run.temporal.skew).timestamp()

    def wait_condition(self, holds):
        return OWNER.get().wait_for(holds)

    def execute_local_activity(self, name, *, args, retry_policy, **_):
        return OWNER.get().activity(name, args, retry_policy, None, is_local=True)

    def execute_activity(self, name, *, args, retry_policy, schedule_to_close_timeout, **_):
        return OWNER.get().activity(name, args, retry_policy, schedule_to_close_timeout, is_local=False)

    def continue_as_new(self, *, args):
        raise _ContinueAsNew(*args)


@dataclass
class SimulatedClient(RunningWorkflows):
    """It reaches the stand-in over a network that loses, repeats and delays."""

    temporal: Temporal
    task_queue: str = QUEUE

    async def start(self, proposal_id, envelope=None):
        return await self._send(self.temporal.start, proposal_id, *([envelope.raw()] if envelope else []))

    async def signal(self, envelope):
        await self._send(self.temporal.signal_with_start, envelope.proposal_id, wire.MESSAGE, envelope.raw())

    async def look_again(self, proposal_id):
        await self._send(self.temporal.signal_with_start, proposal_id, wire.LOOK_AGAIN)

    async def sweep_now(self):
        self.temporal.trigger_sweep()

    async def running(self):
        return dict.fromkeys(self.temporal.runs, QUEUE)

    async def count_running(self):
        return len(self.temporal.runs)

    async def _send(self, deliver, proposal_id, *args):
        temporal, world = self.temporal, self.temporal.world
        fault, answer = world.fault_at("signal", proposal_id), world.loop.create_future()

        def arrive():
            result = deliver(proposal_id, *args)
            if not answer.done() and fault != "answer lost":
                answer.set_result(result)

        if fault not in ("lost", "overtaken"):
            temporal.later(world.loop.latency(), arrive)
        if fault in ("repeated", "overtaken"):
            temporal.later(world.faults.seconds(0.1, 20), arrive)
        try:
            async with asyncio.timeout(3):
                return await answer
        except TimeoutError:
            raise SignoffError("unavailable", "Temporal did not answer.") from None
