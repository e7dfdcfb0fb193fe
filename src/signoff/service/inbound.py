"""Verify a start or a signal, and count a message once. Revisions and claims may need hooks first."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

import structlog

from signoff import lifecycle
from signoff.actions.definition import Outage
from signoff.ledger import needs
from signoff.ledger.locks import NOTHING, Needs
from signoff.ledger.reader import Reader
from signoff.ledger.signals import Signal
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.revisions import successor
from signoff.model.envelope import TEMPORAL_DOOR, Envelope, unverified, unverified_sender
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import State, Status
from signoff.service import admission, last_check
from signoff.service.core import Service
from signoff.service.envelopes import NEEDS_HOOKS, message_in, permit_request, repeats_revision
from signoff.service.evaluate import ruling_on
from signoff.service.inspection import inspect, not_inspected
from signoff.service.signalling import has_no_workflow_yet

PreparedChange = Callable[[Writer, State], Transition]
log = structlog.get_logger()

_NEVER_LIMITED = ("withdraw", "retract", "claim", "report")
MAX_UNVERIFIED_EVENTS = 20  # for each proposal; anyone who can reach Temporal could otherwise fill the ledger


@dataclass(frozen=True)
class Handled:
    state: State | None
    refusal: SignoffError | None = None
    needs_hooks: bool = False
    is_new: bool = False  # this call has stored the message


@dataclass(frozen=True)
class Inbound:
    service: Service
    proposal_id: str
    raw: bytes

    async def take(self) -> Handled:
        """Deal with the message, unless it needs the action's hooks."""
        return await self._if_counted() or await self._if_verified(self._take)

    async def propose(self) -> Handled:
        """Record a proposal from outside its workflow. Any other kind of message is refused there."""
        return await self._if_verified(self._propose)

    async def take_with_hooks(self) -> Handled:
        return await self._if_verified(lambda signed: count(self.service, signed))

    async def abandon(self) -> Handled:
        """No worker of the action's task queue took the message up in time."""
        return await self._if_verified(
            lambda signed: _once(self.service, signed, _refusing(signed, not_inspected()))
        )

    async def _if_counted(self) -> Handled | None:
        """A door commits most messages before it signals them, so they need only be read back.

        Their signature isn't verified again here. The last check does that.
        """
        try:
            envelope = Envelope.read(self.raw)
        except SignoffError:
            return None
        if envelope.proposal_id != self.proposal_id:
            return None

        def recorded(reader: Reader) -> Handled | None:
            known = reader.message_record(self.proposal_id, envelope.sender)
            if known is None or known.envelope != envelope:
                return None
            return Handled(reader.get(self.proposal_id), known.refusal)

        wanted = needs.message(self.proposal_id, envelope.sender) + needs.to_read(self.proposal_id)
        found = await self.service.ledger.read_by_key(recorded, wanted)
        if found is None or found.state is None:
            return None
        return replace(found, state=await self.service.apply_the_clock(found.state))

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
            return await _once(self.service, signed, None)
        return await count(self.service, signed)

    async def _propose(self, signed: Signed) -> Handled:
        ledger, live, envelope = self.service.ledger, self.service.live, signed.envelope
        if envelope.kind != "propose":
            raise invalid({"kind": "only a proposal can be submitted here; signal its workflow instead"})
        if handled := await self._if_counted():
            return handled
        arrival = await asyncio.to_thread(admission.prepare, live, signed)
        step = await ledger.write(
            lambda writer: admission.record(self.service, writer, arrival), needs.to_change(self.proposal_id)
        )
        if not step.repeat:
            self.service.allowances.note_as_stored(envelope.actor, self.raw, was_refused=bool(step.refusal))
        return Handled(step.state, step.refusal)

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

        return await self.service.ledger.write(note, needs.to_change(self.proposal_id))


async def count(service: Service, signed: Signed, *, at_a_door: bool = False) -> Handled:
    """Doors and workers both count a verified message here. A door then owes its workflow a signal."""
    if signed.envelope.kind not in NEEDS_HOOKS:
        return await _once(service, signed, partial(_apply, service, signed), at_a_door=at_a_door)
    state = await service.get(signed.envelope.proposal_id)
    wanted = needs.to_claim(state) if signed.envelope.kind == "claim" else NOTHING
    try:
        prepared = await _call_the_hooks(service, state, signed)
    except SignoffError as refusal:
        prepared = _refusing(signed, refusal)
    return await _once(service, signed, prepared, wanted, at_a_door=at_a_door)


