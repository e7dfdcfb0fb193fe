"""Draft an operation's arguments, and the request that carries them."""

import json
import re
from dataclasses import dataclass, field

from signoff.model.values import Json, JsonObject
from signoff.policy.expressions import is_free
from signoff.scaffold.spec import PLACEHOLDER, Operation, Undraftable

IGNORED_HEADERS = (
    "accept",
    "content-type",
    "authorization",
    "content-length",
)  # the request sets these itself
_FORM = "x-www-form-urlencoded"
# The media types that can be sent, the preferred first. A JSON Patch is a list of steps, unlike the others.
_BODIES = (
    "^application/json(;|$)",
    r"^application/merge-patch\+json",
    "^(?!.*json-patch).*json",
    r"^(\*|application)/\*",
    _FORM,
    "json",
    "^text/",
)
_JSON_PATCH = {"type": "array", "items": {"type": "object", "required": ["op", "path"]}}
_TAKES_SLASHES = ("x-multi-segment", "x-ms-skip-url-encoding", "allowReserved")
_OURS = ("idempotency_key", "expected_version", "body", "headers")


@dataclass
class ActionDraft:
    operation: Operation
    shared_headers: set[str]  # those that the API's settings give, in lower case
    fields: JsonObject = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    definitions: JsonObject = field(default_factory=dict)
    rest: JsonObject = field(default_factory=dict)
    body_fields: list[str] | None = None  # if each field of the body is an argument
    open_to_more: Json = False
    is_body_implied: bool = True  # by being all the arguments that aren't in the URL
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, schema: Json, is_required: object, place: str = "") -> str:
        """Return the expression for the new argument, whose name starts with `place` if it is taken."""
        while name in self.fields:
            name = f"{place}_{name}"
        self.fields[name] = self.operation.spec.schema(schema, self.definitions, name)
        self.required += [name] if is_required else []
        return reference(name)

    def set(self, *keys: str, to: Json) -> None:
        holder = self.rest
        for key in keys[:-1]:
            holder = holder.setdefault(key, {})
        holder[keys[-1]] = to

    def args_schema(self) -> JsonObject:
        schema = {"type": "object", "required": self.required, "additionalProperties": self.open_to_more}
        return (
            schema | {"properties": self.fields} | ({"$defs": self.definitions} if self.definitions else {})
        )

    def settings(self) -> JsonObject:
        if self.body_fields is None or self.is_body_implied:
            return self.rest
        return self.rest | {"body": {name: reference(name) for name in self.body_fields}}


def reference(name: str) -> str:
    return name if is_free(name) and name not in _OURS else f"args[{json.dumps(name, ensure_ascii=False)}]"


def template(path: str) -> str:
    return PLACEHOLDER.sub(lambda found: f"{{{reference(found[1])}}}", path.partition("#")[0])


def constant_of(operation: Operation, parameter: JsonObject) -> str | None:
    """The value that the document itself gives a required parameter."""
    schema = operation.spec.follow(parameter.get("schema"))
    choices = schema.get("enum") or []
    value = schema.get("const", choices[0] if len(choices) == 1 else schema.get("default"))
    return None if value in (None, "") else value if isinstance(value, str) else json.dumps(value)


def add_parameters(draft: ActionDraft) -> None:
    operation = draft.operation
    draft.rest |= {"method": operation.method.upper(), "url": template(operation.path)}
    for name in dict.fromkeys(PLACEHOLDER.findall(operation.path)):
        each = operation.parameters("path").get(name, {})
        draft.add(name, _schema_of(operation, each), True)
        if style := _path_style(operation, name, each):
            draft.set("styles", "path", name, to=style)
    for name, each in operation.parameters("query").items():
        draft.set(
            "query", name, to=draft.add(name, _schema_of(operation, each), each.get("required"), "query")
        )
        if style := query_style(operation, each):
            draft.set("styles", "query", name, to=style)
    for place in ("header", "cookie"):
        for name, each in operation.parameters(place).items():
            _add_header(draft, place, name, each)


def _add_header(draft: ActionDraft, place: str, name: str, parameter: JsonObject) -> None:
    if place == "header" and name.lower() in (*IGNORED_HEADERS, *draft.shared_headers):
        return
    if place == "header" and re.search("idempoten", name, re.IGNORECASE):
        draft.rest["idempotency_header"] = name
    elif not parameter.get("required"):
        draft.notes.append(f"the optional {place} {name} is not sent, since an argument can't set one")
    elif name.lower() == "if-match":
        draft.rest["if_match"] = True
    elif place == "header" and (value := constant_of(draft.operation, parameter)):
        draft.set("headers", name, to=value)
    else:
        draft.notes.append(f"it needs the {place} {name}; add that to its `headers`, or to the API's")


