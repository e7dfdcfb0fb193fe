"""Check the formats and patterns that a model's fields claim in `json_schema_extra`, as pydantic doesn't."""

from collections.abc import Iterator
from functools import lru_cache

from pydantic import BaseModel

from signoff.model.errors import field_path
from signoff.model.json_schema import Checker


def broken_claims(value: object, *at: str | int) -> Iterator[tuple[str, str]]:
    """The path and the problem of each text field at fault, in a model and in the models inside it."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            held, extra = getattr(value, name), field.json_schema_extra
            place = (*at, field.serialization_alias or name)
            if isinstance(held, str) and isinstance(extra, dict) and held != field.default:
                for word in filter(extra.get, ("format", "pattern")):
                    for problem in _checker(word, str(extra[word])).problems(held):
                        yield field_path(*place), problem.text
            yield from broken_claims(held, *place)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from broken_claims(item, *at, key)


@lru_cache(1024)
def _checker(keyword: str, demand: str) -> Checker:
    return Checker({keyword: demand})
