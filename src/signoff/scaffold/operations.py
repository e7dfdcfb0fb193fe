"""Turn one write operation of an OpenAPI document into a `rest:` action."""

import json
import re
from dataclasses import dataclass

from signoff.model.values import Json, JsonObject
from signoff.policy.expressions import is_free
from signoff.scaffold.spec import Spec, Undraftable

WRITES = ("post", "put", "patch", "delete")
_REFUSALS = (400, 401, 403, 404, 422)
_IGNORED_HEADERS = ("accept", "content-type", "authorization")  # OpenAPI says to ignore these parameters
_BODIES = (r"^application/json(;|$)", "json", "x-www-form-urlencoded")  # the first is preferred
_SEPARATORS = {"form": "commas", "spaceDelimited": "spaces", "pipeDelimited": "bars"}
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class Operation:
    spec: Spec
    path: str
    method: str

    @property
    def _definition(self) -> JsonObject:
        return self.spec.follow(self.spec.follow(self.spec.root["paths"][self.path])[self.method])

    @property
    def name(self) -> str:
        words = str(self._definition.get("operationId") or f"{self.method} {self.path}")
        snake = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", words).lower()).strip("_")
        return snake[:120] or self.method

    @property
    def summary(self) -> Json:
        return self._definition.get("summary") or ""

    def action(self) -> JsonObject:
        definitions: JsonObject = {}
        fields, required, rest = self._parameters(definitions)
        rest |= self._body(fields, required, definitions)
        documented = sorted(
            int(code) for code in self._definition.get("responses", {}) if str(code).isdecimal()
        )
        # 202 says only that the work was accepted, not that it was done.
        done = [code for code in documented if 200 <= code < 300 and code != 202]
        rest["succeeded"] = f"status in {done or [200, 201, 204]}"
        if refusals := [code for code in documented if code in _REFUSALS]:
            rest["failed"] = f"status in {refusals}"
        if reading := self._inspect_path():
            rest["inspect"] = {"get": _template(reading), "resource": _template(reading), "records": "body"}
        args = {"type": "object", "required": required, "additionalProperties": False, "properties": fields}
        return {"args": args | ({"$defs": definitions} if definitions else {}), "rest": rest}

    def _parameters(self, definitions: JsonObject) -> tuple[JsonObject, list[str], JsonObject]:
        shared = self.spec.follow(self.spec.root["paths"][self.path]).get("parameters", [])
        listed = map(self.spec.follow, (*shared, *self._definition.get("parameters", [])))
        given = {(each.get("in"), each["name"]): each for each in listed}
        given = {("path", name): {"required": True} for name in _PLACEHOLDER.findall(self.path)} | given
        fields: JsonObject = {}
        required, query = list[str](), dict[str, str]()
        rest: JsonObject = {"method": self.method.upper(), "url": _template(self.path)}
        for (place, name), each in given.items():
            if place == "header" and re.search("idempoten", name, re.IGNORECASE):
                rest["idempotency_header"] = name
            elif (
                place in ("header", "cookie")
                and each.get("required")
                and name.lower() not in _IGNORED_HEADERS
            ):
                raise Undraftable(f"it needs the {place} {name}, and an argument can't set one")
            elif place in ("path", "query"):
                if name in fields:
                    raise Undraftable(f"it has two parameters named {name}")
                fields[name] = self.spec.schema(self._as_sent(each), definitions)
                required += [name] * bool(each.get("required") or place == "path")
                query |= {name: _reference(name)} if place == "query" else {}
        return fields, required, rest | ({"query": query} if query else {})

    def _as_sent(self, parameter: JsonObject) -> Json:
        """A list is sent as a repeated parameter. Where the provider wants it joined, it becomes a string."""
        schema, style = parameter.get("schema", {"type": "string"}), parameter.get("style", "form")
        repeats = parameter.get("in") == "query" and parameter.get("explode", style == "form")
        if self.spec.follow(schema).get("type") != "array" or repeats:
            return schema
        return {"type": "string", "description": f"Values separated by {_SEPARATORS.get(style, 'commas')}."}

    def _body(self, fields: JsonObject, required: list[str], definitions: JsonObject) -> JsonObject:
        request = self.spec.follow(self._definition.get("requestBody"))
        content = request.get("content") or {}
        kind = next((kind for test in _BODIES for kind in content if re.search(test, kind)), None)
        if kind is None and content and request.get("required"):
            raise Undraftable(f"its body is {next(iter(content))}, not JSON or a form")
        if kind is None:
            return {}
        given = (content[kind] or {}).get("schema", {})
        schema = self.spec.schema(self.spec.follow(given), definitions)
        encoding: JsonObject = {} if "json" in kind else {"encoding": "form"}
        if "+json" in kind and "*" not in kind:
            encoding["headers"] = {"Content-Type": kind}
        own = schema.get("properties")
        is_plain = schema.keys() <= {"type", "properties", "required", "additionalProperties", "description"}
        if (
            own is not None
            and is_plain
            and not own.keys() & fields.keys()
            and not schema.get("additionalProperties")
        ):
            fields |= own
            required += [name for name in schema.get("required", []) if name in own]
            return encoding
        name = "request_body" if "body" in fields else "body"
        fields[name] = schema
        required += [name] * bool(request.get("required"))
        return encoding | {"body": name}

    def _inspect_path(self) -> str | None:
        """The nearest path, at or above the operation's, that has a GET for a single resource."""
        path, paths = self.path, self.spec.root["paths"]
        while "{" in path:
            if path.endswith("}") and "get" in self.spec.follow(paths.get(path)):
                return path
            path = path.rpartition("/")[0]
        return None


def _reference(name: str) -> str:
    is_ours = name in ("idempotency_key", "expected_version", "body", "headers")
    return name if is_free(name) and not is_ours else f"args[{json.dumps(name, ensure_ascii=False)}]"


def _template(path: str) -> str:
    return _PLACEHOLDER.sub(lambda found: f"{{{_reference(found[1])}}}", path)
