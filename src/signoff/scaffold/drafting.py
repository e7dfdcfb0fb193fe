"""Draft a project from an OpenAPI document. Its policy asks for approval of every action."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain, count
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML

from signoff.actions.http import Connections
from signoff.actions.rest.provider import Provider
from signoff.actions.rest.reading import inspect_hook
from signoff.actions.rest.settings import RestSettings
from signoff.actions.rest.writing import Write
from signoff.actions.schemas import by_schema
from signoff.config.document import MAX_FILE_BYTES, Document
from signoff.model.errors import ConfigError, SetupError, SignoffError, field_path
from signoff.model.values import Json, JsonObject, exact
from signoff.scaffold.operations import REFUSALS, WRITES, drafted, name_of
from signoff.scaffold.requests import IGNORED_HEADERS, constant_of
from signoff.scaffold.spec import Operation, Spec, Undraftable, first_line

_MALFORMED = (TypeError, AttributeError, LookupError, RecursionError)
_CONFIG = """\
# yaml-language-server: $schema=schemas/config.json
policy: policy.yaml

people:
  lead: {roles: [support_lead]}
  manager: {roles: [operator]}
services:
  agent: {}

actions_from: [actions.yaml]

"""
_ACTIONS = """\
# yaml-language-server: $schema=schemas/actions.json
# Drafts. For each action that you keep, check:
# - `succeeded` and `failed`. Under `failed` goes only what certainly had no effect; the rest is unclear.
# - `inspect`. Its `records` and `updates` are the precondition. Add `facts` for the policy.
# - `idempotent: true`, only if the provider does a repeated key once; and a `lookup`.
actions:
"""
_POLICY = """\
# yaml-language-server: $schema=schemas/policy.json
# The first matching rule wins. Put rules that allow or deny above this one.

- name: everything needs approval
  action: "*"
  effect: require_approval
  approver_role: support_lead
"""


@dataclass
class DraftedProject:
    files: dict[str, str] = field(default_factory=dict)
    actions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    to_check: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # actions, by remark
    variables: list[str] = field(default_factory=list)


def draft(path: Path, only: Sequence[str]) -> DraftedProject:
    spec, project, texts = Spec(path), DraftedProject(), list[str]()
    operations = list(_chosen(spec, only, project))
    headers = _shared_headers(operations)
    for operation in operations:
        with _leaving_out(operation, project):
            texts.append(_action(operation, project, {name.lower() for name in headers}))
    project.notes += [f"Check {', '.join(names)}: {remark}." for remark, names in project.to_check.items()]
    if not texts:
        raise SetupError(
            "\n".join(
                [*project.notes, f"{path}: has no write operation to draft{' by that name' * bool(only)}"]
            )
        )
    actions = _ACTIONS + "\n".join(texts)
    try:
        if len(actions.encode()) > MAX_FILE_BYTES:
            raise SetupError(f"they would take more than {MAX_FILE_BYTES // 2**20} MiB")
        Document(Path("actions.yaml"), actions.encode())  # it raises if the gate would refuse the file
    except SetupError as error:
        raise SetupError(
            f"{len(texts)} actions are too many for one file ({error}); choose some with --only 'PATTERN'"
        ) from None
    api: JsonObject = _api(spec, project) | {
        "failed": f"status in {list(REFUSALS)}",
        "retry_later": "status == 429",
    }
    api |= {"headers": headers | api.get("headers", {})} if headers else {}
    config = _CONFIG + _yaml({"apis": {"api": api}})
    project.variables = re.findall(r"\$\{(API_\w+)\}", config)
    project.files = {"signoff.yaml": config, "actions.yaml": actions, "policy.yaml": _POLICY}
    return project


@contextmanager
def _leaving_out(operation: Operation, project: DraftedProject) -> Iterator[None]:
    start = f"Left out {operation.method.upper()} {operation.path}"
    try:
        yield
    except (Undraftable, ConfigError, SignoffError, ValidationError) as error:
        where = f"{field_path(*error.at)} " if isinstance(error, ConfigError) and error.at else ""
        project.notes.append(f"{start}: {where}{first_line(error)}")
    except _MALFORMED:
        project.notes.append(f"{start}: it is not valid OpenAPI")


def _chosen(spec: Spec, only: Sequence[str], project: DraftedProject) -> Iterator[Operation]:
    for route, item in spec.root["paths"].items():
        for method in () if str(route).startswith("x-") else WRITES:
            is_chosen, operation = False, Operation(spec, route, method)
            with _leaving_out(operation, project):
                is_chosen = method in spec.follow(item) and any(
                    fnmatchcase(name_of(operation), it) for it in only or "*"
                )
            yield from [operation] if is_chosen else []


def _shared_headers(operations: list[Operation]) -> dict[str, str]:
    """Those that most operations require, such as a tenant's id. The user gives each in a variable."""
    needed = Counter(
        name
        for operation in operations
        for name, each in operation.parameters("header").items()
        if each.get("required")
        and not re.search("(?i)idempoten|^if-match$", name)
        and name.lower() not in IGNORED_HEADERS
        if not (
            isinstance(each.get("schema"), dict)
            and "$ref" not in each["schema"]
            and constant_of(operation, each)
        )
    )
    shared = [name for name, times in needed.items() if 2 * times > len(operations)]
    return {name: f"${{API_{re.sub('[^A-Z0-9]', '_', name.upper())}}}" for name in shared}


