"""What a proposal's state asks of its workflow, and the steps that the workflow then asks a worker for.

Each step may run twice. The next one follows from the state alone, so a workflow that reruns a step or starts
afresh gets the same answer.
"""

import asyncio

import structlog

from signoff.config.live import LiveConfig
from signoff.lifecycle.clock import wake_at
from signoff.model.state import CLAIMED, State, Status
from signoff.service.admission import admit
from signoff.service.core import Service
from signoff.service.execution import Execution
from signoff.service.inbound import Handled, Inbound
from signoff.service.inspection import has_hooks, would_be_slow
from signoff.workflows import wire

log = structlog.get_logger()

_QUICK_INSPECTION_SECONDS = 2


class WorkflowSteps:
    def __init__(self, service: Service) -> None:
        self._service, self.execution = service, Execution(service)

    async def receive(self, proposal_id: str, message: bytes) -> Handled:
        """Count a message that needs no hook. With no message, it only applies the clock."""
        if not message:
            return await self._tick(proposal_id)
        handled = await Inbound(self._service, proposal_id, message).take()
        if handled.state and handled.state.superseded_by and not handled.needs_hooks:
            await self._start_the_revision(handled.state.superseded_by)
        return handled

    async def admit_if_quick(self, handled: Handled, task_queue: str) -> State | None:
        """Admitting a new proposal as it is received saves a round trip through Temporal.

        One that is slow to inspect, or fails in any way, is left to `advance`, where it holds up no message.
        """
        state = handled.state
        is_new = state and state.status is Status.RECEIVED and not state.held
        if (
            state
            and is_new
            and not (handled.refusal or handled.needs_hooks)
            and self._can_inspect(state, task_queue)
            and not would_be_slow(self._service, state)
        ):
            try:
                return await asyncio.wait_for(admit(self._service, state), _QUICK_INSPECTION_SECONDS)
            except Exception as error:
                log.info("admission.put_off", cause=type(error).__name__)
        return state

    async def receive_with_hooks(self, state: State, message: bytes) -> State:
        """Count a revision or a requester's claim."""
        state = (await Inbound(self._service, state.id, message).take_with_hooks()).state or state
        if state.superseded_by:
            await self._start_the_revision(state.superseded_by)
        return state

    async def advance(self, state: State) -> State:
        """One round of the work that the proposal needs next."""
        try:
            if state.status is Status.RECEIVED:
                return await admit(self._service, state)
            if state.status is Status.APPROVED:
                return await self.execution.execute(state)
            return await self.execution.reconcile(state) if state.status in CLAIMED else state
        finally:
            self._service.may_wake_others.set()

    async def _start_the_revision(self, proposal_id: str) -> None:
        """Whoever reads `superseded_by` in a workflow's result may go straight to that workflow."""
        await self._service.workflows.start(proposal_id)

    async def _tick(self, proposal_id: str) -> Handled:
        state = await self._service.ledger.read_by_key(lambda reader: reader.find(proposal_id))
        state = state and await self._service.apply_the_clock(state)
        if state and state.status is Status.UNKNOWN:
            log.error(
                "proposal.still_unknown", action=state.request.action, advice="ask the provider, then settle"
            )
        return Handled(state)

    def _can_inspect(self, state: State, task_queue: str) -> bool:
        live = self._service.live
        return not has_hooks(live, state) or live.queue_for(state) == task_queue


def outcome_of(state: State) -> wire.Outcome:
    shown = state.model_dump(
        mode="json", include={"id", "status", "explanation", "digest", "result", "superseded_by"}
    )
    shown |= {name: state.masking.hide(shown[name]) for name in ("explanation", "result")}
    return wire.Outcome(**shown, final=state.final)


def workflow_state(service: Service, state: State, *, was_tried: bool = False) -> wire.Standing:
    """A proposal that has just been tried, and is held, has no job until it is woken."""
    queue, is_waiting = service.live.queue_for(state), was_tried and state.held is not None
    work = None if is_waiting else work_for(service.live, state)
    wake = wake_at(state, service.ledger.now())
    job = wire.Job(state.id, work, queue) if work else None
    return wire.Standing(
        outcome_of(state), state.version, queue, wake.timestamp() if wake else None, job, is_waiting
    )


def work_for(live: LiveConfig, state: State) -> str | None:
    action = live.actions.get(state.request.action)
    match state.status:
        case Status.RECEIVED:
            return "admit"
        case Status.APPROVED if action.execute if action else state.run_by != "requester":
            return "execute"
        case Status.EXECUTING if state.claim and state.claim.permit is None:
            return "execute"
        case Status.UNKNOWN if action and action.lookup:
            return "reconcile"
    return None
