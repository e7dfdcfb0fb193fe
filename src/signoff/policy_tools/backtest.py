"""Add up what a policy would have done with past calls, and what that changes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from typing import get_args

from signoff.model.values import JsonObject
from signoff.policy_tools.replay import Judgement, PastCall, Replay, ReplayOutcome
from signoff.policy_tools.tally import Remarks, Tally

_OUTCOMES = get_args(ReplayOutcome)


class Backtest:
    """Compares the candidate with each call's recorded ruling, or else with the `present` policy."""

    def __init__(self, candidate: Replay, present: Replay | None, *, zone: tzinfo, most_listed: int) -> None:
        self._candidate, self._present, self._zone, self._most_listed = candidate, present, zone, most_listed
        self._actions: dict[str, Counter[str]] = defaultdict(Counter)
        self._cards: dict[str, Counter[date | None]] = defaultdict(Counter)
        self._before, self._levels, self._decided = Counter[str](), Counter[str](), Counter[str]()
        self._reasons = {outcome: Tally() for outcome in ("denied", "invalid", "not_judged")}
        self._changes, self._days = Tally(), set[date]()
        self._overruled: list[JsonObject] = []
        self._overruled_count = 0

    def run(self, calls: Iterable[PastCall], remarks: Remarks, since: datetime | None) -> JsonObject:
        for call in calls:
            before = call.recorded or (self._present.judge(call) if self._present else None)
            after = self._candidate.judge(call)
            if since and call.at is None:
                remarks.leave_out("no time, so not known to be after --since", call.where)
            elif since and call.at and call.at < since:
                remarks.leave_out("before --since; they only fill the limits", call.where)
            else:
                self._count(call, after)
                self._compare(call, before, after)
                if after.level and call.steps[0].request.confidence is None:
                    remarks.note("no confidence, so a graded rule asks", call.where)
        return self._report() | {"left_out": remarks.left_out.listed(), "notes": remarks.notes.listed()}

    def _count(self, call: PastCall, after: Judgement) -> None:
        self._actions[call.action][after.outcome] += 1
        day = call.at.astimezone(self._zone).date() if call.at else None
        if day:
            self._days.add(day)
        for role in after.roles:
            self._cards[role][day] += 1
        if after.level:
            self._levels[after.level] += 1
        if after.outcome in self._reasons:
            why = ": ".join(filter(None, (after.rule, after.why)))
            self._reasons[after.outcome].add(why, call.where)

    def _compare(self, call: PastCall, before: Judgement | None, after: Judgement) -> None:
        if before:
            self._before[before.outcome] += 1
            if (before.outcome, set(before.roles)) != (after.outcome, set(after.roles)):
                self._changes.add(f"{call.action}: {_label(before)} -> {_label(after)}", call.where)
        if call.decided:
            self._decided[call.decided] += 1
            self._decided["approved_now_denied"] += (call.decided, after.outcome) == ("approved", "denied")
        if call.decided in ("rejected", "changed") and after.outcome == "allowed":
            self._overruled_count += 1
            if len(self._overruled) < self._most_listed:
                found = {"where": call.where, "action": call.action, "decided": call.decided}
                self._overruled.append(found | {"rule": after.rule})

    def _report(self) -> JsonObject:
        totals = sum(self._actions.values(), Counter[str]())
        days = (max(self._days) - min(self._days)).days + 1 if self._days else 0
        return {
            "calls": totals.total(),
            "outcomes": _by_outcome(totals),
            "before": _by_outcome(self._before) if self._before else None,
            "actions": {name: _by_outcome(counts) for name, counts in sorted(self._actions.items())},
            "levels": dict(self._levels),
            "days": days,
            "cards": [_cards(role, counts, days) for role, counts in sorted(self._cards.items())],
            "reasons": {outcome: tally.listed() for outcome, tally in self._reasons.items()},
            "changes": self._changes.listed(),
            "decided": {name: self._decided[name] for name in ("approved", "rejected", "changed")},
            "approved_now_denied": self._decided["approved_now_denied"],
            "rejected_now_allowed": {"count": self._overruled_count, "items": self._overruled},
        }


def _by_outcome(counts: Counter[str]) -> dict[str, int]:
    return {outcome: counts[outcome] for outcome in _OUTCOMES}


def _label(judgement: Judgement) -> str:
    return judgement.outcome.replace("_", " ") + (
        f" ({', '.join(judgement.roles)})" if judgement.roles else ""
    )


def _cards(role: str, counts: Counter[date | None], days: int) -> JsonObject:
    dated = {day: count for day, count in counts.items() if day}
    busiest = max(dated, key=dated.__getitem__, default=None)
    return {
        "role": role,
        "cards": counts.total(),
        "undated": counts[None],
        "per_day": round(sum(dated.values()) / days, 2) if days else None,
        "busiest_day": busiest and busiest.isoformat(),
        "most_in_a_day": busiest and dated[busiest],
    }
