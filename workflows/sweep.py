"""The workflow that a Temporal Schedule runs, to restart proposals whose workflow is missing."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from signoff.workflows import wire


@workflow.defn(name=wire.SWEEP)
class SweepWorkflow:
    @workflow.run
    async def run(self) -> int:
        restarted: int = await workflow.execute_activity(
            wire.RESTART_LOST,
            result_type=int,
            start_to_close_timeout=timedelta(hours=1),
            heartbeat_timeout=timedelta(seconds=10),
            retry_policy=RetryPolicy(maximum_attempts=1),  # the next sweep is the retry
        )
        return restarted
