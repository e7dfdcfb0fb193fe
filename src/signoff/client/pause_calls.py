"""The client calls that list, set and lift pauses."""

from signoff.client.scripts import HttpRequest, Script, fetch, given, query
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
