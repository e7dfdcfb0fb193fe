"""Decide whom a pending proposal asks: stages, reminders, backups, delegates and daily budgets."""

from datetime import datetime

from signoff.lifecycle.draft import BY_SYSTEM, Draft
from signoff.model.directory import OPERATOR
from signoff.model.state import CountedVote, RequirementState, Sender, State, Status
from signoff.model.values import JsonObject
from signoff.policy import approvers, escalation


def reroute(draft: Draft, by: Sender = BY_SYSTEM) -> None:
    """Call this after anything that may have changed who is needed: a vote, the time, the directory."""
    _remind(draft)
    opened = _open_stages(draft)
    if opened:
        draft.note("stage_opened", stage=max(ask.demand.stage for ask in opened) + 1, **ask_people(draft))
    for index in range(len(draft.state.demands)):
        _escalate(draft, index)
    if any((called := ask_people(draft)).values()):
        draft.note("reassigned", **called)
    state, counted = draft.state, approvers.counted(draft.state, draft.directory)
    if state.kind != "question" and not approvers.unmet(state, state.asks, counted, draft.directory):
        explanation = f"It has not run yet, but is {cleared_by(state)}"
        draft.move("approved", explanation, by, by_all=sorted(state.approvers))
    elif draft.directory.away and not state.unattended and not approvers.awaited(state, draft.directory):
        _tell_operators_if_all_are_away(draft)
    # Without an event, the state is not stored.
    if draft.events:
        update_progress(draft)


def _tell_operators_if_all_are_away(draft: Draft) -> None:
    directory = draft.directory
    if approvers.awaited(draft.state, directory.at_a_moment(away={})):
        draft.set(unattended=True)
        draft.note("unattended", to=sorted(directory.holders([OPERATOR])))


def void_lapsed_approvals(draft: Draft) -> None:
    """An approval ends with its delegation or its approver's deactivation. People are then asked again."""
    state = draft.state
    lapsed = [vote for vote in state.votes if not approvers.vote_holds(vote, draft.directory)]
    if lapsed and state.status in (Status.PENDING, Status.APPROVED) and not state.covered:
        back = {vote.principal for vote in lapsed}
        draft.set(
            lapsed=(*state.lapsed, *lapsed), told=tuple(name for name in state.told if name not in back)
        )
        draft.note("lapsed", voters=[vote.sender.actor for vote in lapsed], delegators=sorted(back))
        has_left = not all(draft.directory.was_here_since(vote.principal, vote.at) for vote in lapsed)
        cause = "deactivation" if has_left else "absence"
        drop_votes(draft, lapsed, f"an approval for {' and '.join(sorted(back))} ended with their {cause}")


def drop_votes(draft: Draft, votes: list[CountedVote], why: str, by: Sender = BY_SYSTEM) -> None:
    names = {name for vote in votes for name in (vote.sender.actor, vote.principal)}
    draft.set(votes=tuple(vote for vote in draft.state.votes if vote not in votes))
    for ask in draft.state.asks:
        advance(draft, ask, spent=tuple(name for name in ask.progress.spent if name not in names))
    state, left = draft.state, approvers.counted(draft.state, draft.directory)
    if (
        votes
        and state.status is Status.APPROVED
        and approvers.unmet(state, state.asks, left, draft.directory)
    ):
        draft.move("reopened", f"Nothing has run: {why}", by)


def ask_people(draft: Draft) -> JsonObject:
    """Ask those who are awaited and haven't been asked. Whoever is past their budget gets no message."""
    state = draft.state
    new = approvers.newly_awaited(state, draft.directory)
    quiet = new & draft.directory.over_budget
    if new:
        draft.set(told=(*state.told, *sorted(new)), deferred=(*state.deferred, *sorted(quiet)))
    return {"to": sorted(new - quiet)} | ({"deferred": sorted(quiet)} if quiet else {})


def next_timer(state: State) -> datetime | None:
    due = []
    for ask in state.open_asks:
        steps = ask.demand.escalate[ask.progress.escalations :]
        waits = [
            steps[0].after if steps else None,
            None if ask.progress.reminded else ask.demand.remind_after,
        ]
        due += [escalation.due_at(ask, wait) for wait in waits if wait]
    return min(filter(None, due), default=None)


