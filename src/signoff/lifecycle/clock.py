"""What time alone does to a proposal, and when it next will."""

from datetime import datetime, timedelta

from signoff.lifecycle.draft import Draft
from signoff.model.durations import spell_duration
from signoff.model.state import UNCLAIMED, Ask, State, Status
from signoff.policy import approvers

ALERT_EVERY = timedelta(minutes=15)


def catch_up(draft: Draft) -> None:
    state = draft.state
    if state.status in UNCLAIMED and draft.now >= state.expires_at:
        draft.move("expired", _why_expired(state))
    elif state.status is Status.PENDING:
        _remind(draft)
        for ask in state.asks:
            _escalate(draft, ask.index)
    elif state.status is Status.EXECUTING and state.claim and draft.now >= state.claim.report_by:
        give_up(draft, "no outcome was reported in time")


def wake_at(state: State, now: datetime) -> datetime | None:
    if state.final:
        return None
    if state.status in (Status.UNKNOWN, Status.RUNNING):
        return now + ALERT_EVERY - (now - state.received_at) % ALERT_EVERY
    if state.status is Status.EXECUTING and state.claim:
        return state.claim.report_by
    waits = []
    for ask in state.asks if state.status is Status.PENDING else ():
        waits += [step.after for step in ask.stage.escalate[ask.progress.escalations :]]
        if ask.stage.remind_after and not ask.progress.reminded:
            waits.append(ask.stage.remind_after)
    return min([state.expires_at, *(state.received_at + wait for wait in waits)])


def _why_expired(state: State) -> str:
    after = spell_duration(state.expires_at - state.received_at)
    if state.kind == "question":
        return f"Expired after {after}: nobody answered, and silence is no answer"
    if state.status is Status.PENDING:
        why = "it lacked the approvals it needed" if state.votes else "nobody decided in time"
    else:
        why = state.held or f"it was {state.status}, but nothing took it up in time"
    return f"Expired after {after} and nothing ran: {why}"


def _advance(draft: Draft, ask: Ask, **changes: object) -> Ask:
    progress = [each.progress for each in draft.state.asks]
    progress[ask.index] = ask.progress.model_copy(update=changes)
    draft.set(progress=tuple(progress))
    return draft.state.asks[ask.index]


def _awaited(draft: Draft, ask: Ask) -> frozenset[str]:
    state = draft.state
    if not approvers.unmet(state, [ask], state.approvers, draft.directory):
        return frozenset()
    return approvers.eligible(state, ask.roles, draft.directory) - state.approvers


def _remind(draft: Draft) -> None:
    waited = draft.now - draft.state.received_at
    due = [
        _advance(draft, ask, reminded=True)
        for ask in draft.state.asks
        if ask.stage.remind_after and not ask.progress.reminded and waited >= ask.stage.remind_after
    ]
    if due:
        draft.note("reminded", to=sorted({name for ask in due for name in _awaited(draft, ask)}))


def _escalate(draft: Draft, index: int) -> None:
    """A stage that is met still gains its backups, in case an approver loses the role, but tells nobody."""
    ask, waited = draft.state.asks[index], draft.now - draft.state.received_at
    due = approvers.escalations_due(draft.state, ask.stage, waited, draft.directory)
    for step in ask.stage.escalate[ask.progress.escalations : due]:
        asked = approvers.eligible(draft.state, ask.roles, draft.directory)
        ask = _advance(draft, ask, escalations=ask.progress.escalations + 1)
        draft.set(explanation=waiting_for(draft))
        told = sorted(_awaited(draft, ask) - asked)
        draft.note("escalated", role=step.to, to=told, cause="silence" if asked else "nobody_eligible")


def waiting_for(draft: Draft) -> str:
    state = draft.state

    def wanted(ask: Ask) -> str:
        counted = len(state.approvers & approvers.eligible(state, ask.roles, draft.directory))
        so_far = f" ({counted} of {ask.stage.quorum} so far)" if ask.stage.quorum > 1 else ""
        return " or ".join(ask.roles) + so_far

    why = f": {state.ruling.message.rstrip('.')}" if state.ruling and state.ruling.message else ""
    if state.kind == "question":
        return f"No answer yet: waiting for {' or '.join(state.roles)}{why}."
    unmet = approvers.unmet(state, state.asks, state.approvers, draft.directory) or state.asks
    whom = ", and by ".join(dict.fromkeys(map(wanted, unmet)))
    return f"Nothing has run yet: waiting for approval by {whom}{why}."


def give_up(draft: Draft, why: str) -> None:
    if draft.state.claim:
        draft.set(claim=draft.state.claim.model_copy(update={"unclear": True}))
    advice = "so don't send it again until a lookup or an operator settles it"
    draft.move("unknown", f"It is not known whether this took effect, {advice}: {why}")
