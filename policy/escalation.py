"""When a requirement's backups are called."""

from datetime import datetime, timedelta
from typing import Literal

from signoff.model.directory import Directory
from signoff.model.state import RequirementState, State
from signoff.policy import approvers, calendars

Cause = Literal["silence", "nobody_eligible", "absence", "budget"]


def due_at(requirement: RequirementState, wait: timedelta) -> datetime | None:
    opened = requirement.progress.opened_at
    return opened and calendars.after(opened, wait, requirement.demand.calendar)


def widened(requirement: RequirementState) -> RequirementState:
    progress = requirement.progress.model_copy(update={"escalations": requirement.progress.escalations + 1})
    return RequirementState(requirement.index, requirement.demand, progress)


def cause_of_next(
    state: State, requirement: RequirementState, directory: Directory, now: datetime
) -> Cause | None:
    """Why the next backups are due: their time has come, or the people called so far are too few."""
    steps = requirement.demand.escalate[requirement.progress.escalations :]
    if not (steps and requirement.is_open):
        return None
    others = (
        [each for each in state.asks if each.index != requirement.index] if requirement in state.asks else []
    )

    def falls_short(people: set[str]) -> bool:
        return requirement in approvers.unmet(state, [*others, requirement], people, directory)

    have, everyone = set(approvers.counted(state, directory)), set(directory.people)
    if falls_short(everyone):
        return "nobody_eligible"
    present = _one_for_each(state, requirement, everyone - have, directory)
    if falls_short(have | set(present.values())):
        return "absence"
    if (due := due_at(requirement, steps[0].after)) and now >= due:
        return "silence"
    silenced = directory.over_budget - (set(state.told) - set(state.deferred))
    if silenced and falls_short(have | {present[name] for name in present.keys() - silenced}):
        backups = approvers.awaited(
            state, directory, [approvers.at_its_widest(requirement, requirement.progress)]
        )
        return "budget" if backups - approvers.awaited(state, directory, [requirement]) - silenced else None
    return None


def _one_for_each(
    state: State, requirement: RequirementState, names: set[str], directory: Directory
) -> dict[str, str]:
    """Map each person who can be asked to one principal, because a delegate has only one vote."""
    own = approvers.principals(state, requirement, directory)
    called = (approvers.principals(state, each, directory) for each in (*state.open_asks, requirement))
    ask_for = approvers.askable if requirement in state.asks else approvers.reach
    groups = approvers.alike(state, frozenset[str]().union(*called) & names, directory)
    found: dict[str, str] = {}
    for one, group in sorted(
        ((min(group), group) for group in groups), key=lambda pair: (pair[0] in own, pair[0])
    ):
        if asked := ask_for(state, one, directory):
            found |= zip(group, group, strict=True) if asked == one else {asked: one}
    return found
