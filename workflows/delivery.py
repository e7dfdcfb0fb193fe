"""One workflow for each delivery of an event, apart from the proposal's, which it can never delay."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from signoff.workflows import wire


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
