"""What someone can do through a door. Each command refuses what is plainly invalid, or signs and signals.

None changes a proposal's status: a worker does that, when it counts the signed message.
"""

import asyncio
import secrets
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from operator import itemgetter
from time import monotonic

import structlog

from signoff import lifecycle, tracing
from signoff.ledger.reader import MessageRecord, Reader
from signoff.ledger.writer import Signed
from signoff.lifecycle.decisions import check_separation
from signoff.lifecycle.draft import refused
from signoff.model import bodies, views
from signoff.model.envelope import CHECK, Envelope, MessageKind, unverified_sender
from signoff.model.errors import SignoffError, check_key, invalid
from signoff.model.state import Sender, State, Status, proposal_id
from signoff.model.values import Json, fingerprint
from signoff.policy.readers import may_read
from signoff.service import admission
from signoff.service.door import Door, not_trusted
from signoff.service.envelopes import RETRACTIONS, VOTING, message_in, repeats_revision

log = structlog.get_logger()

PATIENCE_SECONDS = 4  # for a worker's answer; under the 5 s at which many HTTP clients give up
_CLAIM_VALID_SECONDS = 10
_CHECK_WITHIN = timedelta(seconds=30)

_BODIES: dict[MessageKind, type[bodies.Body]] = {
    "decide": bodies.DecisionBody,
    "answer": bodies.AnswerBody,
    "revise": bodies.RevisionBody,
    "withdraw": bodies.WithdrawalBody,
    "retract": bodies.WithdrawalBody,
    "feedback": bodies.FeedbackBody,
    "settle": bodies.SettlementBody,
    "report": bodies.ReportBody,
    "claim": bodies.ClaimBody,
}


@dataclass(frozen=True)
class Acknowledgement:
    state: State
    counted: bool = True
    repeat: bool = False


async def propose(door: Door, actor: str, key: str | None, body: Json, trace: Json = None) -> Acknowledgement:
    service, deadline = door.service, monotonic() + PATIENCE_SECONDS
    new_id = proposal_id(service.deployment, actor, check_key(key))
    structlog.contextvars.bind_contextvars(proposal_id=new_id)
    bodies.ProposalBody.read(body)
    traced = {"trace": context} if (context := tracing.usable(trace)) else {}
    envelope = door.seal("propose", actor, new_id, None, {**body, "idempotency_key": key, **traced})
    arrival = await asyncio.to_thread(admission.prepare, service.live, Signed(envelope, door.key.public))
    step = await service.ledger.write(lambda writer: admission.record(service.live, writer, arrival))
    if step.refusal:
        raise step.refusal
    state = step.state
    if state.status is Status.RECEIVED:
        state = await _start_and_watch(door, envelope, step.repeat, deadline - monotonic()) or state
    return Acknowledgement(state, state.status is not Status.RECEIVED, step.repeat)


async def dry_run(door: Door, actor: str, body: Json) -> views.Check:
    """Ask a worker what would become of a proposal. Only workers have the hooks' credentials."""
    live = door.service.live
    bodies.ProposalBody.read(body)
    envelope = door.seal("check", actor, CHECK, None, body)
    state = await asyncio.to_thread(admission.unrecorded, live, Signed(envelope, door.key.public), door.now())
    return await door.service.workflows.dry_run(envelope, live.queue_for(state), _CHECK_WITHIN)


async def send(
    door: Door,
    kind: MessageKind,
    actor: str,
    proposal_id: str,
    body: Json,
    patience_seconds: float = PATIENCE_SECONDS,
) -> Acknowledgement:
    service, deadline = door.service, monotonic() + patience_seconds
    state = await service.get(proposal_id)
    try:
        envelope = await _seal_if_acceptable(door, kind, actor, state, body)
    except SignoffError as refusal:
        await audit_refusal(door, kind, actor, proposal_id, refusal)
        if may_read(state, actor, service.directory) or refusal.errors:
            raise state.masking.error(refusal) from None
        raise SignoffError(refusal.code, f"{actor} may not {kind} this proposal.") from None
    if envelope is None:
        return Acknowledgement(state, repeat=True)
    own, ignored = envelope.sender, unverified_sender(envelope.raw())

    def its_fate(reader: Reader) -> tuple[MessageRecord | None, State]:
        record = reader.message_record(proposal_id, own) or reader.message_record(proposal_id, ignored)
        return record, reader.get(proposal_id)

    signal = partial(service.workflows.signal, envelope)
    record, state = await service.ledger.watch(
        proposal_id, its_fate, itemgetter(0), deadline - monotonic(), signal
    )
    if record and record.refusal:
        raise state.masking.error(record.refusal) if record.envelope else not_trusted()
    return Acknowledgement(state, counted=record is not None)


