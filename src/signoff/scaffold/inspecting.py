"""Draft an `inspect` from what a document says of an operation and of the GET of its target.

The precondition is no wider than what the operation changes, so that other changes don't make it stale.
"""

import json
import re
import textwrap
from collections.abc import Iterator

from signoff.model.values import Json, JsonObject
from signoff.scaffold.requests import (
    IGNORED_HEADERS,
    ActionDraft,
    constant_of,
    query_style,
    reference,
    template,
)
from signoff.scaffold.spec import PLACEHOLDER, Operation, first_line

_MOST_FIELDS = 12
_LABELS = (
    "full_name",
    "title",
    "subject",
    "name",
    "display_name",
    "displayName",
    "friendly_name",
    "login",
    "email",
)
_STATE = re.compile(
    r"(?i)(is_?)?(state|status|merged|locked|closed|archived|active|enabled|draft|version|revision|etag|sha)|amount.*|total"
)
_NOISE = re.compile(
    r"(?i).*(url|uri|links?|token|secret|password|_key)|href|self|last_?(seen|login|used|access).*"
    r"|(.*_)?count(er)?|.*(?-i:Count)|.*authorization.*"
)
_TOUCHED = re.compile(r"(?i).*(updated|modified|pushed).*")
_CREATES = re.compile(r"(?i)(^|[^a-z])(create|add|new)|(?-i:Create|Add)")
_EXISTS: JsonObject = {"records": {"exists": "body != null"}}
_SAME_MEANING = {"ref": "branch"}  # a GET's parameter, and the write's


def draft_inspect(draft: ActionDraft) -> None:
    operation, method = draft.operation, draft.operation.method
    own = operation.spec.get_at(operation.path)
    is_a_list = bool(own and own.gives_json and own.gives_a_list)
    has_a_record = own and (own.gives_json or operation.path.endswith("}") or method == "delete")
    if own and has_a_record and not (method == "post" and is_a_list):
        found = _of_its_own_target(draft, own)
    elif parent := next(_parents(operation), None):
        creates = method == "post" and (is_a_list or _creates(operation))
        is_about_a_part = operation.path.endswith("}") or (method != "post" and own is None)
        found = _of_its_parent(draft, parent, acts_on_it=not (creates or is_about_a_part))
    else:
        found = None
    if found:
        draft.rest["inspect"] = found
    if draft.rest.get("if_match") and found and "resource" in found:
        found["version"] = "headers.etag"
        if found["get"]["body"].pop("optional", None):
            draft.notes.append("it needs If-Match, so as drafted it can't create what doesn't exist yet")
    elif draft.rest.pop("if_match", None):
        draft.notes.append("it needs If-Match, and no GET gives its version; add an `inspect` and `if_match`")
    elif method != "post" and "resource" not in (found or ()):
        draft.notes.append("no GET reads its target, so it has no precondition")


def _of_its_own_target(draft: ActionDraft, get: Operation) -> JsonObject | None:
    method = draft.operation.method
    if (reading := _reading(draft, get)) is None:
        return None
    record, fields = _record(get)
    # A GET that gives nothing, below a record, asks a yes-or-no question about it.
    may_be_missing = method in ("post", "put") or not (get.gives_json or get.path.endswith("}"))
    found: JsonObject = {"get": {"body": reading | ({"optional": True} if may_be_missing else {})}}
    found |= {"resource": reading["url"], **_summary(draft, record, fields)}
    if not get.gives_json:
        return found | _EXISTS
    sent = draft.operation.spec.fields(draft.operation.body_schema)
    if "sha" in sent and "sha" in fields:  # it stands for the content, which may be large
        return found | _watching(record, ["sha"])
    is_wrapped_too = record != "body" and record.removeprefix("body.") in sent
    if is_wrapped_too:
        sent = draft.operation.spec.fields(sent[record.removeprefix("body.")])
    changed = [name for name in sent if name in fields]
    if not fields and not get.gives_a_list and method != "patch":
        draft.notes.append("its document doesn't say what its GET gives, so all of that is shown and watched")
    if method == "delete" or not (
        changed or is_wrapped_too or (sent and not fields and not get.gives_a_list)
    ):
        return found | _watching(record, _telling(draft, fields))
    found["updates"] = "body" if is_wrapped_too else record
    watched = _perhaps_renamed(draft, sent, fields)
    if method == "put":  # it may also reset the fields that it doesn't name
        return found | _watching(record, [*changed, *watched])
    return found | (_watching(record, watched) if watched else _EXISTS if method == "post" else {})


def _perhaps_renamed(draft: ActionDraft, sent: JsonObject, fields: JsonObject) -> list[str]:
    """The record's fields that the request may set under another name. Of a large record, it can't guess."""
    if not (fields and (unmatched := [name for name in sent if name not in fields])):
        return []
    others = [name for name in _quiet(fields) if name not in sent and not _TOUCHED.fullmatch(name)]
    if len(others) <= _MOST_FIELDS // 2:
        return others
    names = ", ".join(unmatched[:5]) + " and more" * (len(unmatched) > 5)
    draft.notes.append(f"its GET doesn't give {names}, so others' changes to what that sets go unseen")
    return []


