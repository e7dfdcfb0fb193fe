"""What the passing of time does to a proposal, and when it next has something to do."""

from datetime import datetime, timedelta

from signoff.lifecycle import routing
from signoff.lifecycle.draft import Draft
from signoff.model.durations import spell_duration
from signoff.model.state import UNCLAIMED, State, Status

ALERT_EVERY = timedelta(minutes=15)


def apply_time(draft: Draft) -> None:
    state = draft.state
    if state.status in UNCLAIMED and draft.now >= state.expires_at:
        draft.move("expired", _why_expired(state))
        return
    routing.void_lapsed_approvals(draft)
    if draft.state.status is Status.PENDING:
        routing.reroute(draft)
    elif state.status is Status.EXECUTING and state.claim and draft.now >= state.claim.report_by:
        mark_unknown(draft, "no outcome was reported in time")


def wake_at(state: State, now: datetime) -> datetime | None:
    if state.final:
        return None
    if state.status in (Status.UNKNOWN, Status.RUNNING):
        return now + ALERT_EVERY - (now - state.received_at) % ALERT_EVERY
    if state.status is Status.EXECUTING and state.claim:
        return state.claim.report_by
    timer = routing.next_timer(state) if state.status is Status.PENDING else None
    return min(state.expires_at, timer or state.expires_at)


def _why_expired(state: State) -> str:
    after = spell_duration(state.expires_at - state.received_at)
    if state.kind == "question":
        return f"Expired after {after}: nobody answered, and silence is no answer"
    if state.status is Status.PENDING:
        why = "it lacked the approvals it needed" if state.votes else "nobody decided in time"
        why += f", and {state.requester} never replied to a question" * bool(state.open_questions)
    else:
        why = state.held or f"it was {state.status}, but nothing took it up in time"
    return f"Expired after {after} and nothing ran: {why}"


def mark_unknown(draft: Draft, why: str) -> None:
    if draft.state.claim:
        draft.set(claim=draft.state.claim.model_copy(update={"unclear": True}))
    advice = "so don't send it again until a lookup or an operator settles it"
    draft.move("unknown", f"It is not known whether this took effect, {advice}: {why}")
