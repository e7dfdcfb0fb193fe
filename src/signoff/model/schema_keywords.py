"""The keywords of each draft of JSON Schema, and which of them hold further schemas."""

from collections.abc import Iterator

from signoff.model.values import Json, JsonObject, Location

DRAFTS = {
    **{draft: f"http://json-schema.org/draft-0{draft}/schema" for draft in (4, 6, 7)},
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
_DRAFT_4 = {
    *("$ref", "type", "enum", "format", "allOf", "anyOf", "oneOf", "not", "pattern", "minLength"),
    *("maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "items"),
    *("additionalItems", "minItems", "maxItems", "uniqueItems", "properties", "patternProperties"),
    *("additionalProperties", "required", "dependencies", "minProperties", "maxProperties"),
}
_DRAFT_6 = _DRAFT_4 | {"const", "contains", "propertyNames"}
_SINCE_2019 = (_DRAFT_6 - {"dependencies"}) | {
    *("if", "dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties")
}
# The keywords that check something, by the year or the number of the draft.
KEYWORDS = {
    4: _DRAFT_4,
    6: _DRAFT_6,
    7: _DRAFT_6 | {"if"},
    2019: _SINCE_2019 | {"$recursiveRef"},
    2020: (_SINCE_2019 - {"additionalItems"}) | {"$dynamicRef", "prefixItems"},
}
ONE_SCHEMA = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
LISTED_SCHEMAS = ("allOf", "anyOf", "oneOf", "prefixItems")


def draft_of(schema: JsonObject) -> int:
    named = str(schema.get("$schema")).removesuffix("#")
    return next((draft for draft, address in DRAFTS.items() if address == named), 2020)


def parts(schema: Json, at: Location = ()) -> Iterator[tuple[Location, JsonObject]]:
    """The schema and the schemas inside it, each with its place."""
    if not isinstance(schema, dict):
        return
    yield at, schema
    for word, held in schema.items():
        if word in ONE_SCHEMA:
            yield from parts(held, (*at, word))
        elif word in (*NAMED_SCHEMAS, *LISTED_SCHEMAS) and isinstance(held, dict | list):
            for key, part in held.items() if isinstance(held, dict) else enumerate(held):
                yield from parts(part, (*at, word, key))