async def _once(
    service: Service,
    signed: Signed,
    change: PreparedChange | None,
    wanted: Needs = NOTHING,
    *,
    at_a_door: bool = False,
) -> Handled:
    envelope = signed.envelope
    is_at_its_door = at_a_door or envelope.door == TEMPORAL_DOOR

    def run(writer: Writer) -> Handled:
        service.live.require_current()  # again, since the wait for the ledger may have been long
        state = writer.get(envelope.proposal_id)
        record = writer.message_record(state.id, envelope.sender)
        # The API signs each copy of a repeated request anew, under the same id.
        earlier = record.envelope if record and envelope.door == TEMPORAL_DOOR else None
        if earlier and earlier.signature != envelope.signature:
            raise unverified("its actor has used its message_id for another message")
        if record or change is None:
            state = service.apply(writer, state, m.Tick()).state
            return Handled(state, record.refusal if record else None, needs_hooks=record is None)
        step = change(writer, state)
        if is_at_its_door:
            _check_the_allowances(service, envelope, step)  # past one, all this is rolled back
        if at_a_door and step.state.version != state.version and not state.final:
            if step.state.final and has_no_workflow_yet(state, writer.now):
                writer.drop_signals(state.id)
            else:
                writer.signal(Signal.of(envelope))
        return Handled(step.state, step.refusal, is_new=True)

    own = needs.to_change(envelope.proposal_id) + needs.message(envelope.proposal_id, envelope.sender)
    if (handled := await service.ledger.write(run, own + wanted)).is_new and is_at_its_door:
        service.allowances.use(envelope.actor, "messages")
        service.allowances.note_as_stored(envelope.actor, envelope.raw(), was_refused=bool(handled.refusal))
    return handled


def _check_the_allowances(service: Service, envelope: Envelope, step: Transition) -> None:
    """No limit keeps anyone from stopping an effect, or from saying how one went."""
    if step.refusal:
        service.allowances.check(envelope.actor, "refusals")
    elif step.events and (envelope.kind in _NEVER_LIMITED or step.state.status is Status.REJECTED):
        return
    service.allowances.check(envelope.actor, "messages")
    service.allowances.check(envelope.actor, "megabytes")


def _apply(service: Service, signed: Signed, writer: Writer, state: State) -> Transition:
    try:
        message = message_in(service, state, signed.envelope, writer.now)
    except SignoffError as refusal:
        return writer.save_refusal(state, signed, refusal)
    return service.apply(writer, state, message, signed)


def _refusing(signed: Signed, refusal: SignoffError) -> PreparedChange:
    return lambda writer, state: writer.save_refusal(state, signed, refusal)


async def _call_the_hooks(service: Service, state: State, signed: Signed) -> PreparedChange:
    """Call the hooks, unless the message would be refused, and return the change to commit."""
    message = await asyncio.to_thread(message_in, service, state, signed.envelope, service.ledger.now())
    is_repeat = partial(repeats_revision, state=state, message=message, envelope=signed.envelope)
    if state.superseded_by is not None and await service.ledger.read(is_repeat):
        return lambda writer, current: _repeat(writer, current, signed)
    if refusal := lifecycle.step(state, message, service.directory, service.ledger.now()).refusal:
        raise refusal
    if isinstance(message, m.Revise):
        return await _revise(service, state, message, signed)
    prepared = await last_check.prepare(service, state)
    return lambda writer, current: count_claim(service, writer, current, prepared, signed)


def count_claim(
    service: Service, writer: Writer, state: State, prepared: last_check.Prepared, signed: Signed
) -> Transition:
    message = permit_request(service.live, state, signed.envelope)
    return last_check.check_and_claim(
        service, writer, state, prepared, lambda check: replace(message, last_check=check), signed
    )


async def _revise(service: Service, state: State, message: m.Revise, signed: Signed) -> PreparedChange:
    try:
        inspection = await inspect(service, successor(state, message, service.ledger.now()))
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
