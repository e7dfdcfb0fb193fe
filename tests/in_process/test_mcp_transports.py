"""`signoff mcp` on each transport and protocol revision."""

import sys
from contextlib import ExitStack

import pytest
from mcp import MCPError, types
from support import until
from support.mcp_proxy import (
    QUICK,
    Shop,
    access,
    connected,
    on_local,
    proxy_on_port,
    proxy_on_stdio,
    status_of,
    text_of,
)

OLD, NEW = "2025-11-25", "2026-07-28"


@pytest.mark.parametrize(
    ("client_on", "client_speaks", "server_on", "server_speaks"),
    [
        ("stdio", NEW, "stdio", OLD),
        ("stdio", OLD, "http", NEW),
        ("http", NEW, "http", OLD),
        ("http", OLD, "stdio", NEW),
    ],
)
def test_it_stands_between(shared, order, tmp_path, client_on, client_speaks, server_on, server_speaks):
    shop, heard, progress = Shop(tmp_path, *["--legacy"] * (server_speaks == OLD)), [], []

    async def hear(message):
        heard.append(type(message))

    async def note(done, total, _):
        progress.append((done, total))

    with ExitStack() as stack:
        if server_on == "http":
            stack.enter_context(shop.listening())
        words = [*QUICK, *(shop.on_port if server_on == "http" else shop.on_stdio)]
        env = access(shared) | {"SHOP_KEY": "kept", "COPY": f"Bearer {shared.tokens['agent']}"}
        if client_on == "http":
            proxy = stack.enter_context(proxy_on_port(tmp_path, *words, **env)).url
        else:
            proxy = proxy_on_stdio(*words, **env)
        mode = "legacy" if client_speaks == OLD else "auto"
        agent = stack.enter_context(connected(proxy, mode=mode, message_handler=hear))
        assert (agent.client.protocol_version, agent.client.instructions) == (client_speaks, "Be kind.")

        tools = {tool.name: tool for tool in agent.list_tools().tools}
        assert list(tools) == ["look", "self_run", "own_flag", "refund", "undeclared", "signoff_wait"]
        assert tools["self_run"].input_schema["required"] == ["order_id", "amount_minor", "currency"]
        assert (tools["look"].output_schema, tools["self_run"].output_schema) == ({"type": "object"}, None)

        seen = agent.call_tool("look", {"env": ["SHOP_KEY", "SIGNOFF_TOKEN", "COPY"]}, progress_callback=note)
        assert seen.structured_content["revision"] == server_speaks
        assert until(lambda: progress) == [(1, 2)]
        if server_on == "stdio":
            assert seen.structured_content["env"] == {"SHOP_KEY": "kept", "SIGNOFF_TOKEN": None, "COPY": None}

        page = agent.list_resources()
        assert agent.list_resources(cursor=page.next_cursor).resources[0].name == "hours"
        assert agent.read_resource(page.resources[0].uri).contents[0].text == "14 days"
        with pytest.raises(MCPError, match="No such resource"):
            agent.read_resource("shop://nothing")
        prompt = agent.get_prompt(agent.list_prompts().prompts[0].name, {"who": "lead"})
        assert prompt.messages[0].content.text == "Greet the lead."
        completed = agent.complete(types.PromptReference(name="greet"), {"name": "who", "value": "le"})
        assert completed.completion.values == ["lead"]

        proposal = agent.proposed(shared, "self_run", shared.args(order))
        assert shop.effects(order) == []
        shared.approve(proposal)
        assert agent.outcome(proposal.id).structured_content == {"refunded": 48_700}
        assert shop.effects(order) == [shared.args(order)]

        if client_speaks == NEW:
            changes = agent.client.listen(tools_list_changed=True)
            stack.enter_context(agent.portal.wrap_async_context_manager(changes))
        agent.call_tool("look", {"add": "own_words"})
        until(lambda: types.ToolListChangedNotification in heard)


def test_a_tools_defaults_are_proposed_so_spelling_them_out_makes_no_new_call(local, order, tmp_path):
    fields = {"order_id": {}, "amount_minor": {}, "currency": {"default": "RUB"}, "note": {"default": "a"}}
    schema = {"type": "object", "properties": fields | {"plan": {"default": None}}}
    shop, proxy = on_local(local, tmp_path, own_words=schema)
    short = {"order_id": order.id, "amount_minor": 7000}
    with proxy, connected(proxy.url) as agent:
        shown = agent.proposed(local, "own_words", short)
        assert agent.proposed(local, "own_words", short | {"currency": "RUB", "plan": None}).id == shown.id
        assert (shown.args["currency"], shown.args["note"]) == ("RUB", "a")
        bare = local.gate("lead").revise(shown.id, local.args(order, 7000), digest=shown.digest)
        local.approve(bare, "lead2")
        assert "it needs 'note'" in text_of(agent.outcome(shown.id))
    assert shop.effects(order) == []


@pytest.mark.parametrize(
    ("client_speaks", "server_speaks"), [("legacy", []), ("auto", ["--legacy"]), ("auto", [])]
)
def test_a_tools_request_for_input_reaches_the_client(shared, order, tmp_path, client_speaks, server_speaks):
    async def answer(_, params):
        return types.ElicitResult(action="accept", content={"asked": params.message})

    proxy = proxy_on_stdio(*Shop(tmp_path, *server_speaks).on_stdio, **access(shared))
    with connected(proxy, mode=client_speaks, elicitation_callback=answer) as agent:
        done = agent.ended("self_run", shared.args(order, 100, note="elicit"))
    assert (status_of(done), "Heard accept {'asked': 'Which card?'}" in text_of(done)) == ("succeeded", True)


ODD_SERVER = """
import json, sys
tools = [
    {"name": "untyped", "inputSchema": {"properties": {"a": {}}}},
    {"name": "bare"},
    {"name": "odd_output", "inputSchema": {"type": "object"}, "outputSchema": 5},
    {"name": "hopeless", "inputSchema": {"type": "string"}},
    {"inputSchema": {}},
]
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "odd", "version": "1"}},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": "Called."}]},
}
for request in (each for each in map(json.loads, sys.stdin) if "id" in each):
    known = request["method"] in results
    said = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "No"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **said}), flush=True)
"""


def test_one_odd_tool_does_not_stop_the_others(shared):
    proxy = proxy_on_stdio("--safe", "un*", "--", sys.executable, "-c", ODD_SERVER, **access(shared))
    with connected(proxy) as agent:
        assert [each.name for each in agent.list_tools().tools] == [
            "untyped",
            "bare",
            "odd_output",
            "signoff_wait",
        ]
        assert text_of(agent.call_tool("untyped", {})) == "Called."
