"""Convert a tool's validated arguments to an action's, and approved arguments back again."""

import json
from typing import Any, Self

from pydantic_ai import RunContext, ToolCallPart

from signoff.integrations._arguments import Arguments, cannot_take, check, optional, plain, plain_value, same
from signoff.integrations._replying import known_to
from signoff.model.values import JsonObject


class Validation:
    def __init__(self, validated: dict[str, Any], schema: JsonObject, part: ToolCallPart | None) -> None:
        self._validated, self._schema, self._part = validated, schema, part
        sent = part.args_as_dict() if part else self._plain(validated, {})
        got = self._plain(validated, sent)
        # Arguments that the framework has dropped never reach the tool, so they aren't proposed.
        known = {*schema.get("properties", sent), *got}
        self.arguments = Arguments({name: sent[name] for name in sent if name in known}, schema, got)

    @classmethod
    async def afresh(cls, approved: JsonObject, name: str, schema: JsonObject, ctx: RunContext[Any]) -> Self:
        """For a tool that the model has not just called."""
        part = ToolCallPart(name, json.dumps(known_to(schema, approved)), ctx.tool_call_id or "")
        return cls(await _validated(part, ctx), schema, part)

    async def of(self, approved: JsonObject, name: str, ctx: RunContext[Any]) -> dict[str, Any]:
        if same(approved, self.arguments.shown):
            return self._validated
        args, name = self.arguments.to_send(approved), self._part.tool_name if self._part else name
        validated = await _validated(ToolCallPart(name, json.dumps(args), ctx.tool_call_id or ""), ctx)
        check(self._plain(validated, args), approved)
        return validated

    def _plain(self, validated: dict[str, Any], sent: JsonObject) -> JsonObject:
        """A tool whose one parameter is a model takes that model's fields from the language model."""
        names = set(self._schema.get("properties", ()))
        if len(validated) == 1 and set(validated) != names:
            ((name, value),) = validated.items()
            is_whole = name not in names or not isinstance(value, dict)
            if is_whole and isinstance(inner := plain_value(value, sent), dict):
                return inner
        return plain(validated, sent, optional(self._schema))


async def _validated(call: ToolCallPart, ctx: RunContext[Any]) -> dict[str, Any]:
    if ctx.tool_manager is None:
        raise cannot_take("they can't be validated here")
    try:
        checked = await ctx.tool_manager.validate_tool_call(call, approved=True, wrap_validation_errors=False)
    except Exception as error:  # users' validators may raise anything, and the tool has not run
        raise cannot_take(error) from error
    if checked.deferral or checked.validated_args is None:
        raise cannot_take("its validator defers them")
    return checked.validated_args
