"""Setting `signoff mcp` up: its options and the file of actions."""

import asyncio
import json
import re
import shutil
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner
from mcp import types
from support.mcp_proxy import Shop, connected, proxy_on_stdio, status_of
from support.stack import signoff

from signoff import SignoffError
from signoff.cli import main
from signoff.integrations.mcp._catalog import Catalog
from signoff.integrations.mcp._inspecting import ReadTool
from signoff.model.errors import SetupError
from signoff.testing import LocalGate

EXAMPLE = Path(__file__).parents[2] / "examples" / "mcp_proxy"
TOKEN = "a-token-that-opens-nothing"
TEXT = "! ${HOME}: no\n  # yes\u2028\x85é "


def having(part, **more):
    return {"type": "object", "properties": {"x": part}, **more}


# Each schema as servers write it, a value of `x` that fits, and one that doesn't.
SCHEMAS = {
    "vendor": (
        having({"type": "string", "nullable": True, "markdownDescription": "", "examples": "a"}),
        "a",
        1,
    ),
    "null_default": (
        having({"type": "string", "default": None, "description": None}, required=None),
        "a",
        None,
    ),
    "int64": (having({"type": "integer", "minimum": 0, "maximum": 2**63 - 1}), 2**53 - 1, -1),
    "draft4": (
        having(
            {"minimum": 1, "exclusiveMinimum": True}, **{"$schema": "http://json-schema.org/draft-04/schema#"}
        ),
        2,
        1,
    ),
    "draft3": (having(having({"required": True})), {"x": 1}, {}),
    "tuple": (having({"items": [{"type": "string"}], "additionalItems": False}), ["a"], ["a", "b"]),
    "dependencies": (having({"dependencies": {"a": ["b"]}}), {"a": 1, "b": 1}, {"a": 1}),
    "list_pointer": (
        {
            "type": "object",
            "properties": {"y": {"anyOf": [{"enum": [1]}]}, "x": {"$ref": "#/properties/y/anyOf/0"}},
        },
        1,
        2,
    ),
    "recursive": (
        having({"$ref": "#/definitions/a%20b"}, definitions={"a b": having({"$ref": "#/definitions/a%20b"})}),
        {"x": {"x": {}}},
        {"x": {"x": 1}},
    ),
    "anchor": (having({"$ref": "#n"}, **{"$defs": {"n": {"$anchor": "n", "type": "null"}}}), None, 1),
    "inner_id": (
        having(
            {"$id": "urn:inner", "$ref": "#/$defs/n", "$defs": {"n": {"const": 1}}}, **{"$defs": {"n": {}}}
        ),
        1,
        2,
    ),
    "ecma": (having({"pattern": r"^(?<first>\p{Lu})[\p{Ll}-]+\k<first>$"}), "Яб-Я", "яб-я"),
    "script": (having({"pattern": r"^\p{Script=Han}$"}), "字", "a"),
    "keyword_names": (
        having({"properties": {"<<": {"const": "no"}, "$ref": {}, "default": {}}}),
        {"<<": "no"},
        {"<<": 0},
    ),
    "text": (having({"const": TEXT}), TEXT, TEXT.strip()),
}
UNFIT = {"remote": having({"$ref": "urn:elsewhere"}), "pattern": having({"pattern": r"\p{Nothing}"})}
ODD_NAMES = {name: {"type": "object"} for name in ("send mail", "send+mail", "отправить\nactions: {}")}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    tools = {name: schema for name, (schema, *_) in SCHEMAS.items()} | UNFIT | ODD_NAMES
    (folder / "tools.json").write_text(json.dumps(tools))
    shop = Shop(folder, "--tools", str(folder / "tools.json"))
    shop.words = ["--prefix", "shop.", *shop.on_stdio]
    shop.writing = signoff("mcp", "--write-actions", "actions.yaml", *shop.words, cwd=folder)
    assert shop.writing.returncode == 0, shop.writing.stderr
    shutil.copy(EXAMPLE / "signoff.yaml", folder)
    (folder / "policy.yaml").write_text('- {action: "*", effect: allow}')
    actions = folder / "actions.yaml"
    actions.write_text(actions.read_text().replace("# failed_when", "failed_when"))
    with LocalGate(folder / "signoff.yaml") as shop.gate:
        yield shop


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_written_schema_loads_and_keeps_its_checks(written, name):
    _, fits, misfits = SCHEMAS[name]
    agent = written.gate.client("agent")
    assert agent.propose(f"shop.{name}", {"x": fits}, key=name, reason="A test").args == {"x": fits}
    with pytest.raises(SignoffError, match="invalid_arguments"):
        agent.propose(f"shop.{name}", {"x": misfits}, key=f"not {name}", reason="A test")


@pytest.mark.parametrize("name", [*UNFIT, "look"])
def test_safe_tools_and_those_that_would_lose_a_check_get_no_action(written, name):
    assert (f'"{name}" is left out' in written.writing.stderr) == (name in UNFIT)
    with pytest.raises(SignoffError, match="unknown_action"):
        written.gate.client("agent").propose(f"shop.{name}", {}, key=name, reason="A test")


