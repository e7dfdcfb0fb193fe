"""Trace a stored proposal and its votes back to signed messages, for the last check.

A plan's step, or a chosen option, has the signatures of its parent.
"""

from collections.abc import Iterator
from datetime import datetime

from signoff.config.live import LiveConfig
from signoff.ledger import grants
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle.admission import request_at
from signoff.lifecycle.grants import givers
from signoff.lifecycle.questions import options
from signoff.model.directory import Directory
from signoff.model.durations import parse_duration
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.kinds import CALLS_UNDER, PROCEED
from signoff.model.passkeys import PasskeyProof
from signoff.model.state import (
    CountedVote,
    Request,
    State,
    child_id,
    successor_id,
)
from signoff.model.values import Json, JsonObject, canonical
from signoff.service.admission import as_sent
from signoff.service.arguments import normalise_args
from signoff.service.core import Service
from signoff.service.evaluate import judge
from signoff.service.passkeys import proof_that_holds


def signers(service: Service, reader: Reader, state: State) -> frozenset[str]:
    """The approvers whose signatures hold."""
    voted_on = reader.get(state.plan_id) if state.covered and state.plan_id else state

    def approves(vote: CountedVote) -> bool:
        if vote.option == PROCEED:
            return _is_signed_as(service, reader, voted_on, vote, "answer", option=PROCEED)
        return _is_signed_as(service, reader, voted_on, vote, "decide", decision="approve")

    return frozenset(vote.sender.actor for vote in state.votes if approves(vote))


def with_passkeys(service: Service, reader: Reader, state: State) -> frozenset[str]:
    """The approvers whose own device has signed."""
    voted_on = reader.get(state.plan_id) if state.covered and state.plan_id else state
    signed = (
        vote
        for vote in state.votes
        if _is_signed_as(service, reader, voted_on, vote, "decide", decision="approve")
    )
    return frozenset(vote.sender.actor for vote in signed if _passkey_of(service, reader, voted_on, vote))


def _passkey_of(service: Service, reader: Reader, state: State, vote: CountedVote) -> PasskeyProof | None:
    record = reader.message_record(state.id, vote.sender)
    return proof_that_holds(service.live, reader, record.envelope) if record and record.envelope else None


def grant_holds(service: Service, writer: Writer, state: State, directory: Directory) -> bool:
    """It goes by the signed approvals, and by what the present policy makes of both proposals."""
    terms, scope = state.ruling and state.ruling.grant, state.grant_scope
    if not (state.granted_on and terms and scope):
        return False
    origin = writer.get(state.granted_on)
    as_judged_now = origin.model_copy(update={"ruling": judge(service, writer, origin, origin.inspection)})
    if origin.digest != origin.compute_digest() or as_judged_now.grant_scope != scope:
        return False

    def as_signed(vote: CountedVote) -> Iterator[CountedVote]:
        record = writer.message_record(origin.id, vote.sender)
        envelope, is_signed = (
            record and record.envelope,
            _is_signed_as(service, writer, origin, vote, "decide", decision="approve"),
        )
        if is_signed and envelope and (length := envelope.body.get("grant_for")):
            at = min(vote.at, datetime.fromisoformat(envelope.issued_at))
            if state.ruling and state.ruling.passkey:
                if (proof := _passkey_of(service, writer, origin, vote)) is None:
                    return
                at = min(at, datetime.fromisoformat(proof.assertion.at))
            yield vote.model_copy(update={"at": at, "grant_for": min(parse_duration(length), terms.at_most)})

    votes = [signed for vote in origin.votes for signed in as_signed(vote)]
    is_running = any(row.proposal_id == origin.id for row in grants.running_for(writer, scope))
    return is_running and bool(givers(origin, state, votes, directory, writer.now))


def flaw_in_the_request(service: Service, reader: Reader, state: State) -> str | None:
    if state.requester not in service.live.directory:
        return "its requester is no longer in the directory"
    if service.live.latest_settings.scim:  # they may be back under a new name, which would not be barred
        for name in filter(None, (state.request.on_behalf_of, *state.editors)):
            if name not in service.live.directory:
                return f"{name}, who may not approve it, is no longer in the directory"
    if state.parent:
        parent = reader.get(state.parent.id)
        return flaw_in_the_request(service, reader, parent) or _flaw_as_a_child(
            service, reader, parent, state, state.parent.index
        )
    origin = reader.origin(state)
    if origin is None or not _verifies(service, origin, state.supersedes or state.id):
        return "the signature on its request no longer holds"
    if state.supersedes:
        fits = origin.kind == "revise" and state.id == successor_id(state.supersedes)
        is_named = origin.actor in (state.requester, *state.revisers)
        fits = fits and (is_named or _is_unchanged(reader.get(state.supersedes), state, origin))
    else:
        fits = origin.kind == "propose" and origin.actor == state.requester
        sent, normalised = as_sent(origin), {"args", "alternatives", "on_behalf_of"}
        fits = fits and sent.model_dump(exclude=normalised) == state.request.model_dump(exclude=normalised)
        fits = fits and _is_a_name_of(sent.on_behalf_of, state.request.on_behalf_of, service.live.directory)
    return None if fits else "it is not the request that was signed"


