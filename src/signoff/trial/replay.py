"""Rule on calls one after another as the gate would, and say so where a call lacks what its rule needs."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Literal, cast

from cel_expr_python import cel

from signoff.model.directory import Directory
from signoff.model.masking import Masking
from signoff.model.ruling import RULE_FAILED, Charge, Demand, Level, Ruling, Thresholds
from signoff.model.state import Request
from signoff.model.values import JsonObject
from signoff.policy import grading, lint
from signoff.policy.expressions import Scope
from signoff.policy.plans import judge_plan
from signoff.policy.rules import Policy, Usage
from signoff.trial.counters import Counters
from signoff.trial.shortcuts import quick

Outcome = Literal["allowed", "asked", "denied", "invalid", "not_judged"]
Decision = Literal["approved", "rejected", "changed"]

NO_TIME, NO_FACTS = "it has no time, and its rule needs one", "it has no facts, and its rule needs them"
_UNMASKED = Masking()
_SOME_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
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
        demands = self.ruling.demands if self.ruling and self.outcome == "asked" else ()
        return tuple(dict.fromkeys(one.role or f"fact {one.fact}" for one in demands))


@dataclass(frozen=True)
class Step:
    request: Request
    facts: JsonObject | None  # None where they aren't known
    refusal: str | None = None


@dataclass(frozen=True)
class Attempt:
    """One past call, or a plan of them."""

    where: str
    action: str
    steps: tuple[Step, ...]
    requester: str
    at: datetime | None
    decided: Decision | None = None
    settled: Verdict | None = None  # what becomes of it under any policy
    # The rest is known only from the ledger.
    is_plan: bool = False
    recorded: Verdict | None = None
    barred: tuple[str, ...] = ()
    was_chosen: bool = False  # by a person, so it isn't graded
    always_asks: tuple[Demand, ...] = ()  # an approver wrote it
    cooling: bool = False
    came_to_nothing_at: datetime | None = None
    failed: bool = False
    masking: Masking = _UNMASKED


class _Lacking(Exception):
    pass


class _Timeless(Scope):
    """With `now` as null, an expression fails just if its answer depends on the time."""

    def __init__(self, scope: Scope) -> None:
        vars(self).update(vars(scope))

    def bind(self, request: Request, requester: str, facts: JsonObject, now: datetime) -> cel.Activation:
        return super().bind(request, requester, facts, cast(datetime, None))


def _no_usage(charge: Charge, since: datetime, other_rules: frozenset[str]) -> float:
    raise _Lacking(NO_TIME)


class Replay:
    def __init__(self, policy: Policy, directory: Directory) -> None:
        self._policy = replace(policy, scopes={name: quick(s) for name, s in policy.scopes.items()})
        self._timeless = replace(policy, scopes={name: _Timeless(s) for name, s in policy.scopes.items()})
        windows = (rule.limit.spec.per for rules in policy.rules.values() for rule in rules if rule.limit)
        self._counters = Counters(max(windows, default=timedelta(0)))
        self._never_met = lru_cache(1024)(lambda demands, barred: lint.never_met(demands, directory, barred))

    def judge(self, attempt: Attempt) -> Verdict:
        if attempt.settled:
            return attempt.settled
        if attempt.at:
            self._counters.advance(attempt.at)
        charges: list[Charge] = []
        steps = [partial(self._step, attempt, step, charges) for step in attempt.steps]
        usage: Usage = self._counters.used if attempt.at else _no_usage
        try:
            now = attempt.at or _SOME_TIME
            ruling = judge_plan(self._policy, steps, usage, now) if attempt.is_plan else steps[0](usage)
        except _Lacking as lack:
            return Verdict("not_judged", str(lack))
        verdict = self._verdict(attempt, ruling)
        if attempt.at and verdict.outcome != "denied":
            for charge in charges:
                self._counters.reserve(charge, attempt.at, _released_at(attempt, verdict))
        return verdict

    def _step(self, attempt: Attempt, step: Step, charges: list[Charge], usage: Usage) -> Ruling:
        if step.refusal is not None:
            return self._policy.deny(f"its inspection refused it: {step.refusal}")
        policy = self._policy if attempt.at else self._timeless
        # Unknown facts are null, not empty, so that even `has(facts.name)` fails rather than answers.
        facts = cast(JsonObject, step.facts)
        ruling = policy.judge(step.request, attempt.requester, facts, attempt.at or _SOME_TIME, usage)
        if ruling.effect == "deny" and ruling.source:
            failed = (ruling.message or "").startswith(RULE_FAILED)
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

    def _verdict(self, attempt: Attempt, ruling: Ruling) -> Verdict:
        if ruling.effect == "deny":
            return Verdict("denied", attempt.masking.hide(ruling.message or ""), ruling)
        if attempt.cooling:
            return Verdict("denied", "the cool-down after a rejection")
        if ruling.effect == "allow" and attempt.always_asks:
            ruling = ruling.model_copy(update={"demands": attempt.always_asks, "level": None})
        if not ruling.demands:
            return Verdict("allowed", "", ruling)
        for ask in self._never_met(ruling.demands, (attempt.requester, *attempt.barred)):
            why = f"nobody could ever approve it: it needs {ask.demand.quorum} of {ask}"
            return Verdict("denied", why, ruling)
        return Verdict("asked", ruling.message or "", ruling)


def _learned(attempt: Attempt, configured: Thresholds) -> Thresholds:
    """What had been learned by then still holds, unless the thresholds were edited."""
    then = attempt.recorded and attempt.recorded.ruling
    kept = then and then.grading and then.grading.thresholds == configured and then.thresholds
    return kept or configured


def _released_at(attempt: Attempt, verdict: Verdict) -> datetime | None:
    """What people turned down or let expire would have run if nobody had been asked."""
    was_allowed = attempt.recorded is not None and attempt.recorded.outcome == "allowed"
    return attempt.came_to_nothing_at if verdict.outcome == "asked" or was_allowed or attempt.failed else None
