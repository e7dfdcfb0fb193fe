"""Check written rules against the actions and roles that exist, and build the policy from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase

from signoff.model.bodies import NoticeArgs, QuestionArgs
from signoff.model.directory import AUDITOR
from signoff.model.errors import ConfigError, suggest
from signoff.model.kinds import KINDS, NOTICE, QUESTION
from signoff.model.ruling import Calendar, Grading, GrantTerms, Ruling, Sampling
from signoff.model.values import JsonObject, Location, fingerprint
from signoff.policy.expressions import Expression, ExpressionError, Scope
from signoff.policy.routing_spec import ApproverSpec
from signoff.policy.rules import Limit, Policy, Rule
from signoff.policy.spec import LimitSpec, PolicySpec, RuleSpec
from signoff.policy.syntax import plain_cel, tokens

_BUILT_IN = {
    QUESTION: Scope(QuestionArgs.model_json_schema(), None),
    NOTICE: Scope(NoticeArgs.model_json_schema(), None),
}


def compile_policy(
    source: list[JsonObject],
    scopes: Mapping[str, Scope],
    roles: Collection[str],
    calendars: JsonObject | None = None,
) -> Policy:
    """Raises pydantic's `ValidationError` or `ConfigError`, each located from the top of the file."""
    written = PolicySpec.model_validate({"rules": source, "calendars": calendars or {}})
    specs, hours = written.rules, {name: spec.calendar() for name, spec in written.calendars.items()}
    # A rule's calendar is copied into the rule, so that the policy's version and the ledger include it.
    source = [
        rule | {"calendar": (calendars or {}).get(spec.calendar)} if spec.calendar else rule
        for rule, spec in zip(source, specs, strict=True)
    ]
    version, scopes = fingerprint(source), {**scopes, **_BUILT_IN}
    owners = _limit_owners(specs)
    rules: dict[str, list[Rule]] = defaultdict(list)
    first_to_ask: dict[str, Ruling] = {}
    for index, spec in enumerate(specs):
        with _within("rules", index):
            _check_roles(spec, roles)
            _check_shared_limit(spec, specs[:index])
            rule = f"rule {index + 1}" + (f" ({spec.name})" if spec.name else "")
            ruling = Ruling(policy_version=version, rule=rule, source=source[index], **_terms(spec, hours))
            for requirement in ruling.demands if QUESTION not in spec.action else ():
                first_to_ask.setdefault(
                    requirement.role or "", ruling.model_copy(update={"demands": (requirement,)})
                )
            for action in actions_of(spec, scopes):
                _check_names(spec, action, scopes[action])
                when = _expression(scopes[action], action, spec.when, ["boolean"], "when")
                by = _expression(
                    scopes[action], action, spec.grant.by if spec.grant else None, [], "grant", "by"
                )
                rules[action].append(Rule(ruling, when, _limit(spec, action, scopes[action], owners), by))
    named = frozenset(role for spec in specs for _, role in _roles(spec))
    return Policy(version, source, named, scopes, dict(rules), first_to_ask)


def _terms(spec: RuleSpec, hours: Mapping[str, Calendar]) -> JsonObject:
    """The fields of a ruling that are the same for every proposal that the rule matches."""
    if spec.calendar is not None and spec.calendar not in hours:
        raise ConfigError(f"is not among the policy's `calendars`{suggest(spec.calendar, hours)}", "calendar")
    calendar = hours.get(spec.calendar or "")
    requirements, graded, audit = spec.demands(calendar), spec.graded, spec.audit
    return {
        **spec.model_dump(include={"effect", "message", "expires_in", "adjustable"}),
        "demands": requirements if spec.effect == "require_approval" else (),
        "expiry_calendar": calendar if spec.expiry_clock == "working_hours" else None,
        "passkey": spec.passkey == "required",
        "grant": spec.grant and GrantTerms(**spec.grant.model_dump()),
        "sampling": audit and Sampling(share=audit.share, role=audit.role or spec.approver_role or AUDITOR),
        "grading": graded
        and Grading(
            thresholds=graded.thresholds,
            learning_rate=graded.learning_rate,
            over_budget=graded.over_budget,
            demand=requirements[0],
        ),
    }


