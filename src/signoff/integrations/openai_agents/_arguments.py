"""Work out what a function tool would get for some arguments, without calling it."""

import inspect
import json
from typing import Any

from agents import FunctionTool
from agents.tool_context import ToolContext
from pydantic.fields import FieldInfo

from signoff.integrations._arguments import Arguments, cannot_take, check, defaults, optional, plain
from signoff.model.values import JsonObject


def arguments_of(tool: FunctionTool, sent: JsonObject) -> Arguments:
    try:
        got, _, _ = _validated(tool, sent)
    except Exception:  # users' validators may raise anything
        return Arguments(sent, tool.params_json_schema, None)
    return Arguments(sent, tool.params_json_schema, got)


def put_in_context(
    tool: FunctionTool, arguments: Arguments, approved: JsonObject, context: ToolContext[Any]
) -> None:
    """Put the approved arguments into `context`, validated: the SDK then doesn't validate them anew."""
    try:
        got, text, prepared = _validated(tool, arguments.to_send(approved))
    except Exception as error:
        raise cannot_take(error) from error
    check(got, approved)
    context.tool_arguments, context._function_tool_arguments = text, prepared


def _validated(tool: FunctionTool, sent: JsonObject) -> tuple[JsonObject, str, Any]:
    schema, prepare = tool.params_json_schema, getattr(tool.on_invoke_tool, "prepare_arguments", None)
    # The SDK won't run a user's validators for us, but it exposes the function that does.
    if not (probe := prepare and prepare("{}", tool.name)):
        # The tool was built without the decorator, so only its schema is known.
        args = defaults(schema) | sent
        known = {name: args[name] for name in args if name in schema.get("properties", args)}
        return plain(known, args, optional(schema)), json.dumps(args, ensure_ascii=False), None
    text = json.dumps(sent, ensure_ascii=False)
    prepared, signature = probe.owner(text, tool.name), inspect.signature(tool.__wrapped__)
    parameters = list(signature.parameters.values())
    if len(parameters) > len(schema.get("properties", ())):  # the first is the context
        del parameters[0]
    values = signature.replace(parameters=parameters).bind(*prepared.args, **prepared.kwargs).arguments
    # A strict schema doesn't say which defaults are null.
    nulls = [
        it.name
        for it in parameters
        if (it.default.default if isinstance(it.default, FieldInfo) else it.default) is None
    ]
    return plain(values, sent, nulls), text, prepared
