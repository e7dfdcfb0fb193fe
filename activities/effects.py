"""Claim a proposal, make the attempt, and find out what an unclear one did."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta

from signoff.actions.definition import Definition, Outage
from signoff.activities import clearance
from signoff.activities.admit import log_failure, log_outage, span
from signoff.desk import Desk
from signoff.ledger.store import LedgerDown
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Step
from signoff.lifecycle.effect import FAILED_BY_TEST, TEST_FAILED
from signoff.model.durations import spell_duration
from signoff.model.hooks import Ending, Lookup, Reply
from signoff.model.state import State, Status

_LATEST_REPLY = timedelta(hours=1)
_KEEP_REPLY_SECONDS = 120
_BY_TEST = {
    "failed": {"ending": Ending.FAILED, "cause": FAILED_BY_TEST},
    "unknown": {"ending": Ending.UNCLEAR, "cause": TEST_FAILED},
}


class Effects:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._attempts: set[asyncio.Task[State]] = set()

    async def execute(self, state: State) -> State:
        desk, action = self._desk, self._desk.live.actions.get(state.request.action)
        seen = await clearance.look(desk, state)
        if seen.hold:
            return (await desk.commit(state.id, seen.hold)).state
        within = action.longest_run if action else timedelta(0)

        def claim(writer: Writer) -> Step:
            return clearance.claim(
                desk, writer, writer.get(state.id), seen, lambda check: m.Execute(check, within)
            )

        return await self._attempt_if_let(action, claim)

    async def reconcile(self, state: State) -> State:
        """Also for a claim that this run didn't make: its attempt may have got anywhere."""
        desk, action = self._desk, self._desk.live.actions.get(state.request.action)
        found = await self._look_up(action, state)

        def record(writer: Writer) -> Step:
            current, message = writer.get(state.id), m.Reconcile(found)
            if action and action.execute and action.options.idempotent and current.status is Status.EXECUTING:
                # With the inspection that was shown: our own effect may have moved the present one.
                check = clearance.recheck(desk, writer, current, current.inspection)
                message = m.Reconcile(found, check, action.options.retry_for)
            return desk.apply(writer, current, message)

        return await self._attempt_if_let(action, record)

    async def drain(self, seconds: float) -> None:
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=seconds)

    async def _look_up(self, action: Definition | None, state: State) -> Lookup | None:
        try:
            with span("lookup", state):
                return await action.finding(state.call()) if action else None
        except Outage as outage:
            log_outage(state, "lookup", outage)
            return None

    async def _attempt_if_let(self, action: Definition | None, change: Callable[[Writer], Step]) -> State:
        async def run() -> State:
            step = await self._desk.ledger.write(change)
            if step.attempt is None or action is None or action.execute is None:
                return step.state
            patience = action.timeout + _LATEST_REPLY
            sending = self._detached(
                self._send(action.execute(step.state.call()), patience, step.state, step.attempt)
            )
            # A moment longer than the hook's own timeout, so that its more exact answer comes first.
            done, _ = await asyncio.wait([sending], timeout=action.timeout.total_seconds() + 0.25)
            if done:
                return sending.result()
            silence = Reply(ending=Ending.UNCLEAR, cause=f"no answer in {spell_duration(action.timeout)}")
            return await self._record(step.state.id, m.Attempted(step.attempt, silence))

        return await asyncio.shield(self._detached(run()))

    def _detached(self, work: Coroutine[None, None, State]) -> asyncio.Task[State]:
        """From the claim on, nothing is cancelled with the activity: even a late reply must be recorded."""
        task = asyncio.create_task(work)
        self._attempts.add(task)
        task.add_done_callback(self._attempts.discard)
        return task

    async def _send(self, hook: Awaitable[Reply], patience: timedelta, claimed: State, attempt: int) -> State:
        try:
            with span("execute", claimed):
                reply = await asyncio.wait_for(hook, patience.total_seconds())
        except TimeoutError:
            reply = Reply(ending=Ending.UNCLEAR, cause="the hook never returned")
        if reply.ending is Ending.SUCCEEDED:
            tested = self._desk.live.outcome(claimed.request.action, "succeeded", reply.result)
            reply = reply.model_copy(update=_BY_TEST.get(tested, {}))
        if reply.ending is not Ending.SUCCEEDED:
            log_failure(
                claimed, "execute", reply.cause, reply.traceback, ending=reply.ending, attempt=attempt
            )
        state = await self._record(claimed.id, m.Attempted(attempt, reply))
        if state.final and state.claim and state.claim.unclear:  # given up on, so no activity may be waiting
            await self._desk.courier.nudge(state.id)
        return state

    async def _record(self, proposal_id: str, message: m.Attempted) -> State:
        # Temporal's retry would come back without the reply, which lives only in this process.
        for _ in range(_KEEP_REPLY_SECONDS):
            try:
                return (await self._desk.commit(proposal_id, message)).state
            except LedgerDown:
                await asyncio.sleep(1)
        return (await self._desk.commit(proposal_id, message)).state
