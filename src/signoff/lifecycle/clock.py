"""What time alone does to a proposal, and when it next will."""

from datetime import datetime, timedelta

from signoff.lifecycle.draft import Draft
from signoff.model.durations import spell_duration
from signoff.model.state import UNCLAIMED, State, Status
from signoff.policy import approvers

ALERT_EVERY = timedelta(minutes=15)


def catch_up(draft: Draft) -> None:
    state = draft.state
    if state.status in UNCLAIMED and draft.now >= state.expires_at:
        draft.move("expired", _why_expired(state))
    elif state.status is Status.PENDING:
        _remind(draft)
        escalate(draft)
    elif state.status is Status.EXECUTING and state.claim and draft.now >= state.claim.report_by:
        give_up(draft, "no outcome was reported in time")


def wake_at(state: State, now: datetime) -> datetime | None:
    if state.final:
        return None
    if state.status is Status.UNKNOWN:
        return now + ALERT_EVERY - (now - state.received_at) % ALERT_EVERY
    if state.status is Status.EXECUTING and state.claim:
        return state.claim.report_by
    waits = []
    if state.status is Status.PENDING and state.asking:
        waits = [step.after for step in state.asking.escalate[state.escalations :]]
        if state.asking.remind_after and not state.reminded:
            waits.append(state.asking.remind_after)
    return min([state.expires_at, *(state.received_at + wait for wait in waits)])


def _why_expired(state: State) -> str:
    if state.status is Status.PENDING:
        why = "it lacked the approvals it needed" if state.votes else "nobody decided in time"
    else:
        why = state.held or f"it was {state.status}, but nothing took it up in time"
    return f"Expired after {spell_duration(state.expires_at - state.received_at)} and nothing ran: {why}"


def _remind(draft: Draft) -> None:
    state = draft.state
    after = state.asking and state.asking.remind_after
    if after and not state.reminded and draft.now >= state.received_at + after:
        draft.set(reminded=True)
        draft.note("reminded", to=sorted(approvers.eligible_now(state, draft.directory) - state.approvers))


def escalate(draft: Draft) -> None:
    stage = draft.state.asking
    if stage is None:
        return
    due = approvers.escalations_due(draft.state, stage, draft.now - draft.state.received_at, draft.directory)
    for step in stage.escalate[draft.state.escalations : due]:
        asked = approvers.eligible_now(draft.state, draft.directory)
        draft.set(escalations=draft.state.escalations + 1)
        draft.set(explanation=waiting_for(draft.state, len(asked & draft.state.approvers)))
        told = approvers.eligible_now(draft.state, draft.directory) - asked
        draft.note(
            "escalated", role=step.to, to=sorted(told), cause="silence" if asked else "nobody_eligible"
        )


def waiting_for(state: State, counted: int = 0) -> str:
    if state.asking is None or state.ruling is None:
        return state.explanation
    roles = " or ".join(dict.fromkeys(state.asking.roles(state.escalations)))
    progress = f" ({counted} of {state.asking.quorum} so far)" if state.asking.quorum > 1 else ""
    why = f": {state.ruling.message.rstrip('.')}" if state.ruling.message else ""
    return f"Nothing has run yet: waiting for approval by {roles}{progress}{why}."


def give_up(draft: Draft, why: str) -> None:
    if draft.state.claim:
        draft.set(claim=draft.state.claim.model_copy(update={"unclear": True}))
    advice = "so don't send it again until a lookup or an operator settles it"
    draft.move("unknown", f"It is not known whether this took effect, {advice}: {why}")
