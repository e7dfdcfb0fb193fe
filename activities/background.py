"""The activities that run beside the proposals: the sweep, and the first release's deliveries."""

from temporalio import activity

from signoff.activities.retries import heartbeating
from signoff.service.relay import Relay
from signoff.service.sweep import Sweep
from signoff.workflows import wire


class DeliveryActivity:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    @activity.defn(name=wire.DELIVER)
    async def run(self, delivery: wire.Delivery) -> bool:
        await self._relay.take_over(delivery)
        return True


class SweepActivity:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    @activity.defn(name=wire.RESTART_LOST)
    async def run(self) -> int:
        async with heartbeating():
            return await self._sweep.run()
