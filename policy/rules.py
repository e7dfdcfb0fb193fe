"""A loaded policy, and its ruling on a proposal: the first matching rule wins; no match denies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from signoff.model.directory import Directory
from signoff.model.durations import spell_duration
from signoff.model.errors import SignoffError
from signoff.model.format_1 import DenialCode
from signoff.model.kinds import NOTICE, QUESTION
from signoff.model.ruling import DEFAULT_EXPIRY, Effect, LimitUsage, Requirement, Ruling
from signoff.model.state import Request
from signoff.model.values import MAX_NUMBER, Json, JsonObject, canonical, coerce_json, exact, fingerprint
from signoff.policy.expressions import Expression, ExpressionError, Scope, Values
from signoff.policy.spec import LimitSpec

ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)  # for where a time is required but has no influence
_NOBODY = Directory()
_TIMING = ("demands", "expires_in", "expiry_calendar")

UsageSoFar = Callable[[LimitUsage, datetime, frozenset[str]], float]
"""How much of a limit one group has used since a time, leaving out what the given rules used."""


@dataclass(frozen=True)
class Limit:
    spec: LimitSpec
    id: str
    rule: str
    other_rules: frozenset[str]
    sum: Expression | None
    by: Expression | None

    def charge(self, values: Values) -> LimitUsage:
        amount = self.sum.evaluate(values) if self.sum else 1
        if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 <= amount <= MAX_NUMBER:
            raise ExpressionError("its limit's `sum` must give a number that is not negative")
        try:
            group = exact(self.by.evaluate(values) if self.by else None)
        except SignoffError:
            raise ExpressionError("its limit's `by` must give text, a number or a list of them") from None
        return LimitUsage(limit=self.id, rule=self.rule, group=fingerprint(group), amount=amount)

    def has_room(self, wanted: LimitUsage, usage: UsageSoFar, now: datetime) -> bool:
        used = usage(wanted, now - self.spec.per, self.other_rules)
        return round(used + wanted.amount, 6) <= self.spec.ceiling  # so that 0.1 + 0.2 fits into 0.3

    def __str__(self) -> str:
        return f"{self.spec.ceiling:.15g} per {spell_duration(self.spec.per)}"


@dataclass(frozen=True)
class Rule:
    """One written rule, compiled for one action."""

    ruling: Ruling
    when: Expression | None
    limit: Limit | None
    grant_by: Expression | None = None

    def matches(self, values: Values) -> bool:
        answer = self.when.evaluate(values) if self.when else True
        if not isinstance(answer, bool):
            raise ExpressionError("its `when` gave neither true nor false")
        return answer and not self.passes_over(values)

    def passes_over(self, values: Values) -> bool:
        """An `allow` never matches a shell line that can't be known, whatever its `when` gives."""
        return self.ruling.effect == "allow" and self.when in values.unsure

    def ruling_for(self, values: Values) -> Ruling:
        if self.grant_by is None:
            return self.ruling
        try:
            value = canonical(exact(self.grant_by.evaluate(values))).decode()
        except SignoffError:
            raise ExpressionError("its grant's `by` must give text, a number or a list of them") from None
        # What `shell` makes of an unknown line doesn't tell it apart from others.
        unsure = self.grant_by in values.unsure
        return self.ruling.model_copy(update={"grant": None} if unsure else {"grant_value": value})


