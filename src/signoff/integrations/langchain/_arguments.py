"""Work out what a LangChain tool would get for some arguments, without calling it."""

import inspect
from contextlib import suppress
from copy import deepcopy
from typing import Any

from langchain_core.tools import BaseTool, Tool
from pydantic import BaseModel, create_model

from signoff.integrations._arguments import Arguments, defaults, plain
from signoff.model.values import JsonObject


def arguments_of(tool: BaseTool, sent: JsonObject) -> Arguments:
    schema = schema_of(tool)
    try:
        parsed = _without_injection(tool)._parse_input(deepcopy(sent), "")
    except Exception:  # users' validators may raise anything
        return Arguments(sent, schema, None)
    return Arguments(sent, schema, received(tool, parsed, sent))


def received(tool: BaseTool, parsed: Any, sent: JsonObject) -> JsonObject:
    """Add the defaults of the function, or of a remote tool, to what LangChain would pass."""
    schema, injected = schema_of(tool), _injected(tool)
    own = {}
    with suppress(TypeError, ValueError):  # Some callables have no signature.
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        for name, it in inspect.signature(function).parameters.items():
            if name in schema.get("properties", ()) and it.default is not it.empty:
                own[name] = it.default
    fallback = defaults(schema) | (own if _is_unchecked(tool) else {})
    values = {name: value for name, value in (fallback | parsed).items() if name not in injected}
    return plain(values, sent, [name for name, value in fallback.items() if value is None])


def _is_unchecked(tool: BaseTool) -> bool:
    return not isinstance(tool.args_schema, type)


def schema_of(tool: BaseTool) -> JsonObject:
    given = tool.args_schema
    if (given is None and isinstance(tool, Tool)) or (isinstance(given, dict) and "properties" not in given):
        return {}
    is_open = _is_unchecked(tool) or getattr(given, "model_config", {}).get("extra") == "allow"
    return {"properties": tool.args, "additionalProperties": is_open}


def _injected(tool: BaseTool) -> set[str]:
    declared = getattr(tool.args_schema, "model_fields", None) or getattr(tool.args_schema, "__fields__", {})
    return {*tool._injected_args_keys, *(name for name in declared if name not in tool.args)}


def _without_injection(tool: BaseTool) -> BaseTool:
    """Make injected arguments optional. `tool_call_schema` won't do, as it drops the validators."""
    model = tool.args_schema
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return tool
    loose: dict[str, Any] = dict.fromkeys(_injected(tool) & model.model_fields.keys(), (Any, None))
    if not loose:
        return tool
    return tool.model_copy(update={"args_schema": create_model(model.__name__, __base__=model, **loose)})
