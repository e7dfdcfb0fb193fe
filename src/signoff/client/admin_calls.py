"""The client calls that look after the gate: pauses, absences, feedback and dry runs of the policy."""

from datetime import date
from urllib.parse import quote

from signoff.client.scripts import (
    Args,
    Evidence,
    HttpRequest,
    Script,
    fetch,
    given,
    path_of,
    plain,
    query,
    send_to,
)
from signoff.model import views
from signoff.model.values import exact


def pauses() -> Script[list[views.Pause]]:
    """The pauses in force."""
    return (yield from query(views.PauseList, "v1/pauses")).items


def pause(
    *, action: str | None = None, requester: str | None = None, reason: str | None = None
) -> Script[list[views.Pause]]:
    """As an operator, hold all effects, or those of an action or a requester. Returns the pauses in force."""
    body = exact(given(action=action, requester=requester, reason=reason))
    return (yield from fetch(views.PauseList, HttpRequest("POST", "v1/pauses", body))).items


def resume(*, action: str | None = None, requester: str | None = None) -> Script[list[views.Pause]]:
    """Lift the pause that has exactly this scope. Returns those that remain."""
    return (
        yield from query(views.PauseList, "v1/pauses", "DELETE", action=action, requester=requester)
    ).items


def away(
    *,
    ends: date | str,
    starts: date | str | None = None,
    delegate: str | None = None,
    person: str | None = None,
) -> Script[views.Absence]:
    """Say when you are away, by whole days or by times with a zone, and who may decide for you."""
    times = {
        name: when.isoformat() if isinstance(when, date) else when
        for name, when in given(starts=starts, ends=ends).items()
    }
    body = exact(times | given(delegate=delegate, person=person))
    return fetch(views.Absence, HttpRequest("POST", "v1/absences", body))


def absences() -> Script[list[views.Absence]]:
    """List current and future absences."""
    return (yield from query(views.AbsenceList, "v1/absences")).items


def end_absence(absence_id: str) -> Script[list[views.Absence]]:
    """End or cancel an absence. Returns those that remain."""
    path = f"v1/absences/{quote(absence_id.strip('.') or '-', safe='', errors='replace')}"
    return (yield from query(views.AbsenceList, path, "DELETE")).items


def feedback(proposal_id: str, *, right: bool, comment: str | None = None) -> Script[views.Acknowledged]:
    """Say whether an action was right. Thresholds learn from it."""
    return send_to(proposal_id, "/feedback", {"right": right, "comment": comment})


def reviews(*, cursor: str | None = None, limit: int = 50) -> Script[views.ProposalPage]:
    """Sampled actions that wait for your feedback, newest first."""
    return query(views.ProposalPage, "v1/reviews", cursor=cursor, limit=limit)


def precedents(action: str, *, limit: int = 20) -> Script[list[views.Precedent]]:
    """What people decided on this action before, newest first."""
    return (yield from query(views.PrecedentList, "v1/precedents", action=action, limit=limit)).items


def thresholds(*, action: str | None = None, requester: str | None = None) -> Script[list[views.Thresholds]]:
    """What graded rules have learned."""
    return (yield from query(views.ThresholdList, "v1/thresholds", action=action, requester=requester)).items


def reset_thresholds(
    *, action: str | None = None, requester: str | None = None
) -> Script[list[views.Thresholds]]:
    """As an operator, reset learned thresholds to their configured values."""
    left = yield from query(
        views.ThresholdList, "v1/thresholds", "DELETE", action=action, requester=requester
    )
    return left.items


def check(
    action: str,
    args: Args,
    *,
    evidence: Evidence = (),
    on_behalf_of: str | None = None,
    confidence: float | None = None,
) -> Script[views.Check]:
    """What would become of this proposal, and why. Nothing is created."""
    body = {"action": action, "args": plain(args), "reason": "A check.", "evidence": evidence}
    body |= given(on_behalf_of=on_behalf_of, confidence=confidence)
    return fetch(views.Check, HttpRequest("POST", "v1/check", exact(body), slow_seconds=30))


def shadow(*, cursor: str | None = None, limit: int = 50) -> Script[views.ShadowPage]:
    """Where the shadow policy would have ruled otherwise, newest first."""
    return query(views.ShadowPage, "v1/shadow", cursor=cursor, limit=limit)


def grants() -> Script[list[views.Grant]]:
    """The grants in force."""
    return (yield from query(views.GrantList, "v1/grants")).items


def end_grant(grant_id: str) -> Script[list[views.Grant]]:
    """End it, and return those that remain."""
    return (yield from query(views.GrantList, path_of(grant_id, under="grants"), "DELETE")).items
