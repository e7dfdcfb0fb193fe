"""JSON Schemas of the config and the policy, for editors. Only `signoff policy check` knows every rule."""

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from signoff.config.settings import ActionsFile, Settings
from signoff.model.values import Json, JsonObject
from signoff.policy.grading import DEFAULTS
from signoff.policy.spec import PolicySpec

_TEXTS = {"type": "array", "items": {"type": "string"}}
_NULL = {"type": "null"}
_FROM_THE_ENVIRONMENT = {"type": "string", "pattern": r"\$\{"}

# The shorter spellings that the models take, by model and key.
_ALSO: dict[str, dict[str, list[Json]]] = {
    "RuleSpec": {
        "action": [{"type": "string"}],
        "adjustable": [_TEXTS],
        "graded": [{"type": "boolean"}],
        "audit": [{"type": "number", "minimum": 0, "maximum": 1}],
    },
    "GradedSpec": {level: [{"const": False}, _NULL] for level in DEFAULTS},
    "Settings": {"cool_down": [{"enum": ["off", 0]}]},
    "MailSettings": {"port": [_FROM_THE_ENVIRONMENT]},
}


class _AsWritten(GenerateJsonSchema):
    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        written = r"^(\$\{.*|([0-9.]+ *(ms|[wdhms]) *)+)$"
        return {"type": "string", "pattern": written, "examples": ["30s", "5m", "1h30m", "7d"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Show only text and integer defaults, since others would not look as they are written in YAML."""
        inner = self.generate_inner(schema["schema"])
        return inner | (
            {"default": schema["default"]} if isinstance(schema.get("default"), str | int) else {}
        )

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # Users omit an optional key; they don't set it to null.

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _of(model: type[BaseModel], title: str) -> JsonObject:
    schema = model.model_json_schema(schema_generator=_AsWritten)
    for name, part in {**schema["$defs"], model.__name__: schema}.items():
        part.pop("title", None)
        for key, others in _ALSO.get(name, {}).items():
            part["properties"][key] = {"anyOf": [part["properties"][key], *others]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}


def schemas() -> dict[str, JsonObject]:
    policy = _of(PolicySpec, "Signoff policy")
    mapping = {key: policy.pop(key) for key in ("type", "properties", "required", "additionalProperties")}
    config = _of(Settings, "Signoff config")
    for section in (config["properties"][name] for name in ("people", "services")):
        section["additionalProperties"] = {"anyOf": [section["additionalProperties"], _NULL]}
    return {
        "config": config,
        "policy": policy | {"anyOf": [mapping["properties"]["rules"], mapping]},
        "actions": _of(ActionsFile, "Signoff actions"),
    }
