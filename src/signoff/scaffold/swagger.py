"""Say in OpenAPI 3's words what a Swagger 2.0 document says of its operations."""

from collections.abc import Callable

from signoff.model.values import Json, JsonObject

_STYLES = {
    "csv": "form",
    "multi": "form",
    "ssv": "spaceDelimited",
    "pipes": "pipeDelimited",
    "tsv": "tabDelimited",
}
_FORM = "application/x-www-form-urlencoded"


def upgraded_root(root: JsonObject) -> JsonObject:
    def scheme(old: JsonObject) -> JsonObject:
        flows: JsonObject = {"flows": {"clientCredentials": {}}} if old.get("flow") == "application" else {}
        return {"type": "http", "scheme": "basic"} if old.get("type") == "basic" else old | flows

    host = f"{(root.get('schemes') or ['https'])[-1]}://{root['host']}" if root.get("host") else ""
    address = f"{host}{root.get('basePath') or ''}"
    schemes = {name: scheme(old) for name, old in (root.get("securityDefinitions") or {}).items()}
    return {"servers": [{"url": address}] if address else [], "components": {"securitySchemes": schemes}}


def upgraded_operation(old: JsonObject, root: JsonObject, follow: Callable[[Json], JsonObject]) -> JsonObject:
    """Its `parameters` already include those of its path."""
    listed = old["parameters"]
    consumes, produces = (
        old.get(word) or root.get(word) or ["application/json"] for word in ("consumes", "produces")
    )
    body: JsonObject = {}
    for each in (each for each in listed if each.get("in") == "body"):
        content = {kind: {"schema": each.get("schema", {})} for kind in consumes}
        body = {"required": each.get("required"), "content": content}
    if fields := {each["name"]: each for each in listed if each.get("in") == "formData"}:
        required = [name for name, each in fields.items() if each.get("required")]
        schema = {
            "type": "object",
            "required": required,
            "properties": {name: _schema(each) for name, each in fields.items()},
        }
        has_a_file = any(each.get("type") == "file" for each in fields.values())
        is_multipart = has_a_file or ("multipart/form-data" in consumes and _FORM not in consumes)
        encoding = {name: _style(each) for name, each in fields.items() if each.get("type") == "array"}
        content = {"multipart/form-data" if is_multipart else _FORM: {"schema": schema, "encoding": encoding}}
        body = {"required": bool(required), "content": content}
    is_json = any("json" in kind or "*" in kind for kind in produces)
    responses = {
        code: {"content": {kind: {"schema": reply} for kind in produces}}
        if (reply := follow(each).get("schema", {})) or (str(code) == "200" and not is_json)
        else {}
        for code, each in (old.get("responses") or {}).items()
    }
    parameters = [
        each | _style(each) | {"schema": _schema(each)}
        for each in listed
        if each.get("in") not in ("body", "formData")
    ]
    return old | {"parameters": parameters, "requestBody": body, "responses": responses}


def _schema(parameter: JsonObject) -> JsonObject:
    return {word: value for word, value in parameter.items() if word not in ("required", "name", "in")}


def _style(parameter: JsonObject) -> JsonObject:
    if parameter.get("type") != "array" or parameter.get("in") == "path":
        return {}
    kind = parameter.get("collectionFormat", "csv")
    return {"style": _STYLES[kind], "explode": kind == "multi"}
