"""Verify a start or a signal, and count it once."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from signoff.activities import errands
from signoff.desk import Desk, intake
from signoff.desk.reading import NEEDS_HOOKS, message_in
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Step
from signoff.model.envelope import TEMPORAL_DOOR, Envelope, stand_in, unverified
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import State

log = structlog.get_logger()

MAX_UNVERIFIED_EVENTS = 20  # for each proposal; anyone who can reach Temporal could otherwise fill the ledger


@dataclass(frozen=True)
class Taken:
    state: State | None
    refusal: SignoffError | None = None
    is_errand: bool = False


@dataclass(frozen=True)
class Inbound:
    desk: Desk
    proposal_id: str
    raw: bytes

    async def take(self) -> Taken:
        """Deal with the message, unless it needs the action's hooks."""
        return await self._if_verified(self._take)

    async def propose(self) -> Taken:
        """From outside the proposal's workflow, where no other message may be counted."""
        return await self._if_verified(self._propose)

    async def run_errand(self) -> Taken:
        return await self._if_verified(self._run_errand)

    async def abandon(self) -> Taken:
        """No worker of the action's task queue came for the errand."""
        return await self._if_verified(lambda signed: self._refuse(signed, errands.not_inspected()))

    async def _if_verified(self, handle: Callable[[Signed], Awaitable[Taken]]) -> Taken:
        self.desk.live.require_current()  # an old directory may neither accept the message nor refuse it
        try:
            envelope = Envelope.read(self.raw)
            key = envelope.verify(self.desk.live.directory, self.desk.deployment, self.proposal_id)
            return await handle(Signed(envelope, key))
        except SignoffError as refusal:
            return await self._ignore(refusal)

    async def _take(self, signed: Signed) -> Taken:
        if signed.envelope.kind == "propose":
            return await self._propose(signed)
        if signed.envelope.kind in NEEDS_HOOKS:
            return await self._once(signed, None)
        return await self._once(signed, lambda writer, state: self._apply(writer, state, signed))

    async def _run_errand(self, signed: Signed) -> Taken:
        try:
            change = await errands.prepare(self.desk, signed)
        except SignoffError as refusal:
            return await self._refuse(signed, refusal)
        return await self._once(signed, change)

    async def _propose(self, signed: Signed) -> Taken:
        ledger, live, envelope = self.desk.ledger, self.desk.live, signed.envelope
        if envelope.kind != "propose":
            raise invalid({"kind": "only a proposal can be submitted here; signal its workflow instead"})

        def recorded(reader: Reader) -> State | None:  # the API does that before it starts the workflow
            known = reader.verdict(self.proposal_id, envelope.sender)
            return reader.get(self.proposal_id) if known and known.envelope == envelope else None

        if state := await ledger.glance(recorded):
            # A fresh one needs no transaction here, since its admission serves the clock.
            is_fresh = state.version == 0 and state.origin == envelope.sender
            return Taken(state) if is_fresh else await self._once(signed, None)
        arrival = await asyncio.to_thread(intake.prepare, live, signed)
        step = await ledger.write(lambda writer: intake.record(live, writer, arrival))
        return Taken(step.state, step.refusal)

    async def _once(self, signed: Signed, change: errands.Change | None) -> Taken:
        def run(writer: Writer) -> Taken:
            self.desk.live.require_current()  # again, since the wait for the ledger may have been long
            state, envelope = writer.get(self.proposal_id), signed.envelope
            verdict = writer.verdict(state.id, envelope.sender)
            # The API signs each copy of a repeated request anew, under the same id.
            earlier = verdict.envelope if verdict and envelope.door == TEMPORAL_DOOR else None
            if earlier and earlier.signature != envelope.signature:
                raise unverified("its actor has used its message_id for another message")
            if verdict or change is None:
                state = self.desk.apply(writer, state, m.Tick()).state
                return Taken(state, verdict.refusal if verdict else None, is_errand=verdict is None)
            step = change(writer, state)
            return Taken(step.state, step.refusal)

        return await self.desk.ledger.write(run)

    def _apply(self, writer: Writer, state: State, signed: Signed) -> Step:
        try:
            message = message_in(self.desk, state, signed.envelope, writer.now)
        except SignoffError as refusal:
            return writer.save_refusal(state, signed, refusal)
        return self.desk.apply(writer, state, message, signed)

    async def _refuse(self, signed: Signed, refusal: SignoffError) -> Taken:
        return await self._once(signed, lambda writer, state: writer.save_refusal(state, signed, refusal))

    async def _ignore(self, refusal: SignoffError) -> Taken:
        log.warning("message.ignored", code=refusal.code, detail=refusal.detail)
        sender = stand_in(self.raw)

        def note(writer: Writer) -> Taken:
            state = writer.find(self.proposal_id)
            if state is None:
                return Taken(None, refusal)
            if (
                not writer.verdict(state.id, sender)
                and writer.unverified_count(state.id) < MAX_UNVERIFIED_EVENTS
            ):
                writer.save_ignored(state, sender, refusal)
            return Taken(self.desk.apply(writer, state, m.Tick()).state, refusal)

        return await self.desk.ledger.write(note)
