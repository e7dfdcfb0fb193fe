"""Follow the event feed, and keep after each thread that it names until that needs nothing more."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from signoff.client import calls
from signoff.integrations.langchain._pausing import log
from signoff.integrations.langchain._threads import ResumeResult, Threads, Wake
from signoff.model.errors import SignoffError

_POLL_SECONDS = 1  # also how soon a stop is noticed
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
_MOST_FAILURES = 12  # about five minutes of them
_MOST_OPEN = 10_000  # threads; beyond that the feed waits


@dataclass
class _Open:
    wake: Wake
    cursor: str | None  # from here, the feed names the thread again
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Follower:
    def __init__(self, threads: Threads, concurrency: int, cursor: str | None) -> None:
        if concurrency < 1:
            raise ValueError("`concurrency` must be at least 1.")
        self._threads, self._slots, self._cursor = threads, asyncio.Semaphore(concurrency), cursor
        self._open: dict[str, _Open] = {}  # oldest first
        self._tenders: set[asyncio.Task[None]] = set()
        self._looks: set[asyncio.Task[ResumeResult]] = set()

    async def follow(self, save: Callable[[str], object] | None, is_stopped: Callable[[], bool]) -> None:
        saved, is_down = self._cursor, False
        try:
            while not is_stopped():
                try:
                    await (self._read() if len(self._open) < _MOST_OPEN else asyncio.sleep(_POLL_SECONDS))
                    is_down = False
                except SignoffError as error:
                    await self._outlast(error, is_news=not is_down)
                    is_down = True
                # Never past a thread that is still open: a restart must come upon it again.
                safe = next((one.cursor for one in self._open.values()), self._cursor)
                if save and safe and safe != saved:
                    save(saved := safe)
        finally:
            for tender in self._tenders:
                tender.cancel()
            await asyncio.gather(*self._tenders, *self._looks, return_exceptions=True)

    async def _outlast(self, error: SignoffError, *, is_news: bool) -> None:
        if error.code == "unauthenticated":
            raise error
        if error.code == "invalid_arguments" and self._cursor:
            log.warning("Reading Signoff's feed from its start, as the cursor was refused: %s", error)
            self._cursor = None
            return
        if is_news:
            log.warning("Signoff's feed can't be read for now: %s", error)
        await asyncio.sleep(_POLL_SECONDS)

    async def _read(self) -> None:
        page = await self._threads.ask(calls.feed(cursor=self._cursor, wait=_POLL_SECONDS))
        for event in page.items:
            if wake := await self._threads.wake_for(event):
                self._note(wake)
        self._cursor = page.next_cursor

    def _note(self, wake: Wake) -> None:
        if known := self._open.get(wake.thread):
            proposed_at = max(wake.proposed_at, known.wake.proposed_at)
            known.wake = Wake(wake.thread, proposed_at, wake.event_at, wake.cleared | known.wake.cleared)
            known.woken.set()
            return
        self._open[wake.thread] = _Open(wake, self._cursor)
        tender = asyncio.create_task(self._tend(self._open[wake.thread]))
        self._tenders.add(tender)
        tender.add_done_callback(self._tenders.discard)

    async def _tend(self, one: _Open) -> None:
        pause, failures = _FIRST_PAUSE_SECONDS, 0
        while failures < _MOST_FAILURES:
            verdict = await self._look(one)
            if verdict == "done" and not one.woken.is_set():
                break
            failures += verdict == "failed"
            with suppress(TimeoutError):
                await asyncio.wait_for(one.woken.wait(), pause)
            pause = _FIRST_PAUSE_SECONDS if one.woken.is_set() else min(pause * 2, _LONGEST_PAUSE_SECONDS)
        else:
            log.error("Thread %s has failed %d times, and is left as it is", one.wake.thread, failures)
        del self._open[one.wake.thread]

    async def _look(self, one: _Open) -> ResumeResult:
        """Shielded: a stop lets a run finish, since one that is cut off inside a tool ends as `unknown`."""
        async with self._slots:
            one.woken.clear()
            look = asyncio.create_task(self._threads.attend(one.wake))
            self._looks.add(look)
            look.add_done_callback(self._looks.discard)
            return await asyncio.shield(look)
