"""A revision's form, made from the action's schema and read back into arguments."""

import json
import re
from dataclasses import dataclass
from typing import Literal

from starlette.datastructures import FormData

from signoff.config.live import Live
from signoff.model.errors import SignoffError, field_path, invalid
from signoff.model.kinds import calls_in
from signoff.model.masking import Masking
from signoff.model.state import State
from signoff.model.values import Json, JsonObject, exact, parse
from signoff.policy.shapes import Shape


@dataclass(frozen=True)
class Field:
    within: tuple[str | int, ...]
    name: str
    control: Literal["choice", "text", "number", "json"]
    value: str  # as the form shows it
    required: bool
    description: str
    choices: list[str]
    sensitive: bool

    @property
    def key(self) -> str:
        return field_path(*self.within) + f".{self.name}"

    def read(self, typed: str) -> Json:
        if self.control == "text":
            return typed
        try:
            return exact(parse(typed), *self.within, self.name)
        except SignoffError:
            wanted = "a number, with no spaces or separators" if self.control == "number" else "valid JSON"
            raise invalid({field_path(*self.within, self.name): f"must be {wanted}"}) from None


@dataclass(frozen=True)
class Group:
    """The fields of an action, or of one step of a plan."""

    action: str
    shown: JsonObject
    fields: list[Field]


def groups(live: Live, state: State) -> list[Group]:
    def group(action: str, args: JsonObject, masking: Masking, *within: str | int) -> Group:
        shape = Shape.of(live.action(action).args_schema)
        names = dict.fromkeys([*shape.properties, *args])
        made = [_field(shape, within, name, args.get(name), name in masking.names) for name in names]
        return Group(action, masking.args(args), made)

    if state.kind != "plan":
        return [group(state.request.action, state.request.args, state.masking, "args")]
    return [
        group(action, args, state.masking.of_call(action), "args", "steps", index, "args")
        for index, action, args in calls_in(state.request.args, "steps")
    ]


def _field(shape: Shape, within: tuple[str | int, ...], name: str, value: Json, sensitive: bool) -> Field:
    own = shape.field(name)
    options = own.schema.get("enum") or ([True, False] if own.type == "boolean" else [])
    is_text = own.type == "string" and not options and isinstance(value, str | None)
    control: Literal["choice", "text", "number", "json"] = "text" if is_text else "json"
    if options or own.type in ("integer", "number"):
        control = "choice" if options else "number"
    shown = "" if value is None or sensitive else value if is_text else _json(value)
    return Field(
        within=within,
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


def read(live: Live, state: State, form: FormData) -> JsonObject:
    found = groups(live, state)
    if state.kind != "plan":
        return _read(found[0], form)
    kept = (found[index] for index in _kept(len(found), form))
    return {"steps": [{"action": group.action, "args": _read(group, form)} for group in kept]}


def as_on_the_page(error: SignoffError, state: State, form: FormData) -> SignoffError:
    """The gate counts only the steps that were kept, and the page shows them all."""
    kept = _kept(len(state.request.args["steps"]), form) if state.kind == "plan" else []
    if not (kept and error.errors):
        return error
    step = re.compile(r"(?<=^args\.steps\[)\d+")
    return invalid(
        {step.sub(lambda at: str(kept[int(at[0])]), name): why for name, why in error.errors.items()}
    )


def _kept(count: int, form: FormData) -> list[int]:
    return [index for index in range(count) if str(index) not in form.getlist("drop")]


def _read(group: Group, form: FormData) -> JsonObject:
    """What wasn't touched keeps its exact value. An emptied optional field is left out."""
    args = dict(group.shown)
    for field in group.fields:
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
