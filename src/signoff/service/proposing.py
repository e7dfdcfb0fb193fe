"""A proposal that comes through a door. Unless a hook must see it first, one commit records it, rules on it,
and gives its permit if that is wanted."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic

import structlog

from signoff import tracing
from signoff.ledger import needs
from signoff.ledger.locks import Needs
from signoff.ledger.signals import Signal
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.draft import Transition
from signoff.model import bodies
from signoff.model.errors import SignoffError, check_key
from signoff.model.state import Request, State, Status, proposal_id
from signoff.model.values import Json
from signoff.service import admission, commands, last_check, signatures
from signoff.service.commands import PATIENCE_SECONDS, START_SECONDS, Acknowledgement
from signoff.service.core import Service
from signoff.service.door import Door, unavailable_if_out_of_date
from signoff.service.inbound import count_claim
from signoff.service.inspection import has_hooks


@dataclass(frozen=True)
class _Claim:
    permit: str
    signed: Signed
    flaw: str | None  # in the arguments


@dataclass(frozen=True)
class _Prepared:
    arrival: admission.Arrival
    needs: Needs
    claim: _Claim | None = None


async def propose(door: Door, actor: str, key: str | None, body: Json, trace: Json = None) -> Acknowledgement:
    service, deadline = door.service, monotonic() + PATIENCE_SECONDS
    check_key(key)
    wants_a_permit = bodies.ProposalBodyWithClaim.read(body).claim
    signed = _signed(
        door, actor, key, {name: value for name, value in body.items() if name != "claim"}, trace
    )
    new_id = signed.envelope.proposal_id
    prepared, step = await _record(service, signed, door if wants_a_permit else None)
    if step.attempt and prepared.claim:
        return Acknowledgement(step.state, permit=prepared.claim.permit)
    state = await _once_it_is_judged(service, step, deadline)
    if wants_a_permit and state.status is Status.APPROVED and state.run_by == "requester":
        try:
            return replace(await commands.claim(door, actor, new_id), repeat=step.repeat)
        except SignoffError:  # it may not run now, and its status says why
            state = await service.get(new_id)
    return Acknowledgement(state, state.status is not Status.RECEIVED, step.repeat)


async def submit(door: Door, actor: str, key: Json, body: Json, trace: Json) -> Acknowledgement:
    """For a door that has nobody to answer. It returns as soon as the proposal is durable."""
    bodies.ProposalBody.read(body)
    return await store(door.service, _signed(door, actor, key, body, trace))


async def store(service: Service, signed: Signed) -> Acknowledgement:
    _, step = await _record(service, signed, None)
    return Acknowledgement(step.state, repeat=step.repeat)


def _signed(door: Door, actor: str, key: Json, request: Json, trace: Json) -> Signed:
    new_id = proposal_id(door.service.deployment, actor, check_key(key))
    structlog.contextvars.bind_contextvars(proposal_id=new_id)
    traced = {"trace": context} if (context := tracing.usable(trace)) else {}
    envelope = door.seal("propose", actor, new_id, None, {**request, "idempotency_key": key, **traced})
    return Signed(envelope, door.key.public)


async def _record(service: Service, signed: Signed, claiming: Door | None) -> tuple[_Prepared, Transition]:
    prepared, envelope = await asyncio.to_thread(_prepare, service, signed, claiming), signed.envelope
    with unavailable_if_out_of_date():
        step = await service.ledger.write(lambda writer: _commit(service, writer, prepared), prepared.needs)
    if not step.repeat:
        service.allowances.note_as_stored(envelope.actor, envelope.raw(), was_refused=bool(step.refusal))
    if step.refusal:
        raise step.refusal
    return prepared, step


def _prepare(service: Service, proposal: Signed, door: Door | None) -> _Prepared:
    """All that runs users' validators. `door` is given if a permit is wanted, and signs the claim."""
    live, envelope = service.live, proposal.envelope
    arrival = admission.prepare(live, proposal)
    if not isinstance(arrival.normal, Request):
        return _Prepared(arrival, needs.to_change(envelope.proposal_id))
    state = admission.as_received(live, arrival, arrival.normal, service.ledger.now())
    if has_hooks(live, state):
        return _Prepared(arrival, needs.to_record(state))
    action, to_admit = live.actions.get(state.request.action), needs.to_record(state) + needs.to_admit(state)
    if not (door and action and not action.execute and service.is_checked_for_a_restore):
        return _Prepared(arrival, to_admit)
    permit, body, _ = commands.new_permit(door, state)
    signed = Signed(door.seal("claim", envelope.actor, state.id, None, body), door.key.public)
    flaw = signatures.flaw_in_the_arguments(live, arrival.sent.args, state.request)
    return _Prepared(arrival, to_admit + needs.to_claim(state), _Claim(permit, signed, flaw))


def _commit(service: Service, writer: Writer, prepared: _Prepared) -> Transition:
    step = admission.record(service, writer, prepared.arrival)
    if step.refusal or step.repeat:
        return step
    state, claim = step.state, prepared.claim
    if not has_hooks(service.live, state):
        state = admission.rule_on(service, writer, state, None)
    if claim and state.status is Status.APPROVED:
        found = last_check.in_the_ledger(writer, state)
        if not found.obstacle:
            step = count_claim(service, writer, state, replace(found, flaw=claim.flaw), claim.signed)
            if step.attempt:  # a quick report drops this signal, and there is then never a workflow
                writer.signal(Signal.of(claim.signed.envelope), at_once=False)
                return step
            state = step.state
    writer.signal(Signal.of(prepared.arrival.signed.envelope))
    return Transition(state)


async def _once_it_is_judged(service: Service, step: Transition, deadline: float) -> State:
    """The proposal once policy has spoken, or once it is held or time is up."""
    new_id = step.state.id
    if step.state.status is not Status.RECEIVED:
        await service.signals.wait(START_SECONDS, new_id)
        return await service.get(new_id) if service.workflows.works_at_once else step.state
    if step.repeat:
        with suppress(SignoffError):  # the sweep does the same
            await service.workflows.start(new_id)
    return await service.ledger.watch(
        new_id, lambda reader: reader.get(new_id), _is_judged_or_held, deadline - monotonic()
    )


def _is_judged_or_held(state: State) -> bool:
    return state.status is not Status.RECEIVED or state.held is not None
