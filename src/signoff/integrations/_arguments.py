"""Convert a model's arguments to what the tool would get, and approved arguments to the tool's input.

A framework fills in defaults and runs validators between the two. People must see the result of that.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError

from signoff.model.errors import NotDone
from signoff.model.values import Json, JsonObject, field_errors, jsonable


@dataclass(frozen=True)
class Arguments:
    """`sent` came from the model. `got` is what the tool would get after validation, as JSON."""

    sent: JsonObject
    schema: JsonObject
    got: JsonObject | None  # None if validation fails; an approver may still correct the arguments

    @property
    def shown(self) -> JsonObject:
        """The arguments to propose. An unknown one is kept, so that the call fails instead of dropping it."""
        if self.got is None:
            return self.sent
        known = self.schema.get("properties", self.sent)
        return {name: value for name, value in self.sent.items() if name not in known} | self.got

    def for_tool(self, approved: JsonObject, first: JsonObject) -> JsonObject:
        """Drop the defaults that only the action has. `first` holds the first revision's arguments."""
        if "properties" not in self.schema:
            return approved
        known, shown = {*self.schema["properties"], *(self.got or ())}, self.shown
        added = {name for name in first if name not in shown and same(first[name], approved.get(name))}
        kept = {name: value for name, value in approved.items() if name in known or name not in added}
        if (unknown := sorted(kept.keys() - known)) and not self.schema.get("additionalProperties"):
            raise cannot_take(f"it has no parameter {unknown[0]!r}")
        return kept

    def to_send(self, approved: JsonObject) -> JsonObject:
        """Pass unchanged arguments as the model sent them, so that no validator converts them twice."""
        shown, fixed = self.shown, defaults(self.schema)
        args = {name: value for name, value in self.sent.items() if name in approved or name not in shown}
        for name, value in approved.items():
            # A default factory would make a new value, so the approved one is passed, unless it has an alias.
            is_made = name in self.schema.get("properties", ()) and name not in {*args, *fixed}
            if is_made or name not in shown or not same(value, shown[name]):
                args[name] = value
        return args


def check(got: JsonObject, approved: JsonObject) -> None:
    """Refuse to run unless the tool gets the approved arguments. A missing argument equals null."""
    for name in sorted({*got, *approved}):
        if not same(got.get(name), approved.get(name), loosely=True):
            raise cannot_take(
                f"its validation changes {name!r}" if name in approved else f"it needs {name!r}"
            )


def cannot_take(why: object) -> NotDone:
    detail = field_errors(why).detail if isinstance(why, ValidationError) else why
    return NotDone(f"the tool can't take the approved arguments: {detail}")


def defaults(schema: JsonObject) -> JsonObject:
    parts = schema.get("properties") or {}
    return {name: it["default"] for name, it in parts.items() if isinstance(it, dict) and "default" in it}


def optional(schema: JsonObject) -> set[str]:
    return {name for name, value in defaults(schema).items() if value is None}


def plain(values: Mapping[str, Any], sent: Json, null_by_default: Collection[str] = ()) -> JsonObject:
    """Validated values as JSON. A null that is the default is left out, as few actions would take it."""
    given = sent if isinstance(sent, dict) else {}
    return {
        name: plain_value(value, given.get(name))
        for name, value in values.items()
        if value is not None or name not in null_by_default
    }


def plain_value(value: Any, sent: Json) -> Json:
    """Read a pydantic model by its fields, because its serializer may hide or alter them."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, RootModel):
        return plain_value(value.root, sent)
    if isinstance(value, BaseModel):
        declared = type(value).model_fields
        names = {name: it.alias or name for name, it in declared.items()}
        nulls = [names[name] for name, it in declared.items() if it.default is None]
        return plain({names.get(name, name): item for name, item in value}, sent, nulls)
    if is_dataclass(value):
        nulls = [it.name for it in fields(value) if it.default is None]
        return plain({it.name: getattr(value, it.name) for it in fields(value)}, sent, nulls)
    if isinstance(value, dict):
        return plain({str(jsonable(key)): item for key, item in value.items()}, sent)
    if isinstance(value, list | tuple):
        given = sent if isinstance(sent, list) and len(sent) == len(value) else [None] * len(value)
        return list(map(plain_value, value, given))
    with suppress(Exception):  # a date, a decimal or a secret keeps the spelling that it came in
        if sent is not None and TypeAdapter(type(value)).validate_python(sent) == value:
            return sent
    return sorted(jsonable(value), key=repr) if isinstance(value, set | frozenset) else jsonable(value)


def same(one: Json, other: Json, *, loosely: bool = False) -> bool:
    """Compare as JSON: 1 equals 1.0, but not true. With `loosely`, a missing key equals null."""
    if isinstance(one, dict) and isinstance(other, dict):
        return (loosely or one.keys() == other.keys()) and all(
            same(one.get(key), other.get(key), loosely=loosely) for key in {*one, *other}
        )
    if isinstance(one, list) and isinstance(other, list):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(same(*pair, loosely=loosely) for pair in pairs)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
