"""Build the revision form from an action's schema, and read it back into arguments."""

import json
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import mode
from typing import Literal

from starlette.datastructures import FormData

from signoff.card_layout.rows import Leaves, Place, Row, literal
from signoff.card_layout.texts import matching
from signoff.config.live import LiveConfig
from signoff.model.errors import SignoffError, field_path, invalid
from signoff.model.kinds import calls_in
from signoff.model.masking import Masking
from signoff.model.money import Currency, MajorUnits, Money
from signoff.model.state import State
from signoff.model.values import Json, JsonObject, Location, exact, fingerprint, parse
from signoff.policy.shapes import Shape

_MAJOR = "major."
_LIMIT = re.compile(r"(.* (?:least|most|than|equal to) )(-?[0-9]{1,16})")


@dataclass(frozen=True)
class Field:
    within: tuple[str | int, ...]
    name: str
    control: Literal["choice", "text", "number", "amount", "json"]
    value: str  # as the form shows it
    required: bool
    description: str
    choices: list[str]
    sensitive: bool
    currency: Currency | None = None
    money_hint: str = ""
    title: str = ""
    if_empty: str | None = None  # the default that would run
    is_given: bool = False

    @property
    def key(self) -> str:
        return field_path(*self.within) + f".{self.name}"

    @property
    def input_name(self) -> str:
        """A form from an earlier release posts minor units under `key`, so major units have another name."""
        return _MAJOR + self.key if self.control == "amount" else self.key

    def label_of(self, choice: str) -> str:
        is_amount = choice.lstrip("-").isdecimal()
        return self.currency.show(int(choice)) if self.currency and is_amount else choice.strip('"')

    def problem(self, error: SignoffError) -> str:
        """Return this field's error, or else the errors of the values inside it."""
        inside = (f"{self.key}.", f"{self.key}[")
        return error.errors.get(self.key) or "; ".join(
            f"{self.name}{name.removeprefix(self.key)}: {why}"
            for name, why in error.errors.items()
            if name.startswith(inside)
        )

    def read(self, typed: str) -> Json:
        if self.control == "text":
            return typed
        if self.control == "amount" and not self.sensitive:
            return MajorUnits(typed)
        if self.control == "amount":  # A sensitive amount is never shown again, so it must name its currency.
            return typed
        try:
            exact(parse(typed), *self.within, self.name)
            return parse(typed, Decimal)
        except SignoffError:
            wanted = "a number, with no spaces or separators" if self.control == "number" else "valid JSON"
            raise invalid({field_path(*self.within, self.name): f"must be {wanted}"}) from None


@dataclass(frozen=True)
class Group:
    """The fields of an action, or of one step of a plan."""

    action: str
    within: Location
    shape: Shape
    money: Money
    masking: Masking
    args: JsonObject
    fields: list[Field]


@dataclass(frozen=True)
class Preview:
    """Every amount of a revision as it will be proposed, and the defaults that fill its gaps."""

    rows: list[Row]

    @property
    def fingerprint(self) -> str:
        return fingerprint([[row.path, row.value, row.money] for row in self.rows])


def groups(live: LiveConfig, state: State, form: FormData) -> list[Group]:
    def group(action: str, args: JsonObject, masking: Masking, *within: str | int) -> Group:
        shape, money = Shape.of(live.action(action).args_schema), live.money.get(action, Money())
        shown = masking.args(args)
        readable = money.as_shown(shown)
        made, defaults = [], shape.with_defaults({})
        for name in dict.fromkeys([*shape.properties, *args]):
            field = _field(shape, within, name, readable.get(name), name in masking.names)
            if name in money.fields and field.control in ("number", "choice"):
                field = _money_field(field, args.get(name), money.currency(name, shown, [shown]), form)
            elif field.control == "json" and readable.get(name) != shown.get(name):
                field = replace(field, money_hint="· write amounts in quotes, with their currency")
            if_empty = literal(defaults[name]) if name in defaults and not field.sensitive else None
            made.append(replace(field, if_empty=if_empty, is_given=name in args))
        return Group(action, within, shape, money, masking, args, made)

    if state.kind != "plan":
        return [group(state.request.action, state.request.args, state.masking, "args")]
    return [
        group(action, args, state.masking.of_call(action), "args", "steps", index, "args")
        for index, action, args in calls_in(state.request.args, "steps")
    ]


def _money_field(field: Field, value: Json, currency: Currency | None, form: FormData) -> Field:
    """Ask for major units if the currency is known. A form that was posted keeps its units."""
    is_empty = value is None or field.sensitive
    field = replace(field, currency=currency, value="" if is_empty else _json(value))
    if field.control == "choice":
        return field
    if currency is None or field.key in form or not isinstance(value, int | None):
        return replace(field, money_hint="· in minor units")
    if field.sensitive:
        hint = f"· with its currency, like {currency.show(currency.example)}"
        return replace(field, control="amount", money_hint=hint)
    now = f"in {currency.code}" if value is None else f"now {currency.show(value)}"
    hint = f"· in major units, like {currency.number(currency.example)} · {now}"
    return replace(
        field, control="amount", value="" if value is None else currency.number(value), money_hint=hint
    )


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
        title=Place(shape).field(name, {}).labels[-1],
    )


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2 if isinstance(value, dict | list) else None)


def read(live: LiveConfig, state: State, form: FormData) -> JsonObject:
    found = groups(live, state, form)
    inputs = {field.input_name for group in found for field in group.fields}
    if gone := [name.removeprefix(_MAJOR) for name in form if name.startswith(_MAJOR) and name not in inputs]:
        raise invalid(dict.fromkeys(gone, "is no longer typed as money; check it, and type it again"))
    if state.kind != "plan":
        return _read(found[0], form)
    kept = (found[index] for index in _kept(len(found), form))
    return {"steps": [{"action": group.action, "args": _read(group, form)} for group in kept]}


