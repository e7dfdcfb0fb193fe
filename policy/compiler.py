"""Check written rules against the actions and roles that exist, and build the policy from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from signoff.model.bodies import NoticeArgs, QuestionArgs
from signoff.model.errors import suggest
from signoff.model.kinds import KINDS, NOTICE, QUESTION
from signoff.model.ruling import Ruling
from signoff.model.values import JsonObject, fingerprint
from signoff.policy.expressions import Expression, ExpressionError, Scope
from signoff.policy.rules import Limit, Policy, Rule
from signoff.policy.spec import LimitSpec, Misfit, PolicySpec, RuleSpec
from signoff.policy.syntax import plain_cel

EVERY_ACTION = "*"  # but not the built-in ones
_BUILT_IN = {
    QUESTION: Scope(QuestionArgs.model_json_schema(), None),
    NOTICE: Scope(NoticeArgs.model_json_schema(), None),
}


def compile_policy(source: list[JsonObject], scopes: Mapping[str, Scope], roles: Collection[str]) -> Policy:
    """Raises pydantic's `ValidationError` or `Misfit`, each located from `rules`."""
    specs = PolicySpec.model_validate({"rules": source}).rules
    version, scopes = fingerprint(source), {**scopes, **_BUILT_IN}
    owners = _limit_owners(specs)
    rules: dict[str, list[Rule]] = defaultdict(list)
    first_to_ask: dict[str, Ruling] = {}
    for index, spec in enumerate(specs):
        with _within("rules", index):
            _check_roles(spec, roles)
            _check_shared_limit(spec, specs[:index])
            ruling = Ruling(
                effect=spec.effect,
                policy_version=version,
                rule=f"rule {index + 1}" + (f" ({spec.name})" if spec.name else ""),
                source=source[index],
                message=spec.message,
                expires_in=spec.expires_in,
                stages=spec.stages,
            )
            if spec.approver_role and QUESTION not in spec.action:
                first_to_ask.setdefault(spec.approver_role, ruling)
            for action in _actions(spec, scopes):
                when = _expression(scopes[action], action, spec.when, ["boolean"], "when")
                rules[action].append(Rule(ruling, when, _limit(spec, action, scopes[action], owners)))
    named = {role for spec in specs for stage in spec.stages for role in stage.roles(len(stage.escalate))}
    return Policy(version, source, frozenset(named - {""}), scopes, dict(rules), first_to_ask)


@contextmanager
def _within(*at: str | int) -> Iterator[None]:
    try:
        yield
    except Misfit as error:
        raise Misfit(str(error), *at, *error.at) from None


def _actions(spec: RuleSpec, scopes: Mapping[str, Scope]) -> list[str]:
    for name in spec.action:
        if name not in scopes and name != EVERY_ACTION:
            raise Misfit(f"unknown action {name!r}{suggest(name, scopes)}", "action")
    every = [name for name in scopes if name not in KINDS] if EVERY_ACTION in spec.action else []
    return [name for name in dict.fromkeys([*every, *spec.action]) if name != EVERY_ACTION]


def _check_roles(spec: RuleSpec, roles: Collection[str]) -> None:
    backups = [(step.to, ("escalate", index, "to")) for index, step in enumerate(spec.escalate)]
    for role, at in [(spec.approver_role, ("approver_role",)), *backups]:
        if role is not None and role not in roles:
            problem = f"unknown role {role!r} (nobody holds it, and the config's `roles` doesn't list it)"
            raise Misfit(problem + suggest(role, roles), *at)


def _check_shared_limit(spec: RuleSpec, earlier: Collection[RuleSpec]) -> None:
    def terms(limit: LimitSpec) -> object:
        return (limit.sum is None, limit.by is None, limit.per, limit.ceiling)

    if spec.limit is None or spec.limit.name is None:
        return
    for other in earlier:
        if other.limit and other.limit.name == spec.limit.name and terms(other.limit) != terms(spec.limit):
            problem = f"an earlier limit named {spec.limit.name!r} has another size, window or kind"
            raise Misfit(problem, "limit")


def _expression(
    scope: Scope, action: str, source: str | None, gives: list[str], *at: str
) -> Expression | None:
    try:
        return None if source is None else scope.compile(source, gives)
    except ExpressionError as error:
        raise Misfit(f"for {action}: {error}", *at) from None


def _identity(spec: RuleSpec, limit: LimitSpec) -> tuple[str, str]:
    """What a limit is known by in the ledger: what it measures, never where its rule stands.

    An unnamed limit's usage is all that was charged to the same measure, less what the policy's *other*
    rules charged. So editing a rule's `when` or its size doesn't hand out a fresh allowance.
    """
    if limit.name is not None:
        return fingerprint([limit.name, limit.sum is None]), ""
    measure = [plain_cel(source or "") for source in (limit.sum, limit.by)]
    return fingerprint([sorted(spec.action), measure]), fingerprint(plain_cel(spec.when or ""))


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
