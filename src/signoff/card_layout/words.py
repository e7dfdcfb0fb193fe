"""What people read in place of a status or a code."""

from collections.abc import Iterable

from signoff.model.hooks import exit_code_of
from signoff.model.views import Absence, Pause, Proposal

STATUSES = {
    "received": "Being checked",
    "approved": "Approved, not run yet",
    "executing": "Running",
    "unknown": "Outcome unknown",
    "superseded": "Replaced",
    "stale": "Stale, not run",
    "errored": "Ran, with an error",
    "partial": "Partly done",
    "notified": "Sent",
}
_WAITS = {
    "paused": "paused",
    "resource_busy": "waiting its turn",
    "action_busy": "waiting its turn",
    "inspect_down": "its system is down",
    "provider_down": "its system is down",
    "step_unknown": "a step's outcome is unknown",
    "step_approval": "a step needs approval",
}
CAUSES = {
    "silence": "Nobody decided in time.",
    "nobody_eligible": "Nobody who was asked may decide it.",
    "absence": "Those who were asked are away.",
    "budget": "Those who were asked are past their daily budget.",
}


def status_words(status: str) -> str:
    return STATUSES.get(status) or status.capitalize()


def is_paused(proposal: Proposal, pauses: Iterable[Pause]) -> bool:
    actions = {None, proposal.action, *(step.action for step in proposal.steps)}
    return any(each.action in actions and each.requester in (None, proposal.requester) for each in pauses)


def outcome(proposal: Proposal, pauses: Iterable[Pause] = ()) -> str:
    """How it has ended, or what it waits for."""
    status, held = proposal.status, proposal.held_for
    if status == "approved" and is_paused(proposal, pauses):  # also before anyone has tried to claim it
        held = "paused"
    if held:
        return f"{'Not finished' if status == 'running' else 'Not run yet'}: {_WAITS.get(held, 'on hold')}"
    if status == "errored" and (code := exit_code_of(proposal.result)):
        return f"Ran, with exit code {code}"
    if proposal.needs_reply:
        return "Waiting for a reply"
    if any(step.status == "stuck" for step in proposal.steps):
        return "Not finished: a step failed"
    return status_words(status)


def delegate_warning(absence: Absence, others: Iterable[Absence]) -> str | None:
    for other in others:
        if (
            other.person == absence.delegate
            and other.starts_at < absence.ends_at
            and absence.starts_at < other.ends_at
        ):
            return f"{other.person} is away for part of that time, and isn't asked for {absence.person} then."
    return None
