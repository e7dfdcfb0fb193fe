"""Revisions and claims: messages that need the action's hooks, and so run on the action's task queue."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from signoff import lifecycle
from signoff.actions.definition import Outage
from signoff.activities import admit, clearance
from signoff.activities.judging import admission
from signoff.desk import Desk
from signoff.desk.reading import message_in, repeats_revision
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Step
from signoff.lifecycle.revisions import successor
from signoff.model.errors import SignoffError
from signoff.model.state import State

Change = Callable[[Writer, State], Step]


def not_inspected() -> SignoffError:
    return SignoffError(
        "unavailable", "The action's system could not be inspected; nothing changed. Try again."
    )


async def prepare(desk: Desk, signed: Signed) -> Change:
    """Call the hooks, if the message deserves it, and return the change to make under the ledger's lock."""
    state = await desk.get(signed.envelope.proposal_id)
    message = await asyncio.to_thread(message_in, desk, state, signed.envelope, desk.ledger.now())
    if await desk.ledger.read(lambda reader: repeats_revision(reader, state, message, signed.envelope)):
        return lambda writer, current: _repeat(writer, current, signed)
    if refusal := lifecycle.step(state, message, desk.directory, desk.ledger.now()).refusal:
        raise refusal
    if isinstance(message, m.Claim):
        return await _claim(desk, state, message, signed)
    if isinstance(message, m.Revise):
        return await _revise(desk, state, message, signed)
    return lambda writer, current: desk.apply(writer, current, message, signed)


async def _claim(desk: Desk, state: State, message: m.Claim, signed: Signed) -> Change:
    seen = await clearance.look(desk, state)
    return lambda writer, current: clearance.claim(
        desk, writer, current, seen, lambda check: replace(message, recheck=check), signed
    )


async def _revise(desk: Desk, state: State, message: m.Revise, signed: Signed) -> Change:
    try:
        inspection = await admit.inspect(desk.live, successor(state, message, desk.ledger.now()))
    except Outage:
        raise not_inspected() from None

    def revise(writer: Writer, current: State) -> Step:
        if repeats_revision(writer, current, message, signed.envelope):
            return _repeat(writer, current, signed)
        ruled = admission(desk, writer, successor(current, message, writer.now), inspection)
        return desk.apply(writer, current, replace(message, admit=ruled), signed)

    return revise


def _repeat(writer: Writer, state: State, signed: Signed) -> Step:
    step = Step(state, repeat=True)
    writer.save(state, step, signed)
    return step
