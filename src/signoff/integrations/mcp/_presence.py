"""Tell Signoff which calls this proxy waits to run, and which outcomes have reached a client."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress

from signoff.client import AsyncGate, callers
from signoff.integrations._tools import arun
from signoff.model.callers import HEARTBEAT_SECONDS, CallerState
from signoff.model.errors import SignoffError

log = logging.getLogger("signoff")

_REMEMBERED = 1000
_LAST_WORD_SECONDS = 2


class Presence:
    def __init__(self, gate: AsyncGate, waiting: Callable[[], Iterable[str]]) -> None:
        self._gate, self._waiting = gate, waiting
        self._unsent: dict[str, CallerState] = {}
        self._has_news = asyncio.Event()
        self.known = OrderedDict[str, CallerState]()  # Signoff may not have heard the latest yet

    def note(self, proposal_id: str, state: CallerState) -> None:
        self._unsent[proposal_id] = self.known[proposal_id] = state
        if len(self.known) > _REMEMBERED:
            self.known.popitem(last=False)
        self.hurry()

    def hurry(self) -> None:
        self._has_news.set()

    async def keep_telling(self) -> None:
        while True:
            self._has_news.clear()
            await self._tell(dict.fromkeys(self._waiting(), "waiting"))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), HEARTBEAT_SECONDS)

    async def leave(self, left_waiting: Iterable[str]) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tell(dict.fromkeys(left_waiting, "gone")), _LAST_WORD_SECONDS)

    async def _tell(self, of_the_open: dict[str, CallerState]) -> None:
        news = dict(list(self._unsent.items())[:_REMEMBERED])
        try:
            if of_the_open or news:
                await arun(self._gate, callers.tell(of_the_open | news))
        except SignoffError as error:
            log.debug("Signoff has not heard which clients wait: %s", error.code)
            return
        self._unsent = {key: state for key, state in self._unsent.items() if news.get(key) != state}
