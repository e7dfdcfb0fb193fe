"""The workflow that takes a dry run to a worker which may call the action's `inspect` hook."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from signoff.workflows import wire


@workflow.defn(name=wire.CHECK, failure_exception_types=[Exception])
class CheckWorkflow:
    @workflow.run
    async def run(self, message: bytes, task_queue: str, seconds: float) -> str:
        answer: str = await workflow.execute_activity(
            wire.RUN_CHECK,
            message,
            result_type=str,
            task_queue=task_queue,
            schedule_to_close_timeout=timedelta(seconds=seconds),
            retry_policy=RetryPolicy(maximum_attempts=1),  # its caller is waiting, and may ask again
        )
        return answer
