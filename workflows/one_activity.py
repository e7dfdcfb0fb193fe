"""The workflows that only run one activity: a dry run, a signed message, a delivery and the sweep."""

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


@workflow.defn(name=wire.SEND, failure_exception_types=[Exception])
class SendWorkflow:
    @workflow.run
    async def run(self, message: bytes) -> wire.Counted:
        counted: wire.Counted = await workflow.execute_activity(
            wire.TAKE_SIGNED,
            message,
            result_type=wire.Counted,
            start_to_close_timeout=timedelta(seconds=25),
            retry_policy=RetryPolicy(maximum_attempts=5),  # a message counts once, however often it is tried
        )
        return counted


@workflow.defn(name=wire.DELIVERY)
class DeliveryWorkflow:
    @workflow.run
    async def run(self, delivery: wire.Delivery) -> bool:
        delivered: bool = await workflow.execute_activity(
            wire.DELIVER,
            delivery,
            result_type=bool,
            start_to_close_timeout=timedelta(minutes=5),
            heartbeat_timeout=timedelta(seconds=10),
            retry_policy=RetryPolicy(maximum_attempts=100),  # a backstop: the activity gives up sooner
        )
        return delivered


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
