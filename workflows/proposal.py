"""One workflow per proposal. It relays messages, keeps a timer and starts work; the ledger decides."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from signoff.workflows import wire

_MAX_MESSAGE_BYTES = 1024 * 1024
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=250), maximum_interval=timedelta(seconds=2))
_LEDGER_STEP = timedelta(seconds=60)
_HEARTBEAT = timedelta(seconds=5)  # with the longest retry interval, what a worker's death can cost
_HOOK_MESSAGE_PATIENCE = timedelta(minutes=10)
_LONGEST_ROUND = timedelta(days=7)  # hooks have their own timeouts, and the heartbeat finds a dead worker


# Dynamic, with dynamic handlers: only these get their arguments raw. A typed one would be wedged for good by
# anyone who sends it the wrong number of arguments, or bytes that don't decode.
@workflow.defn(dynamic=True)
class ProposalWorkflow:
    @workflow.init
    def __init__(self, start: Sequence[RawValue]) -> None:
        self._id = workflow.info().workflow_id
        self._inbox: deque[bytes] = deque()
        self._accept(start)
        self._latest: wire.Standing | None = None
        self._refused: wire.Receipt | None = None
        self._job: tuple[wire.Job, asyncio.Task[None]] | None = None
        self._timer: tuple[float, asyncio.Task[None]] | None = None
        self._hook_messages = 0
        self._due = not self._inbox  # a start with no envelope only resumes what the ledger has
        self._news = False

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        if name == wire.MESSAGE and len(args) == 1:
            self._accept(args)
        elif name == wire.LOOK_AGAIN:
            self._due = True

    @workflow.query(name=wire.STATUS)
    def status(self) -> wire.Outcome | None:
        return self._latest.outcome if self._latest else None

    @workflow.run
    async def run(self, start: Sequence[RawValue]) -> wire.Outcome:
        if workflow.info().workflow_type != wire.PROPOSAL:
            raise ApplicationError(f"Signoff's workflow type is {wire.PROPOSAL}.", type="not_found")
        while True:
            self._news = False
            if self._inbox or self._due:
                await self._receive()
            elif self._hook_messages == 0 and (self._latest is None or self._latest.outcome.final):
                return self._result()
            else:
                self._follow_the_ledger()
                await workflow.wait_condition(lambda: bool(self._inbox) or self._due or self._news)
            self._continue_as_new_if_long()

    def _accept(self, values: Sequence[RawValue]) -> None:
        self._inbox += (v.payload.data for v in values if 0 < len(v.payload.data) <= _MAX_MESSAGE_BYTES)

    async def _receive(self) -> None:
        """Hand the ledger the next message, or just the time."""
        self._due = False
        message = self._inbox.popleft() if self._inbox else b""
        is_start = self._latest is None
        receipt = await self._at_the_ledger(wire.RECEIVE, message)
        if is_start and receipt.refusal:
            self._refused = receipt
        if receipt.is_errand and receipt.standing:
            self._hook_messages += 1
            asyncio.create_task(self._receive_with_hooks(message, receipt.standing.task_queue))  # noqa: RUF006

    async def _at_the_ledger(self, activity: str, message: bytes) -> wire.Receipt:
        before = self._latest
        receipt: wire.Receipt = await workflow.execute_local_activity(
            activity,
            args=[self._id, message],
            result_type=wire.Receipt,
            start_to_close_timeout=_LEDGER_STEP,
            retry_policy=_RETRY,
        )
        if self._latest is before:  # the ledger's latest word, even if a restore has set it back
            self._latest = receipt.standing or (before if message else None)
        elif receipt.standing:
            self._adopt(receipt.standing)
        return receipt

    async def _receive_with_hooks(self, message: bytes, task_queue: str) -> None:
        try:
            await self._remotely(wire.ERRAND, [self._id, message], task_queue, _HOOK_MESSAGE_PATIENCE)
        except ActivityError:
            await self._at_the_ledger(wire.ABANDON, message)
        finally:
            self._hook_messages -= 1
            self._news = True

    async def _run_job(self, job: wire.Job) -> None:
        with suppress(ActivityError):  # it was cancelled; if it is still wanted, it is started again
            await self._remotely(wire.ADVANCE, [job], job.task_queue, None)
        self._news = True

    async def _remotely(
        self, activity: str, args: list[Any], task_queue: str, within: timedelta | None
    ) -> None:
        before = self._latest
        state: wire.Standing = await workflow.execute_activity(
            activity,
            args=args,
            result_type=wire.Standing,
            task_queue=task_queue,
            schedule_to_close_timeout=within,
            start_to_close_timeout=within or _LONGEST_ROUND,
            heartbeat_timeout=_HEARTBEAT,
            retry_policy=_RETRY,
        )
        if state.is_waiting and self._latest is not before:  # it may have been woken meanwhile
            self._due = True
        self._adopt(state)

    def _adopt(self, state: wire.Standing) -> None:
        if self._latest is None or state.version >= self._latest.version:
            self._latest = state
        else:  # overtaken by another answer, most likely; ask again to be sure
            self._due = True

    def _follow_the_ledger(self) -> None:
        job, wake_at = (self._latest.job, self._latest.wake_at) if self._latest else (None, None)
        if self._job and (self._job[1].done() or self._job[0] != job):
            self._job[1].cancel()
            self._job = None
        # A revision that was sent first is counted before the effect that it would replace starts.
        if job and self._job is None and self._hook_messages == 0:
            self._job = (job, asyncio.create_task(self._run_job(job)))

        fired_early = self._timer is not None and self._timer[1].done() and self._timer[0] == wake_at
        if self._timer and (fired_early or self._timer[0] != wake_at):
            self._timer[1].cancel()
            self._timer = None
        if wake_at is not None and self._timer is None:
            # The ledger's clock rules. If it lags Temporal's, ask again each second.
            seconds = max(wake_at - workflow.time(), 1 if fired_early else 0.001)
            self._timer = (wake_at, asyncio.create_task(self._sleep(seconds)))

    async def _sleep(self, seconds: float) -> None:
        with suppress(asyncio.CancelledError):
            await workflow.sleep(seconds)
            self._due = True

    def _continue_as_new_if_long(self) -> None:
        """A flood of signals or a long `unknown` would reach Temporal's limits on one run."""
        if not workflow.info().is_continue_as_new_suggested() or self._hook_messages:
            return
        if len(self._inbox) <= 1000 and sum(map(len, self._inbox)) <= _MAX_MESSAGE_BYTES:
            workflow.continue_as_new(args=list(self._inbox))

    def _result(self) -> wire.Outcome:
        refused = self._refused
        if self._latest and not (refused and refused.refusal == "key_reused"):
            return self._latest.outcome
        if refused:
            raise ApplicationError(refused.detail or "", type=refused.refusal, non_retryable=True)
        raise ApplicationError("There is no such proposal.", type="not_found", non_retryable=True)
