"""The client calls that give feedback and read what was learned from it."""

from signoff.client.scripts import Script, query, send_to
from signoff.model import views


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
