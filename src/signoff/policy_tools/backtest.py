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
    """It compares with an attempt's recorded ruling, or else with `present`."""

    def __init__(self, candidate: Replay, present: Replay | None, *, zone: tzinfo, most_listed: int) -> None:
        self._candidate, self._present, self._zone, self._most_listed = candidate, present, zone, most_listed
        self._actions: dict[str, Counter[str]] = defaultdict(Counter)
        self._cards: dict[str, Counter[date | None]] = defaultdict(Counter)
        self._before, self._levels, self._decided = Counter[str](), Counter[str](), Counter[str]()
        self._reasons = {outcome: Tally() for outcome in ("denied", "invalid", "not_judged")}
        self._changes, self._days = Tally(), set[date]()
        self._overruled: list[JsonObject] = []
        self._overruled_count = 0

    def run(self, attempts: Iterable[PastCall], remarks: Remarks, since: datetime | None) -> JsonObject:
        for attempt in attempts:
            before = attempt.recorded or (self._present.judge(attempt) if self._present else None)
            after = self._candidate.judge(attempt)
            if since and attempt.at is None:
                remarks.leave_out("no time, so not known to be after --since", attempt.where)
            elif since and attempt.at and attempt.at < since:
                remarks.leave_out("before --since; they only fill the limits", attempt.where)
            else:
                self._count(attempt, after)
                self._compare(attempt, before, after)
                if after.level and attempt.steps[0].request.confidence is None:
                    remarks.note("no confidence, so a graded rule asks", attempt.where)
        return self._report() | {"left_out": remarks.left_out.listed(), "notes": remarks.notes.listed()}

    def _count(self, attempt: PastCall, after: Judgement) -> None:
        self._actions[attempt.action][after.outcome] += 1
        day = attempt.at.astimezone(self._zone).date() if attempt.at else None
        if day:
            self._days.add(day)
        for role in after.roles:
            self._cards[role][day] += 1
        if after.level:
            self._levels[after.level] += 1
        if after.outcome in self._reasons:
            why = ": ".join(filter(None, (after.rule, after.why)))
            self._reasons[after.outcome].add(why, attempt.where)

    def _compare(self, attempt: PastCall, before: Judgement | None, after: Judgement) -> None:
        if before:
            self._before[before.outcome] += 1
            if (before.outcome, set(before.roles)) != (after.outcome, set(after.roles)):
                self._changes.add(f"{attempt.action}: {_spell(before)} -> {_spell(after)}", attempt.where)
        if attempt.decided:
            self._decided[attempt.decided] += 1
            self._decided["approved_now_denied"] += (attempt.decided, after.outcome) == ("approved", "denied")
        if attempt.decided in ("rejected", "changed") and after.outcome == "allowed":
            self._overruled_count += 1
            if len(self._overruled) < self._most_listed:
                found = {"where": attempt.where, "action": attempt.action, "decided": attempt.decided}
                self._overruled.append(found | {"rule": after.rule})

    def _report(self) -> JsonObject:
        totals = sum(self._actions.values(), Counter[str]())
        days = (max(self._days) - min(self._days)).days + 1 if self._days else 0
        return {
            "calls": totals.total(),
            "outcomes": _each(totals),
            "before": _each(self._before) if self._before else None,
            "actions": {name: _each(counts) for name, counts in sorted(self._actions.items())},
            "levels": dict(self._levels),
            "days": days,
            "cards": [_cards(role, counts, days) for role, counts in sorted(self._cards.items())],
            "reasons": {outcome: tally.listed() for outcome, tally in self._reasons.items()},
            "changes": self._changes.listed(),
            "decided": {name: self._decided[name] for name in ("approved", "rejected", "changed")},
            "approved_now_denied": self._decided["approved_now_denied"],
            "rejected_now_allowed": {"count": self._overruled_count, "items": self._overruled},
        }


def _each(counts: Counter[str]) -> dict[str, int]:
    return {outcome: counts[outcome] for outcome in _OUTCOMES}


def _spell(verdict: Judgement) -> str:
    return verdict.outcome.replace("_", " ") + (f" ({', '.join(verdict.roles)})" if verdict.roles else "")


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
