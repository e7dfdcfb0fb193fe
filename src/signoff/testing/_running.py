"""The parts of a `LocalGate`. In place of Temporal, each message is taken through its steps at once."""

import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from fastapi import Request, Response

from signoff.api import create_app
from signoff.config.live import LiveConfig
from signoff.ledger import listing
from signoff.ledger.reader import Reader
from signoff.ledger.store import Ledger
from signoff.lifecycle.clock import wake_at
from signoff.lifecycle.messages import Tick
from signoff.model.envelope import Envelope, SigningKey
from signoff.model.state import State, Status
from signoff.model.views import Check, Proposal
from signoff.service import dry_run
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.service.presenting import present
from signoff.service.sweep import send_summaries
from signoff.service.workflow_client import WorkflowClient
from signoff.service.workflow_steps import WorkflowSteps, work_for
from signoff.serving import listen, serving

_MOST_ROUNDS = 3  # at one moment, so that a provider that never answers clearly is not retried without end


class Running:
    url: str
    door: Door

    def __init__(self, live: LiveConfig, state: Path, now: datetime) -> None:
        self.now, self._secret = now, secrets.token_hex(16)
        ledger = Ledger(f"sqlite:///{state / 'ledger.db'}", clock=lambda: self.now)
        self.service = Service(live, ledger, _AtOnce(live.settings.temporal.task_queue, self))
        self._steps, self._busy = WorkflowSteps(self.service), set[str]()

    @classmethod
    async def start(cls, config: Path, state: Path, now: datetime, stack: AsyncExitStack) -> Self:
        key = SigningKey()
        live = LiveConfig(config, own_key=key.public, clock=float)  # it reads the files once
        stack.push_async_callback(live.connections.close)
        for action in live.config.unset.keys() & live.actions.keys():
            raise live.config.unset[action]
        self = cls(live, state, now)
        stack.callback(self.service.ledger.close)
        self.service.ledger.prepare(live.settings.deployment)
        self.door = Door(self.service, key, "http")
        app = create_app(self.service, self.door, bytes, self._owner)
        app.middleware("http")(self._after_a_resume)
        self.url = await stack.enter_async_context(serving(app, stack.enter_context(listen(0))))
        return self

    def token(self, name: str) -> str:
        return f"{self._secret}.{name.encode().hex()}"

    def _owner(self, token: str) -> str | None:
        directory = self.service.live.directory
        names = (*directory.people, *directory.services)
        return next(
            (name for name in names if secrets.compare_digest(token.encode(), self.token(name).encode())),
            None,
        )

    async def _after_a_resume(
        self, request: Request, then: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await then(request)
        if request.method == "DELETE":
            await self.work()
        return response

    async def get(self, proposal_id: str) -> Proposal:
        return present(await self.service.get(proposal_id))

    async def pending(self, at_least: int, seconds: float) -> list[Proposal]:
        def read(reader: Reader) -> list[State]:
            return listing.select(reader, listing.Listing(None, [Status.PENDING]), skip=0, size=10_000)

        found = await self.service.ledger.watch("", read, lambda states: len(states) >= at_least, seconds)
        if len(found) < at_least:
            raise TimeoutError(f"{len(found)} proposals are pending, not {at_least}")
        return [present(state) for state in reversed(found)]

    async def advance(self, by: timedelta) -> None:
        end = self.now + by
        while True:
            # An unknown outcome and a running plan wake only to be looked at, which changes nothing.
            timed = [
                state for state in await self._open() if state.status not in (Status.UNKNOWN, Status.RUNNING)
            ]
            absences = await self.service.ledger.read(
                lambda reader: self.service.availability.absences(reader, self.now)
            )
            edges = (edge for each in absences for edge in (each.starts_at, each.ends_at) if edge > self.now)
            timers = filter(None, (wake_at(state, self.now) for state in timed))
            self.now = max(self.now, min([end, *edges, *timers]))
            for state in timed:
                await self.service.commit(state.id, Tick())
            await send_summaries(self.service)
            await self.work()
            if self.now >= end:
                return

    async def _open(self) -> list[State]:
        return await self.service.ledger.read(lambda reader: list(map(reader.get, reader.open_ids())))

    async def work(self) -> None:
        """Do all that open proposals need, except for those whose own hook is calling the gate."""
        rounds: Counter[str] = Counter()
        moved = True
        while moved:
            moved = False
            for proposal_id in await self.service.ledger.read(Reader.open_ids):
                if proposal_id in self._busy or rounds[proposal_id] >= _MOST_ROUNDS:
                    continue
                self._busy.add(proposal_id)
                try:
                    state = await self.service.get(proposal_id)
                    after = await self._steps.advance(state) if work_for(self.service.live, state) else state
                finally:
                    self._busy.remove(proposal_id)
                rounds[proposal_id] += after.version != state.version and (
                    after.status is state.status or bool(after.held)
                )
                moved |= after.version != state.version

    async def deliver(self, envelope: Envelope) -> None:
        handled = await self._steps.receive(envelope.proposal_id, envelope.raw())
        if handled.state and handled.needs_hooks:
            await self._steps.receive_with_hooks(handled.state, envelope.raw())
        await self.work()


@dataclass
class _AtOnce(WorkflowClient):
    task_queue: str
    gate: Running
    works_at_once: bool = True

    async def start(self, proposal_id: str, envelope: Envelope | None = None) -> bool:
        await self.gate.work()
        return True

    async def signal(self, envelope: Envelope) -> None:
        await self.gate.deliver(envelope)

    async def look_again(self, proposal_id: str) -> None:
        await self.gate.work()

    async def dry_run(self, envelope: Envelope, task_queue: str, within: timedelta) -> Check:
        return await dry_run.of_message(self.gate.service, envelope.raw())

    async def sweep_now(self) -> None:
        await self.gate.advance(timedelta(0))

    async def ping(self) -> None:
        """There is no Temporal to be down."""
