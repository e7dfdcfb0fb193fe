"""Check values against a JSON Schema, and say in our own words what is wrong. Nothing is ever fetched."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn
from urllib.parse import quote

import jsonschema_rs as rs

from signoff.model import patterns
from signoff.model.errors import ConfigError, suggest
from signoff.model.schema_keywords import DRAFTS, draft_of, parts
from signoff.model.values import Json, JsonObject, Location, canonical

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


@dataclass(frozen=True)
class SchemaProblem:
    at: Location
    keyword: str
    text: str


class Checker:
    """A schema, ready to check values. Raises `ConfigError`."""

    def __init__(self, schema: JsonObject, *, formats: bool = True) -> None:
        if "/draft-03/" in str(schema.get("$schema")):
            raise ConfigError("draft 3 is not supported; use draft 4 or a later one", "$schema")
        draft = DRAFTS[draft_of(schema)]
        metaschema = rs.validator_for({"$schema": draft, "$ref": draft}, offline=True, validate_formats=False)
        for error in metaschema.iter_errors(schema):
            raise ConfigError(f"is not valid JSON Schema: {error.message}", *error.instance_path)
        self._schema: JsonObject = json.loads(json.dumps(schema)) | {"$schema": draft}
        self._schema.pop("$id", None)
        self._parts = dict(parts(self._schema))
        for at, part in self._parts.items():
            _prepare(at, part)
        self._formats = formats
        self._validator = self._compile(())

    def _compile(self, at: Location) -> rs.Validator:
        """Through a $ref, because older drafts would otherwise refuse Python's spellings in a pattern."""
        pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in at)
        try:
            return rs.validator_for(
                {"$ref": f"{_ROOT}#{quote(pointer)}"},
                offline=True,
                registry=rs.Registry([(_ROOT, self._schema)], retriever=_never_fetch),
                validate_formats=False,
                keywords={"pattern": _Pattern, "format": _Format} if self._formats else {"pattern": _Pattern},
            )
        except (ValueError, rs.ReferencingError) as error:
            raise ConfigError(f"is not valid JSON Schema: {str(error).splitlines()[0]}") from None

    def fits_part(self, at: Location, value: Json) -> bool:
        # The place differs from `at` below a key of `patternProperties` that was respelt.
        place = next(place for place, part in parts(self._schema) if part is self._parts[at])
        return self._compile(place).is_valid(value)

    def problems(self, value: Json) -> list[SchemaProblem]:
        return [problem for error in self._errors(value) for problem in self._described(error, value)][:20]

    def _errors(self, value: Json) -> list[rs.ValidationError]:
        if len(canonical(value)) <= _ALL_PROBLEMS_UP_TO_BYTES:
            return list(self._validator.iter_errors(value))[:20]
        try:
            self._validator.validate(value)
        except rs.ValidationError as error:
            return [error]
        return []

    def _described(self, error: rs.ValidationError, whole: Json) -> Iterator[SchemaProblem]:
        """The validator's own messages repeat the value, which may be huge or private."""
        at, value = _find(whole, error.instance_path)
        keyword = str(error.schema_path[-1]) if error.schema_path else "false"
        match error.kind:
            case rs.ValidationErrorKind.Required(name):
                yield SchemaProblem((*at, name), keyword, "is required")
            case rs.ValidationErrorKind.AdditionalProperties(names):
                _, known = _find(self._schema, [*error.schema_path[:-1], "properties"])
                for name in names[:20]:
                    yield SchemaProblem((*at, name), keyword, f"is not allowed{suggest(name, known or ())}")
            case rs.ValidationErrorKind.FalseSchema():
                # With no `properties` beside it, the validator blames the object for each of its fields.
                is_of_fields = keyword == "additionalProperties" and value != error.instance
                for place in [(*at, name) for name in value or ()][:20] if is_of_fields else [at]:
                    yield SchemaProblem(place, keyword, "is not allowed")
            case kind:
                _, demand = _find(self._schema, error.schema_path)
                wanted = demand if isinstance(demand, str) else json.dumps(demand, ensure_ascii=False)[:300]
                text = _DEMANDS.get(keyword, f"must satisfy {keyword}: {{}}").format(wanted)
                yield SchemaProblem(
                    at, keyword, f"has a field whose name {text}" if kind.name == "propertyNames" else text
                )


def _prepare(at: Location, part: JsonObject) -> None:
    if "$ref" in part:
        part["$ref"] = quote(part["$ref"], safe="#/:$%")
    if named := part.get("patternProperties"):
        part["patternProperties"] = {patterns.for_field_names(name): held for name, held in named.items()}
    try:
        patterns.compiled(part.get("pattern", ""))
    except ValueError as error:
        raise ConfigError(str(error), *at, "pattern") from None


class _Pattern:
    """The validator's own `pattern` differs from ECMA 262, above all beside a lookaround."""

    def __init__(self, parent_schema: JsonObject, value: Json, schema_path: list[str | int]) -> None:
        self._regex = patterns.compiled(value)

    def validate(self, instance: Json) -> None:
        if isinstance(instance, str) and self._regex.find(instance) is None:
            raise ValueError


class _Format:
    """Every draft gets the formats of 2020-12. The owner's own default passes, such as "" for a uri."""

    def __init__(self, parent_schema: JsonObject, value: Json, schema_path: list[str | int]) -> None:
        self._default = parent_schema.get("default")
        self._validator = rs.Draft202012Validator(
            {"format": value}, validate_formats=True, email_options=_EMAIL
        )

    def validate(self, instance: Json) -> None:
        if isinstance(instance, str) and instance != self._default:
            self._validator.validate(instance)


def _never_fetch(address: str) -> NoReturn:
    raise LookupError("a $ref must stay within the schema")


def _find(value: Json, path: Sequence[str | int]) -> tuple[Location, Json]:
    """Follow one of the validator's paths, in which a key that is all digits has become a number."""
    at: Location = ()
    for step in path:
        if isinstance(value, list) and isinstance(step, int):
            at, value = (*at, step), value[step]
        else:
            at, value = (*at, str(step)), value.get(str(step)) if isinstance(value, dict) else None
    return at, value
