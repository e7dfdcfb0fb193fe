"""A new proposal: validate it, record it once under its key, and then have policy rule on it."""

from dataclasses import dataclass
from datetime import datetime

from signoff import tracing
from signoff.actions.definition import Outage
from signoff.config.live import LiveConfig
from signoff.ledger import needs, rate_limits
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.admission import receive
from signoff.lifecycle.draft import Transition, refused
from signoff.model.bodies import ProposalBody
from signoff.model.envelope import Envelope, unverified
from signoff.model.errors import SignoffError, check_key, invalid
from signoff.model.hooks import Inspection
from signoff.model.masking import Masking
from signoff.model.state import Request, State, proposal_id
from signoff.model.values import canonical, check_size
from signoff.service.arguments import generated_in, masking_for, normalise_alternatives, normalise_args
from signoff.service.core import Service
from signoff.service.evaluate import compare_with_the_shadow, ruling_on
from signoff.service.inspection import inspect, inspect_is_down, unknown_action


@dataclass(frozen=True)
class Arrival:
    signed: Signed
    sent: Request
    # A refusal is raised later, because a repeat is answered even if it would now be invalid.
    normal: Request | SignoffError


def as_sent(envelope: Envelope) -> Request:
    given = {
        name: value for name, value in envelope.content.items() if name not in ("idempotency_key", "trace")
    }
    check_size(given)
    body = ProposalBody.read(given)
    alternatives = [each.model_dump(exclude_none=True) for each in body.alternatives or ()]
    return Request.model_validate(
        body.model_dump() | {"evidence": body.evidence or (), "alternatives": alternatives}
    )


def prepare(live: LiveConfig, signed: Signed) -> Arrival:
    """Validate before `record`, because users' validators must not run while locks are held."""
    envelope = signed.envelope
    key = check_key(envelope.body.get("idempotency_key"))
    if envelope.proposal_id != proposal_id(envelope.deployment, envelope.actor, key):
        raise unverified("its proposal_id does not derive from its deployment, actor and idempotency_key")
    return _validated(live, signed)


def unrecorded(live: LiveConfig, signed: Signed, now: datetime) -> State:
    """For a dry run: the proposal as it would be received."""
    arrival = _validated(live, signed)
    if isinstance(arrival.normal, SignoffError):
        raise arrival.normal
    return as_received(live, arrival, arrival.normal, now)


def _validated(live: LiveConfig, signed: Signed) -> Arrival:
    envelope = signed.envelope
    sent = as_sent(envelope)
    try:
        args = normalise_args(live, sent.action, sent.args)
        alternatives = normalise_alternatives(live, sent)
        _check_on_behalf_of(live, envelope.actor, sent.on_behalf_of)
    except SignoffError as refusal:
        return Arrival(signed, sent, refusal)
    return Arrival(signed, sent, sent.model_copy(update={"args": args, "alternatives": alternatives}))


def _check_on_behalf_of(live: LiveConfig, requester: str, person: str | None) -> None:
    service = live.directory.services.get(requester)
    if person is None and service and service.require_on_behalf_of:
        raise invalid({"on_behalf_of": f"is required: {requester} always acts for a person"})
    if person is not None and person not in live.directory.people:
        raise invalid({"on_behalf_of": "must name a person in the directory"})


def record(live: LiveConfig, writer: Writer, arrival: Arrival) -> Transition:
    envelope, normal = arrival.signed.envelope, arrival.normal
    if known := writer.find(envelope.proposal_id):
        return _answer_a_known_key(writer, known, arrival)
    if isinstance(normal, SignoffError):
        raise normal
    limits = live.limits_of(envelope.actor)
    rate_limits.check_rate_limit(writer, envelope.actor, limits.proposals_per_minute, limits.pending)
    state = as_received(live, arrival, normal, writer.now)
    step = receive(state)
    writer.save(None, step, arrival.signed)
    return step


def as_received(live: LiveConfig, arrival: Arrival, normal: Request, now: datetime) -> State:
    envelope, requests = arrival.signed.envelope, (arrival.sent, normal)
    alternatives = (each.get("args", {}) for one in requests for each in one.alternatives)
    return State(
        id=envelope.proposal_id,
        requester=envelope.actor,
        request=normal,
        generated=generated_in(live, normal.action, arrival.sent.args, normal.args),
        masking=masking_for(live, normal.action, Masking(), arrival.sent.args, normal.args, *alternatives),
        origin=envelope.sender,
        trace=tracing.usable(envelope.body.get("trace")),
        received_at=now,
        expires_at=now + live.policy.longest_wait(normal.action),
    )


def _answer_a_known_key(writer: Writer, known: State, arrival: Arrival) -> Transition:
    if known.erased_at:
        return _after_erasure(writer, known, arrival.signed.envelope)
    origin = writer.origin(known)
    # The requests are also compared before defaults were added, since those may differ each time.
    if _same(arrival.normal, known.request) or (origin and _same(arrival.sent, as_sent(origin))):
        return Transition(known, repeat=True)
    refusal = SignoffError("key_reused", f"This key was used for another request, {known.id}; use a new key.")
    if writer.message_record(known.id, arrival.signed.envelope.sender):  # its message id is taken too
        return Transition(known, refusal=refusal)
    return writer.save_refusal(known, arrival.signed, refusal)


def _after_erasure(writer: Writer, known: State, envelope: Envelope) -> Transition:
    """Refuse a key whose proposal was erased. The envelope isn't stored: it may hold the erased text."""
    origin = writer.origin(known)
    if origin and origin.signature == envelope.signature:
        return Transition(known, repeat=True)
    refusal = SignoffError(
        "key_reused",
        f"This key was used for {known.id}, which ended as {known.status} and has been erased, so the"
        " requests can't be compared. Nothing ran again.",
    )
    writer.note(known, refused(envelope.sender, envelope.kind, refusal))
    return Transition(known, refusal=refusal)


def _same(one: Request | SignoffError, other: Request) -> bool:
    return isinstance(one, Request) and canonical(one.model_dump()) == canonical(other.model_dump())


async def admit(service: Service, state: State) -> State:
    if obstacle := unknown_action(service.live, state):
        return (await service.commit(state.id, m.Hold(state.version, obstacle))).state
    try:
        inspection = await inspect(service.live, state)
    except Outage as outage:
        return (await service.commit(state.id, m.Hold(state.version, inspect_is_down(outage)))).state
    return await service.ledger.write(
        lambda writer: rule_on(service, writer, writer.get(state.id), inspection),
        needs.to_change(state.id) + needs.to_admit(state),
    )


def rule_on(service: Service, writer: Writer, state: State, inspection: Inspection | None) -> State:
    state = service.mark_unknown_if_lost(writer, state)
    step = service.apply(writer, state, ruling_on(service, writer, state, inspection))
    if step.state.ruling and not state.ruling:
        compare_with_the_shadow(service, writer, state, inspection)
    return step.state
