"""Check values against a JSON Schema, and say in our own words what is wrong. Nothing is ever fetched."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import NoReturn
from urllib.parse import quote

import jsonschema_rs as rs

from signoff.model import patterns
from signoff.model.errors import suggest
from signoff.model.values import Json, JsonObject, canonical

Location = tuple[str | int, ...]

_ONE_SCHEMA = (
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("additionalItems", "unevaluatedItems", "unevaluatedProperties"),
)
_NAMED_SCHEMAS = (
    "properties",
    "patternProperties",
    "$defs",
    "definitions",
    "dependentSchemas",
    "dependencies",
)
_LISTED_SCHEMAS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")

_DRAFT_4 = {
    *(
        "$ref",
        "type",
        "enum",
        "format",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "pattern",
        "minLength",
        "maxLength",
    ),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "items", "additionalItems"),
    *("minItems", "maxItems", "uniqueItems", "properties", "patternProperties", "additionalProperties"),
    *("required", "dependencies", "minProperties", "maxProperties"),
}
_DRAFT_6 = _DRAFT_4 | {"const", "contains", "propertyNames"}
_SINCE_2019 = (_DRAFT_6 - {"dependencies"}) | {
    *("if", "dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties")
}
# The keywords that check something, by the year or the number of the draft.
KEYWORDS = {
    4: _DRAFT_4,
    6: _DRAFT_6,
    7: _DRAFT_6 | {"if"},
    2019: _SINCE_2019 | {"$recursiveRef"},
    2020: (_SINCE_2019 - {"additionalItems"}) | {"$dynamicRef", "prefixItems"},
}
_ADDRESSES = {
    **{draft: f"http://json-schema.org/draft-0{draft}/schema" for draft in (4, 6, 7)},
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
_DRAFTS = {address: draft for draft, address in _ADDRESSES.items()}
_DRAFTS["http://json-schema.org/draft-03/schema"] = 4
_LATER_FORMATS = (
    *("uuid", "duration", "idn-email", "idn-hostname", "iri", "iri-reference", "uri-reference"),
    *("uri-template", "json-pointer", "relative-json-pointer"),
)
FORMATS = {*_LATER_FORMATS, "date-time", "date", "time", "email", "hostname", "ipv4", "ipv6", "uri", "regex"}

_DEMANDS = {
    "type": "must be of type {}",
    "enum": "must be one of {}",
    "const": "must be {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "uniqueItems": "must not repeat an item",
    "pattern": "must match {}",
    "format": "must have the format {}",
}
_EMAIL = rs.EmailOptions(allow_display_text=False)  # or "a@example.com <b@example.net>" would pass
_ALL_PROBLEMS_UP_TO_BYTES = 8192  # the validator builds every error at once, which is slow for thousands
_ROOT = "urn:signoff:schema"
_given_up: ContextVar[list[str]] = ContextVar("given_up")


class BadSchema(ValueError):
    def __init__(self, problem: str, *at: str | int) -> None:
        super().__init__(problem)
        self.at: Location = at


@dataclass(frozen=True)
class Problem:
    at: Location
    keyword: str
    text: str


def draft_of(schema: JsonObject) -> int:
    return _DRAFTS.get(str(schema.get("$schema")).removesuffix("#"), 2020)


def parts(schema: Json, at: Location = ()) -> Iterator[tuple[Location, JsonObject]]:
    """The schema and every schema inside it, each with its place."""
    if not isinstance(schema, dict):
        return
    yield at, schema
    for word, held in list(schema.items()):
        if isinstance(held, list) and word in _LISTED_SCHEMAS:
            for index, part in enumerate(held):
                yield from parts(part, (*at, word, index))
        elif isinstance(held, dict) and word in _NAMED_SCHEMAS:
            for name, part in held.items():
                yield from parts(part, (*at, word, name))
        elif word in _ONE_SCHEMA:
            yield from parts(held, (*at, word))


class Checker:
    """A schema, ready to check values. Raises `BadSchema`."""

    def __init__(self, schema: JsonObject, *, formats: bool = True) -> None:
        self._schema: JsonObject = json.loads(json.dumps(schema))
        self._formats = formats
        for error in _metaschema(draft_of(schema)).iter_errors(schema):
            raise BadSchema(
                f"is not valid JSON Schema: {error.message}", *_find(schema, error.instance_path)[0]
            )
        self._costly_names: set[str] = set()
        self._parts = dict(parts(self._schema))
        for at, part in self._parts.items():
            self._prepare(at, part)
        self._schema.pop("$id", None)
        self._validator = self._compile((), formats)

    def _prepare(self, at: Location, part: JsonObject) -> None:
        if "$schema" in part or not at:
            part["$schema"] = _ADDRESSES[draft_of(part)]
        if isinstance(part.get("$ref"), str):
            part["$ref"] = quote(part["$ref"], safe="#/:$%")
        if isinstance(part.get("pattern"), str):
            _check_pattern(part["pattern"], *at, "pattern")
        if isinstance(named := part.get("patternProperties"), dict):
            part["patternProperties"] = {}
            for pattern, held in named.items():
                _check_pattern(pattern, *at, "patternProperties", pattern)
                if patterns.backtracks(pattern):
                    self._costly_names.add(pattern)
                spelt = patterns.respelt(pattern)
                while spelt in part["patternProperties"]:  # such as \d beside [0-9]
                    spelt = f"(?:{spelt})"
                part["patternProperties"][spelt] = held

    def _compile(self, at: Location, formats: bool) -> rs.Validator:
        """Through a $ref, because older drafts would otherwise refuse Python's spellings in a pattern."""
        pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in at)
        try:
            return rs.validator_for(
                {"$ref": f"{_ROOT}#{quote(pointer)}"},
                offline=True,
                registry=rs.Registry([(_ROOT, self._schema)], retriever=_never_fetch),
                validate_formats=formats,
                formats=_later_formats() if draft_of(self._schema) < 2019 else None,
                email_options=_EMAIL,
                keywords={"pattern": _Pattern},
                pattern_options=rs.FancyRegexOptions(size_limit=patterns.MAX_COMPILED_BYTES),
            )
        except (ValueError, rs.ReferencingError) as error:
            raise BadSchema(f"is not valid JSON Schema: {str(error).splitlines()[0]}") from None

    def problems(self, value: Json) -> list[Problem]:
        given_up: list[str] = []
        _given_up.set(given_up)
        for pattern in self._costly_names:
            try:
                for name in _names_in(value):
                    patterns.matches(pattern, name)
            except patterns.TooCostly:
                return [_too_costly(pattern)]
        errors = [] if self._validator.is_valid(value) else self._errors(value)
        found = [problem for error in errors for problem in self._described(error, value)]
        # Under `not`, `if` or `oneOf`, a pattern that was given up on could have let the value pass.
        return found or list(map(_too_costly, given_up[:1]))

    def _errors(self, value: Json) -> list[rs.ValidationError]:
        if len(canonical(value)) <= _ALL_PROBLEMS_UP_TO_BYTES:
            return list(self._validator.iter_errors(value))[:20]
        try:
            self._validator.validate(value)
        except rs.ValidationError as error:
            return [error]
        return []

    def _described(self, error: rs.ValidationError, whole: Json) -> Iterator[Problem]:
        """The validator's own messages repeat the value, which may be huge or private."""
        at, value = _find(whole, error.instance_path)
        keyword = str(error.schema_path[-1]) if error.schema_path else "false"
        match error.kind:
            case rs.ValidationErrorKind.Required(name):
                yield Problem((*at, name), keyword, "is required")
            case rs.ValidationErrorKind.AdditionalProperties(names):
                _, known = _find(self._schema, [*error.schema_path[:-1], "properties"])
                for name in names[:20]:
                    yield Problem((*at, name), keyword, f"is not allowed{suggest(name, known or ())}")
            case rs.ValidationErrorKind.FalseSchema():
                # With no `properties` beside it, the validator blames the object for each of its fields.
                is_of_fields = keyword == "additionalProperties" and value != error.instance
                for place in [(*at, name) for name in value or ()][:20] if is_of_fields else [at]:
                    yield Problem(place, keyword, "is not allowed")
            case rs.ValidationErrorKind.Custom(_, message):
                yield Problem(at, keyword, message)
            case kind:
                _, demand = _find(self._schema, error.schema_path)
                wanted = demand if isinstance(demand, str) else json.dumps(demand, ensure_ascii=False)[:300]
                text = _DEMANDS.get(keyword, f"must satisfy {keyword}: {{}}").format(wanted)
                yield Problem(
                    at, keyword, f"has a field whose name {text}" if kind.name == "propertyNames" else text
                )

    def fits_part(self, at: Location, value: Json, *, formats: bool) -> bool:
        _given_up.set([])
        place = next(place for place, part in parts(self._schema) if part is self._parts[at])
        return self._compile(place, formats).is_valid(value)

    def accept_in_part(self, at: Location, value: Json) -> None:
        """From now on, this one value passes in that part of the schema."""
        part = self._parts[at]
        own = {word: part.pop(word) for word in list(part) if word not in ("$schema", "$defs", "definitions")}
        part["anyOf"] = [own, {"enum": [value]}]
        self._validator = self._compile((), self._formats)


