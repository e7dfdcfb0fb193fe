"""Another application's workflow, in a module of its own because Temporal's sandbox imports it anew."""

from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError

from signoff.temporal import await_outcome


@workflow.defn
class Waits:
    @workflow.run
    async def run(self, proposal: Any, task_queue: str = "signoff") -> str:
        try:
            return (await await_outcome(proposal, task_queue=task_queue)).status
        except ActivityError as error:
            return error.cause.type
