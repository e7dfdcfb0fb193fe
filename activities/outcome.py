"""The wait for an outcome that other applications' workflows call."""

from collections.abc import Callable

import structlog
from temporalio import activity

from signoff.activities.retries import later, later_if_out_of_date, refusal
from signoff.model.errors import not_found
from signoff.model.state import State, Status
from signoff.service import queries
from signoff.service.core import Service
from signoff.service.inbound import Handled, Inbound
from signoff.service.workflow_steps import outcome_of
from signoff.workflows import wire

_ATTEMPTS_TO_APPEAR = 30


class OutcomeActivity:
    def __init__(self, service: Service) -> None:
        self._service = service

    @activity.defn(name=wire.AWAIT_OUTCOME)
    async def await_outcome(self, proposal_id: str, start: bytes) -> wire.Outcome:
        return await self._await(proposal_id, start, lambda state: state.final)

    @activity.defn(name=wire.AWAIT_APPROVAL)
    async def await_approval(self, proposal_id: str, start: bytes) -> wire.Outcome:
        return await self._await(
            proposal_id, start, lambda state: state.status not in (Status.RECEIVED, Status.PENDING)
        )

    async def _await(
        self, proposal_id: str, start: bytes, is_reached: Callable[[State], bool]
    ) -> wire.Outcome:
        """Reads the ledger, so it works however the proposal's own workflow has fared."""
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        service = self._service
        if start:
            with later_if_out_of_date():
                handled = await Inbound(service, proposal_id, start).propose()
            if handled.refusal and not await self._was_accepted_earlier(handled, start):
                raise refusal(handled.refusal)
            if handled.state and handled.state.status is Status.RECEIVED:
                await service.workflows.start(proposal_id)
        patience = 2 if activity.info().attempt == 1 else 0
        state = await queries.last_revision(service, proposal_id, is_reached, patience)
        if state and is_reached(state):
            return outcome_of(state)
        if state is None and activity.info().attempt >= _ATTEMPTS_TO_APPEAR:
            raise refusal(not_found())
        raise later("not reached yet", soon=True)

    async def _was_accepted_earlier(self, handled: Handled, start: bytes) -> bool:
        """The key that signed it may be retired while we wait; that doesn't undo the proposal."""
        if not (handled.refusal and handled.refusal.code == "unverified" and (state := handled.state)):
            return False
        return activity.info().attempt > 1 or await queries.began_with(self._service, state, start)
