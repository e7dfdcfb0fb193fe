"""Another application's workflow, in a module of its own because Temporal's sandbox imports it anew."""

from datetime import timedelta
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


@workflow.defn
class RunsItsOwnAction:
    @workflow.run
    async def run(self, start: Any) -> str:
        cleared = await await_outcome(start, until="approved")
        if cleared.status != "approved":
            return cleared.status
        try:
            return await workflow.execute_activity(
                "pay", cleared.id, start_to_close_timeout=timedelta(minutes=2)
            )
        except ActivityError as error:
            return error.cause.type