@dataclass(frozen=True)
class Policy:
    version: str
    source: list[JsonObject]
    roles: frozenset[str]
    scopes: Mapping[str, Scope]
    rules: Mapping[str, Sequence[Rule]]
    first_to_ask: Mapping[str, Ruling]  # by role; a question that no rule matches takes its timers

    def longest_wait(self, action: str) -> timedelta:
        """The deadline of a proposal whose rule isn't known yet."""
        waits = (
            rule.ruling.expires_in for rule in self.rules.get(action, ()) if rule.ruling.effect != "deny"
        )
        return max(waits, default=DEFAULT_EXPIRY)

    def deny(self, message: str, code: DenialCode | None = None, quotes: str | None = None) -> Ruling:
        return Ruling(effect="deny", policy_version=self.version, message=message, code=code, quotes=quotes)

    def judge(
        self,
        request: Request,
        requester: str,
        facts: JsonObject,
        now: datetime,
        usage: UsageSoFar,
        directory: Directory = _NOBODY,
    ) -> Ruling:
        return self.judge_bound(
            lambda scope: scope.bind(request, requester, facts, now, directory), request, facts, now, usage
        )

    def judge_bound(
        self, bind: Callable[[Scope], Values], request: Request, facts: Json, now: datetime, usage: UsageSoFar
    ) -> Ruling:
        """Like `judge`, for a replay, which binds a call's values once for all its policies."""
        if request.action not in self.scopes:
            return self.deny(f"there is no action {request.action!r}")
        ruling = self._first_match(request.action, bind(self.scopes[request.action]), now, usage)
        if request.action in (QUESTION, NOTICE):
            return self._question_or_notice(request, ruling)
        return (
            _with_named_approvers(ruling, facts)
            if ruling
            else self.deny(f"no rule matches this {request.action}")
        )

    def _question_or_notice(self, request: Request, ruling: Ruling | None) -> Ruling:
        """A question or a notice changes nothing, so it goes ahead even if no rule matches."""
        role = request.args["role"]
        if ruling is None:
            effect: Effect = "allow" if request.action == NOTICE else "require_approval"
            ruling = Ruling(effect=effect, policy_version=self.version)
            if request.action == QUESTION and (model := self.first_to_ask.get(role)):
                ruling = ruling.model_copy(update={name: getattr(model, name) for name in _TIMING})
        if ruling.effect == "deny":
            return ruling
        requirement = ruling.demands[0] if ruling.demands else Requirement()
        requirement = requirement.model_copy(
            update={"role": requirement.role or role, "quorum": 1, "stage": 0}
        )
        return ruling.model_copy(update={"demands": (requirement,)})

    def _first_match(self, action: str, values: Values, now: datetime, usage: UsageSoFar) -> Ruling | None:
        used_up = ""
        for rule in self.rules.get(action, ()):
            try:
                if (used_up and rule.ruling.effect == "allow") or not rule.matches(values):
                    continue
                if rule.limit is None:
                    return _with_note(rule.ruling_for(values), used_up)
                wanted = rule.limit.charge(values)
            except ExpressionError as error:
                failed = self.deny(
                    f"the rule could not be evaluated: {coerce_json(str(error))}", "rule_failed"
                )
                return failed.model_copy(update={"rule": rule.ruling.rule, "source": rule.ruling.source})
            if rule.limit.has_room(wanted, usage, now):
                return rule.ruling.model_copy(update={"charge": wanted})
            used_up = f"the limit of {rule.limit} in {rule.ruling.rule} is used up"
        return self.deny(used_up) if used_up else None


def _with_named_approvers(ruling: Ruling, facts: Json) -> Ruling:
    """Only facts can name an approver: an argument would let the requester choose their own."""
    if not any(requirement.fact for requirement in ruling.demands):
        return ruling
    requirements = []
    for requirement in ruling.demands:
        found: Json = facts if requirement.fact else []
        for key in requirement.fact.split(".") if requirement.fact else ():
            found = found.get(key) if isinstance(found, dict) else None
        names = [found] if isinstance(found, str) else found
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            why = f"its fact {requirement.fact} must name who approves, as text or a list of it"
            return Ruling(
                effect="deny", message=why, **ruling.model_dump(include={"policy_version", "rule", "source"})
            )
        requirements.append(requirement.model_copy(update={"people": tuple(names)}))
    return ruling.model_copy(update={"demands": tuple(requirements)})


def _with_note(ruling: Ruling, note: str) -> Ruling:
    if not note:
        return ruling
    return ruling.model_copy(update={"message": f"{ruling.message} ({note})" if ruling.message else note})
