"""The activities of a proposal's workflow, and of a dry run's."""

import structlog
from temporalio import activity

from signoff.activities.retries import heartbeating, later, later_if_out_of_date, refusal
from signoff.model.errors import SignoffError
from signoff.model.state import State
from signoff.service import dry_run
from signoff.service.core import Service
from signoff.service.inbound import Handled, Inbound
from signoff.service.workflow_steps import WorkflowSteps, workflow_state
from signoff.workflows import wire


class ProposalActivities:
    def __init__(self, service: Service) -> None:
        self._service, self.steps = service, WorkflowSteps(service)

    @activity.defn(name=wire.RECEIVE)
    async def receive(self, proposal_id: str, message: bytes) -> wire.Receipt:
        """A local activity, so it is short and has no effect."""
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        with later_if_out_of_date():
            handled = await self.steps.receive(proposal_id, message)
        return self._receipt(await self.steps.admit_if_quick(handled, activity.info().task_queue), handled)

    @activity.defn(name=wire.ABANDON)
    async def abandon(self, proposal_id: str, message: bytes) -> wire.Receipt:
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        with later_if_out_of_date():
            handled = await Inbound(self._service, proposal_id, message).abandon()
        return self._receipt(handled.state, handled)

    @activity.defn(name=wire.ERRAND)
    async def receive_with_hooks(self, proposal_id: str, message: bytes) -> wire.Standing:
        structlog.contextvars.bind_contextvars(proposal_id=proposal_id)
        async with heartbeating():
            state = await self._service.get(proposal_id)
            if not self._serves(state):
                raise later("this worker's config gives the action another task queue")
            with later_if_out_of_date():
                state = await self.steps.receive_with_hooks(state, message)
        return workflow_state(self._service, state)

    @activity.defn(name=wire.ADVANCE)
    async def advance(self, job: wire.Job) -> wire.Standing:
        """One round of the job. Temporal repeats it until the proposal is held, or needs something else."""
        structlog.contextvars.bind_contextvars(proposal_id=job.proposal_id)
        async with heartbeating():
            state = await self._service.get(job.proposal_id)
            if is_ours := workflow_state(self._service, state).job == job and self._serves(state):
                with later_if_out_of_date():
                    state = await self.steps.advance(state)
        if (after := workflow_state(self._service, state, was_tried=is_ours)).job != job:
            return after
        raise later(f"still {state.status}", soon=not is_ours)

    @activity.defn(name=wire.RUN_CHECK)
    async def dry_run(self, message: bytes) -> str:
        try:
            return (await dry_run.of_message(self._service, message)).model_dump_json()
        except SignoffError as error:
            raise refusal(error) from None

    def _serves(self, state: State) -> bool:
        return self._service.live.queue_for(state) == activity.info().task_queue

    def _receipt(self, state: State | None, handled: Handled) -> wire.Receipt:
        after = workflow_state(self._service, state, was_tried=state is not handled.state) if state else None
        code, detail = (handled.refusal.code, handled.refusal.detail) if handled.refusal else (None, None)
        return wire.Receipt(after, handled.needs_hooks, code, detail)