def preview(live: LiveConfig, state: State, form: FormData) -> Preview | None:
    """Return None if the editor has seen these amounts, in the last preview or unchanged in the form."""
    found = groups(live, state, form)
    old, new = list[Row](), list[Row]()
    for index in _kept(len(found), form):
        group, step = found[index], f"Step {index + 1}: " if state.kind == "plan" else ""
        for rows, args in ((old, group.args), (new, _read(group, form))):
            rows += [
                Row(step + field_path(*amount.at), "", amount.value, amount.shown)
                for amount in group.money.amounts(group.masking.args(args))
                if amount.at[0] not in group.masking.names
            ]
        new += _defaults(group, _read(group, form), step)
    seen = form.get("previewed") or Preview(old).fingerprint
    return Preview(new) if new and Preview(new).fingerprint != seen else None


def _defaults(group: Group, args: JsonObject, step: str) -> list[Row]:
    def leaves(values: JsonObject) -> dict[str, Json]:
        return {at.path: leaf for at, leaf, _ in Leaves().of(group.masking.args(values), Place(group.shape))}

    typed, filled = leaves(args), group.shape.with_defaults(args)
    amounts = {field_path(*each.at): each.shown for each in group.money.amounts(group.masking.args(filled))}
    return [
        Row(
            f"{step}{path}, by default",
            "",
            None if filled.get(path, leaf) is None else leaf,
            amounts.get(path),
        )
        for path, leaf in leaves(filled).items()
        if path not in typed
    ]


def as_on_the_page(error: SignoffError, live: LiveConfig, state: State, form: FormData) -> SignoffError:
    """Restate an error for the page: count dropped steps too, and show limits in major units."""
    found = groups(live, state, form)
    kept = _kept(len(found), form)
    if not (kept and error.errors):
        return error
    step = re.compile(r"(?<=^args\.steps\[)\d+")
    errors = error.errors
    if state.kind == "plan":
        errors = {step.sub(lambda at: str(kept[int(at[0])]), name): why for name, why in errors.items()}
    for group in (found[index] for index in kept):
        for amount in group.money.amounts(_read(group, form)):
            name = field_path(*group.within, *amount.at)
            if amount.currency and (limit := _LIMIT.fullmatch(errors.get(name, ""))):
                errors = errors | {name: limit[1] + amount.currency.show(int(limit[2]))}
    return invalid(errors)


def _kept(count: int, form: FormData) -> list[int]:
    return [index for index in range(count) if str(index) not in form.getlist("drop")]


def _read(group: Group, form: FormData) -> JsonObject:
    """An unchanged field keeps its exact value. An emptied optional field is left out."""
    shown = group.masking.args(group.args)
    args, readable = dict(shown), group.money.as_shown(shown)
    for field in group.fields:
        typed = str(form.get(field.input_name, field.value))
        if field.key in form.getlist("remove"):
            if typed:
                raise invalid({field.key: "either remove it, or type a new value"})
            args.pop(field.name, None)
            continue
        # Without this check, the hidden value that the editor meant to replace would stay.
        if not typed and form.get(f"retype.{field.key}"):
            raise invalid({field.key: "type it again"})
        if typed == field.value:
            # An unchanged amount is parsed again, because its currency may have changed.
            if typed and field.control in ("amount", "json"):
                args[field.name] = MajorUnits(typed) if field.control == "amount" else readable[field.name]
        elif typed == "" and not (field.required and field.control == "text"):
            args.pop(field.name, None)
        elif field.control == "text" and not field.sensitive:
            args[field.name] = _with_its_line_breaks(typed, shown.get(field.name) or "")
        else:
            args[field.name] = field.read(typed)
    args, advice = group.money.as_stored(args, shown, *group.within)
    problems = {
        at: how for at, how in advice.items() if _type_at(group.shape, at) not in ("number", "string")
    }
    if problems := problems | _hidden_amounts_to_retype(group, args):
        raise invalid({field_path(*group.within, *at): why for at, why in problems.items()})
    return dict(exact(args, *group.within))


def _with_its_line_breaks(typed: str, old: str) -> str:
    """A browser sends every line break alike. An old line keeps its own, and a new one gets the usual."""
    if "\r" not in old:
        return typed
    parts = re.split(r"(\r\n|\r|\n)", old)
    lines, breaks, new = parts[::2], parts[1::2], typed.split("\n")
    usual, kept, at = mode(breaks), list[str](), 0
    for sign, count in matching(lines, new):
        kept += [*breaks, usual][at : at + count] if sign == " " else [usual] * count * (sign == "+")
        at += count * (sign != "+")
    return "".join(line + ending for line, ending in zip(new, [*kept[:-1], ""], strict=True))


def _type_at(shape: Shape, at: Location) -> str | None:
    for part in at:
        shape = shape.item if isinstance(part, int) else shape.field(part)
    return shape.type


def _hidden_amounts_to_retype(group: Group, args: JsonObject) -> dict[Location, str]:
    """A masked amount would silently change its worth in a currency with other decimals."""
    shown = group.masking.args(group.args)
    kept = {
        name: group.args[name]
        for name in group.masking.names
        if name in shown and args.get(name) == shown[name]
    }
    before = {amount.at: amount.currency for amount in group.money.amounts(group.args)}
    return {
        amount.at[:1]: "type it again, because the new currency has other decimals"
        for amount in group.money.amounts(args | kept)
        if amount.at[0] in kept
        and (old := before.get(amount.at))
        and old.exponent != (amount.currency and amount.currency.exponent)
    }
