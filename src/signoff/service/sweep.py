"""The sweep: it gives every open proposal a workflow, applies missed deadlines, and sends the summaries."""

from datetime import datetime
from typing import Protocol

import structlog

from signoff.ledger import listing, tags
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle.messages import Summarise
from signoff.model.directory import Directory
from signoff.model.state import State
from signoff.service.core import Service
from signoff.service.sending import drop_the_hopeless
from signoff.service.signalling import has_no_workflow_yet
from signoff.service.workflow_client import WorkflowClient

log = structlog.get_logger()

_CHEAP_TO_LIST = 200
_LIST_EVERY = 10  # sweeps
_MOST_IN_A_SUMMARY = 500


class RunningWorkflows(WorkflowClient, Protocol):
    """What the sweep needs besides. The answers may lag a little."""

    async def running(self) -> dict[str, str]:
        """The task queue of each running workflow."""

    async def count_running(self) -> int:
        """On our task queue."""

    async def move_to_our_queue(self, proposal_id: str) -> bool: ...


class Sweep:
    def __init__(self, service: Service, workflows: RunningWorkflows) -> None:
        self._service, self._workflows = service, workflows
        self._directory: Directory | None = None  # these two as of the last sweep
        self._absences: object = None
        self._sweeps = 0

    async def run(self) -> int:
        """Returns how many workflows it has restarted."""
        await self._apply_the_clock()
        await send_summaries(self._service)
        await drop_the_hopeless(self._service)
        return await self._restart_lost()

    async def _apply_the_clock(self) -> None:
        """Apply deadlines. After a change to the directory or the absences, also reroute what is pending."""
        service, now = self._service, self._service.ledger.now()
        # We compare identities, not contents, because the directory may have changed and changed back.
        # Each absence is an event on the gate's chain, but a dated one begins and ends by the clock.
        loaded = service.live.directory
        last_event = await service.ledger.read_by_key(lambda reader: reader.setting(GATE))
        await service.refresh()
        absences = (last_event, service.directory.away)
        changed = loaded is not self._directory or absences != self._absences
        for proposal_id in await service.ledger.read(
            lambda reader: reader.ids_to_check(now, all_pending=changed)
        ):
            await service.apply_the_clock(await service.get(proposal_id), wake=True)
        self._directory, self._absences = loaded, absences

    async def _restart_lost(self) -> int:
        workflows, restarted = self._workflows, 0
        open_ids = await self._service.ledger.read(Reader.open_ids)
        # Equal numbers could hide one lost run behind one that lingers, so the lists are compared at times.
        is_due = len(open_ids) <= _CHEAP_TO_LIST or self._sweeps % _LIST_EVERY == 0
        self._sweeps += 1
        if not open_ids or (not is_due and len(open_ids) == await workflows.count_running()):
            return 0
        queues = await workflows.running()
        for proposal_id in open_ids:
            if queues.get(proposal_id) == workflows.task_queue:
                continue
            state = await self._service.get(proposal_id)
            if state.final or has_no_workflow_yet(state, self._service.ledger.now()):
                continue
            if await (workflows.move_to_our_queue if proposal_id in queues else workflows.start)(proposal_id):
                log.warning("workflow.restarted", proposal_id=proposal_id)
                restarted += 1
        return restarted


async def send_summaries(service: Service) -> None:
    for name in service.live.directory.with_budgets:
        summary = _Summary(service, name)
        due = [] if name in service.directory.away else await service.ledger.read(summary.due)
        if due:
            await service.ledger.write(summary.send)


class _Summary:
    def __init__(self, service: Service, person: str) -> None:
        self._service, self._person, self._last = service, person, f"summary {person}"

    def due(self, reader: Reader) -> list[State]:
        now, last = self._service.ledger.now(), reader.setting(self._last)
        wanted = listing.Listing(None, only=tags.among([tags.quiet(self._person)]), due_after=now)
        waiting = listing.select(reader, wanted, skip=0, size=_MOST_IN_A_SUMMARY)
        since = min((state.received_at for state in waiting), default=now)
        since = max(since, datetime.fromisoformat(last)) if last else since
        return waiting if now - since >= self._service.live.settings.summary_every else []

    def send(self, writer: Writer) -> None:
        waiting = self.due(writer)
        writer.lock(*(state.plan_id or state.id for state in waiting))
        for state in waiting:
            self._service.apply(
                writer, state, Summarise(self._person, len(waiting) if state is waiting[-1] else 0)
            )
        if waiting:
            writer.set(self._last, writer.now.isoformat())
