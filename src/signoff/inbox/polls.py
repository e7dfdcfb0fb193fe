"""Open pages ask for news every two seconds. They take turns, and together get only a share of the time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from signoff.model.errors import SignoffError

_SHARE = 0.2
_LONGEST_REST_SECONDS = 1
_LONGEST_WAIT_SECONDS = 20


class Polls:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        try:
            await asyncio.wait_for(self._lock.acquire(), _LONGEST_WAIT_SECONDS)
        except TimeoutError:  # the page then says that it isn't being updated
            raise SignoffError("unavailable", "Too many open pages are polling for updates.") from None
        began = monotonic()
        try:
            yield
        finally:
            rest = min((monotonic() - began) * (1 / _SHARE - 1), _LONGEST_REST_SECONDS)
            asyncio.get_running_loop().call_later(rest, self._lock.release)
