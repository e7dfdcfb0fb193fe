"""Warn of what is valid in a policy but probably not meant. A doubtful case gets no warning."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from signoff.model.directory import Directory
from signoff.model.hooks import WHO_ASKS
from signoff.model.ruling import Requirement, Ruling
from signoff.model.state import Request, RequirementState, Sender, State
from signoff.model.values import JsonObject, Location
from signoff.policy import approvers
from signoff.policy.rules import ANY_TIME, Policy, Rule
from signoff.policy.shapes import Shape
from signoff.policy.syntax import plain_cel, reads, tokens

_PATH, _NUMBER = r"[A-Za-z_]\w*(?: \. [A-Za-z_]\w*)*", r"(?:- )?[0-9]{1,15}(?:\.[0-9]{1,15})?"
_PATH_FIRST = re.compile(rf"(?P<path>{_PATH}) (?P<sign>[<>]=?|==) (?P<number>{_NUMBER})")
_NUMBER_FIRST = re.compile(rf"(?P<number>{_NUMBER}) (?P<sign>[<>]=?|==) (?P<path>{_PATH})")
_NOT_ARGUMENTS = ("args", "facts", "evidence", "requester", "now")
_BETTER_THAN_A_PREFIX = {
    r"(path|file(name)?|dir(ectory)?|folder|cwd)s?$|^(reads|writes)$": "also takes /a/../b; use `inside`",
    r"(command|cmd|script)s?$": "also matches `ls; rm -rf .`; use `shell`",
    r"(url|uri)s?$": "may also match example.com.evil.test; use `host`",
}
_FLOORS = {"minimum", "exclusiveMinimum", "enum", "const", "allOf", "anyOf", "oneOf"}


@dataclass(frozen=True)
class PolicyWarning:
    kind: str
    at: Location
    problem: str


@dataclass(frozen=True)
class ActionOutline:
    """What the warnings need to know about an action."""

    args: JsonObject
    facts: JsonObject | None
    inspects: bool
    is_exclusive: bool = True


@dataclass(frozen=True)
class Term:
    """One of the conditions that a `when` joins with `and`. Only a comparison with a number has a `path`."""

    words: tuple[str, ...]
    path: tuple[str, ...] = ()
    sign: str = ""
    number: float = 0
    number_at: int = 0  # among the tokens of the whole `when`

    def implies(self, other: "Term") -> bool:
        if not self.path or self.path != other.path:
            return self.words == other.words
        if self.number == other.number:
            return other.sign in (("==", "<=", ">=") if self.sign == "==" else (self.sign, f"{self.sign}="))
        way = "<" if self.number < other.number else ">"
        return other.sign[0] == way and self.sign[0] in (way, "=")


def _when(rule: Rule) -> str:
    found = (rule.ruling.source or {}).get("when", "")
    return str(found).lower() if isinstance(found, bool) else str(found)


def number_of(ruling: Ruling) -> int:
    return int(str(ruling.rule).split()[1])


def terms(when: str) -> list[Term]:
    return [term for term in _split(tokens(when), 0) if term.words not in ((), ("true",))]


def _split(words: list[str], offset: int) -> Iterator[Term]:
    depth, outside = 0, []
    for index, word in enumerate(words):
        depth -= word in (")", "]", "}")
        if depth == 0 and words[index - 1 : index] != ["."]:
            outside.append(index)
        depth += word in ("(", "[", "{")
    joints = [index for index in outside if words[index] in ("and", "&&")]
    if len(outside) == 2 and words[0] == "(" and words[-1] == ")":
        yield from _split(words[1:-1], offset + 1)
    elif joints and not any(words[index] in ("or", "||", "?") for index in outside):
        for start, end in zip([-1, *joints], [*joints, len(words)], strict=True):
            yield from _split(words[start + 1 : end], offset + start + 1)
    else:
        yield _term(words, offset)


def _term(words: list[str], offset: int) -> Term:
    text = " ".join(words)
    if not (found := _PATH_FIRST.fullmatch(text) or _NUMBER_FIRST.fullmatch(text)):
        return Term(tuple(tokens(plain_cel(text))))
    path, is_reversed = tuple(found["path"].split(" . ")), found.re is _NUMBER_FIRST
    return Term(
        tuple(words),
        path if path[0] in _NOT_ARGUMENTS else ("args", *path),
        found["sign"].translate(str.maketrans("<>", "><")) if is_reversed else found["sign"],
        float(found["number"].replace(" ", "")),
        offset + (words[0] == "-" if is_reversed else len(words) - 1),
    )


def mentions(source: JsonObject | None, name: str) -> bool:
    """Whether a written rule's expressions read one of the scope's own names, such as `facts`."""
    limit = (source or {}).get("limit", {})
    texts = ((source or {}).get("when"), limit.get("sum"), limit.get("by"))
    return any(reads(str(text or ""), name) for text in texts)


def never_met(
    requirements: Sequence[Requirement], directory: Directory, barred: Sequence[str] = ()
) -> list[RequirementState]:
    """The requirements that the directory has too few people for. One that a fact names counts as met."""
    state = State(
        id="",
        requester="",
        request=Request(action="", args={}, reason=""),
        origin=Sender(),
        received_at=ANY_TIME,
        expires_at=ANY_TIME,
        editors=tuple(barred),
        ruling=Ruling(effect="allow", policy_version="", demands=tuple(d for d in requirements if d.role)),
    )
    return approvers.never_met(state, directory)


def lint(policy: Policy, actions: Mapping[str, ActionOutline], directory: Directory) -> list[PolicyWarning]:
    found = [*_unreachable(policy), *_quorums(policy, directory)]
    for name, action in actions.items():
        rules = policy.rules.get(name, ())
        found += _unbounded(name, action, rules)
        found += () if action.inspects else _uninspected(name, action, rules)
        found += _text_checks(rules)
    return sorted(dict.fromkeys(found), key=lambda finding: finding.at[:2])


def _at(rule: Rule, *keys: str) -> Location:
    return ("rules", number_of(rule.ruling) - 1, *keys)


def _hidden_by(rule: Rule, earlier: Sequence[Rule]) -> Rule | None:
    own, past_a_limit = terms(_when(rule)), False
    for other in earlier:
        # Once a limit is used up, every `allow` after it is passed over, for the rules that ask or deny.
        past_a_limit |= other.limit is not None
        if past_a_limit and other.ruling.effect == "allow" and rule.ruling.effect != "allow":
            continue
        if all(any(mine.implies(theirs) for mine in own) for theirs in terms(_when(other))):
            return other
    return None


def _unreachable(policy: Policy) -> Iterator[PolicyWarning]:
    hiding: dict[Location, list[Rule | None]] = {}
    for rules in policy.rules.values():
        for index, rule in enumerate(rules):
            hiding.setdefault(_at(rule), []).append(_hidden_by(rule, rules[:index]))
    for at, found in hiding.items():
        if all(found):
            names = " and ".join(dict.fromkeys(str(one.ruling.rule) for one in found if one))
            yield PolicyWarning(
                "unreachable", at, f"is never reached: all that it matches is taken by {names}"
            )


def _quorums(policy: Policy, directory: Directory) -> Iterator[PolicyWarning]:
    for at, rule in {_at(rule): rule for rules in policy.rules.values() for rule in rules}.items():
        grading = rule.ruling.grading
        for unmet in never_met((grading.demand,) if grading else rule.ruling.demands, directory)[:1]:
            problem = f"needs {unmet.demand.quorum} of {unmet}, and the directory has too few people for that"
            yield PolicyWarning("quorum", at, f"{problem}, so what it asks about is denied")


def _text_checks(rules: Sequence[Rule]) -> Iterator[PolicyWarning]:
    for rule in rules:
        text = " ".join(tokens(_when(rule)))
        items = dict(pair[::-1] for pair in re.findall(r"(\w+) \. (?:all|exists) \( (\w+) ,", text))
        for name in re.findall(r"""(\w+)(?:["'] \])?(?: \[ \d+ \])? \. startsWith \(""", text):
            for kind, advice in _BETTER_THAN_A_PREFIX.items():
                if any(re.search(kind, each, re.IGNORECASE) for each in (name, items.get(name, ""))):
                    yield PolicyWarning("prefix", _at(rule, "when"), f"`{name}.startsWith` {advice}")
        if (
            rule.ruling.effect == "allow"
            and "shell (" in text
            and not re.search(r"\. (writes|only_uses_files)\b", text)
        ):
            problem = "allows a shell line wherever it redirects to; check `shell(…).writes` too"
            yield PolicyWarning("redirects", _at(rule, "when"), problem)


def _hidden_names(name: str, action: ActionOutline, rules: Sequence[Rule]) -> Iterator[PolicyWarning]:
    for word in sorted(Shape.of(action.args).properties.keys() & set(WHO_ASKS) - {"requester"}):
        for rule in rules:
            if re.search(rf"(?<!\. )\b{word}\b", " ".join(tokens(_when(rule)))):
                problem = (
                    f"`{word}` is the argument of {name} here, which the requester chooses; write args.{word}"
                )
                yield PolicyWarning("hidden_name", _at(rule, "when"), problem)


def _uninspected(name: str, action: ActionOutline, rules: Sequence[Rule]) -> Iterator[PolicyWarning]:
    yield from _hidden_names(name, action, rules)
    for rule in [rule for rule in rules if rule.ruling.effect != "deny" and action.is_exclusive][:1]:
        problem = f"{name} has no `inspect`, so no precondition: it runs even if its target has changed"
        yield PolicyWarning("no_precondition", _at(rule, "action"), problem)
    for rule in rules:
        if mentions(rule.ruling.source, "facts") or any(
            requirement.fact for requirement in rule.ruling.demands
        ):
            problem = f"reads facts, but {name} has no `inspect` to fetch any"
            yield PolicyWarning("no_facts", _at(rule, "when"), problem)


def _unbounded(name: str, action: ActionOutline, rules: Sequence[Rule]) -> Iterator[PolicyWarning]:
    settled: set[tuple[str, ...]] = set()  # already warned of, or an earlier rule takes its low values
    for rule in rules:
        own = terms(_when(rule))
        summed = tokens(str(rule.limit.spec.sum)) if rule.limit else []  # a negative `sum` denies
        for term in (term for term in own if term.sign[:1] == "<" and term.path not in settled):
            path, field = term.path, term.path[-1]
            # A rule for what is below zero is itself the lower bound.
            if rule.ruling.effect == "deny" or (rule.ruling.effect != "allow" and term.number <= 0):
                settled |= {path} if len(own) == 1 else set()
            elif not (
                any(field in other.words and other.sign[:1] != "<" for other in own)
                or summed[-1:] == [field]
                or _has_floor(action, path)
            ):
                settled.add(path)
                label = ".".join(path).removeprefix("args.")
                problem = f"{label} has no lower bound for {name}, so any negative value matches"
                advice = f"add `{label} >= 0`, or a `minimum` to its schema"
                yield PolicyWarning("no_lower_bound", _at(rule, "when"), f"{problem}; {advice}")


def _has_floor(action: ActionOutline, path: tuple[str, ...]) -> bool:
    shape = Shape.of((action.facts if path[0] == "facts" else action.args) or {})
    for name in path[1:]:
        beside = shape.properties.get(name)  # a `minimum` may stand beside a $ref
        if name == path[-1] and isinstance(beside, dict) and beside.keys() & {"minimum", "exclusiveMinimum"}:
            return True
        shape = shape.field(name)
    return bool(shape.schema.keys() & _FLOORS)
