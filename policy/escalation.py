"""When a demand's backups are called."""

from datetime import datetime, timedelta
from typing import Literal

from signoff.model.directory import Directory
from signoff.model.state import RequirementState, State
from signoff.policy import approvers, calendars

Cause = Literal["silence", "nobody_eligible", "absence", "budget"]


def due_at(ask: RequirementState, wait: timedelta) -> datetime | None:
    opened = ask.progress.opened_at
    return opened and calendars.after(opened, wait, ask.demand.calendar)


def widened(ask: RequirementState) -> RequirementState:
    progress = ask.progress.model_copy(update={"escalations": ask.progress.escalations + 1})
    return RequirementState(ask.index, ask.demand, progress)


def cause_of_next(state: State, ask: RequirementState, directory: Directory, now: datetime) -> Cause | None:
    """Why its next backups are due: their time has come, or those called so far can't meet it."""
    steps = ask.demand.escalate[ask.progress.escalations :]
    if not (steps and ask.is_open):
        return None
    others = [each for each in state.asks if each.index != ask.index] if ask in state.asks else []

    def falls_short(people: set[str]) -> bool:
        return ask in approvers.unmet(state, [*others, ask], people, directory)

    have, everyone = set(approvers.counted(state, directory)), set(directory.people)
    if falls_short(everyone):
        return "nobody_eligible"
    there = _one_for_each(state, ask, everyone - have, directory)
    if falls_short(have | set(there.values())):
        return "absence"
    if (due := due_at(ask, steps[0].after)) and now >= due:
        return "silence"
    silenced = directory.over_budget - (set(state.told) - set(state.deferred))
    if silenced and falls_short(have | {there[name] for name in there.keys() - silenced}):
        backups = approvers.awaited(state, directory, [approvers.at_its_widest(ask, ask.progress)])
        return "budget" if backups - approvers.awaited(state, directory, [ask]) - silenced else None
    return None


def _one_for_each(
    state: State, ask: RequirementState, names: set[str], directory: Directory
) -> dict[str, str]:
    """Each person who can be asked, with one principal: a delegate has only one vote."""
    own = approvers.principals(state, ask, directory)
    names = {
        name for each in (*state.open_asks, ask) for name in approvers.principals(state, each, directory)
    } & names
    ask_for = approvers.askable if ask in state.asks else approvers.reach
    ranked = sorted(names, key=lambda name: (name in own, name))
    return {asked: name for name in ranked if (asked := ask_for(state, name, directory))}
