"""Trace a proposal and its votes back to signed messages. A child's are those of its parent."""

from signoff.config.arguments import normalise_args
from signoff.desk import Desk
from signoff.desk.intake import as_sent
from signoff.ledger.reader import Reader
from signoff.lifecycle.admission import request_at
from signoff.lifecycle.questions import options
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.kinds import CALLS_UNDER, PROCEED
from signoff.model.state import State, Vote, child_id, successor_id
from signoff.model.values import Json, JsonObject, canonical


def signers(desk: Desk, reader: Reader, state: State) -> frozenset[str]:
    """The approvers whose signatures hold."""
    voted_on = reader.get(state.plan_id) if state.covered and state.plan_id else state

    def approves(vote: Vote) -> bool:
        if vote.option == PROCEED:
            return _says(desk, reader, voted_on, vote, "answer", option=PROCEED)
        return _says(desk, reader, voted_on, vote, "decide", decision="approve")

    return frozenset(vote.sender.actor for vote in state.votes if approves(vote))


def unsigned(desk: Desk, reader: Reader, state: State) -> str | None:
    if state.requester not in desk.live.directory:
        return "its requester is no longer in the directory"
    if state.parent:
        parent = reader.get(state.parent.id)
        return unsigned(desk, reader, parent) or _not_its_child(
            desk, reader, parent, state, state.parent.index
        )
    origin = reader.origin(state)
    if origin is None or not _verifies(desk, origin, state.supersedes or state.id):
        return "the signature on its request no longer holds"
    if state.supersedes:
        fits = origin.kind == "revise" and state.id == successor_id(state.supersedes)
        fits = fits and origin.actor in (state.requester, *state.revisers)
    else:
        fits = origin.kind == "propose" and origin.actor == state.requester
        normalised = {"args", "alternatives"}
        fits = fits and as_sent(origin).model_dump(exclude=normalised) == state.request.model_dump(
            exclude=normalised
        )
    return None if fits else "it is not the request that was signed"


def altered(desk: Desk, reader: Reader, state: State) -> str | None:
    sent = _signed_args(reader, state)
    try:
        normal = normalise_args(desk.live, state.request.action, sent)
        again = normalise_args(desk.live, state.request.action, state.request.args)
    except SignoffError as error:
        return f"it is no longer valid: {error.detail}"
    if not _agree(sent, normal, state.request.args):
        return "its arguments are not those that were signed"
    if canonical(again) != canonical(state.request.args):
        return "its action's schema has changed, and would add to or alter the arguments that were shown"
    return None


def _not_its_child(desk: Desk, reader: Reader, parent: State, state: State, index: int) -> str | None:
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
    chosen = any(_says(desk, reader, parent, vote, "answer", option=option) for vote in parent.votes)
    return None if chosen else "the signature on the answer that chose it no longer holds"


def _signed_args(reader: Reader, state: State) -> JsonObject:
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
        return list(_signed_args(reader, parent).get(CALLS_UNDER[parent.request.action], []))
    while parent.supersedes:  # a revision inherits them
        parent = reader.get(parent.supersedes)
    origin = reader.origin(parent)
    alternatives = as_sent(origin).alternatives if origin else ()
    return [None, *({"action": parent.request.action, "args": {}} | each for each in alternatives)]


def _verifies(desk: Desk, envelope: Envelope, proposal_id: str) -> bool:
    try:
        envelope.verify(desk.live.directory, desk.deployment, proposal_id, recorded=True)
    except SignoffError:
        return False
    return True


def _says(desk: Desk, reader: Reader, state: State, vote: Vote, kind: str, **body: str) -> bool:
    verdict = reader.verdict(state.id, vote.sender)
    if verdict is None or (envelope := verdict.envelope) is None:
        return False
    fits = (envelope.kind, envelope.actor, envelope.digest) == (kind, vote.sender.actor, state.digest)
    return fits and body.items() <= envelope.body.items() and _verifies(desk, envelope, state.id)


def _agree(sent: Json, one: Json, other: Json) -> bool:
    """Equal in all that was sent. The rest are defaults, which may be made anew each time."""
    if all(isinstance(value, dict) for value in (sent, one, other)):
        return all(_agree(item, one.get(name), other.get(name)) for name, item in sent.items())
    if all(isinstance(value, list) for value in (sent, one, other)) and len(sent) == len(one) == len(other):
        return all(map(_agree, sent, one, other))
    return canonical(one) == canonical(other)
