"""Revisions and claims: messages that need the action's hooks, and so run on the action's task queue."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from signoff import lifecycle
from signoff.actions.definition import Outage
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Transition
from signoff.lifecycle.revisions import successor
from signoff.model.state import State
from signoff.service import last_check
from signoff.service.core import Service
from signoff.service.envelopes import message_in, repeats_revision
from signoff.service.evaluate import ruling_on
from signoff.service.inspection import inspect, not_inspected

PreparedChange = Callable[[Writer, State], Transition]


async def prepare(service: Service, signed: Signed) -> PreparedChange:
    """Call the hooks, unless the message would be refused, and return the change to commit."""
    state = await service.get(signed.envelope.proposal_id)
    message = await asyncio.to_thread(message_in, service, state, signed.envelope, service.ledger.now())
    if await service.ledger.read(lambda reader: repeats_revision(reader, state, message, signed.envelope)):
        return lambda writer, current: _repeat(writer, current, signed)
    if refusal := lifecycle.step(state, message, service.directory, service.ledger.now()).refusal:
        raise refusal
    if isinstance(message, m.RequestPermit):
        return await _claim(service, state, message, signed)
    if isinstance(message, m.Revise):
        return await _revise(service, state, message, signed)
    return lambda writer, current: service.apply(writer, current, message, signed)


async def _claim(service: Service, state: State, message: m.RequestPermit, signed: Signed) -> PreparedChange:
    prepared = await last_check.prepare(service, state)
    return lambda writer, current: last_check.check_and_claim(
        service, writer, current, prepared, lambda check: replace(message, last_check=check), signed
    )


async def _revise(service: Service, state: State, message: m.Revise, signed: Signed) -> PreparedChange:
    try:
        inspection = await inspect(service.live, successor(state, message, service.ledger.now()))
    except Outage:
        raise not_inspected() from None

    def revise(writer: Writer, current: State) -> Transition:
        if repeats_revision(writer, current, message, signed.envelope):
            return _repeat(writer, current, signed)
        ruled = ruling_on(service, writer, successor(current, message, writer.now), inspection)
        return service.apply(writer, current, replace(message, admit=ruled), signed)

    return revise


def _repeat(writer: Writer, state: State, signed: Signed) -> Transition:
    step = Transition(state, repeat=True)
    writer.save(state, step, signed)
    return step
