"""Validate and normalise values by a JSON Schema or a pydantic model, naming each field at fault."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from pydantic import BaseModel, ValidationError

from signoff.actions.schema_checks import checker_for
from signoff.model.errors import SignoffError, field_path, invalid
from signoff.model.json_schema import Checker
from signoff.model.values import JsonObject, canonical, coerce_json, exact, field_errors, sets_in_order
from signoff.policy.shapes import Shape

Normaliser = Callable[[JsonObject], JsonObject]


def by_schema(schema: JsonObject, root: str) -> Normaliser:
    """Raises `ConfigError`, located within the schema, if the schema itself is wrong."""
    return _by_schema(json.dumps(schema), root)


@lru_cache(1024)
def _by_schema(text: str, root: str) -> Normaliser:
    schema = json.loads(text)
    checker = checker_for(schema)
    shape, has_defaults = Shape.of(schema), '"default"' in text

    def normalise(value: JsonObject) -> JsonObject:
        filled: JsonObject = exact(shape.with_defaults(value) if has_defaults else value, root)
        if problems := checker.problems(filled):
            raise invalid({field_path(root, *problem.at): problem.text for problem in problems})
        return filled

    return normalise


def load(model: type[BaseModel], value: JsonObject) -> BaseModel:
    """Validate strictly: "5000" is not an integer, and an unknown field is an error."""
    keeps_extras = model.model_config.get("extra") == "allow"
    return model.model_validate_json(canonical(value), strict=True, extra=None if keeps_extras else "forbid")


def by_model(model: type[BaseModel], root: str) -> Normaliser:
    def normalise(value: JsonObject) -> JsonObject:
        try:
            first = load(model, value)
            dumped = first.model_dump(mode="json", by_alias=True, round_trip=True)
            normal: JsonObject = exact(sets_in_order(dumped, first.model_dump(by_alias=True)), root)
            second = load(model, normal)
            if broken := dict(islice(_format_problems(second, root), 20)):
                raise invalid(broken)
        except ValidationError as error:
            raise field_errors(error, root) from None
        except SignoffError:
            raise
        except Exception as error:  # A user's validator may raise anything.
            raise invalid({root: coerce_json(f"{model.__name__} failed on them: {error!r}")}) from None
        # Hooks get the model loaded from storage, so it must equal the one that approvers saw.
        if changed := [name for name, value in first if getattr(second, name) != value]:
            raise invalid(
                {field_path(root, name): "changes when it is stored and read again" for name in changed}
            )
        return normal

    return normalise


def _format_problems(value: object, *at: str | int) -> Iterator[tuple[str, str]]:
    """Check the formats and patterns in each field's `json_schema_extra`, which pydantic ignores."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            held, extra = getattr(value, name), field.json_schema_extra
            place = (*at, field.serialization_alias or name)
            if isinstance(held, str) and isinstance(extra, dict) and held != field.default:
                for word in filter(extra.get, ("format", "pattern")):
                    for problem in _checker(word, str(extra[word])).problems(held):
                        yield field_path(*place), problem.text
            yield from _format_problems(held, *place)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _format_problems(item, *at, key)


@lru_cache(1024)
def _checker(keyword: str, expected: str) -> Checker:
    return Checker({keyword: expected})
