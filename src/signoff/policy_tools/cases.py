"""A policy's test cases: read them, run them, and find the rules that none reaches."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictInt, StrictStr

from signoff.config.document import Document, read_file
from signoff.config.live import LiveConfig
from signoff.model.durations import parse_moment
from signoff.model.errors import ConfigError, SignoffError, suggest
from signoff.model.ruling import Level
from signoff.model.state import Request
from signoff.model.values import JsonObject
from signoff.policy.lint import number_of
from signoff.policy.rules import Policy
from signoff.policy.spec import Share
from signoff.policy.written import Written
from signoff.policy_tools.replay import Judgement, PastCall, PastStep, Replay
from signoff.service.arguments import normalise_args

_EFFECTS = {"allowed": "allow", "asked": "require_approval", "denied": "deny", "invalid": "invalid"}


CaseTime = Annotated[datetime, BeforeValidator(parse_moment)]


class Expectation(Written):
    effect: Literal["allow", "deny", "require_approval", "invalid"]
    rule: (
        Annotated[str, BeforeValidator(lambda given: str(given) if type(given) is int else given)] | None
    ) = None
    approver_role: str | None = None
    level: Level | None = None


class Case(Written):
    name: Annotated[StrictStr, Field(min_length=1)]
    action: str
    args: JsonObject
    facts: JsonObject | None = None
    requester: str | None = None
    evidence: tuple[Any, ...] = ()
    confidence: Share | None = None
    now: CaseTime | None = None
    times: Annotated[StrictInt, Field(ge=1, le=100_000)] = 1
    after: str | None = None
    expect: Annotated[
        Expectation, BeforeValidator(lambda given: given if isinstance(given, dict) else {"effect": given})
    ]


class Cases(Written):
    now: CaseTime = datetime(2030, 1, 7, 12, tzinfo=UTC)
    cases: tuple[Case, ...]


def usual_requester(live: LiveConfig) -> str:
    return next(iter(live.directory.services), "agent")


def run_cases(live: LiveConfig, policy: Policy, path: Path) -> JsonObject:
    document = Document(path, read_file(path))
    if not isinstance(document.value, dict) or not document.value.get("cases"):
        raise document.error(("cases",), "there are none; the file must be a mapping with a list of `cases:`")
    with document.locating(Cases):
        written = Cases.model_validate(document.value)
    run, results = _Run(live, policy, written.now), []
    for index, case in enumerate(written.cases):
        with document.locating(Cases, "cases", index):
            judgement = run.judge(case)
        problem = "; ".join(run.differences(case.expect, judgement))
        results.append(
            {
                "name": case.name,
                "passed": not problem,
                "effect": _EFFECTS[judgement.outcome],
                "rule": judgement.rule,
                "level": judgement.level,
                "why": judgement.why,
                "problem": str(document.error(("cases", index, "expect"), problem)) if problem else None,
            }
        )
    failed = sum(not result["passed"] for result in results)
    unreached = [rule for _, rule in sorted(run.rules.items()) if rule not in run.reached]
    return {"passed": len(results) - failed, "failed": failed, "cases": results, "unreached": unreached}


@dataclass
class _Run:
    live: LiveConfig
    policy: Policy
    now: datetime

    def __post_init__(self) -> None:
        rulings = [rule.ruling for rules in self.policy.rules.values() for rule in rules]
        self.rules = {number_of(ruling): str(ruling.rule) for ruling in rulings}
        self.reached: set[str | None] = set()
        self._calls: dict[str, list[PastCall]] = {}  # each case's calls, after those of its `after` case

    def judge(self, case: Case) -> Judgement:
        self._check(case)
        earlier, call = self._calls.get(case.after or "", []), self._call(case)
        if earlier and (earlier[-1].at or self.now) > (call.at or self.now):
            raise ConfigError(f"comes before the time of {case.after!r}, which it is `after`", "now")
        self._calls[case.name] = calls = earlier + [call] * case.times
        replay = Replay(self.policy, self.live.directory)
        for each in calls:
            judgement = replay.judge(each)
        if judgement.outcome == "not_judged":
            raise ConfigError("needs `facts`, since a rule that it reaches reads them")
        self.reached.add(judgement.rule)
        return judgement

    def differences(self, expect: Expectation, got: Judgement) -> Iterator[str]:
        if (effect := _EFFECTS[got.outcome]) != expect.effect:
            cause = ": ".join(filter(None, (got.rule, got.level and f"level {got.level}", got.why)))
            yield f"expected {expect.effect}, got {effect} ({cause})"
            return
        if expect.rule and got.rule not in self._named(expect.rule):
            yield f"expected {self._named(expect.rule)[0]}, got {got.rule or 'no rule'}"
        grading = got.ruling and got.ruling.grading
        roles = got.roles or ((str(grading.demand.role),) if grading and got.level == "notify" else ())
        if expect.approver_role and expect.approver_role not in roles:
            yield f"expected {expect.approver_role} to be asked, got {', '.join(roles) or 'nobody'}"
        if expect.level and expect.level != got.level:
            yield f"expected level {expect.level}, got {got.level or 'none'}"

    def _named(self, wanted: str) -> list[str]:
        return [
            rule
            for number, rule in self.rules.items()
            if wanted in (str(number), f"rule {number}", rule, self.policy.source[number - 1].get("name"))
        ]

    def _check(self, case: Case) -> None:
        expect, directory = case.expect, self.live.directory
        known = (
            (case.action, self.policy.scopes, "action", ("action",)),
            (case.requester, [*directory.people, *directory.services], "requester", ("requester",)),
            (case.after, self._calls, "earlier case", ("after",)),
            (expect.approver_role, self.live.roles, "role", ("expect", "approver_role")),
        )
        for name, names, kind, at in known:
            if name is not None and name not in names:
                raise ConfigError(f"there is no {kind} {name!r}{suggest(name, names)}", *at)
        if case.name in self._calls:
            raise ConfigError("is also the name of an earlier case", "name")
        if expect.rule is not None and len(found := self._named(expect.rule)) != 1:
            names = [rule["name"] for rule in self.policy.source if "name" in rule]
            missing = f"there is no rule {expect.rule!r}{suggest(expect.rule, names)}"
            problem = "several rules have this name; give a number" if found else missing
            raise ConfigError(problem, "expect", "rule")
        if expect.effect == "invalid" and len(expect.model_fields_set) > 1:
            raise ConfigError("invalid arguments reach no rule, so it can't expect more", "expect")

    def _call(self, case: Case) -> PastCall:
        requester, at = case.requester or usual_requester(self.live), case.now or self.now
        if not all(isinstance(item, str | dict) for item in case.evidence):
            raise ConfigError("must be a list of strings and mappings", "evidence")
        try:
            args = normalise_args(self.live, case.action, case.args)
        except SignoffError as error:
            return PastCall(
                case.name, case.action, (), requester, at, settled=Judgement("invalid", error.detail)
            )
        request = Request(
            action=case.action, args=args, reason="", evidence=case.evidence, confidence=case.confidence
        )
        return PastCall(case.name, case.action, (PastStep(request, self._facts(case)),), requester, at)

    def _facts(self, case: Case) -> JsonObject | None:
        action = self.live.actions.get(case.action)
        if action is None or action.inspect is None:
            if case.facts:
                raise ConfigError(f"{case.action} has no `inspect`, so the gate would have no facts", "facts")
            return {}
        try:
            return None if case.facts is None else action.normalise_facts(case.facts)
        except SignoffError as error:  # the gate would deny, so a typo would pass for `expect: deny`
            raise ConfigError(f"don't fit the action's schema: {error.detail}", "facts") from None
