"""Rule on past calls one after another, as the gate would have."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Literal

from signoff.model.directory import Directory
from signoff.model.masking import Masking
from signoff.model.ruling import Level, LevelThresholds, LimitUsage, Requirement, Ruling
from signoff.model.state import Request
from signoff.model.values import JsonObject
from signoff.policy import grading, lint
from signoff.policy.expressions import Scope, Values
from signoff.policy.plans import judge_plan
from signoff.policy.rules import ANY_TIME, Policy, UsageSoFar

ReplayOutcome = Literal["allowed", "asked", "denied", "invalid", "not_judged"]
Decision = Literal["approved", "rejected", "changed"]

NO_TIME, NO_FACTS = "it has no time, and its rule needs one", "it has no facts, and its rule needs them"
_UNMASKED = Masking()


@dataclass
class Judgement:
    outcome: ReplayOutcome
    why: str = ""
    ruling: Ruling | None = None

    @property
    def rule(self) -> str | None:
        return self.ruling.rule if self.ruling else None

    @property
    def level(self) -> Level | None:
        return self.ruling.level if self.ruling else None

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles that get a card, in any stage."""
        if self.ruling is None or self.outcome != "asked":
            return ()
        return tuple(
            dict.fromkeys(
                one.role or (f"fact {one.fact}" if one.fact else f"manager of {one.manager_of}")
                for one in self.ruling.demands
            )
        )


@dataclass
class PastStep:
    request: Request
    facts: JsonObject | None  # None where they aren't known
    refusal: str | None = None
    bound: dict[Scope, Values] = field(default_factory=dict)  # shared by all the policies that judge it


@dataclass
class PastCall:
    """One past call, or a plan of them."""

    where: str
    action: str
    steps: tuple[PastStep, ...]
    requester: str
    at: datetime | None
    decided: Decision | None = None
    settled: Judgement | None = None  # set if the policy makes no difference, as with invalid arguments
    # The rest is known only from the ledger.
    is_plan: bool = False
    recorded: Judgement | None = None
    barred: tuple[str, ...] = ()
    was_chosen: bool = False  # a person chose it as an option, so it isn't graded
    always_asks: tuple[Requirement, ...] = ()  # an approver's revision needs these approvals under any policy
    in_cool_down: bool = False
    ended_without_effect_at: datetime | None = None
    failed: bool = False
    masking: Masking = _UNMASKED


class _MissingInput(Exception):
    pass


def _no_usage(used: LimitUsage, since: datetime, other_rules: frozenset[str]) -> float:
    raise _MissingInput(NO_TIME)


class Replay:
    def __init__(self, policy: Policy, directory: Directory) -> None:
        self._policy, self._directory = policy, directory
        windows = (rule.limit.spec.per for rules in policy.rules.values() for rule in rules if rule.limit)
        self._counters = Counters(max(windows, default=timedelta(0)))
        self._never_met = lru_cache(1024)(lambda needs, barred: lint.never_met(needs, directory, barred))

    def judge(self, call: PastCall) -> Judgement:
        if call.settled:
            return call.settled
        if call.at:
            self._counters.advance(call.at)
        usages: list[LimitUsage] = []
        steps = [partial(self._step, call, step, usages) for step in call.steps]
        usage: UsageSoFar = self._counters.used if call.at else _no_usage
        try:
            now = call.at or ANY_TIME
            ruling = judge_plan(self._policy, steps, usage, now) if call.is_plan else steps[0](usage)
        except _MissingInput as missing:
            return Judgement("not_judged", str(missing))
        judgement = self._judgement(call, ruling)
        if call.at and judgement.outcome != "denied":
            for used in usages:
                self._counters.reserve(used, call.at, _released_at(call, judgement))
        return judgement

    def _step(self, call: PastCall, step: PastStep, usages: list[LimitUsage], usage: UsageSoFar) -> Ruling:
        if step.refusal is not None:
            return self._policy.deny(f"its inspection refused it: {step.refusal}")

        def bind(scope: Scope) -> Values:
            # Unknown facts are null, not empty, so that even `has(facts.name)` fails rather than answers.
            if scope not in step.bound:
                step.bound[scope] = scope.bind(
                    step.request, call.requester, step.facts, call.at, self._directory
                )
            return step.bound[scope]

        ruling = self._policy.judge_bound(bind, step.request, step.facts, call.at or ANY_TIME, usage)
        if ruling.effect == "deny" and ruling.source:
            failed = ruling.denied_for == "rule_failed"
            needs_facts = (
                lint.mentions(ruling.source, "facts") if failed else ruling.source["effect"] != "deny"
            )
            if step.facts is None and needs_facts:
                raise _MissingInput(NO_FACTS)
            if call.at is None and failed and lint.mentions(ruling.source, "now"):
                raise _MissingInput(NO_TIME)
        usages += [ruling.charge] if ruling.charge else []
        if ruling.grading is None or call.was_chosen:
            return ruling
        return grading.graded(ruling, step.request.confidence, _learned(call, ruling.grading.thresholds))

    def _judgement(self, call: PastCall, ruling: Ruling) -> Judgement:
        if ruling.effect == "deny":
            return Judgement("denied", call.masking.hide(ruling.message or ""), ruling)
        if call.in_cool_down:
            return Judgement("denied", "the cool-down after a rejection")
        if ruling.effect == "allow" and call.always_asks:
            ruling = ruling.model_copy(update={"demands": call.always_asks, "level": None})
        if not ruling.demands:
            return Judgement("allowed", "", ruling)
        for unmet in self._never_met(ruling.demands, (call.requester, *call.barred)):
            why = f"nobody could ever approve it: it needs {unmet.demand.quorum} of {unmet}"
            return Judgement("denied", why, ruling)
        return Judgement("asked", ruling.message or "", ruling)


def _learned(call: PastCall, configured: LevelThresholds) -> LevelThresholds:
    """The thresholds learned by the time of the call still apply, unless the configured ones were edited."""
    then = call.recorded and call.recorded.ruling
    kept = then and then.grading and then.grading.thresholds == configured and then.thresholds
    return kept or configured


def _released_at(call: PastCall, judgement: Judgement) -> datetime | None:
    """When the call stops counting toward limits. A rejected call that would now run keeps counting."""
    was_allowed = call.recorded is not None and call.recorded.outcome == "allowed"
    return (
        call.ended_without_effect_at if judgement.outcome == "asked" or was_allowed or call.failed else None
    )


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
    """The usage of limits, in place of the ledger. Calls must come in order of time."""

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
