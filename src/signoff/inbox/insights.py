"""The Insights page and its figures, over the proposals that the viewer may read."""

import asyncio
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from statistics import median
from typing import Literal

from fastapi import Response

from signoff.inbox.web import Form, Me, pages, redirect, text
from signoff.model.state import CountedVote, State, Status
from signoff.model.values import JsonObject
from signoff.policy.escalation import due_at
from signoff.service import feedback, queries

QUICK = timedelta(seconds=5)
MIN_DECISIONS = 10
_WAITS = {"under 10 s": 10, "to 1 min": 60, "to 5 min": 300, "to 30 min": 1800, "to 4 h": 14_400}


@dataclass(frozen=True)
class Approver:
    name: str
    cards: int
    quiet: int  # the cards that came with no notification
    decisions: int
    approved: int
    quick: int  # approvals within `QUICK` of the proposal's arrival, or of their last decision
    wrong: int  # approvals that feedback later called wrong
    median_wait: timedelta | None

    @property
    def may_rubber_stamp(self) -> bool:
        """This is only a hint, because a good agent also earns a high share of approvals."""
        enough = self.decisions >= MIN_DECISIONS
        return enough and self.approved >= 0.95 * self.decisions and 2 * self.quick >= self.approved


def approvers(states: Sequence[State], graded_wrong: Collection[str]) -> list[Approver]:
    cards = Counter(name for state in states for name in state.told)
    quiet = Counter(name for state in states for name in state.deferred)
    votes: dict[str, list[tuple[CountedVote, State]]] = defaultdict(list)
    for state in states:
        for vote in state.votes if state.kind != "question" else ():
            votes[vote.sender.actor].append((vote, state))
    found = [
        _approver(name, cards[name], quiet[name], votes[name], graded_wrong) for name in {*cards, *votes}
    ]
    return sorted(found, key=lambda each: (-each.cards, each.name))


def _approver(
    name: str, cards: int, quiet: int, votes: list[tuple[CountedVote, State]], graded_wrong: Collection[str]
) -> Approver:
    approved = quick = wrong = 0
    last = None
    for vote, state in sorted(votes, key=lambda pair: pair[0].at):
        if vote.decision == "approve":
            approved += 1
            quick += vote.at - max(state.received_at, last or state.received_at) < QUICK
            wrong += state.id in graded_wrong
        last = vote.at
    waits = [(vote.at - state.received_at).total_seconds() for vote, state in votes]
    wait = timedelta(seconds=median(waits)) if waits else None
    return Approver(name, cards, quiet, len(votes), approved, quick, wrong, wait)


def waits(states: Sequence[State]) -> dict[str, int]:
    """Count decided proposals by the time from their arrival to their last vote."""
    labels, bounds = [*_WAITS, "longer"], list(_WAITS.values())
    seconds = (
        (state.votes[-1].at - state.received_at).total_seconds() for state in states if _is_decided(state)
    )
    counts = Counter(labels[bisect_right(bounds, each)] for each in seconds)
    return {label: counts[label] for label in labels}


def _is_decided(state: State) -> bool:
    is_met = all(len(ask.progress.seated) >= ask.demand.quorum for ask in state.asks)
    return bool(state.votes) and (is_met or state.votes[-1].decision != "approve")


@dataclass(frozen=True)
class Day:
    day: date
    in_time: int
    late: int  # still undecided when its first escalation was due
    expired: int


def timing_by_day(states: Sequence[State], first: date, now: datetime, zone: tzinfo) -> list[Day]:
    counts = Counter((state.received_at.astimezone(zone).date(), _timing(state, now)) for state in states)
    span = (first + timedelta(days=n) for n in range((now.astimezone(zone).date() - first).days + 1))
    return [Day(day, *(counts[day, kind] for kind in ("in time", "late", "expired"))) for day in span]


def _timing(state: State, now: datetime) -> str:
    if state.status is Status.EXPIRED and not _is_decided(state):
        return "expired"
    until = state.votes[-1].at if _is_decided(state) else state.ended_at or now
    for ask in state.open_asks:
        due = due_at(ask, ask.demand.escalate[0].after) if ask.demand.escalate else None
        met_at = [vote.at for vote in state.votes if vote.principal in ask.progress.seated]
        if due and due <= (max(met_at) if len(met_at) >= ask.demand.quorum else until):
            return "late"
    return "in time"


router = pages()

MAX_PROPOSALS = 5000


@router.api_route("/insights", methods=["GET", "HEAD"])
async def show_insights(me: Me, days: Literal["7", "30"] = "7") -> Response:
    now, zone = me.door.now(), me.zone
    first = now.astimezone(zone).date() - timedelta(days=int(days) - 1)
    asked, wrong, levels, granted = await queries.oversight(
        me.door, me.name, datetime.combine(first, time(), zone), MAX_PROPOSALS
    )

    def work_out() -> JsonObject:
        return {
            "asked": len(asked),
            "is_cut": len(asked) == MAX_PROPOSALS,
            "approvers": approvers(asked, wrong),
            "waits": waits(asked),
            "timing": timing_by_day(asked, first, now, zone),
        }

    learned = await feedback.thresholds(me.door, me.name, None, None)
    shown = await asyncio.to_thread(work_out)  # The computation would block the event loop.
    return me.page(
        "insights.html", days=days, zone=zone, learned=learned, levels=levels, granted=granted, **shown
    )


@router.post("/insights")
async def reset_thresholds(me: Me, form: Form) -> Response:
    await feedback.reset_thresholds(me.door, me.name, text(form, "action"), text(form, "requester"))
    me.flash("Those thresholds are back as they were configured.")
    return redirect("/insights")
