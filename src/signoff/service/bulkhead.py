"""The capacity of one hook or one queue of deliveries in this process, and whether its calls keep failing."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any, Literal

_FAILING_FROM = 3  # different subjects in a row, since one bad order or address says nothing about the rest
_FORGOTTEN_AFTER_SECONDS = 120
_LONGEST_PROBE_PAUSE_SECONDS = 5
_SLOW_SECONDS = 1
_PLACE_WAIT_SECONDS = 2

# While calls keep failing, each kind of caller has its own turn to probe, so that none starves another.
CallerKind = Literal["new", "woken", "retrying"]


class Bulkhead:
    def __init__(self, size: int, timeout_seconds: float) -> None:
        self.size, self._timeout_seconds = size, timeout_seconds
        self._overdue: set[asyncio.Task[Any]] = set()
        self._next_probe_at: dict[CallerKind, float] = {}
        self._places = asyncio.Semaphore(size)
        self._began: list[float] = []  # for each call that is under way, oldest first
        self.failed_subjects: dict[str, None] = {}  # the latest, since the last success
        self._failures, self._failed_at = 0, 0.0

    @property
    def in_use(self) -> int:
        return len(self._began) + len(self._overdue)

    @property
    def is_slow(self) -> bool:
        return bool(self._began) and monotonic() - self._began[0] > _SLOW_SECONDS

    @property
    def is_failing(self) -> bool:
        is_recent = self._began or monotonic() - self._failed_at < _FORGOTTEN_AFTER_SECONDS
        return len(self.failed_subjects) >= _FAILING_FROM and bool(is_recent)

    @property
    def room(self) -> int:
        """How many of those that wait may be let in. While calls keep failing, one probes for all."""
        free = max(min(self.size - len(self._began), 2 * self.size - self.in_use), 0)
        return min(free, int(self._may_call("woken"))) if self.is_failing else free

    def _may_call(self, caller: CallerKind) -> bool:
        is_probing = self._began and monotonic() - self._began[-1] < self._timeout_seconds
        return not self.is_failing or not (is_probing or monotonic() < self._next_probe_at.get(caller, 0))

    async def enter(self, caller: CallerKind = "woken") -> Callable[[], None] | None:
        """Take a place, and return the function that gives it back. None means that the caller must wait."""
        is_full = (self._places.locked() and self.is_slow) or self.in_use >= 2 * self.size
        if is_full or not (caller == "woken" or self._may_call(caller)):
            return None
        if self.is_failing:
            pause = min(0.25 * self._failures, _LONGEST_PROBE_PAUSE_SECONDS)
            self._next_probe_at[caller] = monotonic() + pause
        try:
            async with asyncio.timeout(_PLACE_WAIT_SECONDS):
                await self._places.acquire()
        except TimeoutError:
            return None
        self._began.append(began := monotonic())

        def leave() -> None:
            self._began.remove(began)
            self._places.release()

        return leave

    def note_as_overdue(self, call: asyncio.Task[Any]) -> None:
        """It gives its place up, but no more than as many again may run on like that."""
        self._overdue.add(call)
        call.add_done_callback(self._overdue.discard)

    def note_failure(self, subject: str) -> None:
        self.failed_subjects = dict.fromkeys([*self.failed_subjects, subject][-100:])
        self._failures, self._failed_at = self._failures + 1, monotonic()

    def note_success(self) -> None:
        self.failed_subjects, self._failures = {}, 0
