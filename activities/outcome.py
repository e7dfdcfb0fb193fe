"""The wait for an outcome that other applications' workflows call."""

import structlog
from temporalio import activity

from signoff.activities.inbound import Inbound
from signoff.activities.pacing import later, later_if_out_of_date, refusal
from signoff.activities.standing import outcome_of
from signoff.desk import Desk
from signoff.ledger.reader import Reader, not_found
from signoff.model.state import State, Status
from signoff.workflows import wire

_ATTEMPTS_TO_APPEAR = 30


class Outcomes:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @activity.defn(name=wire.AWAIT_OUTCOME)
    async def await_outcome(self, proposal_id: str, start: bytes) -> wire.Outcome:
        """Reads the ledger, so it works however the proposal's own workflow has fared."""
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        desk = self._desk
        if start:
            with later_if_out_of_date():
                taken = await Inbound(desk, proposal_id, start).propose()
            # The key that signed it may be retired while we wait; that doesn't undo the proposal.
            retired = (
                taken.state
                and activity.info().attempt > 1
                and taken.refusal
                and taken.refusal.code == "unverified"
            )
            if taken.refusal and not retired:
                raise refusal(taken.refusal)
            if taken.state and taken.state.status is Status.RECEIVED:
                await desk.courier.start(proposal_id)
        patience = 2 if activity.info().attempt == 1 else 0
        state = await desk.ledger.watch(
            proposal_id, lambda reader: _latest(reader, proposal_id), _is_over, patience
        )
        if state and state.final:
            return outcome_of(state)
        if state is None and activity.info().attempt >= _ATTEMPTS_TO_APPEAR:
            raise refusal(not_found())
        raise later("not final yet", soon=True)


def _latest(reader: Reader, proposal_id: str) -> State | None:
    state = reader.find(proposal_id)
    return _latest(reader, state.superseded_by) if state and state.superseded_by else state


def _is_over(state: State | None) -> bool:
    return state is not None and state.final
