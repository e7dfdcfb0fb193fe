"""Rule on calls one after another as the gate would, and say so where a call lacks what its rule needs."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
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
from signoff.policy.rules import Policy, UsageSoFar
from signoff.policy_tools.counters import Counters

ReplayOutcome = Literal["allowed", "asked", "denied", "invalid", "not_judged"]
Decision = Literal["approved", "rejected", "changed"]

NO_TIME, NO_FACTS = "it has no time, and its rule needs one", "it has no facts, and its rule needs them"
_UNMASKED = Masking()
_SOME_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(slots=True)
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
        """Who gets a card, in any stage."""
        if self.ruling is None or self.outcome != "asked":
            return ()
        return tuple(dict.fromkeys(one.role or f"fact {one.fact}" for one in self.ruling.demands))


@dataclass(slots=True)
class PastStep:
    request: Request
    facts: JsonObject | None  # None where they aren't known
    refusal: str | None = None
    bound: dict[Scope, Values] = field(default_factory=dict)  # once, for all the policies that judge it


@dataclass(slots=True)
class PastCall:
    """One past call, or a plan of them."""

    where: str
    action: str
    steps: tuple[PastStep, ...]
    requester: str
    at: datetime | None
    decided: Decision | None = None
    settled: Judgement | None = None  # what becomes of it under any policy
    # The rest is known only from the ledger.
    is_plan: bool = False
    recorded: Judgement | None = None
    barred: tuple[str, ...] = ()
    was_chosen: bool = False  # by a person, so it isn't graded
    always_asks: tuple[Requirement, ...] = ()  # an approver wrote it
    cooling: bool = False
    came_to_nothing_at: datetime | None = None
    failed: bool = False
    masking: Masking = _UNMASKED


class _Lacking(Exception):
    pass


def _no_usage(charge: LimitUsage, since: datetime, other_rules: frozenset[str]) -> float:
    raise _Lacking(NO_TIME)


class Replay:
    def __init__(self, policy: Policy, directory: Directory) -> None:
        self._policy = policy
        windows = (rule.limit.spec.per for rules in policy.rules.values() for rule in rules if rule.limit)
        self._counters = Counters(max(windows, default=timedelta(0)))
        self._never_met = lru_cache(1024)(lambda demands, barred: lint.never_met(demands, directory, barred))

    def judge(self, attempt: PastCall) -> Judgement:
        if attempt.settled:
            return attempt.settled
        if attempt.at:
            self._counters.advance(attempt.at)
        charges: list[LimitUsage] = []
        steps = [partial(self._step, attempt, step, charges) for step in attempt.steps]
        usage: UsageSoFar = self._counters.used if attempt.at else _no_usage
        try:
            now = attempt.at or _SOME_TIME
            ruling = judge_plan(self._policy, steps, usage, now) if attempt.is_plan else steps[0](usage)
        except _Lacking as lack:
            return Judgement("not_judged", str(lack))
        verdict = self._verdict(attempt, ruling)
        if attempt.at and verdict.outcome != "denied":
            for charge in charges:
                self._counters.reserve(charge, attempt.at, _released_at(attempt, verdict))
        return verdict

    def _step(
        self, attempt: PastCall, step: PastStep, charges: list[LimitUsage], usage: UsageSoFar
    ) -> Ruling:
        if step.refusal is not None:
            return self._policy.deny(f"its inspection refused it: {step.refusal}")

        def bind(scope: Scope) -> Values:
            # Unknown facts are null, not empty, so that even `has(facts.name)` fails rather than answers.
            if scope not in step.bound:
                step.bound[scope] = scope.bind(step.request, attempt.requester, step.facts, attempt.at)
            return step.bound[scope]

        ruling = self._policy.judge_bound(bind, step.request, step.facts, attempt.at or _SOME_TIME, usage)
        if ruling.effect == "deny" and ruling.source:
            failed = ruling.denied_for == "rule_failed"
            needs_facts = (
                lint.mentions(ruling.source, "facts") if failed else ruling.source["effect"] != "deny"
            )
            if step.facts is None and needs_facts:
                raise _Lacking(NO_FACTS)
            if attempt.at is None and failed and lint.mentions(ruling.source, "now"):
                raise _Lacking(NO_TIME)
        charges += [ruling.charge] if ruling.charge else []
        if ruling.grading is None or attempt.was_chosen:
            return ruling
        return grading.graded(ruling, step.request.confidence, _learned(attempt, ruling.grading.thresholds))

    def _verdict(self, attempt: PastCall, ruling: Ruling) -> Judgement:
        if ruling.effect == "deny":
            return Judgement("denied", attempt.masking.hide(ruling.message or ""), ruling)
        if attempt.cooling:
            return Judgement("denied", "the cool-down after a rejection")
        if ruling.effect == "allow" and attempt.always_asks:
            ruling = ruling.model_copy(update={"demands": attempt.always_asks, "level": None})
        if not ruling.demands:
            return Judgement("allowed", "", ruling)
        for ask in self._never_met(ruling.demands, (attempt.requester, *attempt.barred)):
            why = f"nobody could ever approve it: it needs {ask.demand.quorum} of {ask}"
            return Judgement("denied", why, ruling)
        return Judgement("asked", ruling.message or "", ruling)


def _learned(attempt: PastCall, configured: LevelThresholds) -> LevelThresholds:
    """What had been learned by then still holds, unless the thresholds were edited."""
    then = attempt.recorded and attempt.recorded.ruling
    kept = then and then.grading and then.grading.thresholds == configured and then.thresholds
    return kept or configured


def _released_at(attempt: PastCall, verdict: Judgement) -> datetime | None:
    """What people turned down or let expire would have run if nobody had been asked."""
    was_allowed = attempt.recorded is not None and attempt.recorded.outcome == "allowed"
    return attempt.came_to_nothing_at if verdict.outcome == "asked" or was_allowed or attempt.failed else None
