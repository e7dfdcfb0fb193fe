"""How much one sender may have this process do or store in a minute, besides the ledger's count of proposals.

Whatever they use adds its share of a minute to a debt, which time pays off.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Literal

from signoff.config.live import LiveConfig
from signoff.model.errors import SignoffError

Allowance = Literal["checks", "messages", "refusals", "megabytes"]

MOST_AUDITED_REFUSALS = 20  # of one sender on one proposal
_MOST_DEBTORS = 10_000


class Allowances:
    def __init__(self, live: LiveConfig, now: Callable[[], datetime]) -> None:
        self._live, self._now = live, now
        self._paid_off_at: dict[tuple[str, Allowance], float] = {}
        self.exceeded = Counter[str]()  # how often each limit has refused something

    def check(self, actor: str, kind: Allowance) -> None:
        """Raise if nothing is left. It uses nothing up, so a transaction that is run again may call it."""
        limit = self._limit(actor, kind)
        least = 0 if kind == "megabytes" else 60 / limit
        wait = self._paid_off_at.get((actor, kind), 0) + least - self._now().timestamp() - 60
        if wait > 0.001:
            self.exceeded[kind] += 1
            detail = f"{actor} is past its limit of {limit} {kind} a minute; nothing was changed."
            raise SignoffError("rate_limited", detail, retry_after=wait)

    def use(self, actor: str, kind: Allowance, amount: float = 1) -> None:
        now, debts = self._now().timestamp(), self._paid_off_at
        debts[actor, kind] = max(debts.get((actor, kind), 0), now) + amount * 60 / self._limit(actor, kind)
        if len(debts) > _MOST_DEBTORS:
            self._paid_off_at = {key: at for key, at in debts.items() if at > now}

    def take(self, actor: str, kind: Allowance) -> None:
        self.check(actor, kind)
        self.use(actor, kind)

    def note_as_stored(self, actor: str, message: bytes, *, was_refused: bool) -> None:
        self.use(actor, "megabytes", len(message) / 1e6)
        if was_refused:
            self.use(actor, "refusals")

    def _limit(self, actor: str, kind: Allowance) -> int:
        limits = self._live.limits_of(actor)
        limit: int = getattr(limits, f"{kind}_per_minute")
        # A requester that may make few proposals has no need of many refusals, unless its config says so.
        follows = kind == "refusals" and "refusals_per_minute" not in limits.model_fields_set
        return min(limit, limits.proposals_per_minute) if follows else limit
