"""The client calls about who waits for a proposal. A gate of an earlier release knows nothing of that."""

from signoff.client.scripts import HttpRequest, Script, fetch, path_of
from signoff.model.callers import CallerState, CallerView
from signoff.model.errors import SignoffError


def tell(states: dict[str, CallerState]) -> Script[CallerState | None]:
    return _unless_unknown(HttpRequest("POST", "v1/callers", {"states": states}))


def state_of(proposal_id: str) -> Script[CallerState | None]:
    return _unless_unknown(HttpRequest("GET", path_of(proposal_id, under="callers")))


def _unless_unknown(request: HttpRequest) -> Script[CallerState | None]:
    try:
        return (yield from fetch(CallerView, request)).state
    except SignoffError as error:
        if error.code != "not_found":
            raise
        return None
