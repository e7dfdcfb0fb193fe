"""Fill in a tool's defaults, so that two spellings of one call get the same key."""

import logging

from signoff.integrations._arguments import defaults, optional
from signoff.integrations.mcp._schemas import first_problem
from signoff.model.values import Json, JsonObject

log = logging.getLogger("signoff")


def filled(schema: JsonObject, args: JsonObject) -> JsonObject:
    """Add the schema's defaults, except those that are null or that the schema itself would refuse."""
    try:
        whole: JsonObject = _filled(schema, args, schema, fills=True)
        if whole == args or first_problem(schema, whole) is None:
            return whole
        bare: JsonObject = _filled(schema, args, schema, fills=False)
        for name, value in whole.items():
            if first_problem(schema, bare | {name: value}) is None:
                bare[name] = value
        return bare
    except (RecursionError, AttributeError, TypeError) as error:
        log.warning("A tool's schema can't be read, so no defaults are added: %s", type(error).__name__)
    return args


def _filled(part: Json, value: Json, root: JsonObject, *, fills: bool) -> Json:
    part = _resolved(part, root)
    if isinstance(value, list):
        return [_filled(part.get("items"), item, root, fills=fills) for item in value]
    if not isinstance(value, dict):
        return value
    idle, parts = optional(part) - set(part.get("required") or ()), part.get("properties") or {}
    usual = {name: it for name, it in defaults(part).items() if fills and it is not None}
    return {
        name: _filled(parts.get(name), item, root, fills=fills)
        for name, item in (usual | value).items()
        if item is not None or name not in idle
    }


def _resolved(part: Json, root: JsonObject) -> JsonObject:
    """It follows a local $ref, and a choice between one schema and null."""
    if not isinstance(part, dict):
        return {}
    if str(part.get("$ref")).startswith("#"):
        target: Json = root
        for step in part["$ref"].split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return _resolved(target, root)
    choices = [it for it in part.get("anyOf", ()) if it != {"type": "null"}]
    return _resolved(choices[0], root) if len(choices) == 1 and "properties" not in part else part