async def claim(door: Door, actor: str, proposal_id: str) -> views.Permit:
    """The permit is made here and stored nowhere, so only the one reply can carry it."""
    permit = secrets.token_urlsafe(24)
    action = door.service.live.actions.get((await door.service.get(proposal_id)).request.action)
    seconds = _CLAIM_VALID_SECONDS + (
        min(action.timeout.total_seconds(), 15) if action and action.inspect else 0
    )
    valid_until = door.service.ledger.now() + timedelta(seconds=seconds)
    body = {"permit_hash": fingerprint(permit), "valid_until": valid_until.isoformat()}
    answer = await send(door, "claim", actor, proposal_id, body, seconds + 1)
    claim = answer.state.claim
    if claim is None or claim.permit != body["permit_hash"]:
        raise SignoffError("unavailable", "No worker counted the claim in time; claim again.")
    return views.Permit(permit=permit, report_by=claim.report_by, **answer.state.call().model_dump())


async def set_pause(door: Door, actor: str, pause: bodies.PauseBody, *, paused: bool) -> None:
    live, by = door.service.live, door.sender(actor, "pause", paused, pause.action, pause.requester)
    if not live.directory.is_operator(actor):
        raise await door.refuse(
            actor, "pause" if paused else "resume", "Only an operator may pause or resume."
        )
    action, requester = pause.action, pause.requester
    if not paused:
        return await door.write_once(by, lambda writer: writer.resume(action, requester, by))
    if action is not None:  # a misspelt pause would hold nothing, and look as if it did
        live.action(action)
    if requester is not None and requester not in live.directory:
        raise invalid({"requester": "must name a person or a service in the directory"})
    return await door.write_once(by, lambda writer: writer.pause(action, requester, pause.reason, by))


async def audit_refusal(
    door: Door, kind: MessageKind, actor: str, proposal_id: str, refusal: SignoffError
) -> None:
    event = refused(Sender(actor=actor, door=door.name), kind, refusal)
    await door.service.ledger.write(lambda writer: writer.note(writer.get(proposal_id), event))


async def _seal_if_acceptable(
    door: Door, kind: MessageKind, actor: str, state: State, body: Json
) -> Envelope | None:
    """Try the message on the lifecycle, storing nothing. None if the sender has said this already."""
    if kind in ("decide", "answer", "settle"):
        check_separation(state, door.service.live.directory, actor, kind)
        await door.service.refresh()  # another replica may just have made or unmade a delegate
    content = _BODIES[kind].read(body).model_dump()
    digest = content.pop("digest", None)
    # A question never changes, so an answer needn't name its digest.
    if kind == "answer" and digest is None:
        digest = state.digest
    message_id = None
    if kind in VOTING:  # only these can be undone, so only their copies could count again
        sender = door.sender(actor, kind, digest, content)
        message_id, content[RETRACTIONS] = sender.message_id, state.retracted.count(actor)
        if message_id and await _was_counted(door, state, sender):
            return None
    envelope, now = (
        door.seal(kind, actor, state.id, digest, content, message_id),
        door.service.ledger.now(),
    )
    reading = partial(message_in, door.service, state, envelope, now)
    # A revision runs users' validators, which may be slow.
    message = await asyncio.to_thread(reading) if kind == "revise" else reading()
    if state.superseded_by:
        is_repeat = await door.service.ledger.read(lambda r: repeats_revision(r, state, message, envelope))
        if is_repeat:
            return None
    trial = lifecycle.step(state, message, door.service.directory, now)
    if trial.refusal:
        raise trial.refusal
    return None if trial.repeat else envelope


async def _was_counted(door: Door, state: State, sender: Sender) -> bool:
    record = await door.service.ledger.read_by_key(lambda reader: reader.message_record(state.id, sender))
    if record and record.refusal:
        raise record.refusal
    return record is not None


async def _start_and_watch(door: Door, envelope: Envelope, repeat: bool, seconds: float) -> State | None:
    """The proposal once policy has spoken, or once it is held or time is up."""
    workflows, new_id = door.service.workflows, envelope.proposal_id
    watch = partial(door.service.ledger.watch, new_id, lambda reader: reader.get(new_id), _is_judged_or_held)
    try:
        if not repeat:
            return await watch(seconds, after=partial(workflows.start_or_signal, envelope))
        deadline = monotonic() + seconds
        await workflows.start(new_id)
        return await watch(deadline - monotonic())
    except SignoffError:
        log.warning("workflow.not_started", cause="Temporal did not answer; the sweep will start it")
        return None


def _is_judged_or_held(state: State) -> bool:
    return state.status is not Status.RECEIVED or state.held is not None