def advance(draft: Draft, ask: RequirementState, **changes: object) -> RequirementState:
    progress = [each.progress for each in draft.state.asks]
    progress[ask.index] = progress[ask.index].model_copy(update=changes)
    draft.set(progress=tuple(progress))
    return draft.state.asks[ask.index]


def _open_stages(draft: Draft) -> list[RequirementState]:
    state, opened = draft.state, []
    seated = approvers.seating(state, state.asks, approvers.counted(state, draft.directory), draft.directory)
    for ask in state.asks:
        group, stage = ask.demand.group, ask.demand.stage
        before = [each for each in state.asks if each.demand.group == group and each.demand.stage < stage]
        if not ask.is_open and all(len(seated[each.index]) >= each.demand.quorum for each in before):
            spent = tuple(sorted(approvers.voters(state)))
            opened.append(advance(draft, ask, opened_at=draft.now, spent=spent))
    return opened + _open_stages(draft) if opened else []


def _remind(draft: Draft) -> None:
    def is_due(ask: RequirementState) -> bool:
        due = ask.demand.remind_after and escalation.due_at(ask, ask.demand.remind_after)
        return isinstance(due, datetime) and draft.now >= due and not ask.progress.reminded

    if due := [advance(draft, ask, reminded=True) for ask in draft.state.asks if is_due(ask)]:
        had_a_message = set(draft.state.told) - set(draft.state.deferred)
        draft.note(
            "reminded", to=sorted(approvers.awaited(draft.state, draft.directory, due) & had_a_message)
        )


def _escalate(draft: Draft, index: int) -> None:
    """Call the backups that are due. A met requirement gains them too, in case an approver loses the role."""
    while cause := escalation.cause_of_next(
        draft.state, ask := draft.state.asks[index], draft.directory, draft.now
    ):
        role = ask.demand.escalate[ask.progress.escalations].to
        advance(draft, ask, escalations=ask.progress.escalations + 1)
        draft.note("escalated", role=role, cause=cause, **ask_people(draft))


def update_progress(draft: Draft) -> None:
    state = draft.state
    seated = approvers.seating(state, state.asks, approvers.counted(state, draft.directory), draft.directory)
    for ask in state.asks:
        advance(draft, ask, seated=tuple(seated[ask.index]))
    if state.status is Status.PENDING:
        draft.set(explanation=waiting_for(draft.state))


def waiting_for(state: State) -> str:
    so_far = "No answer yet" if state.kind == "question" else "Nothing has run yet"
    asked = (f' {each.sender.actor} asks {state.requester}: "{each.text}"' for each in state.open_questions)
    return f"{so_far}: waiting for {what_is_awaited(state)}.{''.join(asked)}"


def what_is_awaited(state: State) -> str:
    def wanted(ask: RequirementState) -> str:
        quorum = ask.demand.quorum
        return f"{ask}" + (f" ({len(ask.progress.seated)} of {quorum} so far)" if quorum > 1 else "")

    why = f": {state.ruling.message.rstrip('.')}" if state.ruling and state.ruling.message else ""
    if state.kind == "question":
        return " or ".join(dict.fromkeys(map(str, state.asks))) + why
    unmet = [ask for ask in state.asks if len(ask.progress.seated) < ask.demand.quorum]
    now, later = (
        ", and by ".join(dict.fromkeys(wanted(a) for a in unmet if a.is_open is n)) for n in (True, False)
    )
    return f"approval by {now}{later and f', then by {later}'}{why}"


def cleared_by(state: State) -> str:
    if state.granted_on:
        return f"covered by the grant that {' and '.join(state.granted_by)} gave on {state.granted_on}"
    votes = [
        vote.sender.actor
        + (f" for {vote.acting_for}" if vote.acting_for else "")
        + (f' ("{vote.comment}")' if vote.comment else "")
        for vote in state.votes
    ]
    return (
        f"approved by {' and '.join(votes)}" if votes else f"allowed by {state.ruling and state.ruling.rule}"
    )
