"""A workflow that only exists. By it, another workflow can tell that Signoff serves a task queue."""

from temporalio import workflow

from signoff.workflows import wire


@workflow.defn(name=wire.MARKER)
class MarkerWorkflow:
    @workflow.signal(name=wire.PROBE)
    def probe(self) -> None:
        """The sender learns all that it needs from the signal's being accepted."""

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(workflow.info().is_continue_as_new_suggested)
        workflow.continue_as_new()
