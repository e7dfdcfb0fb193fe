"""Read an OpenAPI 3 or Swagger 2.0 document, and convert its schemas to the JSON Schema that actions take."""

import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node

from signoff.model.errors import SetupError
from signoff.model.schema_keywords import KEYWORDS, LISTED_SCHEMAS, NAMED_SCHEMAS, ONE_SCHEMA
from signoff.model.values import MAX_NUMBER, Json, JsonObject, jsonable
from signoff.scaffold import swagger

MAX_BYTES = 50 * 2**20
PLACEHOLDER = re.compile(r"\{\+?([^{}]*)\}")
_AN_ID = re.compile(r"(?i)(.*[_.-])?ids?|(?-i:.*[a-z](Id|ID)s?)")

# Defaults are left to the provider: filled in, they would be sent, and a PATCH would reset fields with them.
_KEPT = {*KEYWORDS[2020], "then", "else", "description", "minContains", "maxContains"}


class Undraftable(Exception):
    """Why an operation can't be drafted as an action."""


class Spec:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path}: is larger than {MAX_BYTES // 2**20} MiB")
        data = path.read_bytes()
        try:
            text = data.decode(json.detect_encoding(data)).lstrip("\ufeff").removesuffix("\x1a")
            found = json.loads(text) if text.lstrip().startswith("{") else _from_yaml(path, text)
        except (ValueError, YAMLError, RecursionError) as error:
            raise SetupError(
                f"{path}: is not JSON or YAML in UTF-8 or UTF-16: {' '.join(str(error).split())}"
            ) from None
        self.root: JsonObject = found if isinstance(found, dict) else {}
        self.is_swagger = str(self.root.get("swagger")).startswith("2")
        is_known = self.is_swagger or str(self.root.get("openapi")).startswith("3")
        if not (is_known and isinstance(self.root.get("paths"), dict)):
            raise SetupError(f"{path}: is not an OpenAPI 3 or Swagger 2.0 document with `paths`")
        readable = (
            path
            for path, item in self.root["paths"].items()
            if isinstance(item, dict) and item.keys() & {"get", "$ref"}
        )
        self._paths = {_without_names(path): path for path in map(str, readable)}

    @property
    def about(self) -> JsonObject:
        """Its `servers` and `components`."""
        return swagger.upgraded_root(self.root) if self.is_swagger else self.root

    def get_at(self, path: str) -> "Operation | None":
        """The GET of that path, whatever it calls its parameters, if it answers with JSON or nothing."""
        path = (
            path
            if "get" in self.follow(self.root["paths"].get(path))
            else self._paths.get(_without_names(path), "")
        )
        get = Operation(self, path, "get") if "get" in self.follow(self.root["paths"].get(path)) else None
        return get if get and (get.gives_json or "204" in get.responses) else None

    def follow(self, part: Json) -> JsonObject:
        for _ in range(32):
            if not (isinstance(part, dict) and "$ref" in part):
                return part if isinstance(part, dict) else {}
            part = self._target(part["$ref"])
        raise Undraftable("its $ref leads back to itself")

    def _target(self, reference: Json) -> Json:
        found: Json = self.root if str(reference).startswith("#/") else None
        for key in str(reference).split("/")[1:]:
            key = unquote(key).replace("~1", "/").replace("~0", "~")
            found = (
                dict(enumerate(found)).get(int(key))
                if isinstance(found, list) and key.isdecimal()
                else (found or {}).get(key)
            )
        if found is None:
            raise Undraftable(f"{reference} is not in this document; bundle it into one file first")
        return found

    def merged(self, given: Json, depth: int = 0) -> JsonObject:
        """The schema with its $ref followed, and with the objects of an `allOf` as one."""
        schema = self.follow(given)
        parts = [self.merged(each, depth + 1) for each in schema.get("allOf", ())] if depth < 8 else []
        if not parts or any(each.keys() & {"oneOf", "anyOf", "allOf", "not", "if"} for each in parts):
            return schema
        parts.append({word: value for word, value in schema.items() if word != "allOf"})
        whole = {word: value for each in parts for word, value in each.items()}
        if "properties" in whole:
            whole["properties"] = {
                name: it for each in parts for name, it in each.get("properties", {}).items()
            }
            whole["required"] = list(
                dict.fromkeys(name for each in parts for name in each.get("required") or ())
            )
        return whole

