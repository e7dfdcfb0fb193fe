"""Read an OpenAPI 3 document, and convert its schemas to the JSON Schema that actions take."""

import json
import re
from functools import cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node

from signoff.model.errors import SetupError
from signoff.model.schema_keywords import KEYWORDS, LISTED_SCHEMAS, NAMED_SCHEMAS, ONE_SCHEMA
from signoff.model.values import MAX_NUMBER, Json, JsonObject, jsonable

MAX_BYTES = 50 * 2**20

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
        if not (
            isinstance(found, dict)
            and str(found.get("openapi")).startswith("3")
            and isinstance(found.get("paths"), dict)
        ):
            old = "; convert Swagger 2.0 first" if isinstance(found, dict) and "swagger" in found else ""
            raise SetupError(f"{path}: is not an OpenAPI 3 document with `paths`{old}")
        self.root: JsonObject = found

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

    def schema(self, given: Json, definitions: JsonObject) -> Json:
        """Convert a schema. The schemas that it refers to are added to `definitions`."""
        if not isinstance(given, dict):
            return given if isinstance(given, bool) else {}
        if reference := given.get("$ref"):
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", str(reference).removeprefix("#/components/schemas/"))
            if name not in definitions:
                definitions[name] = {}  # it may refer to itself
                definitions[name] = self.schema(self._target(reference), definitions)
        made = {word: value for word, value in self._without_read_only(given).items() if word in _KEPT}
        made |= {"$ref": f"#/$defs/{name}"} if reference else {}
        made |= {word: self.schema(made[word], definitions) for word in ONE_SCHEMA if word in made}
        made |= {
            w: {k: self.schema(v, definitions) for k, v in made[w].items()}
            for w in NAMED_SCHEMAS
            if w in made
        }
        made |= {
            word: [self.schema(part, definitions) for part in made[word]]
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
        if given.get("nullable") and isinstance(made.get("type"), str):
            made["type"] = [made["type"], "null"]
        return made

    def _without_read_only(self, given: JsonObject) -> JsonObject:
        fields = given.get("properties") or {}
        read_only = {name for name, field in fields.items() if self.follow(field).get("readOnly")}
        if not read_only:
            return given
        return given | {
            "properties": {name: field for name, field in fields.items() if name not in read_only},
            "required": [name for name in given.get("required", []) if name not in read_only],
        }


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
