"""Keep and read what proxies say of their clients. A call's revisions share what is said of its first."""

from datetime import timedelta
from typing import cast

from signoff.ledger import callers
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.callers import SILENT_FOR_SECONDS, CallerState, CallerStates
from signoff.model.state import UNCLAIMED, State
from signoff.service.door import Door


async def keep(door: Door, actor: str, body: CallerStates) -> None:
    """What is said of someone else's proposal is ignored."""
    door.service.allowances.take(actor, "messages")

    def own(reader: Reader) -> dict[str, CallerState]:
        found = ((reader.find(proposal_id), said) for proposal_id, said in body.states.items())
        return {_first_id(reader, state): said for state, said in found if state and state.requester == actor}

    def write(writer: Writer) -> None:
        for proposal_id, said in sorted(states.items()):
            callers.keep(writer, proposal_id, said)

    if states := await door.service.ledger.read(own):
        await door.service.ledger.write(write)


async def state_of(door: Door, state: State) -> CallerState | None:
    found = await door.service.ledger.read(lambda reader: callers.find(reader, _first_id(reader, state)))
    if found is None:
        return None
    said, at = found
    is_silent = said == "waiting" and door.now() - at > timedelta(seconds=SILENT_FOR_SECONDS)
    return "gone" if is_silent else cast(CallerState, said)


async def nobody_waits(door: Door, state: State) -> bool:
    needs_one = state.run_by == "requester" and state.status in UNCLAIMED
    return needs_one and await state_of(door, state) == "gone"


def _first_id(reader: Reader, state: State) -> str:
    while state.supersedes:
        state = reader.get(state.supersedes)
    return state.id
