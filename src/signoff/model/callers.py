"""What the MCP proxy and the gate tell each other about a call's client. It is not in the public API."""

from typing import Literal

from pydantic import Field

from signoff.model.bodies import Body
from signoff.model.views import View

CallerState = Literal["waiting", "gone", "answered"]

HEARTBEAT_SECONDS = 5
SILENT_FOR_SECONDS = 3 * HEARTBEAT_SECONDS  # after this, one that was waiting is taken to be gone
NOBODY_WAITS = (
    "No client is waiting for this call any more. If you approve it, it runs only if one comes back in time."
)


class CallerStates(Body):
    states: dict[str, CallerState] = Field(max_length=2000)  # by proposal


class CallerView(View):
    state: CallerState | None = None
