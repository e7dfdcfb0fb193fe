"""The sweep: whatever has become of a proposal's workflow, it gets one again, and its deadline holds."""

from datetime import UTC, datetime

import structlog
from temporalio import activity

from signoff import lifecycle
from signoff.activities.pacing import heartbeating
from signoff.activities.summaries import send_summaries
from signoff.desk import Desk
from signoff.ledger.reader import Reader
from signoff.lifecycle.messages import Tick
from signoff.model.directory import Directory
from signoff.workflows import wire

log = structlog.get_logger()


class Sweep:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._directory: Directory | None = None  # as of the last sweep

    @activity.defn(name=wire.RESTART_LOST)
    async def run(self) -> int:
        async with heartbeating():
            await self._serve_the_clock()
            await send_summaries(self._desk)
            return await self._restart_lost()

    async def _serve_the_clock(self) -> None:
        """Also after a change to the directory or to who is away, which pending proposals follow."""
        await self._desk.refresh()
        desk, directory, now = self._desk, self._desk.directory, datetime.now(UTC)
        changed = directory != self._directory
        for proposal_id in await desk.ledger.read(
            lambda reader: reader.ids_to_check(now, all_pending=changed)
        ):
            if lifecycle.step(await desk.get(proposal_id), Tick(), directory, now).events:
                await desk.commit(proposal_id, Tick())
                await desk.courier.nudge(proposal_id)
        self._directory = directory

    async def _restart_lost(self) -> int:
        courier, restarted = self._desk.courier, 0
        open_ids = await self._desk.ledger.read(Reader.open_ids)
        queues = await courier.running() if open_ids else {}
        for proposal_id in open_ids:
            if queues.get(proposal_id) == courier.task_queue or (await self._desk.get(proposal_id)).final:
                continue
            if await (courier.bring_over if proposal_id in queues else courier.start)(proposal_id):
                log.warning("workflow.restarted", proposal_id=proposal_id)
                restarted += 1
        return restarted
