"""The activities that run beside the proposals: deliveries and the sweep."""

from datetime import timedelta

import structlog
from temporalio import activity

from signoff.activities.retries import again_in, heartbeating
from signoff.service.channel import Undelivered
from signoff.service.deliveries import Deliveries
from signoff.service.sweep import Sweep
from signoff.workflows import wire

_LONGEST_PAUSE = timedelta(hours=1)


class DeliveryActivity:
    def __init__(self, deliveries: Deliveries) -> None:
        self._deliveries = deliveries

    @activity.defn(name=wire.DELIVER)
    async def run(self, delivery: wire.Delivery) -> bool:
        structlog.contextvars.bind_contextvars(proposal_id=delivery.proposal_id)
        attempt = activity.info().attempt
        try:
            async with heartbeating():
                return await self._deliveries.deliver(delivery, attempt)
        except Undelivered as failure:
            backoff = timedelta(seconds=2 ** (attempt - 1))
            pause = min(max(backoff, failure.retry_after or backoff), _LONGEST_PAUSE)
            raise again_in(pause, "undelivered") from None


class SweepActivity:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    @activity.defn(name=wire.RESTART_LOST)
    async def run(self) -> int:
        async with heartbeating():
            return await self._sweep.run()
