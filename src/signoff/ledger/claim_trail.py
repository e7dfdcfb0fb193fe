"""Replay a proposal's claims, attempts and endings from its events, and say where they disagree.

Events of format 1 name no claim, so for those only the order and the number of attempts can be checked.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from signoff.ledger.chain import Link
from signoff.lifecycle.transitions import TRANSITIONS
from signoff.model.state import CLAIMED, State, Status


class Disagreement(Exception):
    pass


@dataclass
class _Held:
    number: int
    attempts: int = 1
    answered: list[int] = field(default_factory=list)


def check_claims(links: Iterable[Link], state: State) -> None:
    trail = _Trail()
    for link in links:
        trail.take(link)
    stored = state.claim and _Held(state.claim.number, state.claim.attempts, list(state.claim.answered))
    if (stored, state.last_claim) != (trail.held, trail.last_claim):
        raise Disagreement("its stored claim disagrees with its events")


class _Trail:
    def __init__(self) -> None:
        self.status, self.last_claim = Status.RECEIVED, 0
        self.held: _Held | None = None
        self._paid_under: set[int] = set()

    def take(self, link: Link) -> None:
        if link.type == "claimed":
            self._claim(link)
        elif link.type == "retried":
            self._retry(link)
        elif "claim" in link.data and not link.data.get("overdue"):
            self._reply(link)
        if "status" in link.data and link.type != "received":
            self._move(link)

    def _claim(self, link: Link) -> None:
        number = link.data.get("claim", 0)
        _require(self.held is None, link, "is a second claim, while the first one still held")
        _require("claim" not in link.data or number == self.last_claim + 1, link, "is not the next claim")
        self.held, self.last_claim = _Held(number), number

    def _retry(self, link: Link) -> None:
        held, named = self.held, (link.data.get("claim", 0), link.data["attempt"])
        if held is None or self.status is not Status.EXECUTING or named != (held.number, held.attempts + 1):
            raise Disagreement(f"event {link.seq} is not the next attempt of the claim that held")
        held.attempts += 1

    def _reply(self, link: Link) -> None:
        held, claim, attempt = self.held, link.data["claim"], link.data["attempt"]
        is_a_success = link.type in ("succeeded", "late_success") or link.data.get("ending") == "succeeded"
        if is_a_success:
            self._paid_under.add(claim)
            _require(len(self._paid_under) == 1, link, "is a success under a second claim")
        if held and held.number == claim:
            _require(attempt <= held.attempts, link, "answers an attempt that was never made")
            _require(attempt not in held.answered or is_a_success, link, "answers an attempt a second time")
            held.answered += [] if attempt in held.answered else [attempt]
        else:
            _require(is_a_success, link, "answers a claim that no longer held")

    def _move(self, link: Link) -> None:
        after = TRANSITIONS[self.status].get(link.type)
        if after is None or after != link.data["status"]:
            raise Disagreement(f"event {link.seq} ({link.type}) can't follow the status {self.status}")
        was_not_done = link.type == "not_sent" or (
            link.type == "failed" and link.data.get("via") == "execute"
        )
        if was_not_done and self.held and self.held.attempts > 1:
            raise Disagreement(f"event {link.seq} says that nothing was done, after a retry")
        if link.type == "not_sent":
            self.held = None
        elif after in CLAIMED and self.held is None:  # a claim stands in for one that the ledger lacks
            self.held = _Held(0)
        self.status = after


def _require(holds: bool, link: Link, otherwise: str) -> None:
    if not holds:
        raise Disagreement(f"event {link.seq} {otherwise}")