def test_the_proxy_finds_the_written_actions_under_their_prefix(written):
    access = {"SIGNOFF_URL": written.gate.url, "SIGNOFF_TOKEN": written.gate.token("agent")}
    args = {"order_id": "A-1", "amount_minor": 1, "currency": "RUB", "note": "error"}
    with connected(proxy_on_stdio(*written.words, **access)) as agent:
        for name in ODD_NAMES:
            assert status_of(agent.outcome(agent.call_tool(name, args), "shop_signoff_wait")) == "failed"
    assert (written.folder / "effects").read_text().count("A-1") == len(ODD_NAMES)


def test_an_edited_file_is_not_overwritten(written):
    before = (written.folder / "actions.yaml").read_text()
    again = signoff("mcp", "--write-actions", "actions.yaml", *written.words, cwd=written.folder)
    assert again.returncode == 1 and "actions.yaml exists and differs" in again.stderr
    assert (written.folder / "actions.yaml").read_text() == before


class Listing:
    """Stands in for a server that has these tools."""

    def __init__(self, *names):
        self.tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names]

    async def send(self, *_, **__):
        return self.tools


def started(*tools, **options):
    catalog = Catalog(Listing(*tools), **{"safe": [], "prefix": "", "asks": False} | options)
    asyncio.run(catalog.start())
    return catalog


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"safe": ["lok"]}, "--safe lok: the MCP server has no such tool; did you mean 'look'?"),
        ({"safe": ["read_*"]}, "--safe read_*: the MCP server has no such tool"),
        ({"inspect": {"edit": [ReadTool(tool="lok")]}}, "has no tool 'lok'"),
        ({"inspect": {"edit": [ReadTool()]}}, "it would run the tool itself"),
        ({"inspect": {"edit": [ReadTool(**{"with": {"dry_run": True}})]}}, "edit has no argument 'dry_run'"),
        ({"inspect": {"edit": [ReadTool(tool="look")]}, "safe": ["*"]}, "never gated"),
    ],
)
def test_a_misspelt_name_or_an_inspect_that_would_act_stops_the_start(options, words):
    with pytest.raises(SetupError, match=re.escape(words)):
        started("look", "edit", **options)


def test_a_tool_with_one_of_the_proxys_names_is_left_out(caplog):
    assert list(started("signoff_wait", "ask_human", "look", asks=True).tools) == ["look"]
    assert "has a tool 'signoff_wait', and so has the proxy; give a --prefix" in caplog.text


def test_a_pattern_makes_safe_only_the_tools_that_were_there_at_the_start():
    catalog = started("read_a", "write", safe=["read_*"])
    catalog._upstream.tools += Listing("read_and_delete").tools
    asyncio.run(catalog.try_refresh(None))
    assert list(catalog.gated) == ["write", "read_and_delete"]


def test_a_mistake_in_the_file_of_options_has_its_line(tmp_path):
    (tmp_path / "proxy.yaml").write_text("command: [server]\nsave: [read_*]\n")
    ran = CliRunner().invoke(main, ["mcp", "--options", str(tmp_path / "proxy.yaml")])
    assert "proxy.yaml:2: save: unknown key; did you mean 'safe'?" in ran.output


def test_no_tool_stands_for_a_built_in_action():
    catalog = Catalog(Listing(), safe=[], prefix="", asks=False)
    assert catalog.action_of("signoff.plan").startswith("signoff_plan-")


@pytest.mark.parametrize(
    ("words", "env", "problem"),
    [
        ("", {}, "Name one MCP server"),
        ("--upstream URL -- true", {}, "Name one MCP server"),
        ("--upstream 127.0.0.1", {}, "must be an http:// or https:// URL"),
        ("--upstream URL --header Authorization=NOT_SET", {}, "must be set"),
        ("--upstream URL --header Authorization:secret", {}, "takes NAME=VARIABLE"),
        ("--upstream URL --header Authorization=SIGNOFF_TOKEN", {}, "is Signoff's own"),
        ("--upstream URL", {}, "can't be reached"),
        ("--header A=HOME -- true", {}, "--header goes with --upstream"),
        ("--host 127.0.0.1 -- true", {}, "--host goes with --port"),
        ("--port 0 --host 127.0.0.2 -- true", {}, "needs SIGNOFF_MCP_SECRET"),
        ("--port 0 -- true", {"SIGNOFF_MCP_SECRET": "short"}, "16 or more"),
        ("--port 0 -- true", {"SIGNOFF_MCP_SECRET": TOKEN}, "must differ"),
        ("--prefix signoff. -- true", {}, "--prefix takes"),
        ("--join-for 10 -- true", {}, "is not a duration"),
        ("-- true", {"SIGNOFF_TOKEN": None}, "Say who the agent is"),
    ],
)
def test_bad_options_are_named(words, env, problem, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])  # the command sets up logging
    with socket.socket() as deaf:  # our own port, which takes no connection
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = {"SIGNOFF_TOKEN": TOKEN, "SIGNOFF_URL": url} | env
        result = CliRunner().invoke(main, ["mcp", *words.replace("URL", url).split()], env=env)
    assert result.exit_code != 0 and problem in result.stderr, result.output


def test_a_command_that_cannot_start_is_named(tmp_path):
    result = signoff("mcp", "--write-actions", "-", "--", tmp_path / "missing", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "missing can't be reached" in result.stderr and "Traceback" not in result.stderr
