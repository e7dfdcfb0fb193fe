"""Claim a proposal, make the attempt, and find out what an unclear one did."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import TypeVar

import structlog

from signoff.actions.definition import Definition
from signoff.ledger import needs
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.effect import FAILED_BY_TEST, TEST_FAILED
from signoff.model.durations import spell_duration
from signoff.model.errors import LedgerDown
from signoff.model.hooks import Ending, Reply
from signoff.model.state import Attempt, State, Status
from signoff.service import last_check
from signoff.service.core import Service
from signoff.service.inspection import NoAnswer, ask, at_capacity, log_failure, span, unknown_action

T = TypeVar("T")
log = structlog.get_logger()

_LATEST_REPLY = timedelta(hours=1)
_SEND_WITHIN_SECONDS = 5  # of the last check
_BY_TEST = {
    "failed": {"ending": Ending.FAILED, "cause": FAILED_BY_TEST},
    "unknown": {"ending": Ending.UNCLEAR, "cause": TEST_FAILED},
}


class Execution:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._attempts: set[asyncio.Task[object]] = set()

    async def execute(self, state: State) -> State:
        service = self._service
        if state.held and state.not_before and service.ledger.now() < state.not_before:
            return state
        if obstacle := unknown_action(service.live, state):
            return await self._hold(state, obstacle)
        action = service.live.action(state.request.action)
        with ExitStack() as place:
            if not await self._take_a_place(action, state, place):
                return await self._hold(state, at_capacity(action, "execute"))
            prepared = await last_check.prepare(service, state)
            if prepared.obstacle:
                return await self._hold(state, prepared.obstacle)

            def claim(writer: Writer) -> Transition:
                message = partial(m.Execute, report_within=action.longest_run)
                return last_check.check_and_claim(service, writer, writer.get(state.id), prepared, message)

            return await self._commit_and_attempt(action, state, claim, place.pop_all())

    async def reconcile(self, state: State) -> State:
        """Find out what the latest attempt did, and retry if that is safe. A dead worker may have made it."""
        service, action = self._service, self._service.live.actions.get(state.request.action)
        if state.claim is None:
            return state
        attempt, found = state.claim.latest_attempt, None
        try:
            found = (
                await ask(service, action, "lookup", state, action.finding)
                if action and action.lookup
                else None
            )
        except NoAnswer as failure:
            if failure.obstacle.code == "action_busy":
                return state
        if found and found.applied:
            return await asyncio.shield(self._detached(self._record(state, m.Reconcile(attempt, found))))
        may_retry = (
            action and action.execute and action.options.idempotent and state.status is Status.EXECUTING
        )
        fresh, place = await last_check.prepare_a_retry(service, state) if may_retry else None, ExitStack()
        if action and may_retry and not await self._take_a_place(action, state, place):
            return state

        def record(writer: Writer) -> Transition:
            current, message = writer.get(state.id), m.Reconcile(attempt, found)
            if action and may_retry and current.status is Status.EXECUTING:
                check = last_check.before_a_retry(service, writer, current, fresh)
                message = m.Reconcile(attempt, found, check, action.options.retry_for)
            return service.apply(writer, current, message)

        return await self._commit_and_attempt(action, state, record, place)

    async def drain(self, seconds: float) -> None:
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=seconds)

    async def _hold(self, state: State, obstacle: m.Obstacle) -> State:
        return (await self._service.commit(state.id, m.Hold(state.version, obstacle))).state

    async def _take_a_place(self, action: Definition, state: State, place: ExitStack) -> bool:
        """It is taken before the claim, so that an effect never waits between its last check and its hook."""
        if leave := await self._service.take_a_place(action.name, "execute", state):
            place.callback(leave)
        return leave is not None

    async def _commit_and_attempt(
        self,
        action: Definition | None,
        state: State,
        change: Callable[[Writer], Transition],
        place: ExitStack,
    ) -> State:
        async def run() -> State:
            with place:
                # If this commit's answer is lost, nothing is sent, and the next round finds an open claim.
                checked_at, step = await self._service.ledger.write(
                    lambda writer: (monotonic(), change(writer)),
                    needs.to_change(state.id) + needs.to_claim(state),
                )
                if step.attempt is None or action is None:
                    return step.state
                return await self._attempt(action, step.state, step.attempt, checked_at)

        return await asyncio.shield(self._detached(run()))

    async def _attempt(
        self, action: Definition, claimed: State, attempt: Attempt, checked_at: float
    ) -> State:
        bulkhead = self._service.bulkheads[action.name, "execute"]

        async def send() -> m.Attempted:
            if _has_stalled(checked_at):  # nothing else may run between this and the hook
                unsent = Reply(ending=Ending.NOT_SENT, cause="the worker stalled, and sent nothing")
                return m.Attempted(attempt, unsent, stalled=True)
            reply = await self._send(action, claimed, attempt)
            if reply.ending in (Ending.NOT_SENT, Ending.UNCLEAR):
                bulkhead.note_failure(claimed.id)
            else:
                bulkhead.note_success()
            return m.Attempted(attempt, reply)

        async def record_the_reply() -> State:
            return await self._record(claimed, await sending)

        sending = self._detached(send())
        recording = self._detached(record_the_reply())
        # A moment longer than the hook's own timeout, so that its more exact answer comes first.
        await asyncio.wait([sending], timeout=action.timeout.total_seconds() + 0.25)
        if sending.done():
            return await recording
        bulkhead.note_failure(claimed.id)
        bulkhead.note_as_overdue(sending)
        overdue = m.Overdue(attempt, f"no answer in {spell_duration(action.timeout)}")
        return (await self._service.commit(claimed.id, overdue)).state

    def _detached(self, work: Coroutine[None, None, T]) -> asyncio.Task[T]:
        """From the claim on, nothing is cancelled with the activity: even a late reply must be recorded."""
        task = asyncio.create_task(work)
        self._attempts.add(task)
        task.add_done_callback(self._attempts.discard)
        return task

    async def _send(self, action: Definition, claimed: State, attempt: Attempt) -> Reply:
        if action.execute is None:
            return Reply(ending=Ending.NOT_SENT, cause="its requester runs this action")
        try:
            with span("execute", claimed):
                async with asyncio.timeout((action.timeout + _LATEST_REPLY).total_seconds()):
                    reply = await action.execute(claimed.call(self._service.live.directory.roles_of))
        except TimeoutError:
            reply = Reply(ending=Ending.UNCLEAR, cause="the hook never returned")
        if reply.ending is Ending.SUCCEEDED:
            tested = self._service.live.outcome(claimed.request.action, "succeeded", reply.result)
            reply = reply.model_copy(update=_BY_TEST.get(tested, {}))
        if reply.ending is not Ending.SUCCEEDED:
            about = {"ending": reply.ending, "claim": attempt.claim, "attempt": attempt.number}
            log_failure(claimed, "execute", reply.cause, reply.traceback, **about)
        return reply

    async def _record(self, claimed: State, message: m.Attempted | m.Reconcile) -> State:
        """It tries for as long as the process lives, since the provider's word exists nowhere else."""
        tries = 0
        while True:
            try:
                return (await self._service.commit(claimed.id, message, _ends_an_unclear_claim)).state
            except LedgerDown as error:
                if tries % 60 == 0:  # if the process dies first, an operator can settle it from this line
                    ending = message.reply.ending if isinstance(message, m.Attempted) else Ending.SUCCEEDED
                    log.error("reply.not_recorded", ending=ending, cause=str(error), advice="still trying")
                tries += 1
                await asyncio.sleep(1)


def _ends_an_unclear_claim(step: Transition) -> bool:
    """Its workflow may no longer be expecting that."""
    return bool(step.state.final and step.state.claim and step.state.claim.unclear)


def _has_stalled(checked_at: float) -> bool:
    """A process that was frozen since its last check must not act on it: anything may have changed."""
    return monotonic() - checked_at > _SEND_WITHIN_SECONDS
