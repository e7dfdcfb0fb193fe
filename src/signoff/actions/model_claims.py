"""The formats and patterns that a pydantic model's schema claims, as a schema of their own.

Pydantic doesn't check what `json_schema_extra` adds, and it doesn't read a pattern as ECMA 262 does.
"""

import re

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from signoff.model import patterns
from signoff.model.json_schema import parts
from signoff.model.values import JsonObject

_KEPT = {"$defs", "$ref", "properties", "items", "prefixItems", "additionalProperties", "allOf", "anyOf"}
_KEPT |= {"patternProperties", "propertyNames", "format", "pattern", "default"}
_PYDANTICS_FORMATS = re.compile(
    r"uuid\d|(\w+-)?path|base64(url)?|ipv(any\w+|\dinterface|\dnetwork)|name-email|regex"
)
# Pydantic's engine has operators on classes and word edges, which ECMA 262 would take for plain characters.
_ONLY_RUST = re.compile(r"\[[^\]]*(\[|&&|--|~~)|\\[<>]|\\b\{")


class _Claims(GenerateJsonSchema):
    """Types that pydantic parses itself claim nothing. A naive datetime, for one, is no RFC 3339 time."""

    def _nothing(self, schema: object) -> JsonSchemaValue:
        return {}

    datetime_schema = time_schema = timedelta_schema = decimal_schema = _nothing
    url_schema = multi_host_url_schema = _nothing

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        made, pattern = super().str_schema(schema), schema.get("pattern")
        if isinstance(pattern, re.Pattern) and pattern.flags & ~(re.UNICODE | re.ASCII):
            del made["pattern"]  # the schema doesn't show its flags
        return made


def claims(model: type[BaseModel]) -> JsonObject:
    schema = model.model_json_schema(mode="serialization", schema_generator=_Claims)
    for at, part in list(parts(schema)):
        if "oneOf" in part:
            part["anyOf"] = part["oneOf"]
        is_a_choice = at[-2:-1] in (("anyOf",), ("oneOf",))  # its type tells which choice a value is
        for word in part.keys() - _KEPT - ({"type"} if is_a_choice else set()):
            del part[word]
        if part.get("additionalProperties") is False:
            del part["additionalProperties"]
        if _PYDANTICS_FORMATS.fullmatch(str(part.get("format"))):
            del part["format"]
        if part.get("format") == "email":  # EmailStr takes addresses beyond ASCII
            part["format"] = "idn-email"
        if "pattern" in part and not _is_ecma(part["pattern"]):
            del part["pattern"]
        if not all(map(_is_ecma, part.get("patternProperties", ()))):
            del part["patternProperties"]
        if not str(part.get("$ref", "#")).startswith("#"):
            del part["$ref"]
        if isinstance(default := part.pop("default", None), str):  # the owner's own value, such as ""
            own = {word: part.pop(word) for word in list(part)}
            part |= {"if": {"const": default}, "else": own}
    return schema


def _is_ecma(pattern: str) -> bool:
    try:
        patterns.matches(pattern, "")
    except ValueError:
        return False
    return not _ONLY_RUST.search(pattern)
