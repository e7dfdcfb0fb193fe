"""Encode forms and query strings, and refuse arguments that the encoding would lose."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from signoff.actions.rest.formulas import Formula, FormulaInputs, Formulas, expressions_in, find_all
from signoff.actions.rest.settings import Style
from signoff.actions.rest.styles import Unusable, nested_fields, styled_fields
from signoff.model.errors import field_path
from signoff.model.values import Json, JsonObject, Location
from signoff.policy.expressions import is_free
from signoff.policy.syntax import reads, tokens


class WouldBeLost(Unusable):
    """An argument, or a part of one, that the provider would not get as it was approved."""

    def __init__(self, at: Location, problem: str) -> None:
        self.field, self.problem = field_path("args", *at), problem
        super().__init__(f"{self.field} {problem}")


def form(body: Json, styles: Mapping[str, Style]) -> str:
    """A field with no style is nested in brackets. The style of `*` is that of all the others."""
    if not isinstance(body, dict):
        raise Unusable("a form must be made of a mapping")
    fields: list[tuple[str, str]] = []
    for name, value in body.items():
        style = styles.get(name, styles.get("*"))
        fields += _styled(name, value, style, {*body, *styles}) if style else nested_fields({name: value})
    return urlencode(fields)


def with_query(url: str, query: JsonObject, styles: Mapping[str, Style], taken: Collection[str] = ()) -> str:
    """With no style, a list repeats its parameter, and a null is left out."""
    fields: list[tuple[str, str]] = []
    for name, value in query.items():
        if name in styles:
            fields += _styled(name, value, styles[name], {*query, *taken})
            continue
        for item in value if isinstance(value, list) else [value]:
            fields += nested_fields(item, name) if item is not None else ()
    return url + ("&" if "?" in url else "?") + urlencode(fields) if fields else url


def _styled(name: str, value: Json, style: Style, taken: set[str]) -> list[tuple[str, str]]:
    fields = styled_fields(name, value, style)
    if any(key != name and key in taken for key, _ in fields):
        raise Unusable(f"{name} has a key that would name another field")
    return fields


def refuse_empty(args: JsonObject, key: str) -> None:
    """Refuse an empty list or object at any depth. `key` is the setting that could send it."""
    for at, _ in find_all(args, _is_empty):
        if at:
            name = _as_expression(at)
            raise WouldBeLost(
                at,
                "is empty, and a form or a query string can't hold an empty list or object. To send it, "
                f"the action's `{key}` needs an expression such as `size({name}) > 0 ? dyn({name}) : ''`",
            )


@dataclass(frozen=True)
class FieldSource:
    """One expression in the settings of a form or a query string.

    It may give nothing on purpose. That is refused only if the empty value or the null is in the arguments.
    """

    at: Location  # it starts with "body" or "query"
    text: str
    formula: Formula
    argument: str | None  # set if the expression is just one argument's name
    null_is_default: bool

    @classmethod
    def all_in(
        cls, shape: Json, key: str, formulas: Formulas, styled: Collection[str]
    ) -> Iterator["FieldSource"]:
        """A style does its own checks."""
        for at, text in expressions_in(shape, (key,)):
            if "*" in styled or (at[1:] and at[1] in styled):
                continue
            argument = formulas.argument_in(text)
            null_is_default = argument is not None and formulas.defaults_to_null(argument)
            yield cls(at, text, formulas.expression(text, at), argument, null_is_default)

    def check(self, values: FormulaInputs) -> None:
        value = self.formula(values)
        is_empty_form = self.at == ("body",) and value == {}
        if list(find_all(value, _is_empty)) and not is_empty_form:
            refuse_empty(self._arguments(values), str(self.at[0]))
        if self.at[0] == "query":
            self._check_parameter(value, values)

    def _check_parameter(self, value: Json, values: FormulaInputs) -> None:
        is_whole, is_item = len(self.at) == 2, len(self.at) == 3 and isinstance(self.at[2], int)
        items = value if is_whole and isinstance(value, list) else [value] if is_whole or is_item else []
        if self.argument and len(items) > 1 and any(isinstance(item, dict | list) for item in items):
            raise WouldBeLost(
                (self.argument,),
                "is a list of lists or objects, whose items would run together in a query string. "
                "To send it, the action's `query` needs an expression that gives each item as text",
            )
        is_meant = reads(self.text, "null") or (value is None and self.null_is_default)
        if None in items and not is_meant:
            for at, _ in find_all(self._arguments(values), lambda part: part is None):
                name = _as_expression(at)
                raise WouldBeLost(
                    at,
                    "is null, and a query string can't hold a null. To send it, "
                    f"the action's `query` needs an expression such as `{name} == null ? '' : dyn({name})`",
                )

    def _arguments(self, values: FormulaInputs) -> JsonObject:
        """Return the arguments that the expression names, or all of them if it uses `args` whole."""
        words = tokens(self.text)
        followers = [after for word, after in zip(words, [*words[1:], ""], strict=True) if word == "args"]
        if set(followers) - {".", "["}:
            return values.args
        named = {word.strip("`'\"") for word in words}
        return {name: value for name, value in values.args.items() if name in named}


def _is_empty(value: Json) -> bool:
    return value in ([], {})


def _as_expression(at: Location) -> str:
    steps = (f".{key}" if is_free(str(key)) else f"[{json.dumps(key)[:80]}]" for key in at)
    return "args" + "".join(steps)
