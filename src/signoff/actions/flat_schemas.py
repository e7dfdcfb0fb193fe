"""A quick yes for the commonest schemas: flat objects of text, integers and truth values.

It refuses nothing. Whatever it doesn't pass goes to the full validator, which is ten times as slow.
"""

import re
from collections.abc import Callable, Mapping

from signoff.model.values import MAX_NUMBER, Json, JsonObject

_TYPES: Mapping[str, Callable[[Json], bool]] = {
    "string": lambda value: type(value) is str and value.isprintable(),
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


def normal_already(schema: JsonObject) -> Callable[[JsonObject], bool]:
    """A test that is true only of values which this JSON Schema accepts and leaves as they are."""
    fields = schema.get("properties", {})
    is_simple = (
        schema.keys() <= {*_WORDS, "properties", "required", "additionalProperties"}
        and all(isinstance(field, dict) and str(field.get("type")) in _TYPES for field in fields.values())
        and all(
            (field["type"], word) in _KEYWORDS for field in fields.values() for word in field.keys() - _WORDS
        )
    )
    if not is_simple:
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
