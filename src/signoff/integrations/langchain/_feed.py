"""Follow the event feed, and retry each thread that it names until that thread is resumed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from signoff.client import calls
from signoff.integrations.langchain._pausing import log
from signoff.integrations.langchain._threads import ResumeResult, Threads, WakeUp
from signoff.model.errors import SignoffError

_POLL_SECONDS = 1  # also how soon a stop is noticed
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
_MAX_FAILURES = 12  # about five minutes of them
_MAX_OPEN = 10_000  # With this many threads open, the feed is not read further.


@dataclass
class _OpenThread:
    wake: WakeUp
    cursor: str | None  # reading from this cursor yields the thread's event again
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class FeedFollower:
    def __init__(self, threads: Threads, concurrency: int, cursor: str | None) -> None:
        if concurrency < 1:
            raise ValueError("`concurrency` must be at least 1.")
        self._threads, self._slots, self._cursor = threads, asyncio.Semaphore(concurrency), cursor
        self._open: dict[str, _OpenThread] = {}  # oldest first
        self._retry_tasks: set[asyncio.Task[None]] = set()
        self._attempts: set[asyncio.Task[ResumeResult]] = set()

    async def follow(self, save: Callable[[str], object] | None, is_stopped: Callable[[], bool]) -> None:
        saved, is_down = self._cursor, False
        try:
            while not is_stopped():
                try:
                    await (self._read() if len(self._open) < _MAX_OPEN else asyncio.sleep(_POLL_SECONDS))
                    is_down = False
                except SignoffError as error:
                    await self._handle_feed_error(error, is_first=not is_down)
                    is_down = True
                # The saved cursor never passes an open thread, so that a restart finds that thread again.
                safe = next((one.cursor for one in self._open.values()), self._cursor)
                if save and safe and safe != saved:
                    save(saved := safe)
        finally:
            for task in self._retry_tasks:
                task.cancel()
            await asyncio.gather(*self._retry_tasks, *self._attempts, return_exceptions=True)

    async def _handle_feed_error(self, error: SignoffError, *, is_first: bool) -> None:
        if error.code == "unauthenticated":
            raise error
        if error.code == "invalid_arguments" and self._cursor:
            log.warning("Reading Signoff's feed from its start, as the cursor was refused: %s", error)
            self._cursor = None
            return
        if is_first:
            log.warning("Signoff's feed can't be read for now: %s", error)
        await asyncio.sleep(_POLL_SECONDS)

    async def _read(self) -> None:
        page = await self._threads.call_gate(calls.feed(cursor=self._cursor, wait=_POLL_SECONDS))
        for event in page.items:
            if wake := await self._threads.wake_for(event):
                self._track(wake)
        self._cursor = page.next_cursor

    def _track(self, wake: WakeUp) -> None:
        if known := self._open.get(wake.thread):
            proposed_at = max(wake.proposed_at, known.wake.proposed_at)
            known.wake = WakeUp(
                wake.thread, proposed_at, wake.event_at, wake.claimable | known.wake.claimable
            )
            known.woken.set()
            return
        self._open[wake.thread] = _OpenThread(wake, self._cursor)
        task = asyncio.create_task(self._retry_until_done(self._open[wake.thread]))
        self._retry_tasks.add(task)
        task.add_done_callback(self._retry_tasks.discard)

    async def _retry_until_done(self, one: _OpenThread) -> None:
        pause, failures = _FIRST_PAUSE_SECONDS, 0
        while failures < _MAX_FAILURES:
            result = await self._attempt_resume(one)
            if result == "done" and not one.woken.is_set():
                break
            failures += result == "failed"
            with suppress(TimeoutError):
                await asyncio.wait_for(one.woken.wait(), pause)
            pause = _FIRST_PAUSE_SECONDS if one.woken.is_set() else min(pause * 2, _LONGEST_PAUSE_SECONDS)
        else:
            log.error("Thread %s has failed %d times, and is left as it is", one.wake.thread, failures)
        del self._open[one.wake.thread]

    async def _attempt_resume(self, one: _OpenThread) -> ResumeResult:
        """The run is shielded from a stop, because a tool that is cut off ends as `unknown`."""
        async with self._slots:
            one.woken.clear()
            attempt = asyncio.create_task(self._threads.resume_if_due(one.wake))
            self._attempts.add(attempt)
            attempt.add_done_callback(self._attempts.discard)
            return await asyncio.shield(attempt)