def _is_a_name_of(sent: str | None, name: str | None, directory: Directory) -> bool:
    user_names = getattr(directory.people.get(name or ""), "user_names", ())
    return sent == name or (sent is not None and sent.casefold() in map(str.casefold, user_names))


def _is_unchanged(old: State, new: State, revision: Envelope) -> bool:
    """Whoever proposes the same arguments again is no editor."""
    return revision.digest == old.compute_digest() and canonical(old.request.args) == canonical(
        new.request.args
    )


def flaw_in_the_arguments(live: LiveConfig, sent: JsonObject, request: Request) -> str | None:
    try:
        normal = normalise_args(live, request.action, sent)
        again = normalise_args(live, request.action, request.args)
    except SignoffError as error:
        return f"it is no longer valid: {error.detail}"
    if not _agree(sent, normal, request.args):
        return "its arguments are not those that were signed"
    if canonical(again) != canonical(request.args):
        return "its action's schema has changed, and would add to or alter the arguments that were shown"
    return None


def _flaw_as_a_child(service: Service, reader: Reader, parent: State, state: State, index: int) -> str | None:
    is_its_own = state.id in (child_id(parent.id, number) for number in range(len(parent.children)))
    inherited = (state.requester, state.request, state.editors) == (
        parent.requester,
        request_at(parent, index),
        parent.editors,
    )
    if not (is_its_own and inherited and parent.digest == parent.compute_digest()):
        return f"it is not what its {parent.kind} asked for"
    if parent.kind == "plan":
        if done := reader.earlier_success(parent, state):
            return f"the step's earlier try, {done.id}, took effect after all"
        return None if parent.steps[index].proposal_id == state.id else "it is not its plan's present step"
    option = options(parent)[index]["id"]
    chosen = any(
        _is_signed_as(service, reader, parent, vote, "answer", option=option) for vote in parent.votes
    )
    return None if chosen else "the signature on the answer that chose it no longer holds"


def signed_args(reader: Reader, state: State) -> JsonObject:
    if state.parent:
        parent = reader.get(state.parent.id)
        calls = _signed_calls(reader, parent)
        call = calls[state.parent.index] if state.parent.index < len(calls) else None
        named = isinstance(call, dict) and call.get("action", call.get("tool")) == state.request.action
        return dict(call["args"]) if call and named else {}
    origin = reader.origin(state)
    return state.masking.unmasked(origin.body.get("args", {}) if origin else {}, state.request.args)


def _signed_calls(reader: Reader, parent: State) -> list[Json]:
    """In the order of `options`, or of the steps."""
    if parent.kind != "action":
        return list(signed_args(reader, parent).get(CALLS_UNDER[parent.request.action], []))
    while parent.supersedes:  # a revision inherits them
        parent = reader.get(parent.supersedes)
    origin = reader.origin(parent)
    alternatives = as_sent(origin).alternatives if origin else ()
    return [None, *({"action": parent.request.action, "args": {}} | each for each in alternatives)]


def _verifies(service: Service, envelope: Envelope, proposal_id: str) -> bool:
    try:
        envelope.verify(service.live.directory, service.deployment, proposal_id, recorded=True)
    except SignoffError:
        return False
    return True


def _is_signed_as(
    service: Service, reader: Reader, state: State, vote: CountedVote, kind: str, **body: str
) -> bool:
    record = reader.message_record(state.id, vote.sender)
    if record is None or (envelope := record.envelope) is None:
        return False
    fits = (envelope.kind, envelope.actor, envelope.digest) == (kind, vote.sender.actor, state.digest)
    return fits and body.items() <= envelope.body.items() and _verifies(service, envelope, state.id)


def _agree(sent: Json, one: Json, other: Json) -> bool:
    """Equal in all that was sent. The rest are defaults, which may be made anew each time."""
    if all(isinstance(value, dict) for value in (sent, one, other)):
        return all(_agree(item, one.get(name), other.get(name)) for name, item in sent.items())
    if all(isinstance(value, list) for value in (sent, one, other)) and len(sent) == len(one) == len(other):
        return all(map(_agree, sent, one, other))
    return canonical(one) == canonical(other)