class _Pattern:
    """The keyword `pattern`, in place of the validator's own."""

    def __init__(self, parent_schema: JsonObject, value: Json, schema_path: list[str | int]) -> None:
        self._pattern = value

    def validate(self, instance: Json) -> None:
        given_up = _given_up.get()
        if not isinstance(instance, str):
            return
        try:
            if given_up and patterns.backtracks(self._pattern):  # the value is refused already
                raise patterns.TooCostly
            if not patterns.matches(self._pattern, instance):
                raise ValueError(_DEMANDS["pattern"].format(self._pattern))
        except patterns.TooCostly:
            given_up.append(self._pattern)
            raise ValueError(_too_costly(self._pattern).text) from None


def _too_costly(pattern: str) -> Problem:
    return Problem((), "pattern", f"takes too much work to match against {pattern}")


def _check_pattern(pattern: str, *at: str | int) -> None:
    try:
        with suppress(patterns.TooCostly):
            patterns.matches(pattern, "")
    except ValueError as error:
        raise BadSchema(str(error), *at) from None


@cache
def _metaschema(draft: int) -> rs.Validator:
    address = _ADDRESSES[draft]
    return rs.validator_for({"$schema": address, "$ref": address}, offline=True, validate_formats=False)


@cache
def _later_formats() -> dict[str, Callable[..., bool]]:
    """Schemas that name an older draft use these formats too."""
    return {
        name: rs.Draft202012Validator({"format": name}, validate_formats=True, email_options=_EMAIL).is_valid
        for name in _LATER_FORMATS
    }


def _never_fetch(address: str) -> NoReturn:
    raise LookupError("a $ref must stay within the schema")


def _names_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names_in(item)


def _find(value: Json, path: Sequence[str | int]) -> tuple[Location, Json]:
    """Follow one of the validator's paths, in which a key that is all digits has become a number."""
    at: Location = ()
    for step in path:
        if isinstance(value, list) and isinstance(step, int):
            at, value = (*at, step), value[step]
        else:
            at, value = (*at, str(step)), value.get(str(step)) if isinstance(value, dict) else None
    return at, value
