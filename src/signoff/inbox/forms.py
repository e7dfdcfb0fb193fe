"""A revision's form, made from the action's schema and read back into arguments."""

import json
from dataclasses import dataclass
from typing import Literal

from starlette.datastructures import FormData

from signoff.model.errors import SignoffError, field_path, invalid
from signoff.model.state import State
from signoff.model.values import Json, JsonObject, exact, parse
from signoff.policy.shapes import Shape


@dataclass(frozen=True)
class Field:
    name: str
    control: Literal["choice", "text", "number", "json"]
    value: str  # as the form shows it
    required: bool
    description: str
    choices: list[str]
    sensitive: bool

    @property
    def key(self) -> str:
        return f"args.{self.name}"

    def read(self, typed: str) -> Json:
        if self.control == "text":
            return typed
        try:
            return exact(parse(typed), "args", self.name)
        except SignoffError:
            wanted = "a number, with no spaces or separators" if self.control == "number" else "valid JSON"
            raise invalid({field_path("args", self.name): f"must be {wanted}"}) from None


def fields(schema: JsonObject, state: State) -> list[Field]:
    shape, args = Shape.of(schema), state.request.args
    return [_field(shape, name, state) for name in dict.fromkeys([*shape.properties, *args])]


def _field(shape: Shape, name: str, state: State) -> Field:
    own, value, sensitive = shape.field(name), state.request.args.get(name), name in state.masking.names
    options = own.schema.get("enum") or ([True, False] if own.type == "boolean" else [])
    is_text = own.type == "string" and not options and isinstance(value, str | None)
    control: Literal["choice", "text", "number", "json"] = "text" if is_text else "json"
    if options or own.type in ("integer", "number"):
        control = "choice" if options else "number"
    shown = "" if value is None or sensitive else value if is_text else _json(value)
    return Field(
        name=name,
        control=control,
        value=shown.replace("\r\n", "\n").replace("\r", "\n"),  # as a browser would send it back
        required=name in shape.schema.get("required", ()),
        description=str(own.schema.get("description", "")),
        choices=[json.dumps(option, ensure_ascii=False) for option in options],
        sensitive=sensitive,
    )


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2 if isinstance(value, dict | list) else None)


def read(schema: JsonObject, state: State, form: FormData) -> JsonObject:
    """What wasn't touched keeps its exact value. An emptied optional field is left out."""
    args = state.masking.args(state.request.args)
    for field in fields(schema, state):
        typed = str(form.get(field.key, field.value))
        if not typed and form.get(
            f"retype.{field.key}"
        ):  # or the value that they meant to replace would stay
            raise invalid({field.key: "type it again"})
        if typed == field.value:
            continue
        if typed == "" and not (field.required and field.control == "text"):
            args.pop(field.name, None)
        else:
            args[field.name] = field.read(typed)
    return args
