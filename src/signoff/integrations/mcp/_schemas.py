"""A tool's input schema: translate it to JSON Schema 2020-12 as strict as it was, and fill in defaults."""

import logging
import re
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from signoff.integrations._arguments import defaults, optional
from signoff.model.errors import field_path
from signoff.model.json_schema import Checker
from signoff.model.schema_keywords import KEYWORDS
from signoff.model.values import MAX_NUMBER, Json, JsonObject, coerce_json

log = logging.getLogger("signoff")
_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
_NAMED = {"properties", "patternProperties", "dependentSchemas"}
_LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
_CHECKS = {*KEYWORDS[2020], "minContains", "maxContains"}
_NOTES = {"title": str, "description": str, "$comment": str, "examples": list, "default": object}
_NOTES |= {"deprecated": bool, "readOnly": bool, "writeOnly": bool, "contentEncoding": str}
_FOR_REFERENCES = {"$schema", "$id", "$anchor", "$defs", "definitions"}


class UnsupportedSchema(Exception):
    """The gate could take the schema only without one of its checks."""


def translated(schema: JsonObject) -> JsonObject:
    return _Translation(schema).whole()


def first_problem(schema: JsonObject, args: JsonObject) -> str | None:
    """If the schema can't be read, the tool must check the arguments. The gate checks formats."""
    try:
        for problem in Checker(translated(schema), formats=False).problems(args):
            return f"{field_path('args', *problem.at)} doesn't satisfy `{problem.keyword}`"
    except Exception as error:
        log.warning("A tool's schema can't be read, so the proxy skips its check: %s", type(error).__name__)
    return None


class _Translation:
    """Moves each $ref's target under `$defs`, as the gate follows no anchors or pointers into lists."""

    def __init__(self, root: JsonObject) -> None:
        self._root, self._targets = root, JsonObject()
        self._pointers = {id(root): "#"}

    def whole(self) -> JsonObject:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self._root))
        schema: JsonObject = self._part(self._root, resolver)
        return schema | ({"$defs": self._targets} if self._targets else {})

    def _part(self, given: Json, resolver: Any, *, entered: bool = False) -> Json:
        if not isinstance(given, dict):
            return given
        if isinstance(own := given.get("$id"), str) and not (entered or own.startswith("#")):
            resolver = resolver.in_subresource(DRAFT202012.create_resource(given))
        schema: JsonObject = {}
        for word, value in _modern(given).items():
            if word in ("$dynamicRef", "$recursiveRef"):
                raise UnsupportedSchema(f"{word} is not supported")
            if word == "$ref":
                schema[word] = self._pointer(str(value), resolver)
            elif word in _ONE:
                schema[word] = self._part(value, resolver)
            elif word in _LISTED and isinstance(value, list):
                schema[word] = [self._part(part, resolver) for part in value]
            elif word in _NAMED and isinstance(value, dict):
                spell = _pattern if word == "patternProperties" else str
                schema[word] = {spell(name): self._part(part, resolver) for name, part in value.items()}
            elif word in _CHECKS or word in _NAMED:
                schema[word] = _keyword_value(word, value)
            elif word not in _FOR_REFERENCES:
                # A word that no validator knows checks nothing, so renaming it loses nothing.
                is_known = word.startswith("x-") or isinstance(value, _NOTES.get(word, ()))
                is_altered = word == "default" and coerce_json(value) != value
                schema[word if is_known and not is_altered else f"x-{word}"] = coerce_json(value)
        return schema

    def _pointer(self, reference: str, resolver: Any) -> str:
        try:
            found = resolver.lookup(reference)
        except (Unresolvable, AttributeError, TypeError, ValueError):
            raise UnsupportedSchema(f"its $ref {reference[:200]!r} points to no part of the schema") from None
        if id(found.contents) not in self._pointers:
            name = re.sub("[^A-Za-z0-9_.-]", "_", reference.rpartition("/")[2]) or "part"
            while name in self._targets:
                name += "_"
            self._pointers[id(found.contents)], self._targets[name] = f"#/$defs/{name}", None
            self._targets[name] = self._part(found.contents, found.resolver, entered=True)
        return self._pointers[id(found.contents)]


def _modern(given: JsonObject) -> JsonObject:
    """Rewrite the keywords of drafts 3 to 7, which servers may use without declaring the draft."""
    schema = {
        word: value for word, value in given.items() if value is not None or word in ("const", "default")
    }
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema |= {"items": schema.pop("additionalItems")} if "additionalItems" in schema else {}
    if isinstance(schema.get("dependencies"), dict):
        for name, need in schema.pop("dependencies").items():
            word = "dependentRequired" if isinstance(need, list) else "dependentSchemas"
            schema[word] = schema.get(word, {}) | {name: need}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    fields = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    if marked := [
        name for name, part in fields.items() if isinstance(part, dict) and part.get("required") is True
    ]:
        schema["required"] = list(dict.fromkeys([*schema.get("required", []), *marked]))
    return schema


def _keyword_value(word: str, value: Json) -> Json:
    if word == "pattern" and isinstance(value, str):
        return _pattern(value)
    if word.lower().removeprefix("exclusive")[:3] in ("min", "max") and type(value) in (int, float):
        is_idle = value > MAX_NUMBER if "max" in word.lower() else value < -MAX_NUMBER
        if is_idle:  # such as the limits of int64; the gate takes no number beyond its own
            return MAX_NUMBER if value > 0 else -MAX_NUMBER
    if coerce_json(value) != value:
        raise UnsupportedSchema(f"its `{word}` holds a value that a proposal can't")
    return value


def _pattern(source: str) -> str:
    """A file of actions can't hold a NUL."""
    return source.replace("\0", "\\x00")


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
