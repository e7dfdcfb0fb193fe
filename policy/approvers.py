"""Who may decide a proposal, and whose approvals meet which requirement, by today's directory.

A principal is someone with the authority to meet a requirement. They vote themselves, or their delegate does.
A requirement with a quorum of two has two places, and each principal fills at most one place in a group.
"""

from collections.abc import Iterable, Sequence, Set
from functools import lru_cache

from signoff.model.directory import Directory
from signoff.model.state import CountedVote, Progress, RequirementState, State


def barred(state: State) -> frozenset[str]:
    """The requester, the person they act for, and the editors. None of them may approve or settle it."""
    involved = (state.requester, state.request.on_behalf_of, *state.editors)
    return frozenset(name for name in involved if name is not None)


def principals(
    state: State, requirement: RequirementState, directory: Directory, among: Set[str] | None = None
) -> frozenset[str]:
    found = frozenset(name for name in requirement.demand.people if name in directory.people)
    for role in requirement.roles:
        found |= directory.holders([role]) if among is None else directory.holders([role]).intersection(among)
    excluded = {state.requester} if state.kind == "notice" else barred(state)
    return (found if among is None else found.intersection(among)) - excluded


def capacities(state: State, actor: str, directory: Directory) -> list[str]:
    """The principals that `actor` may vote as now: themselves first, then those who delegated to them."""
    names = (actor, *directory.delegators(actor))
    called = {name for ask in state.open_asks for name in principals(state, ask, directory, set(names))}
    return [name for name in names if name in called and actor not in barred(state)]


def may_revise(state: State, actor: str, directory: Directory) -> bool:
    """Whether they may decide it, or could if they hadn't edited it."""
    others = state.model_copy(update={"editors": tuple(name for name in state.editors if name != actor)})
    return bool(capacities(others, actor, directory))


def vote_holds(vote: CountedVote, directory: Directory) -> bool:
    """False once its delegation has ended, or SCIM has deactivated one of the people behind it."""
    is_delegated = vote.acting_for is None or vote.acting_for in directory.delegators(vote.sender.actor)
    return is_delegated and all(
        directory.was_here_since(it, vote.at) for it in (vote.sender.actor, vote.principal)
    )


def counted(state: State, directory: Directory, signed: Set[str] | None = None) -> frozenset[str]:
    """The principals who have approved. A delegate's vote holds only while the delegation does."""

    def holds(vote: CountedVote) -> bool:
        actor = vote.sender.actor
        is_valid = (
            vote.decision == "approve" and actor not in barred(state) and (signed is None or actor in signed)
        )
        return is_valid and vote_holds(vote, directory)

    return frozenset(vote.principal for vote in state.votes if holds(vote))


def seating(
    state: State, requirements: Sequence[RequirementState], having: Set[str], directory: Directory
) -> dict[int, list[str]]:
    """Assign the people in `having` to as many places as possible, earlier requirements first."""
    eligible = {
        requirement.index: sorted(
            principals(state, requirement, directory, having) - set(requirement.progress.spent)
        )
        for requirement in requirements
        if requirement.is_open
    }
    places: dict[tuple[int, str], RequirementState] = {}

    def find_one(requirement: RequirementState, tried: set[str]) -> bool:
        """Fill one place. Someone already placed moves here if another person can take their place."""
        for name in eligible.get(requirement.index, ()):
            held = places.get((requirement.demand.group, name))
            if name not in tried and held is not requirement:
                tried.add(name)
                if held is None or find_one(held, tried):
                    places[requirement.demand.group, name] = requirement
                    return True
        return False

    for requirement in requirements:
        all(find_one(requirement, set()) for _ in range(requirement.demand.quorum))
    return {
        requirement.index: [name for (_, name), held in places.items() if held is requirement]
        for requirement in requirements
    }


def unmet(
    state: State, requirements: Sequence[RequirementState], having: Set[str], directory: Directory
) -> list[RequirementState]:
    placed = seating(state, requirements, having, directory)
    return [
        requirement
        for requirement in requirements
        if len(placed[requirement.index]) < requirement.demand.quorum
    ]


