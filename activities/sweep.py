"""The activity of the sweep's Schedule."""

from temporalio import activity

from signoff.activities.retries import heartbeating
from signoff.service.sweep import Sweep
from signoff.workflows import wire


class SweepActivity:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    @activity.defn(name=wire.RESTART_LOST)
    async def run(self) -> int:
        async with heartbeating():
            return await self._sweep.run()
