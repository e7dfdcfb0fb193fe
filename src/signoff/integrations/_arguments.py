"""A model's arguments as the tool would get them, and approved arguments as the tool's input again.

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
    """`sent` is the model's, and `schema` the tool's. `got` is the plain form of what the tool would get."""

    sent: JsonObject
    schema: JsonObject
    got: JsonObject | None  # None if the tool refuses them; a person may yet mend that

    @property
    def shown(self) -> JsonObject:
        """What is proposed. An argument that the tool would drop stays, so that the call fails over it."""
        if self.got is None:
            return self.sent
        known = self.schema.get("properties", self.sent)
        return {name: value for name, value in self.sent.items() if name not in known} | self.got

    def for_tool(self, approved: JsonObject, first: JsonObject) -> JsonObject:
        """Without the defaults that only the action has. `first` is the first revision's arguments."""
        if "properties" not in self.schema:
            return approved
        known, shown = {*self.schema["properties"], *(self.got or ())}, self.shown
        added = {name for name in first if name not in shown and same(first[name], approved.get(name))}
        kept = {name: value for name, value in approved.items() if name in known or name not in added}
        if (unknown := sorted(kept.keys() - known)) and not self.schema.get("additionalProperties"):
            raise cannot_take(f"it has no parameter {unknown[0]!r}")
        return kept

    def to_send(self, approved: JsonObject) -> JsonObject:
        """What nobody changed goes in as the model sent it, lest a validator convert it twice."""
        shown, fixed = self.shown, defaults(self.schema)
        args = {name: value for name, value in self.sent.items() if name in approved or name not in shown}
        for name, value in approved.items():
            # A factory would make another value. A parameter with an alias isn't taken by this name.
            is_made = name in self.schema.get("properties", ()) and name not in {*args, *fixed}
            if is_made or name not in shown or not same(value, shown[name]):
                args[name] = value
        return args


def check(got: JsonObject, approved: JsonObject) -> None:
    """The last look before a tool runs. To leave an argument out and to pass null are the same here."""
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
    """A model goes by its fields, not by its serializer, which may hide or alter them."""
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
    """As JSON has it: 1 is 1.0, but isn't true. `loosely`, a missing key is null."""
    if isinstance(one, dict) and isinstance(other, dict):
        return (loosely or one.keys() == other.keys()) and all(
            same(one.get(key), other.get(key), loosely=loosely) for key in {*one, *other}
        )
    if isinstance(one, list) and isinstance(other, list):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(same(*pair, loosely=loosely) for pair in pairs)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
