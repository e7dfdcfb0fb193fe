"""Who may decide a proposal, and whose approvals meet which demand, by the directory as it is now.

A principal is someone with the authority to meet a demand. They use it themselves, or through their delegate.
"""

from collections.abc import Iterable, Sequence, Set

from signoff.model.directory import Directory
from signoff.model.state import CountedVote, Progress, RequirementState, State


def barred(state: State) -> frozenset[str]:
    """Those with a hand in the proposal. They may never approve or settle it, whatever roles they hold."""
    involved = (state.requester, state.request.on_behalf_of, *state.editors)
    return frozenset(name for name in involved if name is not None)


def principals(state: State, ask: RequirementState, directory: Directory) -> frozenset[str]:
    named = directory.people.keys() & ask.demand.people
    return (directory.holders(ask.roles) | named) - (
        {state.requester} if state.kind == "notice" else barred(state)
    )


def capacities(state: State, actor: str, directory: Directory) -> list[str]:
    """The principals as whom someone may decide now: themselves first, then those that they cover for."""
    called = {name for ask in state.open_asks for name in principals(state, ask, directory)}
    return [
        name
        for name in (actor, *directory.delegators(actor))
        if name in called and actor not in barred(state)
    ]


def counted(state: State, directory: Directory, signed: Set[str] | None = None) -> frozenset[str]:
    """The principals who have approved. A delegate's vote holds only while the delegation does."""

    def holds(vote: CountedVote) -> bool:
        actor = vote.sender.actor
        is_sound = (
            vote.decision == "approve" and actor not in barred(state) and (signed is None or actor in signed)
        )
        return is_sound and vote.acting_for in (None, *directory.delegators(actor))

    return frozenset(vote.principal for vote in state.votes if holds(vote))


def seating(
    state: State, asks: Sequence[RequirementState], having: Set[str], directory: Directory
) -> dict[int, list[str]]:
    """Fill as many places as can be, earlier demands first, with nobody twice in one group."""
    fits = {
        ask.index: sorted((having & principals(state, ask, directory)) - set(ask.progress.spent))
        for ask in asks
        if ask.is_open
    }
    seats: dict[tuple[int, str], RequirementState] = {}

    def find_one(ask: RequirementState, tried: set[str]) -> bool:
        for name in fits.get(ask.index, ()):
            held = seats.get((ask.demand.group, name))
            if name not in tried and held is not ask:
                tried.add(name)
                if held is None or find_one(held, tried):
                    seats[ask.demand.group, name] = ask
                    return True
        return False

    for ask in asks:
        all(find_one(ask, set()) for _ in range(ask.demand.quorum))
    return {ask.index: [name for (_, name), held in seats.items() if held is ask] for ask in asks}


def unmet(
    state: State, asks: Sequence[RequirementState], having: Set[str], directory: Directory
) -> list[RequirementState]:
    seated = seating(state, asks, having, directory)
    return [ask for ask in asks if len(seated[ask.index]) < ask.demand.quorum]


def places_filled(state: State, having: Set[str], directory: Directory) -> int:
    return sum(map(len, seating(state, state.asks, having, directory).values()))


def reach(state: State, principal: str, directory: Directory) -> str | None:
    """Whom to ask for a principal's approval. A delegate's own delegate never is."""
    name = directory.away.get(principal, principal)
    has_voted = any(vote.sender.actor == name for vote in state.votes)
    is_there = name in directory.people and name not in directory.away
    return name if is_there and not has_voted and name not in barred(state) else None


def awaited(
    state: State, directory: Directory, asks: Iterable[RequirementState] | None = None
) -> frozenset[str]:
    """Those who are there, and whose approval would bring it nearer."""
    have = counted(state, directory)
    wanted = {name for ask in asks or state.open_asks for name in principals(state, ask, directory)} - have
    if have:
        filled = places_filled(state, have, directory)
        wanted = {name for name in wanted if places_filled(state, have | {name}, directory) > filled}
    return frozenset(filter(None, (askable(state, name, directory) for name in wanted)))


def askable(state: State, principal: str, directory: Directory) -> str | None:
    """Like `reach`, unless their vote would be refused for now."""
    name = reach(state, principal, directory)
    return None if name is None or needed_later(state, {principal, name}, directory) else name


def voters(state: State) -> frozenset[str]:
    return frozenset(name for vote in state.votes for name in (vote.sender.actor, vote.principal))


def at_its_widest(ask: RequirementState, like: Progress) -> RequirementState:
    """Open, and with every backup called."""
    return RequirementState(
        ask.index, ask.demand, like.model_copy(update={"escalations": len(ask.demand.escalate)})
    )


def needed_later(state: State, names: Set[str], directory: Directory) -> list[RequirementState]:
    """What could no longer be met if these people were spent on the present stage."""
    if len(state.open_asks) == len(state.asks) or never_met(state, directory, voters(state)):
        return []
    return never_met(state, directory, voters(state) | names)


def never_met(state: State, directory: Directory, without: Set[str] = frozenset()) -> list[RequirementState]:
    """What would be left if everyone approved. `without` can't meet demands that aren't open yet."""
    later = Progress(opened_at=state.received_at, spent=tuple(without))
    asks = [at_its_widest(ask, ask.progress if ask.is_open else later) for ask in state.asks]
    return unmet(state, asks, directory.people.keys(), directory)
