"""Quicker ways to the gate's own answers, where a schema is simple. Anything else takes the long way."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache

from cel_expr_python import cel

from signoff.model.state import Request
from signoff.model.values import MAX_NUMBER, Json, JsonObject
from signoff.policy.expressions import Scope
from signoff.policy.shapes import Shape

_SHORT_CHARS = 200  # with `_MOST_FIELDS`, far below a proposal's size limit
_MOST_FIELDS = 50
_TYPES: Mapping[str, Callable[[Json], bool]] = {
    "string": lambda value: type(value) is str and len(value) <= _SHORT_CHARS and value.isprintable(),
    "integer": lambda value: type(value) is int and abs(value) <= MAX_NUMBER,
    "boolean": lambda value: type(value) is bool,
}
_KEYWORDS: Mapping[tuple[str, str], Callable[[Json, Json], object]] = {
    ("integer", "minimum"): lambda value, least: value >= least,
    ("integer", "maximum"): lambda value, most: value <= most,
    ("string", "minLength"): lambda value, least: len(value) >= least,
    ("string", "maxLength"): lambda value, most: len(value) <= most,
    ("string", "pattern"): lambda value, pattern: re.search(pattern, value),
    ("string", "enum"): lambda value, choices: value in choices,
}
_WORDS = {"type", "title", "description"}


def normal_already(schema: JsonObject | None) -> Callable[[JsonObject], bool]:
    """A test that is true only of values which this JSON Schema accepts and leaves as they are."""
    fields = (schema or {}).get("properties", {})
    is_simple = (
        (schema or {}).keys() <= {*_WORDS, "properties", "required", "additionalProperties"}
        and 0 < len(fields) <= _MOST_FIELDS
        and all(isinstance(field, dict) and str(field.get("type")) in _TYPES for field in fields.values())
        and all(
            (field["type"], word) in _KEYWORDS for field in fields.values() for word in field.keys() - _WORDS
        )
    )
    if not (schema and is_simple):
        return lambda values: False
    required = set(schema.get("required", ()))
    checks = {
        name: (
            _TYPES[field["type"]],
            [(_KEYWORDS[field["type"], word], field[word]) for word in field.keys() - _WORDS],
        )
        for name, field in fields.items()
    }

    def fits(values: JsonObject) -> bool:
        for name, value in values.items():
            if name not in checks or not checks[name][0](value):
                return False
            for check, demand in checks[name][1]:
                if not check(value, demand):
                    return False
        return required <= values.keys()

    return fits


class _Quick(Scope):
    """Binds a call once for all the policies that judge it."""

    def __init__(self, scope: Scope) -> None:
        vars(self).update(vars(scope))
        # Binding reads the schemas only to make each `number` a double.
        self.args, self._facts = (
            shape if '"number"' in json.dumps(shape.root) else Shape.of({})
            for shape in (self.args, self._facts)
        )
        self._last: tuple[Request, JsonObject, tuple[str, datetime], cel.Activation] | None = None

    def bind(self, request: Request, requester: str, facts: JsonObject, now: datetime) -> cel.Activation:
        last = self._last
        if not (last and last[0] is request and last[1] is facts and last[2] == (requester, now)):
            last = self._last = (
                request,
                facts,
                (requester, now),
                super().bind(request, requester, facts, now),
            )
        return last[3]


@lru_cache(1024)
def quick(scope: Scope) -> Scope:
    """Only for judging: it can't compile."""
    return _Quick(scope)
