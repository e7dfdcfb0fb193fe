"""Draft a project from an OpenAPI document. Its policy asks for approval of every action."""

import io
import re
from collections.abc import Sequence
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
from signoff.model.errors import ConfigError, SetupError, SignoffError
from signoff.model.values import Json, JsonObject, exact
from signoff.scaffold.operations import WRITES, Operation
from signoff.scaffold.spec import Spec, Undraftable, first_line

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
# - `inspect`. Add `facts` for the policy, a `version`, and a `diff` for the approver.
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
    variables: list[str] = field(default_factory=list)


def draft(path: Path, only: Sequence[str]) -> DraftedProject:
    spec, project, texts = Spec(path), DraftedProject(), []
    for route, item in spec.root["paths"].items():
        for method in WRITES if str(route).startswith("/") else ():
            try:
                operation = Operation(spec, route, method)
                if method in spec.follow(item) and (
                    not only or any(fnmatchcase(operation.name, it) for it in only)
                ):
                    texts.append(_action(operation, project.actions))
            except (Undraftable, ConfigError, SignoffError, ValidationError) as error:
                project.notes.append(f"Left out {method.upper()} {route}: {first_line(error)}")
            except (TypeError, AttributeError, LookupError, RecursionError):
                project.notes.append(f"Left out {method.upper()} {route}: it is not valid OpenAPI")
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
            f"{len(texts)} actions are too much ({error}); choose some with --only 'PATTERN'"
        ) from None
    config = _CONFIG + _yaml({"apis": {"api": _api(spec, project)}})
    project.variables = re.findall(r"\$\{(API_\w+)\}", config)
    project.files = {"signoff.yaml": config, "actions.yaml": actions, "policy.yaml": _POLICY}
    return project


def _action(operation: Operation, taken: list[str]) -> str:
    action = exact(operation.action())
    action["rest"] = {"api": "api", **action["rest"]}
    by_schema(action["args"], "args")  # loading it here leaves a bad action out, with the reason
    settings = RestSettings.model_validate(action["rest"])
    provider = Provider(settings, Connections(), Path(), ())
    Write(settings, action["args"], provider)
    if settings.inspect:
        inspect_hook(settings.inspect, action["args"], provider)
    names = chain([operation.name], (f"{operation.name}_{number}" for number in count(2)))
    name = next(name for name in names if name not in taken)
    taken.append(name)
    comment = first_line(f"{operation.method.upper()} {operation.path}. {operation.summary}")
    return f"  # {comment}\n" + "".join(f"  {line}\n" for line in _yaml({name: action}).splitlines())


def _api(spec: Spec, project: DraftedProject) -> JsonObject:
    """The user gives the address, so that a document can't choose where credentials are sent."""
    api: JsonObject = {"base_url": "${API_URL}"}
    try:
        if servers := spec.root.get("servers"):
            project.notes.append(f"The document gives its address as {first_line(servers[0]['url'])}")
        schemes = (spec.root.get("components") or {}).get("securitySchemes") or {}
        preferred = [name for needed in spec.root.get("security") or () for name in needed]
        found = (
            _credentials(spec.follow(schemes[name])) for name in (*preferred, *schemes) if name in schemes
        )
        return api | next(filter(None, found), {})
    except (Undraftable, TypeError, AttributeError, LookupError):
        project.notes.append("Its servers or security schemes could not be read; fill in `auth` yourself")
        return api


def _credentials(scheme: JsonObject) -> JsonObject | None:
    kind = (scheme.get("type"), str(scheme.get("scheme") or scheme.get("in")).lower())
    name = scheme.get("name")
    if kind == ("http", "basic"):
        return {"auth": {"basic": {"username": "${API_USER}", "password": "${API_PASSWORD}"}}}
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