def _action(operation: Operation, project: DraftedProject, shared_headers: set[str]) -> str:
    made = drafted(operation, shared_headers)
    action = exact(made.action)
    action["rest"] = {"api": "api", **action["rest"]}
    by_schema(action["args"], "args")  # loading it here leaves a bad action out, with the reason
    settings = RestSettings.model_validate(action["rest"])
    provider = Provider(settings, Connections(), Path(), ())
    write = Write(settings, action["args"], provider)
    if settings.inspect:
        inspect_hook(settings, action["args"], provider, write.body)
    names = chain([name_of(operation)], (f"{name_of(operation)}_{number}" for number in count(2)))
    project.actions.append(name := next(name for name in names if name not in project.actions))
    for note in made.notes:
        project.to_check[note].append(name)
    comments = [f"{operation.method.upper()} {operation.path}", *(f"Check: {note}." for note in made.notes)]
    lines = [*(f"# {first_line(each)}" for each in comments), *_yaml({name: action}).splitlines()]
    return "".join(f"  {line}\n" for line in lines)


def _api(spec: Spec, project: DraftedProject) -> JsonObject:
    """The user gives the address, so that a document can't choose where credentials are sent."""
    api: JsonObject = {"base_url": "${API_URL}"}
    try:
        if servers := spec.about.get("servers"):
            project.notes.append(f"The document gives its address as {first_line(servers[0]['url'])}")
        schemes = (spec.about.get("components") or {}).get("securitySchemes") or {}
        preferred = [name for needed in spec.root.get("security") or () for name in needed]
        found = (
            _credentials(spec.follow(schemes[name])) for name in (*preferred, *schemes) if name in schemes
        )
        if not schemes:
            project.notes.append("The document names no credentials; if the API needs any, add `auth` to it")
        # A key in the query ends up in logs, so any other way comes first.
        return api | min(filter(None, found), key=lambda way: "params" in way, default={})
    except (Undraftable, TypeError, AttributeError, LookupError):
        project.notes.append("Its servers or security schemes could not be read; fill in `auth` yourself")
        return api


def _credentials(scheme: JsonObject) -> JsonObject | None:
    kind = (scheme.get("type"), str(scheme.get("scheme") or scheme.get("in")).lower())
    name = scheme.get("name")
    if kind == ("http", "basic"):
        return {"auth": {"basic": {"username": "${API_USER}", "password": "${API_PASSWORD}"}}}
    if kind == ("apiKey", "header") and str(name).lower() == "authorization":
        return {"headers": {name: "${API_AUTHORIZATION}"}}
    if kind in (("apiKey", "header"), ("apiKey", "query")) and re.fullmatch(r"[\w.-]+", str(name), re.ASCII):
        return {"headers" if kind[1] == "header" else "params": {name: "${API_KEY}"}}
    if "clientCredentials" in scheme.get("flows", {}):
        names = ("token_url", "client_id", "client_secret")
        return {"auth": {"oauth": {key: f"${{API_{key.upper()}}}" for key in names}}}
    if kind[0] == "mutualTLS":
        return {"tls": {"cert": "${API_CERT_FILE}", "key": "${API_KEY_FILE}"}}
    is_bearer = kind == ("http", "bearer") or kind[0] in ("oauth2", "openIdConnect")
    return {"auth": {"bearer": "${API_TOKEN}"}} if is_bearer else None


def _yaml(value: Json) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.default_flow_style = 4096, None
    yaml.dump(value, text)
    return text.getvalue()
