"""The shares of limits that a replay has reserved, in place of the ledger's. Time must not run backwards."""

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

    def used(self, charge: LimitUsage, since: datetime, other_rules: frozenset[str]) -> float:
        windows = self._groups.get((charge.limit, charge.group), {})
        return sum(window.since(since) for rule, window in windows.items() if rule not in other_rules)

    def reserve(self, charge: LimitUsage, at: datetime, until: datetime | None) -> None:
        window = self._groups.setdefault((charge.limit, charge.group), {}).setdefault(charge.rule, _Window())
        window.shares.append(share := _Share(at, charge.amount))
        window.total += charge.amount
        self._reserved += 1
        if until:
            heapq.heappush(self._releases, (until, self._reserved, window, share))

    def advance(self, now: datetime) -> None:
        while self._releases and self._releases[0][0] <= now:
            _, _, window, share = heapq.heappop(self._releases)
            window.release(share)
        if len(self._groups) > self._sweep_at_size:
            self._groups = {
                key: windows
                for key, windows in self._groups.items()
                if any(window.since(now - self._longest) for window in windows.values())
            }
            self._sweep_at_size = max(1000, 2 * len(self._groups))
