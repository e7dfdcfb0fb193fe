"""Gather what the last check needs, trusting neither the workflow nor the stored status.

Preconditions must be read while no other effect touches the resource. Rather than lock it across a network
call, a claim notes the resource's turn before `inspect`, and goes through only if the turn is still the same.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic

from signoff.actions.definition import Outage
from signoff.activities.admit import INSPECT_IS_DOWN, inspect
from signoff.activities.judging import judge
from signoff.activities.provenance import altered, signers, unsigned
from signoff.desk import Desk
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Step
from signoff.lifecycle.effect import PROVIDER_IS_DOWN, WORKER_STALLED
from signoff.model.hooks import Inspection
from signoff.model.state import State

_OVERTAKEN = "another proposal used the same resource during its last check"
_FRESH_SECONDS = 10  # from the answer of `inspect` to the claim


@dataclass(frozen=True)
class Look:
    """What was learnt before the claim's transaction."""

    turn: int | None = None
    inspection: Inspection | None = None
    inspected_at: float = 0  # by the monotonic clock
    flaw: str | None = None
    hold: m.Hold | None = None


async def look(desk: Desk, state: State) -> Look:
    def in_the_ledger(reader: Reader) -> Look:
        resource = reader.resource(state)
        busy = resource.holder and f"it waits for the outcome of {resource.holder}, on the same resource"
        if hold := _pause(reader, state) or busy:
            return Look(hold=m.Hold(state.version, hold))
        return Look(resource.turn, flaw=altered(desk, reader, state))

    found = await desk.ledger.read(in_the_ledger)
    if found.hold or found.flaw:
        return found
    try:
        return replace(found, inspection=await inspect(desk.live, state), inspected_at=monotonic())
    except Outage as outage:
        return Look(hold=m.Hold(state.version, INSPECT_IS_DOWN, str(outage)))


def claim(
    desk: Desk,
    writer: Writer,
    state: State,
    seen: Look,
    message: Callable[[m.Recheck], m.Message],
    signed: Signed | None = None,
) -> Step:
    state = desk.doubt_if_lost(writer, state)
    check = recheck(desk, writer, state, seen.inspection)
    overtaken = _OVERTAKEN if writer.resource(state).turn != seen.turn else None
    twin = writer.recovered_twin(state)
    doubled = (
        twin and f"it repeats {twin}, whose outcome was still open when it was sent, and which took effect"
    )
    stalled = WORKER_STALLED if seen.inspection and monotonic() - seen.inspected_at > _FRESH_SECONDS else None
    hold = check.hold or (seen.hold.why if seen.hold else overtaken or stalled)
    step = desk.apply(
        writer, state, message(replace(check, flaw=check.flaw or seen.flaw or doubled, hold=hold)), signed
    )
    if (
        step.attempt and state.ruling and state.ruling.effect == "allow" and check.ruling.charge
    ):  # a limit that policy has gained since
        writer.reserve(state.id, check.ruling.charge)
    return step


def recheck(desk: Desk, writer: Writer, state: State, inspection: Inspection | None) -> m.Recheck:
    signed, ruling = signers(desk, writer, state), judge(desk, writer, state, inspection)
    return m.Recheck(inspection, ruling, signed, unsigned(desk, writer, state), _pause(writer, state))


def waits_on_the_ledger(state: State) -> bool:
    """Held by a pause or a busy resource, which it costs no provider anything to ask about."""
    return state.held not in (None, INSPECT_IS_DOWN, PROVIDER_IS_DOWN)


def _pause(reader: Reader, state: State) -> str | None:
    for pause in reader.pauses():
        if pause.action in (None, state.request.action) and pause.requester in (None, state.requester):
            return f"{pause.by} has paused it" + (f' ("{pause.reason}")' if pause.reason else "")
    return None
