"""Explain why each rule did or didn't match a request."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime

from signoff.model.directory import Directory
from signoff.model.state import Request
from signoff.model.values import JsonObject, jsonable
from signoff.model.views import RuleTrial
from signoff.policy.expressions import ExpressionError, Scope, Values, is_a_type
from signoff.policy.rules import Policy, Rule, UsageSoFar
from signoff.policy.syntax import conjuncts, one_line, tokens

_LONGEST_VALUE = 200


def explain(
    policy: Policy,
    request: Request,
    requester: str,
    facts: JsonObject,
    now: datetime,
    usage: UsageSoFar,
    is_secret: Callable[[str], bool],
    directory: Directory,
) -> list[RuleTrial]:
    """The action's rules in order, as `Policy.judge` takes them."""
    scope, found, decided, used_up = policy.scopes[request.action], [], None, False
    values = scope.bind(request, requester, facts, now, directory)
    for rule in policy.rules.get(request.action, ()):
        if decided:
            outcome, why = "not_reached", f"{decided} came first"
        elif used_up and rule.ruling.effect == "allow":
            outcome = "not_matched"
            why = "an earlier limit is used up, so only rules that ask or deny can match"
        else:
            outcome, why = _try(rule, scope, values, now, usage, is_secret)
        used_up |= outcome == "limit_reached"
        decided = decided or (rule.ruling.rule if outcome in ("matched", "error") else None)
        found.append(
            RuleTrial(rule=str(rule.ruling.rule), effect=rule.ruling.effect, outcome=outcome, why=why)
        )
    return found


def _try(
    rule: Rule,
    scope: Scope,
    values: Values,
    now: datetime,
    usage: UsageSoFar,
    is_secret: Callable[[str], bool],
) -> tuple[str, str]:
    when = str((rule.ruling.source or {}).get("when", ""))
    try:
        if not rule.matches(values):
            if rule.passes_over(values):
                return (
                    "not_matched",
                    "the shell line can't be known without running it, so no `allow` matches",
                )
            part = next((each for each in conjuncts(when) if _is_false(scope, each, values)), when)
            return "not_matched", f"{_one_line(part)} is false{_values_read(scope, part, values, is_secret)}"
        why = (
            f"{_one_line(when)} is true{_values_read(scope, when, values, is_secret)}"
            if rule.when
            else "it has no condition"
        )
        if rule.limit and not rule.limit.has_room(rule.limit.charge(values), usage, now):
            return "limit_reached", f"{why}; but its limit of {rule.limit} is used up"
    except ExpressionError as error:
        return "error", f"it could not be evaluated, which denies: {error}"
    return "matched", why


def _is_false(scope: Scope, source: str, values: Values) -> bool:
    with suppress(ExpressionError):  # a part that can't be evaluated alone is not the false one
        return scope.compile(source).evaluate(values) is False
    return False


def _values_read(scope: Scope, source: str, values: Values, is_secret: Callable[[str], bool]) -> str:
    shown = []
    for path in dict.fromkeys(_paths(source)):
        with suppress(ExpressionError):  # a keyword, a macro's variable or an absent field has no value
            if is_a_type(found := scope.compile(path).evaluate(values)):
                continue
            value = json.dumps(jsonable(found), ensure_ascii=False)
            brief = value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + "…"
            shown += [] if is_secret(path.replace("`", "")) or value == path else [f"{path} is {brief}"]
    return f", as {' and '.join(shown)}" if shown else ""


def _paths(source: str) -> Iterator[str]:
    """The paths that an expression reads: `facts.name` for `facts.name.size()`."""
    words, paths = ["", *tokens(source), ""], [""]
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        # A name with a dot in it is left out, because `is_secret` would take it for two.
        is_name = after != "(" and re.fullmatch(r"[A-Za-z_]\w*|`[^.]+`", word)
        if is_name and before == "." and paths[-1]:
            paths[-1] += f".{word}"
        elif word != ".":
            paths.append(word if is_name and before != "." else "")
    return (path for path in paths if path not in ("", "args", "facts"))


def _one_line(source: str) -> str:
    return "`" + one_line(source).replace("\n", "\\n") + "`"
