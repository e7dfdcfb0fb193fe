"""Write the reference pages and JSON Schemas that come from the code: `python docs/generate.py`."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args, get_origin

import click
import httpx
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from signoff.cli import _SECTIONS, main
from signoff.config.schemas import schemas
from signoff.config.settings import Settings
from signoff.model.durations import spell_duration
from signoff.model.values import JsonObject
from signoff.testing import LocalGate

DOCS = Path(__file__).parent
_NOTICE = "<!-- Generated from the code by `python docs/generate.py`. Don't edit it. -->"
_SHARED_BY = 8  # commands, for an option to be listed only once

_SETTINGS = """# Settings

These are all the keys of `signoff.yaml`. [The config](config.md) has an example, and says when an edit
takes effect. In a heading, `NAME` is a name of your choice, and `[]` is each item of a list. A duration
is written as `30s`, `5m`, `1h30m` or `7d`."""
_COMMANDS = """# Commands

Each command prints its part of this page with `--help`. [The config](config.md#commands) explains exit
codes, and how a command finds its config and its gate."""
_ROUTES = """# Routes

These are the routes in the gate's `/openapi.json`, which also describes every answer. [The API](api.md)
explains repeats, the event feed and [each error code](api.md#errors). [SCIM's
routes](../guides/people.md) are not listed here."""

# The keys under these are explained on another page.
_ELSEWHERE = {
    "actions": "[actions](actions.md)",
    "apis": "[REST APIs](../guides/rest.md)",
    "mail.oauth": "[REST APIs](../guides/rest.md)",
}
_GUIDES = {
    "policy": "[the policy](policy.md)",
    "shadow_policy": "[a shadow policy](../guides/policy-tools.md#a-shadow-policy)",
    "actions_from": "[actions](actions.md)",
    "webhooks": "[webhooks](../guides/channels.md#webhooks)",
    "brokers": "[brokers](../guides/brokers.md)",
    "oidc": "[single sign-on](../guides/people.md#single-sign-on)",
    "scim": "[people](../guides/people.md)",
    **dict.fromkeys(("mail", "slack", "feishu", "notify"), "[channels](../guides/channels.md)"),
    "signing_key": "[the API's key](../../deploy/README.md#the-apis-key)",
    "metrics_token": "[metrics](../../deploy/README.md#metrics)",
    "limits": "[limits](../../deploy/README.md#limits)",
    "cool_down": "[the cool-down](../guides/python-agents.md#the-cool-down)",
    "temporal.encryption": "[encryption](../../deploy/README.md#encryption)",
    "people.NAME.manager": "[asking a manager](../guides/people.md#asking-a-manager)",
    "people.NAME.daily_budget": "[daily budgets](routing.md#daily-budgets)",
    "people.NAME.keys": "[keys](../guides/temporal.md#keys)",
    "people.NAME.passkeys": "[passkeys](../guides/passkeys.md)",
}


def _described(what: str, text: str | None) -> str:
    if not text:
        raise ValueError(f"{what} has no description.")
    return text


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    lines = list(map(line, rows))
    return "\n".join([line(headings), "|---" * len(headings) + "|", *lines]) if lines else ""


def _link(text: str, heading: str) -> str:
    return f"[{text}](#{re.sub(r'[^a-z0-9_ -]', '', heading.lower()).replace(' ', '-')})"


def _codes(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _model_in(annotation: Any, path: str) -> tuple[type[BaseModel], str] | None:
    """The model that a key holds, and the path of its keys."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, path
    path += {dict: ".NAME", tuple: "[]"}.get(get_origin(annotation), "")
    return next(filter(None, (_model_in(part, path) for part in get_args(annotation))), None)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, timedelta):
        return f"`{spell_duration(field.default)}`"
    return f"`{json.dumps(field.default)}`".replace('"', "") if isinstance(field.default, str | int) else ""


def settings(model: type[BaseModel], path: str, headings: dict[type[BaseModel], str]) -> Iterator[str]:
    """A model that several keys hold is listed once, under the outermost of them."""
    rows, below = [], []
    for name, field in model.model_fields.items():
        key = f"{path}.{field.alias or name}".lstrip(".")
        meaning, label = _described(f"The key {key}", field.description), f"`{field.alias or name}`"
        if key not in _ELSEWHERE and (inner := _model_in(field.annotation, key)):
            if inner[0] not in headings:
                headings[inner[0]] = inner[1]
                below.append(inner)
            label = _link(label, headings[inner[0]])
        page = (_ELSEWHERE | _GUIDES).get(key)
        rows.append([label, _default(field), f"{meaning} See {page}." if page else meaning])
    yield f"## `{path}`" if path else "## The top level"
    yield _table(["Key", "Default", "Meaning"], rows)
    for inner in below:
        yield from settings(*inner, headings)


def _leaves(name: str, parent: click.Context) -> Iterator[click.Context]:
    command = parent.command.commands[name]  # type: ignore[attr-defined]
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for each in command.commands:
            yield from _leaves(each, context)
    else:
        yield context


def _options(context: click.Context) -> Iterator[tuple[str, str]]:
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            _described(f"{context.command_path} {option.opts[0]}", (option.help or "").split("[default")[0])
            yield f"`{record[0]}`", _as_markdown(record[1])


def _as_markdown(text: str) -> str:
    """Outside code, Markdown would take `*` for emphasis and `<` for a tag."""
    return re.sub(r"`[^`]*`|([*<])", lambda found: "\\" * bool(found[1]) + found[0], text)