    def fields(self, given: Json) -> dict[str, JsonObject]:
        """Those of any of its alternatives too."""
        schema = self.merged(given)
        holders = [schema, *map(self.merged, self._choices(schema))]
        return {
            name: self.merged(it) for each in holders for name, it in (each.get("properties") or {}).items()
        }

    def kinds(self, given: Json) -> set[str]:
        found = set[str]()
        for each in (schema := self.merged(given), *map(self.merged, self._choices(schema))):
            said = each.get("type") or ["object"] * ("properties" in each) + ["array"] * ("items" in each)
            found |= {said} if isinstance(said, str) else set(said)
        return found

    def _choices(self, schema: JsonObject) -> list[Json]:
        return [*schema.get("oneOf", ()), *schema.get("anyOf", ()), *schema.get("allOf", ())]

    def schema(self, given: Json, definitions: JsonObject, field: str = "") -> Json:
        """Convert the schema of a field. The schemas that it refers to are added to `definitions`."""
        if not isinstance(given, dict):
            return given if isinstance(given, bool) else {}
        if "$ref" in given and self.follow(given).get("type") == "integer":  # it may be an id
            given = self.follow(given) | {word: it for word, it in given.items() if word != "$ref"}
        if reference := given.get("$ref"):
            name = re.sub("^#/(components/schemas|definitions)/", "", str(reference))
            if (name := re.sub(r"[^A-Za-z0-9_.-]", "_", name)) not in definitions:
                definitions[name] = {}  # it may refer to itself
                definitions[name] = self.schema(self._target(reference), definitions)
        made = {
            word: value for word, value in self.writable(given).items() if word in _KEPT and value is not None
        }
        if not isinstance(made.get("required", []), list):  # some mark a field on the field itself
            del made["required"]
        if "oneOf" in made and "anyOf" not in made:  # real documents' alternatives often overlap
            made["anyOf"] = made.pop("oneOf")
        made |= {"$ref": f"#/$defs/{name}"} if reference else {}
        made |= {word: self.schema(made[word], definitions, field) for word in ONE_SCHEMA if word in made}
        made |= {
            w: {k: self.schema(v, definitions, k) for k, v in made[w].items()}
            for w in NAMED_SCHEMAS
            if w in made
        }
        made |= {
            word: [self.schema(part, definitions, field) for part in made[word]]
            for word in LISTED_SCHEMAS
            if word in made
        }
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            # OpenAPI 3.0 writes an exclusive bound as a flag beside the plain one.
            if isinstance(made.get(exclusive), bool) and made.pop(exclusive) and bound in made:
                made[exclusive] = made.pop(bound)
            for word in (bound, exclusive):  # no argument can reach a bound such as an int64's
                made = {key: value for key, value in made.items() if key != word or abs(value) <= MAX_NUMBER}
        if "description" in made:
            made["description"] = first_line(made["description"])
        is_long = given.get("x-integer") or (
            given.get("format") in ("int64", "uint64", None) and _AN_ID.fullmatch(field)
        )
        if is_long and made.get("type") == "integer" and "enum" not in made:
            made |= {"type": ["integer", "string"], "pattern": "^(0|-?[1-9][0-9]{0,19})$", "x-integer": True}
        return _or_null(made) if given.get("nullable") or given.get("x-nullable") else made

    def writable(self, given: JsonObject) -> JsonObject:
        fields = given.get("properties") or {}
        read_only = {name for name, field in fields.items() if self.follow(field).get("readOnly")}
        if not read_only:
            return given
        return given | {
            "properties": {name: field for name, field in fields.items() if name not in read_only},
            "required": [name for name in given.get("required") or () if name not in read_only],
        }


@dataclass(frozen=True)
class Operation:
    spec: Spec
    path: str
    method: str