def _schema_of(operation: Operation, parameter: JsonObject) -> Json:
    holder = next(iter((parameter.get("content") or {}).values()), parameter) or {}
    schema = operation.spec.follow(holder.get("schema")) or {"type": "string"}
    is_an_id = parameter.get("in") == "path" and schema.get("type") == "integer" and "format" not in schema
    said = {"description": parameter["description"]} if parameter.get("description") else {}
    return schema | said | ({"x-integer": True} if is_an_id else {})


def _path_style(operation: Operation, name: str, parameter: JsonObject) -> Json:
    schema = operation.spec.follow(parameter.get("schema"))
    is_a_file = re.fullmatch("(?i)(file_?)?path", name) and operation.path.endswith(f"{{{name}}}")
    if re.search("(?i)url.encoded", str(parameter.get("description"))):
        return "escapedSlashes"
    if is_a_file or any(each.get(word) for word in _TAKES_SLASHES for each in (parameter, schema)):
        return "slashes"
    if parameter.get("style", "simple") == "simple" and operation.spec.kinds(schema).isdisjoint(
        {"array", "object"}
    ):
        return None
    return _named(parameter.get("style", "simple"), parameter)


def query_style(operation: Operation, parameter: JsonObject) -> Json:
    if any("json" in kind for kind in parameter.get("content") or ()):
        return "json"
    is_plain = operation.spec.kinds(parameter.get("schema")).isdisjoint({"array", "object"})
    return None if is_plain else _named(parameter.get("style", "form"), parameter)


def _named(style: str, said: JsonObject) -> Json:
    usual = style == "form"
    is_usual = style == "deepObject" or said.get("explode", usual) == usual
    return style if is_usual else {"style": style, "explode": not usual}


def add_body(draft: ActionDraft) -> None:
    spec = draft.operation.spec
    request = spec.follow(draft.operation.definition.get("requestBody"))
    content = request.get("content") or {}
    kind = next((kind for test in _BODIES for kind in content if re.search(test, kind)), None)
    if kind is None:
        if content and request.get("required"):
            raise Undraftable(f"its body is {next(iter(content))}, not JSON, text or a plain form")
        draft.notes += [f"its optional body is not sent, since it is {each}" for each in list(content)[:1]]
        draft.rest["encoding"] = "none"
        return
    media = content[kind] or {}
    schema = spec.merged(media.get("schema"))
    if _FORM in kind:
        _add_form_styles(draft, schema, media.get("encoding") or {})
    elif "json" not in kind and kind.startswith("text/"):
        draft.rest["encoding"], schema = "text", {"type": "string"}
    elif schema.get("format") == "binary":
        raise Undraftable("its body is a file, not JSON, text or a plain form")
    elif "json-patch" in kind and "array" not in spec.kinds(schema):
        schema = _JSON_PATCH
    if "*" not in kind and _FORM not in kind and not re.search(_BODIES[0], kind):
        draft.set("headers", "Content-Type", to=kind)
    own = spec.writable(schema).get("properties")
    is_plain = own and not (
        own.keys() & draft.fields.keys() or schema.keys() & {"oneOf", "anyOf", "allOf", "not", "if"}
    )
    if is_plain and not schema.get("additionalProperties"):
        for name, part in (own or {}).items():
            draft.add(name, part, name in (schema.get("required") or ()))
        draft.body_fields = list(own or ())
    else:
        draft.rest["body"] = draft.add("body", schema, request.get("required"), "request")


def _add_form_styles(draft: ActionDraft, schema: JsonObject, encoding: JsonObject) -> None:
    """Where the document says nothing, OpenAPI repeats a list's name, and writes an object as JSON."""
    spec = draft.operation.spec
    draft.rest["encoding"] = "form"
    draft.set("styles", "body", "*", to="form")
    for name, part in spec.fields(schema).items():
        said = encoding.get(name) or {}
        if said.keys() & {"style", "explode"}:
            style = _named(said.get("style", "form"), said)
        else:
            is_json = "json" in said.get("contentType", "") or spec.kinds(part) - {"null"} == {"object"}
            style = "json" if is_json else "form"
        if style != "form":
            draft.set("styles", "body", name, to=style)
