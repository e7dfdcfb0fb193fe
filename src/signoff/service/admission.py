"""A new proposal: validate it, record it once under its key, and then have policy rule on it."""

from dataclasses import dataclass
from datetime import datetime

from signoff import tracing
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
from signoff.service.allowances import MOST_AUDITED_REFUSALS
from signoff.service.arguments import generated_in, masking_for, normalise_alternatives, normalise_args
from signoff.service.core import Service
from signoff.service.evaluate import compare_with_the_shadow, ruling_on
from signoff.service.inspection import NoAnswer, inspect, unknown_action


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
        person = _on_behalf_of(live, envelope.actor, sent.on_behalf_of)
    except SignoffError as refusal:
        return Arrival(signed, sent, refusal)
    return Arrival(
        signed,
        sent,
        sent.model_copy(update={"args": args, "alternatives": alternatives, "on_behalf_of": person}),
    )


def _on_behalf_of(live: LiveConfig, requester: str, person: str | None) -> str | None:
    service = live.directory.services.get(requester)
    if person is None and service and service.require_on_behalf_of:
        raise invalid({"on_behalf_of": f"is required: {requester} always acts for a person"})
    if person is None:
        return None
    if len(found := live.directory.called(person)) > 1:
        raise invalid(
            {"on_behalf_of": f"may mean {' or '.join(sorted(found))}, since a userName was used again"}
        )
    if not found:
        raise invalid({"on_behalf_of": "must name a person in the directory"})
    return found.pop()


def record(service: Service, writer: Writer, arrival: Arrival) -> Transition:
    live, envelope, normal = service.live, arrival.signed.envelope, arrival.normal
    if known := writer.find(envelope.proposal_id):
        return _answer_a_known_key(service, writer, known, arrival)
    if isinstance(normal, SignoffError):
        raise normal
    service.allowances.check(envelope.actor, "megabytes")
    limits = live.limits_of(envelope.actor)
    try:
        rate_limits.check_rate_limit(writer, envelope.actor, limits.proposals_per_minute, limits.pending)
    except SignoffError:
        service.allowances.exceeded["proposals"] += 1
        raise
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
        requester_roles=tuple(sorted(live.directory.roles_of(envelope.actor))),
        on_behalf_of_roles=tuple(sorted(live.directory.roles_of(normal.on_behalf_of or ""))),
        generated=generated_in(live, normal.action, arrival.sent.args, normal.args),
        masking=masking_for(live, normal.action, Masking(), arrival.sent.args, normal.args, *alternatives),
        is_exclusive=normal.action not in live.actions or live.actions[normal.action].options.exclusive,
        origin=envelope.sender,
        trace=tracing.usable(envelope.body.get("trace")),
        received_at=now,
        expires_at=now + live.policy.longest_wait(normal.action),
    )


def _answer_a_known_key(service: Service, writer: Writer, known: State, arrival: Arrival) -> Transition:
    envelope = arrival.signed.envelope
    if _is_a_repeat(known, writer.origin(known), arrival):
        return Transition(known, repeat=True)
    refusal = _key_reused(known)
    if writer.message_record(known.id, envelope.sender):  # its message id is taken too
        return Transition(known, refusal=refusal)
    service.allowances.check(envelope.actor, "refusals")
    if writer.refusal_count(known.id, envelope.actor) >= MOST_AUDITED_REFUSALS:
        return Transition(known, refusal=refusal)
    if known.erased_at:  # the envelope isn't stored: it may hold the erased text
        writer.note(known, refused(envelope.sender, envelope.kind, refusal))
        return Transition(known, refusal=refusal)
    service.allowances.check(envelope.actor, "megabytes")
    return writer.save_refusal(known, arrival.signed, refusal)


def _is_a_repeat(known: State, origin: Envelope | None, arrival: Arrival) -> bool:
    if known.erased_at:
        return origin is not None and origin.signature == arrival.signed.envelope.signature
    # The requests are also compared before defaults were added, since those may differ each time.
    return _same(arrival.normal, known.request) or bool(origin and _same(arrival.sent, as_sent(origin)))


def _key_reused(known: State) -> SignoffError:
    if not known.erased_at:
        return SignoffError(
            "key_reused", f"This key was used for another request, {known.id}; use a new key."
        )
    return SignoffError(
        "key_reused",
        f"This key was used for {known.id}, which ended as {known.status} and has been erased, so the"
        " requests can't be compared. Nothing ran again.",
    )


def _same(one: Request | SignoffError, other: Request) -> bool:
    return isinstance(one, Request) and canonical(one.model_dump()) == canonical(other.model_dump())


async def admit(service: Service, state: State) -> State:
    if obstacle := unknown_action(service.live, state):
        return (await service.commit(state.id, m.Hold(state.version, obstacle))).state
    try:
        inspection = await inspect(service, state)
    except NoAnswer as failure:
        return (await service.commit(state.id, m.Hold(state.version, failure.obstacle))).state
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
