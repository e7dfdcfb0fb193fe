"""The client calls that show what a policy would do."""

from signoff.client.scripts import Args, Evidence, HttpRequest, Script, fetch, given, plain, query
from signoff.model import views
from signoff.model.values import exact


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
