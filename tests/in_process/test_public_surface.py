"""What users' programs may rely on is listed in `tests/public_surface.txt`. It may grow, but never shrink.

After adding to it on purpose, run this file with Python to write the list anew.
"""

import importlib
import inspect
from pathlib import Path

import click
import httpx
import pytest
from pydantic import BaseModel

from signoff.cli import main
from signoff.config.places import SHOP_CONFIG
from signoff.config.schemas import schemas
from signoff.model.errors import HTTP_STATUS
from signoff.model.state import Status
from signoff.testing import LocalGate

LISTED = Path(__file__).parents[1] / "public_surface.txt"
ADAPTERS = ("langchain", "mcp", "openai_agents", "pydantic_ai")
MODULES = ("signoff", "signoff.temporal", "signoff.testing", *(f"signoff.integrations.{a}" for a in ADAPTERS))


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from described(f"python {module.__name__}.{name}", getattr(module, name))


def described(label, thing):
    yield label
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        yield from (f"{label}.{field}" for field in thing.model_fields)
    elif inspect.isclass(thing):
        for owner in (each for each in thing.__mro__ if each.__module__.startswith("signoff")):
            for name, member in vars(owner).items():
                if name == "__init__" or not name.startswith("_"):
                    yield from described(f"{label}.{name}", getattr(member, "__func__", member))
    elif inspect.isfunction(thing):
        for position, each in enumerate(inspect.signature(thing).parameters.values()):
            how = "keyword" if each.kind is each.KEYWORD_ONLY else f"position {position}"
            yield f"{label}({each.name}) {how}" + ", required" * (each.default is each.empty)


def commands(command, words):
    yield f"command {words}"
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        yield from (f"command {words} {name}" for name in names)
    if isinstance(command, click.Group):
        for name in command.list_commands(click.Context(command)):
            yield from commands(command.get_command(click.Context(command), name), f"{words} {name}")


def routes(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"http {method.upper()} {path}"
            yield f"{route} is {operation['operationId']}"
            yield from (f"{route} {each['in']} {each['name']}" for each in operation.get("parameters", ()))
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from (f"{route} body {name}" for name in body["schema"]["properties"])
    for name, schema in document["components"]["schemas"].items():
        yield from (f"http {name}.{field}" for field in schema.get("properties", ()))


def settings(kind, schema):
    for part in (schema, *schema["$defs"].values()):
        yield from (f"{kind} key {name}" for name in part.get("properties", ()))


def surface(monkeypatch):

    monkeypatch.setenv("SIGNOFF_SHOP_URL", "http://127.0.0.1:1")  # it is never called
    monkeypatch.setenv("SIGNOFF_SHOP_SECRET", "whsec_" + "A" * 32)
    with LocalGate(SHOP_CONFIG) as gate:
        document = httpx.get(f"{gate.url}/openapi.json", trust_env=False).json()
    return {
        *python_names(),
        *commands(main, "signoff"),
        *routes(document),
        *(line for kind, schema in schemas().items() for line in settings(kind, schema)),
        *(f"error {code} {status}" for code, status in HTTP_STATUS.items()),
        *(f"status {status}" for status in Status),
    }


def test_the_public_surface_is_the_listed_one(monkeypatch):
    listed, found = set(LISTED.read_text().splitlines()), surface(monkeypatch)
    assert sorted(listed - found) == [], "These are public, and must keep working."
    assert sorted(found - listed) == [], "These would become public. If that is meant, write the list anew."


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in sorted(surface(pytest.MonkeyPatch()))))