def places_filled(state: State, having: Set[str], directory: Directory) -> int:
    return sum(map(len, seating(state, state.asks, having, directory).values()))


def reach(state: State, principal: str, directory: Directory) -> str | None:
    """The person to ask for a principal's approval. A delegate's own delegate is never asked."""
    name = directory.away.get(principal, principal)
    has_voted = any(vote.sender.actor == name for vote in state.votes)
    is_present = name in directory.people and name not in directory.away
    return name if is_present and not has_voted and name not in barred(state) else None


def awaited(
    state: State,
    directory: Directory,
    requirements: Iterable[RequirementState] | None = None,
    among: Set[str] | None = None,
) -> frozenset[str]:
    """The people who can be asked now, and whose approval would fill another place."""
    have = counted(state, directory)
    asked = (principals(state, each, directory, among) for each in requirements or state.open_asks)
    filled, found = places_filled(state, have, directory), set[str]()
    for group in alike(state, frozenset[str]().union(*asked) - have, directory):
        one = next(iter(group))
        helps = not have or places_filled(state, have | {one}, directory) > filled
        if helps and (name := askable(state, one, directory)):
            found |= group if name == one else {name}
    return frozenset(found)


def newly_awaited(state: State, directory: Directory) -> frozenset[str]:
    """Those who are awaited and haven't been told. Every step asks this, so it passes over the told."""
    among = set(directory.away)
    for ask in state.open_asks:
        among.update(
            ask.demand.people, *(_untold(directory.holders([role]), state.told) for role in ask.roles)
        )
    found = awaited(state, directory, among=among)
    return found and found.difference(state.told)


@lru_cache(64)
def _untold(holders: frozenset[str], told: tuple[str, ...]) -> frozenset[str]:
    return holders.difference(told)


def alike(state: State, names: frozenset[str], directory: Directory) -> list[frozenset[str]]:
    """Groups of people who could take each other's place, so that what holds for one holds for all.

    Whoever is away, is a delegate, has voted or is barred makes a group by themselves.
    """
    spent = (name for ask in state.asks for name in ask.progress.spent)
    apart = names & {*directory.away, *directory.away.values(), *voters(state), *barred(state), *spent}
    groups = [names - apart]
    for ask in state.asks:
        for pool in (
            set(ask.demand.people),
            *(directory.holders([role]) for role in at_its_widest(ask, ask.progress).roles),
        ):
            groups = [part for group in groups for part in (group & pool, group - pool) if part]
    return [*filter(None, groups), *(frozenset([name]) for name in apart)]


def askable(state: State, principal: str, directory: Directory) -> str | None:
    """The same person as `reach` gives, or None if a later stage needs them."""
    name = reach(state, principal, directory)
    return None if name is None or needed_later(state, {principal, name}, directory) else name


def voters(state: State) -> frozenset[str]:
    return frozenset(name for vote in state.votes for name in (vote.sender.actor, vote.principal))


def at_its_widest(requirement: RequirementState, like: Progress) -> RequirementState:
    """The requirement with the progress `like`, as it would be with every backup called."""
    return RequirementState(
        requirement.index,
        requirement.demand,
        like.model_copy(update={"escalations": len(requirement.demand.escalate)}),
    )


def needed_later(state: State, names: Set[str], directory: Directory) -> list[RequirementState]:
    """The requirements that could no longer be met if these people voted in the present stage."""
    if len(state.open_asks) == len(state.asks) or never_met(state, directory, voters(state)):
        return []
    return never_met(state, directory, voters(state) | names)


def never_met(state: State, directory: Directory, without: Set[str] = frozenset()) -> list[RequirementState]:
    """The requirements left unmet if everyone approved. People in `without` can't vote in later stages."""
    later = Progress(opened_at=state.received_at, spent=tuple(without))
    requirements = [
        at_its_widest(requirement, requirement.progress if requirement.is_open else later)
        for requirement in state.asks
    ]
    return unmet(state, requirements, directory.people.keys(), directory)