def _of_its_parent(draft: ActionDraft, get: Operation, *, acts_on_it: bool) -> JsonObject | None:
    """What is created under a parent, or removed from under it, depends on nothing else in the parent."""
    record, fields = _record(get)
    summary = _summary(draft, record, fields)
    if not (acts_on_it or summary) or (reading := _reading(draft, get)) is None:
        return None
    found: JsonObject = {"get": {"body": reading}, **summary}
    if not acts_on_it:
        return found
    commits = [f"{name}.sha" for name in ("head", "source") if "sha" in get.spec.fields(fields.get(name))]
    commits += ["base.ref"] if commits and "ref" in get.spec.fields(fields.get("base")) else []
    state = [name for name in _plain(draft, fields) if _STATE.fullmatch(name)]
    watched = [*state, *commits] or [name for name in _telling(draft, fields) if not _TOUCHED.fullmatch(name)]
    return found | {"resource": reading["url"], **_watching(record, watched[:_MOST_FIELDS])}


def _parents(operation: Operation) -> Iterator[Operation]:
    """The GETs of single records above its path, the nearest first."""
    ending = re.search(r"\.\w+$|$", operation.path)
    for found in reversed(list(PLACEHOLDER.finditer(operation.path))):
        for path in dict.fromkeys(
            operation.path[: found.end()] + each for each in ("", ending[0] if ending else "")
        ):
            get = operation.spec.get_at(path) if path != operation.path else None
            if get and get.gives_json and not get.gives_a_list:
                yield get


def _creates(operation: Operation) -> bool:
    said = f"{operation.definition.get('operationId', '')} {str(operation.definition.get('summary'))[:10]}"
    has_members = operation.spec.get_at(re.sub(r"/?(\.\w+)?$", r"/{id}\1", operation.path, count=1))
    is_a_collection = "201" in operation.responses and re.search(r"s/?(\.\w+)?$", operation.path)
    return bool(is_a_collection or has_members or _CREATES.search(said))


def _reading(draft: ActionDraft, get: Operation) -> JsonObject | None:
    """Its path is a start of the operation's, whose names it takes."""
    names = iter(PLACEHOLDER.findall(draft.operation.path))
    reading: JsonObject = {"url": template(PLACEHOLDER.sub(lambda _: f"{{{next(names)}}}", get.path))}
    sent = {*IGNORED_HEADERS, *draft.shared_headers, *map(str.lower, draft.rest.get("headers", ()))}
    for name, each in (get.parameters("header") | get.parameters("cookie")).items():
        if each.get("required") and name.lower() not in sent:
            draft.notes.append(f"the GET of its target needs {name}; add that to its `headers`")
    query, own = dict[str, str](), draft.rest.get("query", {})
    for name, each in get.parameters("query").items():
        same = next((it for it in (name, _SAME_MEANING.get(name)) if it in draft.fields), None)
        is_plain = query_style(get, each) in (None, "form")
        if each.get("required") and not is_plain:
            draft.notes.append(f"the GET of its target needs {name}, which is not plain; write its `inspect`")
            return None
        if each.get("required") and same not in draft.required and (value := constant_of(get, each)):
            query[name] = json.dumps(value)
        elif same and (each.get("required") or (name in own and is_plain) or name in ("ref", "branch")):
            query[name] = own.get(name, reference(same))
            draft.required += [same] if each.get("required") and same not in draft.required else []
        elif each.get("required"):
            query[name], draft.is_body_implied = draft.add(name, each.get("schema", {}), True), False
    return reading | ({"query": query} if query else {})


def _record(get: Operation) -> tuple[str, JsonObject]:
    """The expression for the record, which some APIs wrap as `{"data": …}`; and its fields."""
    fields = get.spec.fields(get.reply_schema(200))
    inner = {name: own for name, part in fields.items() if len(own := get.spec.fields(part)) > 1}
    if len(inner) == 1 and fields.keys() - inner.keys() <= {"ok", "success", "errors", "meta"}:
        ((name, own),) = inner.items()
        return (f"body.{name}", own) if re.fullmatch(r"[a-z_]+", name) and name != "in" else ("body", fields)
    return "body", fields


def _plain(draft: ActionDraft, fields: JsonObject) -> list[str]:
    kinds = draft.operation.spec.kinds
    return [
        name
        for name, part in fields.items()
        if kinds(part).isdisjoint({"object", "array"}) and "." not in name
    ]


def _quiet(fields: JsonObject) -> list[str]:
    return [name for name in fields if not _NOISE.fullmatch(name) and "." not in name]


def _telling(draft: ActionDraft, fields: JsonObject) -> list[str]:
    """Few enough to read, and none that changes by itself."""
    quiet = _quiet(fields)
    if len(quiet) <= _MOST_FIELDS:
        return quiet
    plain = [name for name in _plain(draft, fields) if name in quiet]
    ranked = sorted(
        plain, key=lambda it: not (it in _LABELS or _STATE.fullmatch(it) or _TOUCHED.fullmatch(it))
    )
    return ranked[:_MOST_FIELDS]


def _watching(record: str, names: list[str]) -> JsonObject:
    """With no names, the document doesn't say what the record holds, so all of it counts."""
    inner = "" if record == "body" else record.removeprefix("body.") + "."
    return {"records": "body"} | ({"only": [inner + name for name in names]} if names else {})


def _summary(draft: ActionDraft, record: str, fields: JsonObject) -> Json:
    """It names the record for the approver, and is no part of the precondition."""
    label = next((name for name in _LABELS if fields.get(name, {}).get("type") == "string"), None)
    what = re.sub("[{}]", "", first_line(draft.operation.definition.get("summary") or "")).rstrip(".")
    what = textwrap.shorten(what, 80, placeholder="…")
    return (
        {"summary": what or draft.operation.method.upper(), "named_by": f"{record}.{label}"} if label else {}
    )
