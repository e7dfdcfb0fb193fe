"""A grant: an approval that also covers like proposals for a while."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from signoff.model.directory import Directory
from signoff.model.durations import spell_duration
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import CountedVote, RequirementState, State
from signoff.policy import approvers


def check_offer(state: State, length: timedelta) -> None:
    terms = state.ruling.grant if state.ruling else None
    if terms is None:
        raise SignoffError("no_grant", "This proposal's rule offers no grant; approve it without one.")
    if length > terms.at_most:
        raise invalid({"grant_for": f"must be at most {spell_duration(terms.at_most)}"})


def givers(
    origin: State, covered: State, votes: Iterable[CountedVote], directory: Directory, now: datetime
) -> list[str]:
    """Those whose grant still runs, if they meet the covered proposal's whole quorum. Otherwise nobody."""
    running = [vote for vote in votes if vote.grant_for and now < vote.at + vote.grant_for]
    as_if_voted = covered.model_copy(update={"votes": tuple(running)})
    if len(covered.demands) != len(origin.progress):
        return []
    asks = [
        RequirementState(at, *pair)
        for at, pair in enumerate(zip(covered.demands, origin.progress, strict=True))
    ]
    counted = approvers.counted(as_if_voted, directory)
    if not asks or approvers.unmet(covered, asks, counted, directory):
        return []
    return sorted(vote.sender.actor for vote in running if vote.principal in counted)


def ends_at(origin: State) -> datetime | None:
    return min((vote.at + vote.grant_for for vote in origin.votes if vote.grant_for), default=None)
