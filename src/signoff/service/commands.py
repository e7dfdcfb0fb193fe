"""What someone can do through a door, other than propose.

Each command refuses what is plainly invalid, and signs the rest. It commits a message itself, unless that
needs the action's hooks: only workers have their credentials.
"""

import asyncio
import secrets
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from operator import itemgetter
from time import monotonic

from signoff import lifecycle
from signoff.ledger import needs
from signoff.ledger.reader import MessageRecord, Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.decisions import check_separation
from signoff.lifecycle.draft import refused
from signoff.model import bodies, views
from signoff.model.envelope import CHECK, Envelope, MessageKind, unverified_sender
from signoff.model.errors import SignoffError, invalid, not_found
from signoff.model.state import Sender, State, Status
from signoff.model.values import Json, JsonObject, fingerprint
from signoff.policy.readers import may_read
from signoff.service import admission, last_check
from signoff.service.allowances import MOST_AUDITED_REFUSALS
from signoff.service.core import Service
from signoff.service.door import Door, not_trusted, unavailable_if_out_of_date
from signoff.service.envelopes import NEEDS_HOOKS, RETRACTIONS, VOTING, message_in, repeats_revision
from signoff.service.inbound import count
from signoff.service.inspection import has_hooks
from signoff.service.passkeys import INBOX_DOOR

PATIENCE_SECONDS = 4  # for a worker's answer; under the 5 s at which many HTTP clients give up
START_SECONDS = 1  # for a new proposal's workflow to exist, since the caller may go to it next
_CLAIM_VALID_SECONDS = 10
_CHECK_WITHIN = timedelta(seconds=30)

