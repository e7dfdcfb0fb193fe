"""The activities of a proposal's workflow. Each may run twice, and answers with the ledger's state."""

import asyncio
from contextlib import suppress

import structlog
from temporalio import activity

from signoff.activities.admit import admit
from signoff.activities.clearance import waits_on_the_ledger
from signoff.activities.effects import Effects
from signoff.activities.inbound import Inbound, Taken
from signoff.activities.pacing import heartbeating, later, later_if_out_of_date
from signoff.activities.standing import standing_of
from signoff.desk import Desk
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.model.state import CLAIMED, State, Status
from signoff.workflows import wire

log = structlog.get_logger()

_QUICK_INSPECTION_SECONDS = 2


class ProposalActivities:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.effects = Effects(desk)

    @activity.defn(name=wire.RECEIVE)
    async def receive(self, proposal_id: str, message: bytes) -> wire.Receipt:
        """Local, so short and free of effects. With no message, it only serves the clock."""
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        with later_if_out_of_date():
            taken = await (
                Inbound(self._desk, proposal_id, message).take() if message else self._tick(proposal_id)
            )
        state = taken.state
        is_new = (
            state and state.status is Status.RECEIVED and not (state.held or taken.refusal or taken.is_errand)
        )
        if state and is_new and self._can_inspect(state):
            # Most inspections are quick, and doing one here saves a round trip. One that is slow, or
            # fails in any way, is left to the job, where it can't hold up this proposal's messages.
            with suppress(Exception):
                state = await asyncio.wait_for(admit(self._desk, state), _QUICK_INSPECTION_SECONDS)
        return self._receipt(state, taken)

    @activity.defn(name=wire.ABANDON)
    async def abandon(self, proposal_id: str, message: bytes) -> wire.Receipt:
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        with later_if_out_of_date():
            taken = await Inbound(self._desk, proposal_id, message).abandon()
        return self._receipt(taken.state, taken)

    @activity.defn(name=wire.ERRAND)
    async def errand(self, proposal_id: str, message: bytes) -> wire.Standing:
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        async with heartbeating():
            state = await self._desk.get(proposal_id)
            if not self._serves(state):
                raise later("this worker's config gives the action another task queue")
            with later_if_out_of_date():
                state = (await Inbound(self._desk, proposal_id, message).run_errand()).state or state
            if state.superseded_by:
                await self._desk.courier.start(state.superseded_by)
        return standing_of(self._desk, state)

    @activity.defn(name=wire.ADVANCE)
    async def advance(self, job: wire.Job) -> wire.Standing:
        """One round of the job. Temporal repeats it until the proposal needs something else."""
        structlog.contextvars.bind_contextvars(proposal_id=job.proposal_id)
        async with heartbeating():
            state = await self._desk.get(job.proposal_id)
            if standing_of(self._desk, state).job == job and self._serves(state):
                with later_if_out_of_date():
                    state = await self._round(state)
        standing = standing_of(self._desk, state)
        if standing.job != job:
            return standing
        raise later(f"still {state.status}", soon=waits_on_the_ledger(state))

    async def _round(self, state: State) -> State:
        if state.status is Status.RECEIVED:
            return await admit(self._desk, state)
        return await (self.effects.reconcile if state.status in CLAIMED else self.effects.execute)(state)

    async def _tick(self, proposal_id: str) -> Taken:
        def tick(writer: Writer) -> State | None:
            found = writer.find(proposal_id)
            return found and self._desk.apply(writer, found, m.Tick()).state

        state = await self._desk.ledger.write(tick)
        if state and state.status is Status.UNKNOWN:
            log.error(
                "proposal.still_unknown", action=state.request.action, advice="ask the provider, then settle"
            )
        return Taken(state)

    def _serves(self, state: State) -> bool:
        return self._desk.live.queue_for(state) == activity.info().task_queue

    def _can_inspect(self, state: State) -> bool:
        action = self._desk.live.actions.get(state.request.action)
        has_hooks = state.kind == "plan" or (action is not None and action.inspect is not None)
        return not has_hooks or self._serves(state)

    def _receipt(self, state: State | None, taken: Taken) -> wire.Receipt:
        standing = standing_of(self._desk, state) if state else None
        code, detail = (taken.refusal.code, taken.refusal.detail) if taken.refusal else (None, None)
        return wire.Receipt(standing, taken.is_errand, code, detail)
