"""Compile the expressions, text templates and URL templates of a `rest:` action."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote

from signoff.actions.rest.settings import Style
from signoff.actions.rest.styles import Unusable, in_a_path, spelt
from signoff.model.errors import ConfigError, SignoffError, field_path
from signoff.model.values import Json, JsonObject, Location, exact, jsonable
from signoff.policy.expressions import ExpressionError, Scope

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


ABSENT = object()  # an optional argument that wasn't given; a body leaves it out


@dataclass(frozen=True)
class FormulaInputs:
    args: JsonObject
    names: JsonObject


Formula = Callable[[FormulaInputs], Json]


class Formulas:
    """Compiles formulas over the arguments and `names`. A mistake raises `ConfigError` at `at`."""

    def __init__(self, args_schema: JsonObject, names: Iterable[str]) -> None:
        self._schema, self._names = args_schema, tuple(names)
        self._scope = Scope(args_schema, None, self._names)

    def plus(self, *names: str) -> "Formulas":
        return Formulas(self._schema, (*self._names, *names))

    def expression(self, source: str, at: Location, gives: Iterable[str] = ()) -> Formula:
        try:
            compiled, name = self._scope.compile(source, gives), source.strip()
        except ExpressionError as error:
            raise ConfigError(str(error), *at) from None
        argument = self.argument_in(source)

        def evaluate(values: FormulaInputs) -> Json:
            if argument is not None:
                return values.args.get(argument, ABSENT)
            if name in values.names:  # CEL is bypassed here because it would reorder a record's fields.
                return values.names[name]
            known = {each: value for each, value in values.names.items() if each in self._names}
            known["now"] = datetime.now(UTC)
            try:
                return exact(jsonable(compiled.evaluate(self._scope.bind_names(values.args, known))))
            except (ExpressionError, SignoffError) as error:
                raise Unusable(f"{field_path(*at)} could not be evaluated: {error}") from None

        return evaluate

    def argument_in(self, source: str) -> str | None:
        """Return the argument's name if the expression is just that argument, such as `args.amount`."""
        found = re.fullmatch(r"""(args\.)?(\w+)|args\[["']([^"'\\]*)["']\]|args\.`([^`]+)`""", source.strip())
        if found is None or (found[2] in self._names and not found[1]):
            return None
        name = found[2] or found[3] or found[4]
        return name if name in self._scope.args.properties and (found[1] or name != "args") else None

    def defaults_to_null(self, argument: str) -> bool:
        return self._scope.args.with_defaults({}).get(argument, ABSENT) is None

    def test(self, source: str | None, at: Location) -> Callable[[FormulaInputs], bool]:
        formula = self.expression(source or "false", at, ["boolean"])

        def holds(values: FormulaInputs) -> bool:
            if not isinstance(answer := formula(values), bool):
                raise Unusable(f"{field_path(*at)} gave neither true nor false")
            return answer

        return holds

    def value(self, shape: Json, at: Location) -> Formula:
        """Mappings and lists stay as they are written, and each text in them is an expression."""
        if isinstance(shape, str):
            return self.expression(shape, at)
        if isinstance(shape, dict):
            fields = {name: self.value(item, (*at, name)) for name, item in shape.items()}
            return lambda values: {
                name: it for name, make in fields.items() if (it := make(values)) is not ABSENT
            }
        if isinstance(shape, list):
            items = [self.value(item, (*at, index)) for index, item in enumerate(shape)]
            return lambda values: [it for make in items if (it := make(values)) is not ABSENT]
        return lambda _: shape

    def text(self, template: str, at: Location) -> Callable[[FormulaInputs], str]:
        parts = list(self._parts(template, at))
        return lambda values: "".join(
            words + (spelt(it) if make and (it := make(values)) is not ABSENT else "")
            for words, _, make in parts
        )

    def url(self, template: str, at: Location, styles: Mapping[str, Style]) -> Callable[[FormulaInputs], str]:
        """Each value is escaped, so that it can't leave its path segment or query parameter."""
        path, _, query = _PLACEHOLDER.sub("\0", template).partition("?")
        if not re.match(r"/(?!/)|https?://[^/\0]+(/|$)", path) or "#" in path + query:
            raise ConfigError("must be a path, or a URL with no {…} in its host; and with no #", *at)
        if re.search(r"(^|&)[^=&]*\0", query):
            raise ConfigError("a {…} can be a query parameter's value, not its name", *at)
        parts, in_path = list(self._parts(template, at)), path.count("\0")

        def fill(values: FormulaInputs) -> str:
            pieces = []
            for index, (words, source, make) in enumerate(parts):
                name = self.argument_in(source) or source
                write = partial(in_a_path, style=styles.get(name)) if index < in_path else _in_a_query
                value = make(values) if make else ""
                pieces += [words, write(name, None if value is ABSENT else value)]
            return "".join(pieces)

        return fill

    def _parts(self, template: str, at: Location) -> Iterator[tuple[str, str, Formula | None]]:
        *pieces, last = _PLACEHOLDER.split(template)
        if any(brace in words for words in (*pieces[::2], last) for brace in "{}"):
            raise ConfigError("has a brace without its pair; a {…} can't hold another", *at)
        for words, source in zip(pieces[::2], pieces[1::2], strict=True):
            yield words, source.strip(), self.expression(source, at)
        yield last, "", None


def find_all(
    value: Json, is_wanted: Callable[[Json], bool], at: Location = ()
) -> Iterator[tuple[Location, Json]]:
    """Yield each wanted part of a value, at any depth, with its location."""
    if is_wanted(value):
        yield at, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find_all(item, is_wanted, (*at, key))


def expressions_in(shape: Json, at: Location = ()) -> Iterator[tuple[Location, str]]:
    return find_all(shape, lambda part: isinstance(part, str), at)


def placeholders_in(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


def _in_a_query(name: str, value: Json) -> str:
    if not isinstance(value, str | int | float):
        raise Unusable(f"{name} goes into a URL, so it must be given, as text or a number")
    return quote(spelt(value), safe="")
