"""Convert a guarded function's arguments to an action's, and approved arguments back again."""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from signoff.model.errors import NotDone, field_path, invalid
from signoff.model.values import Json, JsonObject, canonical, exact, sets_in_order

log = logging.getLogger("signoff")
KEY = "idempotency_key"
_KIND = inspect.Parameter


class Binding:
    """`args` is what gets proposed. A function whose one argument is a pydantic model proposes its fields."""

    def __init__(
        self,
        function: Callable[..., Any],
        given: tuple[Any, ...],
        named: Mapping[str, Any],
        ignore: Collection[str],
    ) -> None:
        self._function, signature = function, inspect.signature(function)
        takes_key = KEY in signature.parameters
        passed = signature.bind_partial(*given, **named).arguments if takes_key else {}
        self.key, lacks_key = passed.get(KEY), takes_key and KEY not in passed
        self._bound = signature.bind(*given, **named, **({KEY: None} if lacks_key else {}))
        optional = {name for name, it in signature.parameters.items() if it.default is None}
        unpassed = optional - self._bound.arguments.keys()
        self._bound.apply_defaults()
        self._rest = next((n for n, p in signature.parameters.items() if p.kind is _KIND.VAR_KEYWORD), None)
        values = {**self._bound.arguments, **self._bound.arguments.get(self._rest or "", {})}
        self._ignored = {"self", "cls", KEY, *ignore}
        left_out = {self._rest, *self._ignored, *unpassed}
        values = {name: value for name, value in values.items() if name not in left_out}
        only = next(iter(values.values())) if len(values) == 1 and not unpassed - self._ignored else None
        self._model = next(iter(values)) if isinstance(only, BaseModel) else None
        plain = {name: _plain(name, value) for name, value in values.items()}
        self.args: JsonObject = plain[self._model] if self._model else plain
        self._sent = plain
        self._values = deepcopy(values)  # The caller may change its objects while people decide.

    def call(self, approved: JsonObject, defaults: Collection[str], key: str) -> Any:
        """`defaults` names arguments that only the action's schema added; the function needn't take them."""
        try:
            values = self._values_for(approved, defaults)
        except (ValueError, TypeError) as error:
            raise NotDone(f"the function can't take the approved arguments: {error}") from error
        arguments = self._bound.arguments
        if self._rest:
            kept = {name: value for name, value in arguments[self._rest].items() if name in self._ignored}
            arguments[self._rest] = kept | {name: v for name, v in values.items() if name not in arguments}
        arguments |= {
            name: value for name, value in values.items() if name in arguments and name != self._rest
        }
        arguments |= {KEY: key} if KEY in arguments else {}
        return self._function(*self._bound.args, **self._bound.kwargs)

    def _values_for(self, approved: JsonObject, defaults: Collection[str]) -> dict[str, Any]:
        if self._model:
            model = type(self._values[self._model])
            known = {field.alias or name for name, field in model.model_fields.items()}
            taken = {name: value for name, value in approved.items() if name in known or name not in defaults}
            extra = None if model.model_config.get("extra") == "allow" else "forbid"
            return {self._model: model.model_validate_json(canonical(taken), extra=extra)}
        values, parameters = {}, self._bound.signature.parameters
        for name in dict.fromkeys([*self._values, *approved]):
            if name in self._ignored or not (name in parameters or self._rest):
                if name not in defaults:
                    raise TypeError(f"it has no parameter {name!r}")
            elif name in approved:
                values[name] = self._value(name, approved[name])
            elif name in parameters:
                # An editor removed it. Only a default of None is safe, as nobody saw another.
                if parameters[name].default is not None:
                    raise TypeError(f"it needs {name!r}")
                values[name] = None
        return values

    def _value(self, name: str, approved: Json) -> Any:
        if name in self._sent and canonical(self._sent[name]) == canonical(approved):
            return self._values[name]
        hints: dict[str, Any] = {}
        try:
            hints = get_type_hints(self._function, include_extras=True)
        except Exception as error:
            # An annotation may use a name that exists only for type checkers.
            log.debug("Converting %r without type hints: %s", name, type(error).__name__)
        was = self._values.get(name)
        kind = hints.get(name) or (
            Any if isinstance(was, str | int | float | list | dict | None) else type(was)
        )
        return TypeAdapter(kind).validate_json(canonical(approved))


def _plain(name: str, value: object) -> Json:
    try:
        plain = to_jsonable_python(value, by_alias=True, round_trip=True)
        if _is_shown_whole(value):
            return exact(sets_in_order(plain, _as_dicts(value)), "args", name)
        problem = "holds a secret or a field that its JSON leaves out, so people would not see what runs"
    except (PydanticSerializationError, ValueError):
        problem = f"is a {type(value).__name__}, which has no JSON form"
    raise invalid({field_path("args", name): f"{problem}; list it in `ignore` if it is no argument"})


def _is_shown_whole(value: object) -> bool:
    if isinstance(value, BaseModel):
        try:
            again = type(value).model_validate_json(value.model_dump_json(by_alias=True, round_trip=True))
        except ValidationError:
            return False
        return bool(_as_dicts(again) == _as_dicts(value))
    parts = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else value
    if isinstance(parts, dict | list | tuple | set | frozenset):
        return all(map(_is_shown_whole, parts.values() if isinstance(parts, dict) else parts))
    return not hasattr(value, "get_secret_value")


def _as_dicts(value: Any) -> Any:
    """Convert models and dataclasses to dicts, including fields that their JSON would omit."""
    if isinstance(value, BaseModel):
        aliases = {name: field.serialization_alias for name, field in type(value).model_fields.items()}
        return {aliases.get(name) or name: _as_dicts(item) for name, item in value}
    if is_dataclass(value):
        return {field.name: _as_dicts(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {name: _as_dicts(item) for name, item in value.items()}
    return list(map(_as_dicts, value)) if isinstance(value, list | tuple) else value
