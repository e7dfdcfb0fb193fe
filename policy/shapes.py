"""What a JSON Schema says about the values that a rule reads."""

from collections.abc import Iterator
from dataclasses import dataclass

from signoff.model.values import Json, JsonObject


@dataclass(frozen=True)
class Shape:
    """A part of a schema, with `$ref` followed and "or null" dropped. An empty schema allows any value."""

    schema: JsonObject
    root: JsonObject

    @classmethod
    def of(cls, schema: JsonObject) -> "Shape":
        return cls({}, schema)._at(schema)

    def _at(self, schema: Json, hops: int = 0) -> "Shape":
        if not isinstance(schema, dict) or hops > 16:
            return Shape({}, self.root)
        if "$ref" in schema and "properties" not in schema:
            return self._at(self.target(schema["$ref"]), hops + 1)
        choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
        choices = [choice for choice in choices if choice != {"type": "null"}]
        if len(choices) == 1 and not schema.keys() & {"type", "properties"}:
            return self._at(choices[0], hops + 1)
        return Shape(schema, self.root)

    def target(self, reference: str) -> Json:
        found: Json = self.root if reference.split("/")[0] == "#" else None
        for part in reference.split("/")[1:]:
            found = found.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found

    @property
    def type(self) -> str | None:
        declared = self.schema.get("type", [])
        if not declared and all(isinstance(choice, str) for choice in self.schema.get("enum", [None])):
            return "string"
        kinds = {declared} if isinstance(declared, str) else set(declared) - {"null"}
        if kinds == {"integer", "number"}:
            return "number"
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def properties(self) -> JsonObject:
        found = dict(self.schema.get("properties", {}))
        for part in self.schema.get("allOf", []):
            found = {**self._at(part).schema.get("properties", {}), **found}
        return found

    @property
    def choices(self) -> list["Shape"]:
        return [self._at(each) for each in self.schema.get("anyOf") or self.schema.get("oneOf") or ()]

    def knows(self, name: str) -> bool:
        """False if the schema lists its fields, this is not one of them, and it provides for no others."""
        invites = ("additionalProperties", "patternProperties", "anyOf", "oneOf")
        lists = "properties" in self.schema or self.properties
        return name in self.properties or not lists or any(self.schema.get(word) for word in invites)

    def field(self, name: str) -> "Shape":
        return self._at(self.properties.get(name, self.schema.get("additionalProperties")))

    @property
    def item(self) -> "Shape":
        return self._at(None if "prefixItems" in self.schema else self.schema.get("items"))

    def for_cel(self, value: Json) -> Json:
        """Make every `number` a double, so that `price * 1.2` also works when the price is 10."""
        if not self.schema:
            return value
        if isinstance(value, dict):
            return {name: self.field(name).for_cel(item) for name, item in value.items()}
        if isinstance(value, list):
            shape = self.item
            return [shape.for_cel(item) for item in value]
        return float(value) if type(value) is int and self.type == "number" else value

    def with_defaults(self, value: Json, depth: int = 0) -> Json:
        if not self.schema or depth > 32:
            return value
        if isinstance(value, list):
            shape = self.item
            return [shape.with_defaults(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        filled = dict(value)
        for name in self.properties:
            for default in self._defaults(name):
                filled.setdefault(name, default)
        return {name: self.field(name).with_defaults(item, depth + 1) for name, item in filled.items()}

    def generated(self, sent: Json, normal: Json, *path: str | int) -> Iterator[tuple[str | int, ...]]:
        """Where `normal` has a value that was neither sent nor a fixed default, such as a fresh UUID."""
        if isinstance(sent, list) and isinstance(normal, list) and len(sent) == len(normal):
            for index, pair in enumerate(zip(sent, normal, strict=True)):
                yield from self.item.generated(*pair, *path, index)
        # If a sent name is gone, it was an alias, and what looks unsent may be that very value.
        elif isinstance(sent, dict) and isinstance(normal, dict) and sent.keys() <= normal.keys():
            for name, value in normal.items():
                if name in sent:
                    yield from self.field(name).generated(sent[name], value, *path, name)
                elif value not in (*self._defaults(name), None, [], {}):
                    yield (*path, name)

    def _defaults(self, name: str) -> list[Json]:
        schemas = (self.properties.get(name), self.field(name).schema)
        return [schema["default"] for schema in schemas if isinstance(schema, dict) and "default" in schema]
