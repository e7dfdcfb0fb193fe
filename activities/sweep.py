"""The sweep: whatever has become of a proposal's workflow, it gets one again, and its deadline holds."""

import structlog
from temporalio import activity

from signoff import lifecycle
from signoff.activities.pacing import heartbeating
from signoff.activities.summaries import send_summaries
from signoff.desk import Desk
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.lifecycle.messages import Tick
from signoff.model.directory import Directory
from signoff.workflows import wire

log = structlog.get_logger()

_CHEAP_TO_LIST = 200
_LIST_EVERY = 10  # sweeps


class Sweep:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._directory: Directory | None = None  # these two as of the last sweep
        self._cover: object = None
        self._sweeps = 0

    @activity.defn(name=wire.RESTART_LOST)
    async def run(self) -> int:
        async with heartbeating():
            await self._serve_the_clock()
            await send_summaries(self._desk)
            return await self._restart_lost()

    async def _serve_the_clock(self) -> None:
        """Also after a change to the directory or to who is away, which pending proposals follow."""
        desk, now = self._desk, self._desk.ledger.now()
        # Not by their content, which may have changed and changed back, with proposals made in between.
        # Each absence is an event on the gate's chain, but a dated one begins and ends by the clock.
        loaded = desk.live.directory
        last_event = await desk.ledger.glance(lambda reader: reader.setting(GATE))
        await desk.refresh()
        directory = desk.directory
        cover = (last_event, directory.away)
        changed = loaded is not self._directory or cover != self._cover
        for proposal_id in await desk.ledger.read(
            lambda reader: reader.ids_to_check(now, all_pending=changed)
        ):
            if lifecycle.step(await desk.get(proposal_id), Tick(), directory, now).events:
                await desk.commit(proposal_id, Tick())
                await desk.courier.nudge(proposal_id)
        self._directory, self._cover = loaded, cover

    async def _restart_lost(self) -> int:
        courier, restarted = self._desk.courier, 0
        open_ids = await self._desk.ledger.read(Reader.open_ids)
        # Equal numbers could hide one lost run behind one that lingers, so the lists are compared at times.
        is_due = len(open_ids) <= _CHEAP_TO_LIST or self._sweeps % _LIST_EVERY == 0
        self._sweeps += 1
        if not open_ids or (not is_due and len(open_ids) == await courier.count_running()):
            return 0
        queues = await courier.running()
        for proposal_id in open_ids:
            if queues.get(proposal_id) == courier.task_queue or (await self._desk.get(proposal_id)).final:
                continue
            if await (courier.bring_over if proposal_id in queues else courier.start)(proposal_id):
                log.warning("workflow.restarted", proposal_id=proposal_id)
                restarted += 1
        return restarted
