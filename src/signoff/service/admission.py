"""Inspect a new proposal and have policy rule on it."""

from signoff.actions.definition import Outage
from signoff.ledger.writer import Writer
from signoff.lifecycle import messages as m
from signoff.model.state import State
from signoff.service.core import Service
from signoff.service.evaluate import compare_with_the_shadow, ruling_on
from signoff.service.inspection import inspect, inspect_is_down


async def admit(service: Service, state: State) -> State:
    try:
        inspection = await inspect(service.live, state)
    except Outage as outage:
        return (await service.commit(state.id, m.Hold(state.version, inspect_is_down(outage)))).state

    def rule(writer: Writer) -> State:
        current = writer.get(state.id)
        current = service.mark_unknown_if_lost(writer, current)
        step = service.apply(writer, current, ruling_on(service, writer, current, inspection))
        if step.state.ruling and not current.ruling:
            compare_with_the_shadow(service, writer, current, inspection)
        return step.state

    return await service.ledger.write(rule)