    @cached_property
    def definition(self) -> JsonObject:
        """With the parameters of its path among its own."""
        spec = self.spec
        own = spec.follow((item := spec.follow(spec.root["paths"][self.path]))[self.method])
        listed = map(spec.follow, (*(item.get("parameters") or ()), *(own.get("parameters") or ())))
        whole = own | {"parameters": list({(each.get("in"), each["name"]): each for each in listed}.values())}
        whole |= {"servers": own.get("servers") or item.get("servers")}
        return swagger.upgraded_operation(whole, spec.root, spec.follow) if spec.is_swagger else whole

    def parameters(self, place: str) -> dict[str, JsonObject]:
        return {each["name"]: each for each in self.definition["parameters"] if each.get("in") == place}

    @property
    def responses(self) -> dict[str, JsonObject]:
        given = self.definition.get("responses") or {}
        return {str(code).upper(): self.spec.follow(each) for code, each in given.items()}

    def reply_schema(self, *codes: int) -> Json:
        """Of the first of these that it documents. None unless that may be JSON."""
        responses = self.responses
        for code in (each for each in (*map(str, codes), "2XX", "DEFAULT") if each in responses):
            return _json_schema(responses[code]) if code != "DEFAULT" or len(responses) == 1 else None
        return None if responses else {}

    @property
    def body_schema(self) -> Json:
        content = self.spec.follow(self.definition.get("requestBody")).get("content") or {}
        return (next(iter(content.values()), None) or {}).get("schema")

    @property
    def gives_json(self) -> bool:
        return (schema := self.reply_schema(200)) is not None and self.spec.kinds(schema) - {"null"} not in (
            {"string"},
            {"file"},
        )

    @property
    def gives_a_list(self) -> bool:
        """Also a page of one, which has a list and at most a few words about it."""
        schema, kinds = self.reply_schema(200), self.spec.kinds
        fields = self.spec.fields(schema)
        is_a_page = (
            "id" not in fields
            and len(fields) <= 10
            and any(kinds(each) == {"array"} for each in fields.values())
        )
        is_unsaid = not fields and "object" not in kinds(schema)
        is_a_member = re.search(r"\}(\.\w+)?/?$", self.path)
        return kinds(schema) == {"array"} or bool(not is_a_member and (is_a_page or is_unsaid))

    @property
    def own_address(self) -> str | None:
        own, usual = (
            (each.get("servers") or [{"url": ""}])[0].get("url") for each in (self.definition, self.spec.root)
        )
        return first_line(own) if own and usual and own != usual else None


def _json_schema(response: JsonObject) -> Json:
    content = response.get("content") or {"application/json": {}}
    return next(
        ((media or {}).get("schema", {}) for kind, media in content.items() if re.search(r"json|\*", kind)),
        None,
    )


def _without_names(path: str) -> str:
    return PLACEHOLDER.sub("{}", path).rstrip("/")


def _or_null(schema: JsonObject) -> JsonObject:
    if schema.keys() & {"$ref", "anyOf", "oneOf", "allOf", "not", "const"}:
        return {"anyOf": [schema, {"type": "null"}]}
    kinds = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type")
    wider = {"type": [*kinds, "null"]} if kinds and "null" not in kinds else {}
    return (
        schema | wider | ({"enum": [*schema["enum"], None]} if None not in schema.get("enum", [None]) else {})
    )


def _from_yaml(path: Path, text: str) -> Json:
    yaml = YAML(typ="safe")

    @cache
    def written_out(node: Node) -> int:
        """Roughly its length with every alias replaced. A page of aliases can stand for gigabytes."""
        parts = chain(*node.value) if isinstance(node, MappingNode) else node.value
        return 1 + (len(parts) if isinstance(parts, str) else sum(map(written_out, parts)))

    if (root := yaml.compose(text)) is None:
        return None
    if written_out(root) > 10 * len(text) + 2**20:
        raise SetupError(f"{path}: its YAML aliases would make it more than ten times as large")
    return jsonable(yaml.constructor.construct_document(root))


def first_line(text: Json) -> str:
    line = "".join(filter(str.isprintable, str(text).strip().partition("\n")[0]))
    return line if len(line) <= 200 else line[:200] + "…"
