"""Send the signals that commits owe to workflows, and make up for those that were lost."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

import structlog

from signoff.ledger import signals
from signoff.ledger.signals import Signal
from signoff.ledger.store import Ledger
from signoff.model.errors import SignoffError
from signoff.model.state import State, Status
from signoff.service.workflow_client import WorkflowClient

log = structlog.get_logger()

_BATCH = 100


def has_no_workflow_yet(state: State, now: datetime) -> bool:
    """It was claimed by the commit that recorded it, and the signal that would start one isn't due."""
    claim = state.claim if state.status is Status.EXECUTING else None
    return bool(
        claim and claim.permit and claim.at == state.received_at and now < claim.at + signals.DUE_AFTER
    )


class Signals:
    def __init__(self, ledger: Ledger, workflows: WorkflowClient) -> None:
        self._ledger, self._workflows = ledger, workflows
        self._sending: dict[signals.SignalKey, asyncio.Task[None]] = {}
        self._sent: list[signals.SignalKey] = []  # and still in the ledger

    async def send(self, owed: Sequence[Signal]) -> None:
        """It doesn't wait for Temporal."""
        for signal in owed:
            if self._workflows.works_at_once:
                await self._deliver(signal)
            elif signal.key not in self._sending:
                self._sending[signal.key] = asyncio.create_task(self._send(signal))

    async def wait(self, seconds: float, proposal_id: str | None = None) -> None:
        """Until the signals that are under way have arrived or failed: one proposal's, or all."""
        if tasks := [task for key, task in self._sending.items() if proposal_id in (None, key[0])]:
            await asyncio.wait(tasks, timeout=seconds)

    async def forget_the_sent(self) -> None:
        sent, self._sent = self._sent, []
        for start in range(0, len(sent), _BATCH):
            await self._forget(sent[start : start + _BATCH])

    async def send_the_due(self) -> None:
        """Every process does this, for the signals of all."""
        ledger = self._ledger
        while True:
            await self.forget_the_sent()
            if not await ledger.read_by_key(
                lambda reader: signals.any_is_due(reader.connection, ledger.now())
            ):
                return
            due = await ledger.write(lambda writer: signals.take_due(writer.connection, writer.now, _BATCH))
            await self.send(due)
            await self.wait(signals.DUE_AFTER.total_seconds())
            if len(due) < _BATCH or not self._sent:
                return

    async def _forget(self, sent: Sequence[signals.SignalKey]) -> None:
        await self._ledger.write(lambda writer: signals.forget(writer.connection, sent))

    async def _send(self, signal: Signal) -> None:
        try:
            await self._deliver(signal)
            self._sent.append(signal.key)
        except SignoffError as error:
            cause = str(error.__cause__ or "") or "no answer"
            log.warning("workflow.not_signalled", proposal_id=signal.proposal_id, cause=cause)
        finally:
            del self._sending[signal.key]

    async def _deliver(self, signal: Signal) -> None:
        workflows, envelope = self._workflows, signal.envelope
        if envelope is None:
            await workflows.look_again(signal.proposal_id)
        # A workflow that holds the id may be a stranger's, about to end because it found no proposal.
        elif envelope.kind != "propose" or not await workflows.start(signal.proposal_id, envelope):
            await workflows.signal(envelope)
