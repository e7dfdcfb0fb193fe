"""A tool's validated arguments as an action's, and approved arguments as a tool's again."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, ToolCallPart

from signoff.integrations._pausing import cannot_take
from signoff.model.values import JsonObject, field_errors, jsonable


class Arguments:
    """`shown` is what gets proposed: what the tool would receive, with its defaults. `raw` is the model's."""

    def __init__(self, validated: dict[str, Any], schema: JsonObject, part: ToolCallPart | None) -> None:
        self._validated, self._fields, self._part = validated, set(schema.get("properties", ())), part
        self.shown = self._plain(validated)
        self.raw = part.args_as_dict() if part else self.shown
        # A parameter with an alias is validated, and so proposed, under its Python name.
        fields = {name: {} for name in self.shown} | schema.get("properties", {})
        self.schema = schema | {"properties": fields} if "properties" in schema else schema

    async def validated(self, approved: JsonObject, name: str, ctx: RunContext[Any]) -> dict[str, Any]:
        if _same(approved, self.shown):
            return self._validated
        if ctx.tool_manager is None:
            raise cannot_take("they can't be validated here")
        # What nobody changed goes in as the model sent it, lest a validator convert it twice.
        kept = {key: self.raw[key] for key in self.raw if _same(approved.get(key), self.shown.get(key))}
        args = {key: kept.get(key, value) for key, value in approved.items()}
        call = ToolCallPart(
            self._part.tool_name if self._part else name, json.dumps(args), ctx.tool_call_id or ""
        )
        try:
            checked = await ctx.tool_manager.validate_tool_call(
                call, approved=True, wrap_validation_errors=False
            )
        except Exception as error:  # users' validators may raise anything, and the tool has not run
            raise cannot_take(
                field_errors(error).detail if isinstance(error, ValidationError) else error
            ) from error
        if checked.deferral or checked.validated_args is None:
            raise cannot_take("its validator defers them")
        received = self._plain(checked.validated_args)
        for key in sorted({*received, *approved}):
            if not _same(received.get(key), approved.get(key)):
                raise cannot_take(f"its validation changes {key!r}")
        return checked.validated_args

    def _plain(self, validated: dict[str, Any]) -> JsonObject:
        """A tool whose one parameter is a model takes that model's fields from the language model."""
        plain = {name: jsonable(value) for name, value in validated.items()}
        if len(plain) == 1 and set(plain) != self._fields:
            ((name, inner),) = plain.items()
            is_whole = name not in self._fields or not isinstance(validated[name], dict)
            if isinstance(inner, dict) and is_whole:
                return inner
        return plain


def _same(one: object, other: object) -> bool:
    """As JSON has it: 1 is 1.0, but isn't true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
