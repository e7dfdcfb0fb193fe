"""Validate and normalise values by a JSON Schema or a pydantic model, naming each field at fault."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from jsonschema import Draft202012Validator, SchemaError, exceptions, validators
from jsonschema.protocols import Validator
from pydantic import BaseModel, ValidationError
from referencing import Registry

from signoff.actions.flat_schemas import normal_already
from signoff.model.errors import SignoffError, field_path, invalid, suggest
from signoff.model.values import Json, JsonObject, canonical, exact, field_errors, sets_in_order, tame
from signoff.policy.shapes import Shape
from signoff.policy.written import Location, Misfit

Normaliser = Callable[[JsonObject], JsonObject]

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
_ANNOTATIONS = {
    *("$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "default"),
    *("examples", "example", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("then", "else", "minContains", "maxContains", "contentSchema", "$dynamicAnchor"),
}
_ONE_SCHEMA = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_LISTED_SCHEMAS = ("allOf", "anyOf", "oneOf", "prefixItems")


def by_schema(schema: JsonObject, root: str) -> Normaliser:
    """Raises `Misfit`, located within the schema, if the schema itself is wrong."""
    return _by_schema(json.dumps(schema), root)


@lru_cache(1024)
def _by_schema(text: str, root: str) -> Normaliser:
    schema = json.loads(text)
    dialect = validators.validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise Misfit(f"is not valid JSON Schema: {error.message}", *error.path) from None
    shape = Shape.of(schema)
    if shape.type not in (None, "object"):
        raise Misfit("must describe an object", "type")
    checker = validators.extend(dialect, {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
    validator = checker(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
    for at, part in _parts(schema, ()):
        _check_keywords(part, shape, {*dialect.VALIDATORS, *_ANNOTATIONS}, at)
    for at, part in _parts(schema, ()):
        _check_default(validator.evolve(schema=part), part, Shape(part, schema), at)
    is_normal = normal_already(schema)

    def normalise(value: JsonObject) -> JsonObject:
        if isinstance(value, dict) and is_normal(value):
            return dict(value)
        filled: JsonObject = exact(shape.with_defaults(value), root)
        problems = (pair for error in validator.iter_errors(filled) for pair in _problems(error, root))
        if found := dict(islice(problems, 20)):
            raise invalid(found)
        return filled

    return normalise


def _unique_items(_: Validator, wanted: bool, value: Json, __: Json) -> Iterator[exceptions.ValidationError]:
    """jsonschema's own compares every pair of objects, which takes seconds within our size limit."""
    if wanted and isinstance(value, list) and len(set(map(canonical, value))) < len(value):
        yield exceptions.ValidationError("repeats an item")


def _parts(schema: Json, at: Location) -> Iterator[tuple[Location, JsonObject]]:
    if not isinstance(schema, dict):
        return
    yield at, schema
    for word in _ONE_SCHEMA:
        yield from _parts(schema.get(word), (*at, word))
    for word in (*_NAMED_SCHEMAS, *_LISTED_SCHEMAS):
        held = schema.get(word, ())
        for key, part in held.items() if isinstance(held, dict) else enumerate(held):
            yield from _parts(part, (*at, word, key))


def _check_keywords(schema: JsonObject, shape: Shape, known: set[str], at: Location) -> None:
    """JSON Schema ignores a misspelt keyword, which here would drop a guard without a word."""
    for word in schema:
        if word not in known and not word.startswith("x-"):
            problem = f"is not a JSON Schema keyword (start your own with x-){suggest(word, known)}"
            raise Misfit(problem, *at, word)
    if "$dynamicRef" in schema or ("$id" in schema and at):
        raise Misfit("$dynamicRef, and $id below the top, are not supported; use $ref", *at)
    if "$ref" in schema and not isinstance(shape.target(schema["$ref"]), dict | bool):
        raise Misfit("must point to a part of this schema, such as #/$defs/item", *at, "$ref")


def _check_default(validator: Validator, schema: JsonObject, shape: Shape, at: Location) -> None:
    try:
        fits = not list(validator.iter_errors(shape.with_defaults(schema.get("default"))))
    except RecursionError:
        raise Misfit("its $ref leads back to itself", *at) from None
    if "default" in schema and not fits:
        raise Misfit("does not fit its own schema", *at, "default")


def _problems(error: exceptions.ValidationError, root: str) -> Iterator[tuple[str, str]]:
    """In our own words, because jsonschema's repeat the value, which may be huge or private."""
    at, keyword = (root, *error.absolute_path), str(error.validator)
    value: Json = error.instance
    schema: Json = error.schema
    demand: Json = error.validator_value
    if keyword == "required":
        yield from ((field_path(*at, name), "is required") for name in demand if name not in value)
    elif keyword == "additionalProperties":
        known, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
        for name in value:
            if name not in known and not any(re.search(pattern, name) for pattern in patterns):
                yield field_path(*at, name), f"is not allowed{suggest(name, known)}"
    else:
        wanted = demand if isinstance(demand, str) else json.dumps(demand, ensure_ascii=False)[:300]
        yield field_path(*at), _DEMANDS.get(keyword, f"must satisfy {keyword}: {{}}").format(wanted)


def load(model: type[BaseModel], value: JsonObject) -> BaseModel:
    """Strictly, as from JSON: "5000" is no integer, and a misspelt field is not dropped in silence."""
    keeps_extras = model.model_config.get("extra") == "allow"
    return model.model_validate_json(canonical(value), strict=True, extra=None if keeps_extras else "forbid")


def dump(instance: BaseModel) -> JsonObject:
    return instance.model_dump(mode="json", by_alias=True, round_trip=True)


def by_model(model: type[BaseModel], root: str) -> Normaliser:
    def normalise(value: JsonObject) -> JsonObject:
        try:
            first = load(model, value)
            normal: JsonObject = exact(sets_in_order(dump(first), first.model_dump(by_alias=True)), root)
            second = load(model, normal)
        except ValidationError as error:
            raise field_errors(error, root) from None
        except SignoffError:
            raise
        except Exception as error:  # a user's validator, failing in any way
            raise invalid({root: tame(f"{model.__name__} failed on them: {error!r}")}) from None
        # Hooks get the model loaded from the stored form, which must therefore be the form that was shown.
        if changed := [name for name, value in first if getattr(second, name) != value]:
            raise invalid(
                {field_path(root, name): "changes when it is stored and read again" for name in changed}
            )
        return normal

    return normalise
