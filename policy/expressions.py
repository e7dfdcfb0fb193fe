"""CEL expressions, checked against an action's schemas when they are loaded."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math, ext_strings

from signoff.model.directory import Directory
from signoff.model.errors import suggest
from signoff.model.state import Request
from signoff.model.values import Json, JsonObject
from signoff.policy.functions import SAW_THE_UNKNOWN, SHELL_FIELDS, declarations
from signoff.policy.shapes import Shape
from signoff.policy.syntax import field_name, plain_cel, tokens

_RESERVED = {
    *("true", "false", "null", "in", "and", "or", "not", "as", "break", "const", "continue", "else", "for"),
    *("function", "if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"),
    *("type", "int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "dyn"),
    *("args", "facts", "evidence", "requester", "now", "math", "lists"),
}
_FROM_PYTHON = {"len": "size", "True": "true", "False": "false", "None": "null", "lower": "lowerAscii"}
_MACROS = {"all", "exists", "exists_one", "filter", "map", "sortBy"}
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLAIN_STRING = re.compile(r"""("{3}|'{3}|"|')([^\\]*)\1""")
_SCALARS = {
    "string": cel.Type.STRING,
    "integer": cel.Type.INT,
    "number": cel.Type.DOUBLE,
    "boolean": cel.Type.BOOL,
}
_WHO_ASKS = {
    "on_behalf_of": cel.Type.DYN,
    "requester_roles": cel.Type.List(cel.Type.STRING),
    "on_behalf_of_roles": cel.Type.List(cel.Type.STRING),
}
_PROBLEM = re.compile(r"ERROR: <input>:(-?\d+):(-?\d+): (.*)")
# CEL's checker objects to these comparisons although its evaluator makes them correctly.
_HARMLESS = re.compile(
    r"no matching overload for '(_([<>]=?|[=!]=)_|@in)' applied to "
    r"'\(((int|double), (list\()?(int|double)\)?|.*, null_type|null_type, .*)\)'"
)


class ExpressionError(Exception):
    """The expression can't be loaded, or failed on these values."""


def is_free(name: str) -> bool:
    """Whether an argument can be written by this name alone, without `args.` before it."""
    return bool(_IDENTIFIER.fullmatch(name)) and name not in _RESERVED


def is_a_type(value: object) -> bool:
    """Whether an expression gave a CEL type, as the name `map` does."""
    return isinstance(value, cel.Type)


def _environment(variables: Mapping[str, cel.Type]) -> cel.Env:
    extensions = [ext_strings.ExtStrings(), ext_math.ExtMath(), ext_lists.ExtLists()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=declarations())


def _cel_type(shape: Shape, depth: int = 0) -> cel.Type:
    if shape.type == "array":
        return cel.Type.List(_cel_type(shape.item, depth + 1) if depth < 4 else cel.Type.DYN)
    if shape.type == "object":
        return cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    return _SCALARS.get(shape.type or "", cel.Type.DYN)


@dataclass
class Values:
    """The names that expressions read. Answers are kept, because a replay asks several similar policies."""

    activation: cel.Activation
    answers: dict["Expression", object] = field(default_factory=dict)
    unsure: set["Expression"] = field(default_factory=set)  # those that looked at an unknown shell line


@dataclass(frozen=True, eq=False)
class Expression:
    _compiled: cel.Expression

    def evaluate(self, values: Values) -> object:
        if self in values.answers:
            return values.answers[self]
        SAW_THE_UNKNOWN.set(False)
        try:
            value = self._compiled.eval(values.activation)
        except RuntimeError as error:
            raise ExpressionError(str(error)) from None
        answer = value.plain_value()
        if not isinstance(answer, bool) and value.type() == cel.Type.ERROR:  # a failure comes back as a value
            raise ExpressionError(re.sub(r"^[A-Z_]+: ", "", str(answer))[:300])
        values.answers[self] = answer
        values.unsure |= {self} if SAW_THE_UNKNOWN.get() else set()
        return answer


class Scope:
    """The names that one action's rules can read. `own` replaces `facts`, `evidence` and `requester`."""

    def __init__(
        self, args_schema: JsonObject, facts_schema: JsonObject | None, own: Iterable[str] | None = None
    ) -> None:
        self.args = Shape.of(args_schema)
        self._facts = Shape.of(facts_schema or {"type": "object"})
        # `for_cel` is slow, and changes nothing unless a schema has the type "number".
        self._has_decimals = '"number"' in json.dumps([args_schema, facts_schema])
        others = dict.fromkeys(own or (), cel.Type.DYN)
        self._bare = [name for name in self.args.properties if is_free(name) and name not in others]
        self._shapes = {name: self.args.field(name) for name in self._bare} | {"args": self.args}
        if own is None:
            self._shapes["facts"] = self._facts
            others = {"evidence": cel.Type.List(cel.Type.DYN), "requester": cel.Type.STRING}
            # These came later, so an argument of the same name keeps its meaning.
            others |= {name: kind for name, kind in _WHO_ASKS.items() if name not in self._bare}
        self._variables = dict.fromkeys(self._shapes, cel.Type.DYN) | others | {"now": cel.Type.TIMESTAMP}
        self._env = _environment(self._variables)
        self._compiled = lru_cache(4096)(self._compile)

    def bind(
        self, request: Request, requester: str, facts: Json, now: datetime | None, directory: Directory
    ) -> Values:
        """An expression fails if its answer depends on `facts` or `now` and that is None."""
        facts = self._facts.for_cel(facts) if self._has_decimals else facts
        values = {"facts": facts, "evidence": list(request.evidence)}
        who = {
            "on_behalf_of": request.on_behalf_of,
            "requester_roles": sorted(directory.roles_of(requester)),
            "on_behalf_of_roles": sorted(directory.roles_of(request.on_behalf_of or "")),
        }
        values |= {name: value for name, value in who.items() if name not in self._bare}
        return self.bind_names(request.args, values | {"requester": requester, "now": now})

    def bind_names(self, given: JsonObject, others: JsonObject) -> Values:
        args = self.args.for_cel(given) if self._has_decimals else given
        bare = {name: args[name] for name in self._bare if name in args}
        return Values(self._env.Activation(bare | {"args": args} | others))

    def compile(self, source: str, gives: Iterable[str] = ()) -> Expression:
        """`gives` names the JSON types that the expression may have; empty for any."""
        return self._compiled(source, tuple(gives))

    def _compile(self, source: str, gives: tuple[str, ...]) -> Expression:
        plain = plain_cel(source)
        self._check(self._env, plain)
        for name in re.findall(r"\bshell \( [^()]* \) \. (\w+)", " ".join(tokens(plain))):
            if name not in SHELL_FIELDS:
                raise ExpressionError(f"shell(…) has no field {name!r}{suggest(name, SHELL_FIELDS)}")
        # This copy is only for the type checker. It is never evaluated.
        typed_words, types = self._with_typed_paths(tokens(plain))
        found = self._check(_environment(self._variables | types), " ".join(typed_words))
        if gives and not any(found == kind for kind in (cel.Type.DYN, *(_SCALARS[n] for n in gives))):
            raise ExpressionError(f"it must give a {gives[0]}, not {found.name().lower()}")
        return Expression(self._env.compile(plain, disable_check=True))

    def _check(self, env: cel.Env, source: str) -> cel.Type:
        try:
            return env.compile(source).return_type()
        except RuntimeError as error:
            problems = _PROBLEM.findall(str(error)) or [("1", "1", str(error))]
        for line, column, problem in problems:
            if not _HARMLESS.search(problem):
                from_line = source.split("\n", max(int(line) - 1, 0))[-1]
                raise ExpressionError(self._explain(problem, from_line[max(int(column) - 1, 0) :]))
        return cel.Type.DYN

    def _explain(self, problem: str, rest: str) -> str:
        if problem.startswith("Syntax error"):
            hint = "; to compare, write ==" if re.match("=(?!=)", rest) else ""
            return f"{problem}, at {repr(rest[:30]) if rest else 'the end'}{hint}"
        if match := re.match(r"undeclared reference to '([^'.]+)", problem):
            ours = _FROM_PYTHON.get(match[1])
            return f"unknown name {match[1]!r}" + (
                f"; write {ours}" if ours else suggest(match[1], self._variables)
            )
        if match := re.match(r"found no matching overload for '(.+)' applied to '\((.*)\)'", problem):
            mixed = match[2] in ("int, double", "double, int")
            hint = "; for arithmetic make both decimals, with 2.0 or double()" if mixed else ""
            return f"{match[1].strip('_@')!r} can't be used on ({match[2]}){hint}"
        return problem.removesuffix(" [INVALID_ARGUMENT]")

    def _with_typed_paths(self, words: list[str]) -> tuple[list[str], dict[str, cel.Type]]:
        """Swap each path, such as `facts.order.total`, for a variable of the type that its schema gives."""
        out: list[str] = []
        types: dict[str, cel.Type] = {}
        scopes = [self._shapes]  # one for each open bracket: a macro's variable hides an outer name
        items = Shape.of({})
        at = 0
        while at < len(words):
            word, at = words[at], at + 1
            if out[-1:] == ["("] and out[-3:-2] == ["."] and out[-2] in _MACROS:
                scopes[-1] = scopes[-1] | {word: items}
            elif word in scopes[-1] and out[-1:] != ["."] and words[at : at + 1] != ["("]:
                shape, at = _follow(words, at, word, scopes[-1][word])
                items = shape.item
                word = f"_path{len(types)}"
                types[word] = _cel_type(shape)
                if out[-2:] == ["has", "("] and words[at : at + 1] == [")"]:
                    word = "args._field"  # `has` wants a field; that it exists was checked above
            elif word == "(":
                scopes.append(scopes[-1])
            elif word == ")" and len(scopes) > 1:
                scopes.pop()
            if word in _MACROS and not "".join(out[-2:-1]).startswith("_path"):
                items = Shape.of({})
            out.append(word)
        return out, types


def _follow(words: list[str], at: int, path: str, shape: Shape) -> tuple[Shape, int]:
    """Walk `.name`, `["name"]` and `[0]` through the schema, up to the first method call."""
    while True:
        first, second, third = (*words[at : at + 3], "", "", "")[:3]
        if first == "[" and third == "]" and second.isdigit() and shape.type == "array":
            shape, at = shape.item, at + 3
            continue
        if first == "." and third != "(":
            name, at = field_name(second), at + 2
        elif first == "[" and third == "]" and (text := _PLAIN_STRING.fullmatch(second)):
            name, at = text[2], at + 3
        else:
            return shape, at
        if shape.type not in (None, "object") or not shape.knows(name):
            raise ExpressionError(f"{path} has no field {name!r}{suggest(name, shape.properties)}")
        path, shape = f"{path}.{name}", shape.field(name)


def scope_of(args_schema: JsonObject, facts_schema: JsonObject | None) -> Scope:
    """Actions with the same schemas share a scope, so a rule for all of them is compiled once."""
    return _shared_scope(json.dumps([args_schema, facts_schema]))


@lru_cache(1024)
def _shared_scope(schemas: str) -> Scope:
    return Scope(*json.loads(schemas))