def commands() -> Iterator[str]:
    root = click.Context(main, info_name="signoff")
    sections = {
        title: [leaf for name in names for leaf in _leaves(name, root)] for title, names in _SECTIONS.items()
    }
    uses = Counter(row for leaves in sections.values() for leaf in leaves for row in _options(leaf))
    shared = {row: row[0].strip("`").split()[0] for row, count in uses.items() if count >= _SHARED_BY}
    links = {
        title: ", ".join(
            _link(leaf.command_path.removeprefix("signoff "), leaf.command_path) for leaf in leaves
        )
        for title, leaves in sections.items()
    }
    yield _table(["To", "Commands"], links.items())
    yield from ("## Shared options", _table(["Option", "Meaning"], shared))
    for title, leaves in sections.items():
        yield f"## {title}"
        for leaf in leaves:
            path, rows = leaf.command_path, list(_options(leaf))
            yield f"### {path}"
            yield f"```text\n{' '.join([path, *leaf.command.collect_usage_pieces(leaf)])}\n```"
            yield _as_markdown(inspect.cleandoc(_described(path, leaf.command.help)))
            yield _table(["Option", "Meaning"], (row for row in rows if row not in shared))
            if taken := [shared[row] for row in rows if row in shared]:
                yield f"[Shared options](#shared-options): {_codes(taken)}."


def _without_null(schema: JsonObject) -> JsonObject:
    kinds = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    return kinds[0] | schema | {"anyOf": []} if len(kinds) == 1 else schema


def _type(schema: JsonObject) -> str:
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return " or ".join(f"`{each}`" for each in choices)
    kind: str = " or ".join(map(_type, schema.get("anyOf", ()))) or schema.get("type", "any JSON")
    if kind == "array":
        kind = f"list of {_type(schema['items'])}"
    if "maximum" in schema:
        return f"{kind}, {schema['minimum']:,g} to {schema['maximum']:,g}"
    for bound, unit in (("maxLength", "characters"), ("maxItems", "items")):
        if bound in schema:
            return f"{kind}, up to {schema[bound]:,} {unit}"
    return kind


def _field(name: str, place: str, is_required: bool, schema: JsonObject) -> Iterator[list[str]]:
    schema = _without_null(schema)
    default = "" if schema.get("default") in (None, "") else f"`{json.dumps(schema['default'])}`"
    default = "required" if is_required else default.replace('"', "")
    yield [f"`{name}`", place, _type(schema), default, schema.get("description", "")]
    yield from _body(schema.get("items", {}), f"{name}[].")


def _body(schema: JsonObject, prefix: str = "") -> Iterator[list[str]]:
    for name, part in schema.get("properties", {}).items():
        yield from _field(prefix + name, "body", name in schema.get("required", ()), part)


def _errors(route: JsonObject) -> dict[str, str]:
    """Each code, with its status."""
    return {
        code: status
        for status, answer in route["responses"].items()
        if status >= "400"
        for code in re.findall(r"`(\w+)`", answer["description"])
    }


def _by_status(errors: dict[str, str]) -> str:
    return "; ".join(
        f"{status} {_codes(code for code in errors if errors[code] == status)}"
        for status in sorted(set(errors.values()))
    )


def routes(document: JsonObject) -> Iterator[str]:
    found = {
        f"{method.upper()} {path}": route
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    }
    guarded = [_errors(route) for route in found.values() if "security" in route]
    common = {code: status for code, status in guarded[0].items() if all(code in each for each in guarded)}
    yield f"Every route under `/v1` needs a bearer token, and may answer {_by_status(common)}."
    for title, route in found.items():
        yield from (f"## {title}", _described(title, route.get("description")))
        content = route.get("requestBody", {}).get("content", {})
        body = content.get("application/json", {}).get("schema", {})
        rows = [
            row
            for each in route.get("parameters", ())
            if each["in"] != "path"
            for row in _field(each["name"], each["in"], each["required"], each["schema"])
        ]
        rows += _body(body)
        columns = 5 if any(row[4] for row in rows) else 4
        yield _table(["Name", "In", "Type", "Default", "Notes"][:columns], (row[:columns] for row in rows))
        yield body.get("description", "")
        own = {code: status for code, status in _errors(route).items() if code not in common}
        successes = ", ".join(sorted(status for status in route["responses"] if status < "300"))
        yield f"Success: {successes}." + (f" Errors: {_by_status(own)}." if own else "")


def _openapi() -> JsonObject:
    with TemporaryDirectory() as folder:
        Path(folder, "policy.yaml").write_text("[]")
        Path(folder, "signoff.yaml").write_text("policy: policy.yaml")
        with LocalGate(Path(folder, "signoff.yaml")) as gate:
            return dict(httpx.get(f"{gate.url}/openapi.json", trust_env=False, timeout=60).json())


def _page(top: str, parts: Iterable[str]) -> str:
    return "\n\n".join([_NOTICE, top, *filter(None, parts)]) + "\n"


def generated() -> dict[Path, str]:
    return {
        DOCS / "reference/settings.md": _page(_SETTINGS, settings(Settings, "", {})),
        DOCS / "reference/commands.md": _page(_COMMANDS, commands()),
        DOCS / "reference/routes.md": _page(_ROUTES, routes(_openapi())),
        **{DOCS / f"schemas/{kind}.json": json.dumps(it, indent=1) + "\n" for kind, it in schemas().items()},
    }


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text, "utf-8")
