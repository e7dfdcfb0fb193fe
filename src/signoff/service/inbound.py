"""Verify a start or a signal, and count it once. Revisions and claims need the action's hooks first."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import structlog

from signoff import lifecycle
from signoff.actions.definition import Outage
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.revisions import successor
from signoff.model.envelope import TEMPORAL_DOOR, Envelope, unverified, unverified_sender
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import State
from signoff.service import admission, last_check
from signoff.service.core import Service
from signoff.service.envelopes import NEEDS_HOOKS, message_in, repeats_revision
from signoff.service.evaluate import ruling_on
from signoff.service.inspection import inspect, not_inspected

PreparedChange = Callable[[Writer, State], Transition]
log = structlog.get_logger()

MAX_UNVERIFIED_EVENTS = 20  # for each proposal; anyone who can reach Temporal could otherwise fill the ledger


@dataclass(frozen=True)
class Handled:
    state: State | None
    refusal: SignoffError | None = None
    needs_hooks: bool = False


@dataclass(frozen=True)
class Inbound:
    service: Service
    proposal_id: str
    raw: bytes

    async def take(self) -> Handled:
        """Deal with the message, unless it needs the action's hooks."""
        return await self._if_verified(self._take)

    async def propose(self) -> Handled:
        """Record a proposal from outside its workflow. Any other kind of message is refused there."""
        return await self._if_verified(self._propose)

    async def take_with_hooks(self) -> Handled:
        return await self._if_verified(self._take_with_hooks)

    async def abandon(self) -> Handled:
        """No worker of the action's task queue took the message up in time."""
        return await self._if_verified(lambda signed: self._refuse(signed, not_inspected()))

    async def _if_verified(self, handle: Callable[[Signed], Awaitable[Handled]]) -> Handled:
        # An old directory might wrongly accept or refuse the message, so the message waits.
        self.service.live.require_current()
        try:
            envelope = Envelope.read(self.raw)
            key = envelope.verify(self.service.live.directory, self.service.deployment, self.proposal_id)
            return await handle(Signed(envelope, key))
        except SignoffError as refusal:
            return await self._ignore(refusal)

    async def _take(self, signed: Signed) -> Handled:
        if signed.envelope.kind == "propose":
            return await self._propose(signed)
        if signed.envelope.kind in NEEDS_HOOKS:
            return await self._once(signed, None)
        return await self._once(signed, lambda writer, state: self._apply(writer, state, signed))

    async def _take_with_hooks(self, signed: Signed) -> Handled:
        try:
            change = await _call_the_hooks(self.service, signed)
        except SignoffError as refusal:
            return await self._refuse(signed, refusal)
        return await self._once(signed, change)

    async def _propose(self, signed: Signed) -> Handled:
        ledger, live, envelope = self.service.ledger, self.service.live, signed.envelope
        if envelope.kind != "propose":
            raise invalid({"kind": "only a proposal can be submitted here; signal its workflow instead"})

        def recorded(reader: Reader) -> State | None:  # the API does that before it starts the workflow
            known = reader.message_record(self.proposal_id, envelope.sender)
            return reader.get(self.proposal_id) if known and known.envelope == envelope else None

        if state := await ledger.read_by_key(recorded):
            # A new proposal needs no transaction here, since its admission comes next.
            is_fresh = state.version == 0 and state.origin == envelope.sender
            return Handled(state) if is_fresh else await self._once(signed, None)
        arrival = await asyncio.to_thread(admission.prepare, live, signed)
        step = await ledger.write(lambda writer: admission.record(live, writer, arrival))
        return Handled(step.state, step.refusal)

    async def _once(self, signed: Signed, change: PreparedChange | None) -> Handled:
        def run(writer: Writer) -> Handled:
            self.service.live.require_current()  # again, since the wait for the ledger may have been long
            state, envelope = writer.get(self.proposal_id), signed.envelope
            record = writer.message_record(state.id, envelope.sender)
            # The API signs each copy of a repeated request anew, under the same id.
            earlier = record.envelope if record and envelope.door == TEMPORAL_DOOR else None
            if earlier and earlier.signature != envelope.signature:
                raise unverified("its actor has used its message_id for another message")
            if record or change is None:
                state = self.service.apply(writer, state, m.Tick()).state
                return Handled(state, record.refusal if record else None, needs_hooks=record is None)
            step = change(writer, state)
            return Handled(step.state, step.refusal)

        return await self.service.ledger.write(run)

    def _apply(self, writer: Writer, state: State, signed: Signed) -> Transition:
        try:
            message = message_in(self.service, state, signed.envelope, writer.now)
        except SignoffError as refusal:
            return writer.save_refusal(state, signed, refusal)
        return self.service.apply(writer, state, message, signed)

    async def _refuse(self, signed: Signed, refusal: SignoffError) -> Handled:
        return await self._once(signed, lambda writer, state: writer.save_refusal(state, signed, refusal))

    async def _ignore(self, refusal: SignoffError) -> Handled:
        log.warning("message.ignored", code=refusal.code, detail=refusal.detail)
        sender = unverified_sender(self.raw)

        def note(writer: Writer) -> Handled:
            state = writer.find(self.proposal_id)
            if state is None:
                return Handled(None, refusal)
            if (
                not writer.message_record(state.id, sender)
                and writer.unverified_count(state.id) < MAX_UNVERIFIED_EVENTS
            ):
                writer.save_ignored(state, sender, refusal)
            return Handled(self.service.apply(writer, state, m.Tick()).state, refusal)

        return await self.service.ledger.write(note)


async def _call_the_hooks(service: Service, signed: Signed) -> PreparedChange:
    """Call the hooks, unless the message would be refused, and return the change to commit."""
    state = await service.get(signed.envelope.proposal_id)
    message = await asyncio.to_thread(message_in, service, state, signed.envelope, service.ledger.now())
    if await service.ledger.read(lambda reader: repeats_revision(reader, state, message, signed.envelope)):
        return lambda writer, current: _repeat(writer, current, signed)
    if refusal := lifecycle.step(state, message, service.directory, service.ledger.now()).refusal:
        raise refusal
    if isinstance(message, m.RequestPermit):
        return await _claim(service, state, message, signed)
    if isinstance(message, m.Revise):
        return await _revise(service, state, message, signed)
    return lambda writer, current: service.apply(writer, current, message, signed)


async def _claim(service: Service, state: State, message: m.RequestPermit, signed: Signed) -> PreparedChange:
    prepared = await last_check.prepare(service, state)
    return lambda writer, current: last_check.check_and_claim(
        service, writer, current, prepared, lambda check: replace(message, last_check=check), signed
    )


async def _revise(service: Service, state: State, message: m.Revise, signed: Signed) -> PreparedChange:
    try:
        inspection = await inspect(service.live, successor(state, message, service.ledger.now()))
    except Outage:
        raise not_inspected() from None

    def revise(writer: Writer, current: State) -> Transition:
        if repeats_revision(writer, current, message, signed.envelope):
            return _repeat(writer, current, signed)
        ruled = ruling_on(service, writer, successor(current, message, writer.now), inspection)
        return service.apply(writer, current, replace(message, admit=ruled), signed)

    return revise


def _repeat(writer: Writer, state: State, signed: Signed) -> Transition:
    step = Transition(state, repeat=True)
    writer.save(state, step, signed)
    return step
