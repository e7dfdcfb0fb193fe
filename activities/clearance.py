"""Gather what the last check needs, trusting neither the workflow nor the stored status.

Preconditions must be read while no other effect touches the resource. Rather than lock it across a network
call, a claim notes the resource's turn before `inspect`, and goes through only if the turn is still the same.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from signoff.actions.definition import Outage
from signoff.activities.admit import INSPECT_IS_DOWN, inspect, judge
from signoff.desk import Desk
from signoff.desk.intake import as_sent, normalise_args
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Step
from signoff.lifecycle.effect import PROVIDER_IS_DOWN
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.hooks import Inspection
from signoff.model.state import State, Vote, successor_id
from signoff.model.values import Json, canonical

_OVERTAKEN = "another proposal used the same resource during its last check"


@dataclass(frozen=True)
class Look:
    """What was learnt before the claim's transaction."""

    turn: int | None = None
    inspection: Inspection | None = None
    flaw: str | None = None
    hold: m.Hold | None = None


async def look(desk: Desk, state: State) -> Look:
    def in_the_ledger(reader: Reader) -> Look:
        resource = reader.resource(state)
        busy = resource.holder and f"it waits for the outcome of {resource.holder}, on the same resource"
        if hold := _pause(reader, state) or busy:
            return Look(hold=m.Hold(hold))
        return Look(resource.turn, flaw=_altered(desk, state, reader.origin(state)))

    found = await desk.ledger.read(in_the_ledger)
    if found.hold or found.flaw:
        return found
    try:
        return replace(found, inspection=await inspect(desk.live, state))
    except Outage as outage:
        return Look(hold=m.Hold(INSPECT_IS_DOWN, str(outage)))


def claim(
    desk: Desk,
    writer: Writer,
    state: State,
    seen: Look,
    message: Callable[[m.Recheck], m.Message],
    signed: Signed | None = None,
) -> Step:
    check = recheck(desk, writer, state, seen.inspection)
    overtaken = _OVERTAKEN if writer.resource(state).turn != seen.turn else None
    twin = writer.recovered_twin(state)
    doubled = (
        twin and f"it repeats {twin}, whose outcome was still open when it was sent, and which took effect"
    )
    hold = check.hold or (seen.hold.why if seen.hold else overtaken)
    step = desk.apply(
        writer, state, message(replace(check, flaw=check.flaw or seen.flaw or doubled, hold=hold)), signed
    )
    if step.attempt and state.asking is None and check.ruling.charge:  # a limit that policy has gained since
        writer.reserve(state.id, check.ruling.charge)
    return step


def recheck(desk: Desk, writer: Writer, state: State, inspection: Inspection | None) -> m.Recheck:
    signed = frozenset(vote.sender.actor for vote in state.votes if _is_signed(desk, writer, state, vote))
    ruling = judge(desk.live, writer, state, inspection)
    return m.Recheck(inspection, ruling, signed, _unsigned(desk, writer, state), _pause(writer, state))


def waits_on_the_ledger(state: State) -> bool:
    """Held by a pause or a busy resource, which it costs no provider anything to ask about."""
    return state.held not in (None, INSPECT_IS_DOWN, PROVIDER_IS_DOWN)


def _pause(reader: Reader, state: State) -> str | None:
    for pause in reader.pauses():
        if pause.action in (None, state.request.action) and pause.requester in (None, state.requester):
            return f"{pause.by} has paused it" + (f' ("{pause.reason}")' if pause.reason else "")
    return None


def _verifies(desk: Desk, envelope: Envelope, proposal_id: str) -> bool:
    try:
        envelope.verify(desk.live.directory, desk.deployment, proposal_id, recorded=True)
    except SignoffError:
        return False
    return True


def _is_signed(desk: Desk, reader: Reader, state: State, vote: Vote) -> bool:
    verdict = reader.verdict(state.id, vote.sender)
    if verdict is None or (envelope := verdict.envelope) is None:
        return False
    says = (envelope.kind, envelope.actor, envelope.digest, envelope.body.get("decision"))
    return says == ("decide", vote.sender.actor, state.digest, "approve") and _verifies(
        desk, envelope, state.id
    )


def _unsigned(desk: Desk, reader: Reader, state: State) -> str | None:
    if state.requester not in desk.live.directory:
        return "its requester is no longer in the directory"
    origin = reader.origin(state)
    if origin is None or not _verifies(desk, origin, state.supersedes or state.id):
        return "the signature on its request no longer holds"
    if state.supersedes:
        fits = origin.kind == "revise" and state.id == successor_id(state.supersedes)
        fits = fits and origin.actor in (state.requester, *state.editors)
    else:
        fits = origin.kind == "propose" and origin.actor == state.requester
        fits = fits and as_sent(origin).model_dump(exclude={"args"}) == state.request.model_dump(
            exclude={"args"}
        )
    return None if fits else "it is not the request that was signed"


def _altered(desk: Desk, state: State, origin: Envelope | None) -> str | None:
    sent = state.masking.unmasked(origin.body.get("args", {}) if origin else {}, state.request.args)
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


def _agree(sent: Json, one: Json, other: Json) -> bool:
    """Equal in all that was sent. The rest are defaults, which may be made anew each time."""
    if all(isinstance(value, dict) for value in (sent, one, other)):
        return all(_agree(item, one.get(name), other.get(name)) for name, item in sent.items())
    if all(isinstance(value, list) for value in (sent, one, other)) and len(sent) == len(one) == len(other):
        return all(map(_agree, sent, one, other))
    return canonical(one) == canonical(other)