@contextmanager
def _within(*at: str | int) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(str(error), *at, *error.at) from None


def actions_of(spec: RuleSpec, scopes: Mapping[str, Scope]) -> list[str]:
    """A `*` in a name stands for any characters. No pattern matches a built-in action."""
    found = []
    for name in spec.action:
        own = [
            each
            for each in scopes
            if each == name or (each not in KINDS and "*" in name and fnmatchcase(each, name))
        ]
        if not own and name != "*":
            problem = f"no action matches {name!r}" if "*" in name else f"unknown action {name!r}"
            raise ConfigError(problem + suggest(name, scopes), "action")
        found += own
    return list(dict.fromkeys(found))


def _roles(spec: RuleSpec) -> Iterator[tuple[Location, str]]:
    yield from spec.roles()
    if spec.audit and spec.audit.role:
        yield ("audit", "role"), spec.audit.role


def _check_roles(spec: RuleSpec, roles: Collection[str]) -> None:
    for at, role in _roles(spec):
        if role not in roles:
            problem = f"unknown role {role!r} (nobody holds it, and the config's `roles` doesn't list it)"
            raise ConfigError(problem + suggest(role, roles), *at)


def _check_names(spec: RuleSpec, action: str, scope: Scope) -> None:
    for at, part in spec.parts():
        if isinstance(part, ApproverSpec) and part.fact:
            _expression(scope, action, f"facts.{part.fact.removeprefix('facts.')}", [], *at, "fact")
    for name, way in spec.adjustable.items():
        if name not in scope.args.properties:
            raise ConfigError(
                f"{action} has no argument {name!r}{suggest(name, scope.args.properties)}", "adjustable"
            )
        if way != "any" and scope.args.field(name).type not in (None, "integer", "number"):
            raise ConfigError(f"only a number can be adjusted with `{way}`", "adjustable", name)


def _check_shared_limit(spec: RuleSpec, earlier: Collection[RuleSpec]) -> None:
    def terms(limit: LimitSpec) -> object:
        return (limit.sum is None, limit.by is None, limit.per, limit.ceiling)

    if spec.limit is None or spec.limit.name is None:
        return
    for other in earlier:
        if other.limit and other.limit.name == spec.limit.name and terms(other.limit) != terms(spec.limit):
            problem = f"an earlier limit named {spec.limit.name!r} has another size, window or kind"
            raise ConfigError(problem, "limit")


def _expression(
    scope: Scope, action: str, source: str | None, gives: list[str], *at: str | int
) -> Expression | None:
    try:
        return None if source is None else scope.compile(source, gives)
    except ExpressionError as error:
        raise ConfigError(f"for {action}: {error}", *at) from None


def _identity(spec: RuleSpec, limit: LimitSpec) -> tuple[str, str]:
    """The ids of the limit and of its rule in the ledger. Neither depends on the rule's position.

    An unnamed limit counts all usage of the same measure, except what the policy's other rules used.
    So editing a rule's `when` or its size doesn't hand out a fresh allowance.
    """
    if limit.name is not None:
        return fingerprint([limit.name, limit.sum is None]), ""
    when, *measure = (tokens(plain_cel(source or "")) for source in (spec.when, limit.sum, limit.by))
    return fingerprint([sorted(spec.action), measure]), fingerprint(when)


def _limit_owners(specs: Collection[RuleSpec]) -> Mapping[str, set[str]]:
    owners = defaultdict(set)
    for limit, rule in (_identity(spec, spec.limit) for spec in specs if spec.limit):
        owners[limit].add(rule)
    return owners


def _limit(spec: RuleSpec, action: str, scope: Scope, owners: Mapping[str, set[str]]) -> Limit | None:
    if spec.limit is None:
        return None
    limit, rule = _identity(spec, spec.limit)
    summand = _expression(scope, action, spec.limit.sum, ["number", "integer"], "limit", "sum")
    group = _expression(scope, action, spec.limit.by, [], "limit", "by")
    return Limit(spec.limit, limit, rule, frozenset(owners[limit] - {rule}), summand, group)
