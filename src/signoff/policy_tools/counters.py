"""Count a replay's usage of limits, in place of the ledger. Calls must come in order of time."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from signoff.model.ruling import LimitUsage


@dataclass(slots=True, order=True)
class _Share:
    at: datetime
    amount: float


@dataclass(slots=True)
class _Window:
    shares: deque[_Share] = field(default_factory=deque)
    total: float = 0

    def release(self, share: _Share) -> None:
        self.total, share.amount = self.total - share.amount, 0

    def since(self, start: datetime) -> float:
        while self.shares and self.shares[0].at <= start:
            self.release(self.shares.popleft())
        if not self.shares:
            self.total = 0  # so that rounding errors don't pile up
        return self.total


class Counters:
    def __init__(self, longest: timedelta) -> None:
        self._longest, self._sweep_at_size, self._reserved = longest, 1000, 0
        self._groups: dict[tuple[str, str], dict[str, _Window]] = {}
        self._releases: list[tuple[datetime, int, _Window, _Share]] = []

    def used(self, usage: LimitUsage, since: datetime, other_rules: frozenset[str]) -> float:
        windows = self._groups.get((usage.limit, usage.group), {})
        return sum(window.since(since) for rule, window in windows.items() if rule not in other_rules)

    def reserve(self, usage: LimitUsage, at: datetime, until: datetime | None) -> None:
        window = self._groups.setdefault((usage.limit, usage.group), {}).setdefault(usage.rule, _Window())
        window.shares.append(share := _Share(at, usage.amount))
        window.total += usage.amount
        self._reserved += 1
        if until:
            heapq.heappush(self._releases, (until, self._reserved, window, share))

    def advance(self, now: datetime) -> None:
        while self._releases and self._releases[0][0] <= now:
            _, _, window, share = heapq.heappop(self._releases)
            window.release(share)
        # Groups with nothing left in their windows are dropped, so that memory doesn't grow with the file.
        if len(self._groups) > self._sweep_at_size:
            self._groups = {
                key: windows
                for key, windows in self._groups.items()
                if any(window.since(now - self._longest) for window in windows.values())
            }
            self._sweep_at_size = max(1000, 2 * len(self._groups))
