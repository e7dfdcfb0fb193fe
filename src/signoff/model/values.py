"""JSON values that mean the same to policy, the digest, the ledger and the provider."""

import hashlib
import json
import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, Any, TypeAlias

import rfc8785
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python

from signoff.model.durations import parse_duration
from signoff.model.errors import SignoffError, field_path, invalid

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
Location: TypeAlias = tuple[str | int, ...]  # of a part within a value
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_NUMBER = 2**53 - 1

# CEL stops reading a string at NUL, so policy would judge less than the provider gets.
# A lone surrogate has no UTF-8 form.
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def too_large() -> SignoffError:
    return SignoffError("too_large", f"A proposal or message may hold at most {MAX_BYTES // 1024} KiB.")


def parse(data: bytes | str, parse_float: Callable[[str], Json] | None = None) -> Json:
    """Read JSON, refusing a repeated key, which different readers settle differently."""
    try:
        return json.loads(data, object_pairs_hook=_without_repeats, parse_float=parse_float)
    except RecursionError:
        raise invalid({"body": _TOO_DEEP}) from None
    except (ValueError, ArithmeticError) as error:  # `Decimal` has a largest exponent
        raise SignoffError("invalid_json", f"This is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise invalid({field_path(key): "is given twice"})
        found[key] = value
    return found


def exact(value: Json, *path: str | int) -> Json:
    """Return the value as RFC 8785 would read it back (1.0 is 1), or name the field that has no such form."""
    if type(value) is str and value.isprintable():
        return value
    if isinstance(value, dict | list | tuple) and len(path) >= MAX_DEPTH:
        raise invalid({field_path(*path[:3]): _TOO_DEEP})
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise invalid({field_path(*path): "has a key that is not text"})
        return {exact(key, *path, key): exact(item, *path, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [exact(item, *path, index) for index, item in enumerate(value)]
    if problem := _scalar_problem(value):
        raise invalid({field_path(*path): problem})
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _scalar_problem(value: Json) -> str | None:
    if isinstance(value, str):
        return "holds a NUL or a lone surrogate" if _NOT_TEXT.search(value) else None
    if isinstance(value, int | float):
        return None if abs(value) <= MAX_NUMBER else f"must be a finite number within ±{MAX_NUMBER}"
    return None if value is None else f"is a {type(value).__name__}, which is not a JSON value"


def coerce_json(value: Json, depth: int = 0) -> Json:
    """Like `exact`, for a provider's words, which can't be refused: what has no exact form becomes text."""
    if isinstance(value, dict | list | tuple) and depth >= MAX_DEPTH:
        return f"[this {_TOO_DEEP}]"
    if isinstance(value, dict):
        return {coerce_json(str(key)): coerce_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [coerce_json(item, depth + 1) for item in value]
    if _scalar_problem(value):
        return _NOT_TEXT.sub("\ufffd", str(value))
    return int(value) if isinstance(value, float) and value == math.floor(value) else value


def jsonable(value: object) -> Json:
    """The JSON form of what a user's function has returned."""
    try:
        return to_jsonable_python(value, fallback=repr, bytes_mode="base64")
    except Exception as error:  # an effect that is known to have happened must not become unclear over this
        return f"[a {type(value).__name__} that has no JSON form: {type(error).__name__}]"


def coerce_result(value: Json) -> Json:
    """A provider's reply as it is kept: whole, or past the size limit its beginning, marked as cut."""
    value = coerce_json(value, 1)
    encoded = canonical(value)
    if len(encoded) <= MAX_BYTES - 1024:  # a report carries it, with a permit
        return value
    return {"truncated": True, "text": encoded[: MAX_BYTES // 4].decode(errors="ignore")}


def canonical(value: Json) -> bytes:
    return rfc8785.dumps(value)


def fingerprint(value: Json) -> str:
    return "sha256:" + hashlib.sha256(canonical(value)).hexdigest()


def field_errors(error: ValidationError, *prefix: str) -> SignoffError:
    """Name pydantic's findings by field, without the values, which may be private."""
    return invalid(
        {
            field_path(*prefix, *found["loc"]): coerce_json(found["msg"].removeprefix("Value error, "))
            for found in error.errors()
        }
    )


def check_size(value: Json) -> None:
    if len(canonical(value)) > MAX_BYTES:
        raise too_large()


def sets_in_order(dumped: Json, original: object) -> Json:
    """A set's order differs from process to process, and the digest must not."""
    if isinstance(original, set | frozenset) and isinstance(dumped, list):
        return sorted(dumped, key=json.dumps)
    if isinstance(original, dict) and isinstance(dumped, dict):
        return {name: sets_in_order(item, original.get(name)) for name, item in dumped.items()}
    if isinstance(original, list | tuple) and isinstance(dumped, list):
        return [sets_in_order(*pair) for pair in zip(dumped, original, strict=True)]
    return dumped


def has_a_zone(text: str) -> str:
    if datetime.fromisoformat(text).tzinfo is None:
        raise ValueError("needs a time zone")
    return text
