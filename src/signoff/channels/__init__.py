"""Ways of telling someone about an event. Each is one module with one `send`; Temporal does the retrying."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from signoff.model.views import Event, Proposal


@dataclass(frozen=True)
class Notice:
    event: Event
    proposal: Proposal  # as it stands now, which may be past the event


class Undelivered(Exception):
    def __init__(self, cause: str, *, permanent: bool = False, retry_after: timedelta | None = None) -> None:
        super().__init__(cause)
        self.permanent, self.retry_after = permanent, retry_after


class Channel(Protocol):
    async def send(self, to: str, notice: Notice) -> None:
        """One try. `to` is a name from the config. Raises `Undelivered`."""