_BODIES: dict[MessageKind, type[bodies.Body]] = {
    "decide": bodies.DecisionBody,
    "answer": bodies.AnswerBody,
    "revise": bodies.RevisionBody,
    "withdraw": bodies.WithdrawalBody,
    "retract": bodies.WithdrawalBody,
    "comment": bodies.CommentBody,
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
    permit: str | None = None  # it is stored nowhere, so only the one reply can carry it


async def dry_run(door: Door, actor: str, body: Json) -> views.Check:
    """Ask a worker what would become of a proposal. Only workers have the hooks' credentials."""
    live = door.service.live
    door.service.allowances.take(actor, "checks")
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
    # Only these can be undone or said twice, so only their copies could count again.
    sender = door.sender(actor, kind, body) if kind in (*VOTING, "comment") else Sender(actor=actor)
    state, earlier = await _as_it_stands(service, proposal_id, sender)
    try:
        envelope = await _seal_if_acceptable(door, kind, sender, state, body, earlier)
    except SignoffError as refusal:
        await audit_refusal(door, kind, actor, proposal_id, refusal)
        if refusal.code == "passkey_required" and door.name != INBOX_DOOR:
            link = f"{service.live.settings.public_url or ''}/proposals/{proposal_id}"
            raise SignoffError(refusal.code, f"{refusal.detail} The card is at {link}") from None
        if may_read(state, actor, service.directory) or refusal.errors:
            raise state.masking.error(refusal) from None
        raise SignoffError(refusal.code, f"{actor} may not {kind} this proposal.") from None
    if envelope is None:
        return Acknowledgement(state, repeat=True)
    if _needs_a_worker(service, kind, state):
        _count_against_the_allowances(service, envelope, state)
    return await deliver(service, Signed(envelope, door.key.public), state, deadline - monotonic())


async def deliver(service: Service, signed: Signed, state: State, seconds: float) -> Acknowledgement:
    """Count a verified message, or else wait so long for a worker to."""
    if _needs_a_worker(service, signed.envelope.kind, state):
        return await _through_a_worker(service, signed.envelope, seconds)
    with unavailable_if_out_of_date():
        handled = await count(service, signed, at_a_door=True)
    state = handled.state or state
    if handled.refusal:
        raise state.masking.error(handled.refusal)
    if state.superseded_by:
        await service.signals.wait(START_SECONDS, state.superseded_by)
    return Acknowledgement(await service.get(state.id) if service.workflows.works_at_once else state)


def _needs_a_worker(service: Service, kind: MessageKind, state: State) -> bool:
    if kind == "claim" and not service.is_checked_for_a_restore:
        return True
    return kind in NEEDS_HOOKS and has_hooks(service.live, state)


def _count_against_the_allowances(service: Service, envelope: Envelope, state: State) -> None:
    """Before it burdens Temporal and the hook. A worker never refuses what a door may have acknowledged."""
    allowances, actor = service.allowances, envelope.actor
    if envelope.kind == "revise" or state.held_for in ("inspect_down", "action_busy"):
        allowances.check(actor, "refusals")
    if envelope.kind == "revise":
        allowances.check(actor, "megabytes")
        allowances.take(actor, "messages")
        allowances.note_as_stored(actor, envelope.raw(), was_refused=False)


async def _through_a_worker(service: Service, envelope: Envelope, seconds: float) -> Acknowledgement:
    proposal_id, own, ignored = envelope.proposal_id, envelope.sender, unverified_sender(envelope.raw())

    def its_fate(reader: Reader) -> tuple[MessageRecord | None, State]:
        record = reader.message_record(proposal_id, own) or reader.message_record(proposal_id, ignored)
        return record, reader.get(proposal_id)

    signal = partial(service.workflows.signal, envelope)
    record, state = await service.ledger.watch(proposal_id, its_fate, itemgetter(0), seconds, signal)
    if record and record.refusal:
        service.allowances.use(envelope.actor, "refusals")
        raise state.masking.error(record.refusal) if record.envelope else not_trusted()
    return Acknowledgement(state, counted=record is not None)


def new_permit(door: Door, state: State) -> tuple[str, JsonObject, float]:
    """A permit, the body of the claim for it, and for how many seconds that claim holds."""
    permit, action = secrets.token_urlsafe(24), door.live.actions.get(state.request.action)
    inspecting = min(action.timeout.total_seconds(), 15) if action and action.inspect else 0
    seconds = _CLAIM_VALID_SECONDS + inspecting
    valid_until = door.now() + timedelta(seconds=seconds)
    return permit, {"permit_hash": fingerprint(permit), "valid_until": valid_until.isoformat()}, seconds


async def claim(door: Door, actor: str, proposal_id: str) -> Acknowledgement:
    state = await door.service.get(proposal_id)
    if state.held and state.status is Status.APPROVED and actor == state.requester:
        await _refuse_if_still_held(door, state)
    permit, body, seconds = new_permit(door, state)
    state = (await send(door, "claim", actor, proposal_id, body, seconds + 1)).state
    if state.claim is None or state.claim.permit != body["permit_hash"]:
        raise SignoffError("unavailable", "No worker counted the claim in time; claim again.")
    return Acknowledgement(state, permit=permit)


async def _refuse_if_still_held(door: Door, state: State) -> None:
    """Its requester keeps asking. While nothing has changed, that costs one read and is not audited."""
    found = await door.service.ledger.read_by_key(
        lambda reader: last_check.in_the_ledger(reader, state), needs.to_prepare_a_claim(state)
    )
    if (
        found.obstacle
        and found.obstacle.why == state.held
        and state.run_by == "requester"
        and door.now() < state.expires_at
    ):
        raise state.masking.error(SignoffError("held", state.explanation))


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
    """Raises `rate_limited` instead if the sender has had too many."""
    event = refused(Sender(actor=actor, door=door.name), kind, refusal)

    def note(writer: Writer) -> None:
        state = writer.get(proposal_id)
        if writer.refusal_count(proposal_id, actor) < MOST_AUDITED_REFUSALS:
            writer.note(state, event)

    door.service.allowances.take(actor, "refusals")
    await door.service.ledger.write(note, needs.to_change(proposal_id))


async def _as_it_stands(
    service: Service, proposal_id: str, sender: Sender
) -> tuple[State, MessageRecord | None]:
    """The proposal, and what became of an earlier copy of the message."""

    def read(reader: Reader) -> tuple[State, MessageRecord | None]:
        # Another replica may just have made or unmade a delegate.
        service.availability.absences(reader, service.ledger.now())
        state = reader.get(proposal_id)
        return state, reader.message_record(proposal_id, sender) if sender.message_id else None

    if not proposal_id.isprintable():
        raise not_found()
    return await service.ledger.read_by_key(read, needs.to_try_a_message(proposal_id, sender))


async def _seal_if_acceptable(
    door: Door, kind: MessageKind, sender: Sender, state: State, body: Json, earlier: MessageRecord | None
) -> Envelope | None:
    """Try the message on the lifecycle, storing nothing. None if the sender has said this already."""
    actor = sender.actor
    if kind in ("decide", "answer", "settle"):
        check_separation(state, door.service.live.directory, actor, kind)
    model = bodies.InboxDecisionBody if (kind, door.name) == ("decide", INBOX_DOOR) else _BODIES[kind]
    content = model.read(body).model_dump()
    digest = content.pop("digest", None)
    # A question never changes, so an answer needn't name its digest.
    if kind == "answer" and digest is None:
        digest = state.digest
    if kind in VOTING:
        content[RETRACTIONS] = state.retracted.count(actor)
    if earlier and earlier.refusal:
        raise earlier.refusal
    if earlier:
        return None
    envelope, now = door.seal(kind, actor, state.id, digest, content, sender.message_id), door.now()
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
