"""After the ledger is restored from a backup: pause, and use Temporal's memory of what has happened since."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, takewhile

import structlog
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError

from signoff.ledger import heartbeats
from signoff.ledger.reader import LOST, Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle.messages import Restored
from signoff.model.envelope import Envelope
from signoff.model.errors import LedgerDown, SignoffError
from signoff.model.state import AuditEvent, Sender, Status, child_id, successor_id
from signoff.service.core import Service
from signoff.worker.temporal_client import TemporalClient
from signoff.workflows import wire

log = structlog.get_logger()

_MARGIN = timedelta(seconds=10)
_WITH_EFFECT = ("succeeded", "partial", "errored", "failed")  # a failure may have been contradicted since


async def check(service: Service, temporal: TemporalClient) -> None:
    """Before any work is taken or permit given: a ledger that is behind could run an effect again."""
    while not service.is_checked_for_a_restore:
        try:
            if await is_behind(service, temporal):
                await reconcile(service, temporal)
            service.is_checked_for_a_restore = True
        except (RPCError, RuntimeError, LedgerDown) as error:  # RuntimeError: a lazy client's first connect
            log.warning("restore_check.waiting", cause=str(error))
            await asyncio.sleep(1)


async def is_behind(service: Service, temporal: TemporalClient) -> bool:
    """Whether Temporal has a completed workflow whose proposal the ledger has not ended."""
    seen = await service.ledger.read(partial(heartbeats.last, queue=temporal.task_queue))
    since = (seen - _MARGIN if seen else datetime(2000, 1, 1, tzinfo=UTC)).isoformat()
    async for run in _runs(temporal, f" AND ExecutionStatus = 'Completed' AND CloseTime >= '{since}'"):
        state = await service.ledger.read(partial(Reader.find, proposal_id=run.id))
        if state is None or not state.final:
            return True
    return False


async def reconcile(service: Service, temporal: TemporalClient) -> Counter[str]:
    """Counts the proposals by what became of them. It is safe to repeat.

    It reads all that Temporal keeps, since a ledger that has been in use again can't say when it fell behind.
    """
    reason = "the ledger was restored from a backup"
    await service.ledger.write(lambda writer: writer.pause(None, None, reason, Sender()))
    known: dict[str, Restored] = {}
    children: dict[str, int] = {}
    async for run in _runs(temporal):
        state = await service.ledger.read(partial(Reader.find, proposal_id=run.id))
        if state is None or not state.final:
            found, other = await _what_it_did(temporal, run), known.get(run.id, Restored(False))
            known[run.id] = Restored(
                found.may_have_run or other.may_have_run, found.ended_as or other.ended_as
            )
            children[run.id] = len(state.children) if state else 0
    for proposal_id in await service.ledger.read(Reader.open_ids):
        known.setdefault(proposal_id, Restored(may_have_run=True))  # Temporal has lost it too

    def led_to_an_effect(proposal_id: str) -> bool:
        """Whether it may have run, itself or through a lost revision, step or alternative."""
        if proposal_id not in known:
            return False
        later = (child_id(proposal_id, number) for number in count(children.get(proposal_id, 0)))
        heirs = (successor_id(proposal_id), *takewhile(known.__contains__, later))
        return known[proposal_id].may_have_run or any(map(led_to_an_effect, heirs))

    counts: Counter[str] = Counter()
    for proposal_id, found in known.items():
        message = Restored(led_to_an_effect(proposal_id), found.ended_as)
        counts[await service.ledger.write(partial(_take, service, proposal_id, message))] += 1
    await service.ledger.write(
        lambda writer: writer.note_on_the_gate(AuditEvent("restored", data=dict(counts)))
    )
    log.error(
        "ledger.restored", **counts, advice="settle what is unknown, check tokens and absences, then resume"
    )
    return counts


def _take(service: Service, proposal_id: str, found: Restored, writer: Writer) -> str:
    state = writer.find(proposal_id)
    if found.may_have_run and (state is None or state.status is Status.RUNNING):
        writer.set(LOST + proposal_id, "")
    if state is None:
        return "lost_and_may_have_run" if found.may_have_run else "lost"
    status = service.apply(writer, state, found).state.status
    if status is not state.status:
        writer.wake(proposal_id)
    return "unchanged" if status is state.status else status.value


def _runs(temporal: TemporalClient, which: str = "") -> AsyncIterator[WorkflowExecution]:
    return temporal.client.list_workflows(temporal.our_runs + which)


async def _what_it_did(temporal: TemporalClient, run: WorkflowExecution) -> Restored:
    client = temporal.client
    handle = client.get_workflow_handle(run.id, run_id=run.run_id, result_type=wire.Outcome)
    try:
        if run.status is WorkflowExecutionStatus.COMPLETED:
            outcome: wire.Outcome = await handle.result()
            return Restored(outcome.status in _WITH_EFFECT, outcome.status)
        async for event in handle.fetch_history_events():
            if any(map(_tells_of_a_permit, await temporal.messages_in(event))):
                return Restored(may_have_run=True)
            scheduled = event.activity_task_scheduled_event_attributes
            if scheduled.activity_type.name == wire.ERRAND:  # it may have been a claim
                return Restored(may_have_run=True)
            if scheduled.activity_type.name == wire.ADVANCE:
                (job,) = await client.data_converter.decode(scheduled.input.payloads, [wire.Job])
                if job.work != "admit":
                    return Restored(may_have_run=True)
        return Restored(may_have_run=False)
    except Exception as error:  # its history has just been deleted, or can't be decoded
        log.warning("history.unreadable", proposal_id=run.id, cause=type(error).__name__)
        return Restored(may_have_run=True)


def _tells_of_a_permit(message: bytes) -> bool:
    try:
        return Envelope.read(message).kind in ("claim", "report")
    except SignoffError:
        return False
