"""What is valid in a policy, but probably not meant. Where it can't be sure, it says nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from signoff.model.directory import Directory
from signoff.model.ruling import Requirement, Ruling
from signoff.model.state import Request, RequirementState, Sender, State
from signoff.model.values import JsonObject, Location
from signoff.policy import approvers
from signoff.policy.rules import Policy, Rule
from signoff.policy.shapes import Shape
from signoff.policy.syntax import plain_cel, reads, tokens

_PATH, _NUMBER = r"[A-Za-z_]\w*(?: \. [A-Za-z_]\w*)*", r"(?:- )?[0-9]{1,15}(?:\.[0-9]{1,15})?"
_PATH_FIRST = re.compile(rf"(?P<path>{_PATH}) (?P<sign>[<>]=?|==) (?P<number>{_NUMBER})")
_NUMBER_FIRST = re.compile(rf"(?P<number>{_NUMBER}) (?P<sign>[<>]=?|==) (?P<path>{_PATH})")
_NOT_ARGUMENTS = ("args", "facts", "evidence", "requester", "now")
_FLOORS = {"minimum", "exclusiveMinimum", "enum", "const", "allOf", "anyOf", "oneOf"}
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class PolicyWarning:
    kind: str
    at: Location
    problem: str


@dataclass(frozen=True)
class Known:
    """What the config says of an action."""

    args: JsonObject
    facts: JsonObject | None
    inspects: bool


@dataclass(frozen=True)
class Term:
    """A condition that a `when` joins with `and`. It has a `path` if it compares one with a number."""

    words: tuple[str, ...]
    path: tuple[str, ...] = ()
    sign: str = ""
    number: float = 0
    number_at: int = 0  # among the tokens of the whole `when`

    def implies(self, other: "Term") -> bool:
        if not self.path or self.path != other.path:
            return self.words == other.words
        if self.number == other.number:
            return self.sign == other.sign or other.sign in (
                f"{self.sign}=",
                *("<=", ">=") * (self.sign == "=="),
            )
        way = "<" if self.number < other.number else ">"
        return other.sign[0] == way and self.sign[0] in (way, "=")


def written(rule: Rule, key: str = "when") -> str:
    found = (rule.ruling.source or {}).get(key, "")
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
    path, is_turned = tuple(found["path"].split(" . ")), found.re is _NUMBER_FIRST
    return Term(
        tuple(words),
        path if path[0] in _NOT_ARGUMENTS else ("args", *path),
        found["sign"].translate(str.maketrans("<>", "><")) if is_turned else found["sign"],
        float(found["number"].replace(" ", "")),
        offset + (words[0] == "-" if is_turned else len(words) - 1),
    )


def mentions(source: JsonObject | None, name: str) -> bool:
    """Whether a written rule's expressions read one of the scope's own names, such as `facts`."""
    limit = (source or {}).get("limit", {})
    texts = ((source or {}).get("when"), limit.get("sum"), limit.get("by"))
    return any(reads(str(text or ""), name) for text in texts)


def never_met(
    demands: Sequence[Requirement], directory: Directory, barred: Sequence[str] = ()
) -> list[RequirementState]:
    """By the gate's own seating. Whom a fact will name can't be known, so such demands are taken as met."""
    state = State(
        id="",
        requester="",
        request=Request(action="", args={}, reason=""),
        origin=Sender(),
        received_at=_ANY_TIME,
        expires_at=_ANY_TIME,
        editors=tuple(barred),
        ruling=Ruling(effect="allow", policy_version="", demands=tuple(d for d in demands if d.role)),
    )
    return approvers.never_met(state, directory)


def lint(policy: Policy, actions: Mapping[str, Known], directory: Directory) -> list[PolicyWarning]:
    found = [*_unreachable(policy), *_quorums(policy, directory)]
    for name, known in actions.items():
        rules = policy.rules.get(name, ())
        found += _unbounded(name, known, rules)
        found += () if known.inspects else _uninspected(name, rules)
    return sorted(found, key=lambda finding: finding.at[:2])


def _at(rule: Rule, *keys: str) -> Location:
    return ("rules", number_of(rule.ruling) - 1, *keys)


def _shadow(rule: Rule, earlier: Sequence[Rule]) -> Rule | None:
    own, past_a_limit = terms(written(rule)), False
    for other in earlier:
        # Once a limit is used up, every `allow` after it is passed over, for the rules that ask or deny.
        past_a_limit |= other.limit is not None
        if past_a_limit and other.ruling.effect == "allow" and rule.ruling.effect != "allow":
            continue
        if all(any(mine.implies(theirs) for mine in own) for theirs in terms(written(other))):
            return other
    return None


def _unreachable(policy: Policy) -> Iterator[PolicyWarning]:
    shadows: dict[Location, list[Rule | None]] = {}
    for rules in policy.rules.values():
        for index, rule in enumerate(rules):
            shadows.setdefault(_at(rule), []).append(_shadow(rule, rules[:index]))
    for at, found in shadows.items():
        if all(found):
            names = " and ".join(dict.fromkeys(str(one.ruling.rule) for one in found if one))
            yield PolicyWarning(
                "unreachable", at, f"is never reached: all that it matches is taken by {names}"
            )


def _quorums(policy: Policy, directory: Directory) -> Iterator[PolicyWarning]:
    for at, rule in {_at(rule): rule for rules in policy.rules.values() for rule in rules}.items():
        grading = rule.ruling.grading
        for ask in never_met((grading.demand,) if grading else rule.ruling.demands, directory)[:1]:
            problem = f"needs {ask.demand.quorum} of {ask}, and the directory has too few people for that"
            yield PolicyWarning("quorum", at, f"{problem}, so what it asks about is denied")


def _uninspected(name: str, rules: Sequence[Rule]) -> Iterator[PolicyWarning]:
    for rule in [rule for rule in rules if rule.ruling.effect != "deny"][:1]:
        problem = f"{name} has no `inspect`, so no precondition: it runs even if its target has changed"
        yield PolicyWarning("no_precondition", _at(rule, "action"), problem)
    for rule in rules:
        if mentions(rule.ruling.source, "facts") or any(demand.fact for demand in rule.ruling.demands):
            problem = f"reads facts, but {name} has no `inspect` to fetch any"
            yield PolicyWarning("no_facts", _at(rule, "when"), problem)


def _unbounded(name: str, known: Known, rules: Sequence[Rule]) -> Iterator[PolicyWarning]:
    settled: set[tuple[str, ...]] = set()  # warned of, or its low values are an earlier rule's business
    for rule in rules:
        own = terms(written(rule))
        summed = tokens(str(rule.limit.spec.sum)) if rule.limit else []  # a negative `sum` denies
        for term in (term for term in own if term.sign[:1] == "<" and term.path not in settled):
            path, field = term.path, term.path[-1]
            # A rule for what is below zero is itself the lower bound.
            if rule.ruling.effect == "deny" or (rule.ruling.effect != "allow" and term.number <= 0):
                settled |= {path} if len(own) == 1 else set()
            elif not (
                any(field in other.words and other.sign[:1] != "<" for other in own)
                or summed[-1:] == [field]
                or _has_floor(known, path)
            ):
                settled.add(path)
                spelt = ".".join(path).removeprefix("args.")
                problem = f"{spelt} has no lower bound for {name}, so any negative value matches"
                advice = f"add `{spelt} >= 0`, or a `minimum` to its schema"
                yield PolicyWarning("no_lower_bound", _at(rule, "when"), f"{problem}; {advice}")


def _has_floor(known: Known, path: tuple[str, ...]) -> bool:
    shape = Shape.of((known.facts if path[0] == "facts" else known.args) or {})
    for name in path[1:]:
        beside = shape.properties.get(name)  # a `minimum` may stand beside a $ref
        if name == path[-1] and isinstance(beside, dict) and beside.keys() & {"minimum", "exclusiveMinimum"}:
            return True
        shape = shape.field(name)
    return bool(shape.schema.keys() & _FLOORS)
