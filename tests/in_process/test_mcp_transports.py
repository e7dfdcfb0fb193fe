"""`signoff mcp` on each transport and protocol revision, and when one of the processes goes away."""

import json
import subprocess
from contextlib import ExitStack, asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import MCPError, types
from mcp.client.streamable_http import streamable_http_client
from support import until
from support.mcp_proxy import (
    Shop,
    access,
    connected,
    id_of,
    proxy_on_port,
    proxy_on_stdio,
    status_of,
    text_of,
)

QUICK = ("--answer-within", "400ms")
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


def test_a_client_with_a_5_s_timeout_leaves_and_approval_comes_later(shared, order, tmp_path):
    shop, args = Shop(tmp_path), shared.args(order, note="slow")
    with proxy_on_port(tmp_path, "--on-behalf-of", "outsider", *shop.on_stdio, **access(shared)) as proxy:
        with connected(proxy.url, read_timeout_seconds=5) as agent:
            proposal = agent.proposed(shared, "self_run", args)
        assert proposal.on_behalf_of == "outsider"
        with connected(proxy.url, read_timeout_seconds=5) as agent:
            retry = agent.portal.start_task_soon(agent.client.call_tool, "self_run", args)
            shared.approve(proposal)
            until(lambda: shop.effects(order))
            retry.cancel()  # while the server is at work
        shop.release(order)
        shared.reaches(proposal, "succeeded")
        with connected(proxy.url, read_timeout_seconds=5) as agent:
            retry = agent.ended("self_run", args)
    assert id_of(retry) == proposal.id and "earlier identical call" in text_of(retry)
    assert text_of(retry).startswith("DONE") and len(shop.effects(order)) == 1


def test_a_restarted_proxy_takes_calls_up_again_and_a_stopped_one_finishes_its_claim(
    shared, provider, tmp_path
):
    shop, orders = Shop(tmp_path), [provider.order() for _ in range(4)]
    calls = [*map(shared.args, orders[:3]), shared.args(orders[3], 100, note="slow")]
    proxy = proxy_on_port(tmp_path, *QUICK, *shop.on_stdio, **access(shared))
    with proxy, connected(proxy.url) as agent:
        waited, retried, rejected = (agent.proposed(shared, "self_run", args) for args in calls[:3])
        proxy.kill()
    shared.approve(waited)
    shared.approve(retried)
    shared.reject(rejected, comment="Нет: уже возвращено")
    with proxy, connected(proxy.url) as agent:
        assert status_of(agent.outcome(waited.id)) == "succeeded"
        assert status_of(agent.ended("self_run", calls[1])) == "succeeded"
        assert "Нет: уже возвращено" in text_of(agent.outcome(rejected.id))

        slow = id_of(agent.pending("self_run", calls[3]))
        until(lambda: shop.effects(orders[3]))
        proxy.popen.terminate()
        until(lambda: "Finishing 1 claimed" in proxy.output)
        shop.release(orders[3])
        assert proxy.popen.wait(30) == 0
    assert shared.get(slow).status == "succeeded"
    assert [shop.effects(order) for order in orders] == [[calls[0]], [calls[1]], [], [calls[3]]]


def on_local(local, folder, **tools):
    (folder / "tools.json").write_text(json.dumps(tools))
    shop = Shop(folder, "--tools", str(folder / "tools.json"))
    env = {"SIGNOFF_URL": local.local.url, "SIGNOFF_TOKEN": local.local.token("agent")}
    return shop, proxy_on_port(folder, *QUICK, *shop.on_stdio, **env)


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


def test_a_hung_tool_holds_up_a_stop_only_until_its_report_is_due_or_a_second_signal(
    local, provider, tmp_path
):
    shop, proxy = on_local(local, tmp_path, self_run_briefly={"type": "object"})

    def hang(tool, order):
        id = id_of(agent.pending(tool, local.args(order, 100, note="slow")))
        until(lambda: shop.effects(order))
        return id

    with proxy:
        with connected(proxy.url) as agent:
            brief, long = hang("self_run_briefly", provider.order()), hang("self_run", provider.order())
        proxy.popen.terminate()
        until(lambda: local.get(brief).status == "unknown")
        assert (local.get(long).status, proxy.popen.poll()) == ("executing", None)
        proxy.popen.terminate()
        assert proxy.popen.wait(30) == 0
    assert local.get(long).status == "unknown" and "the proxy stopped" in local.get(long).explanation


@pytest.mark.parametrize("ending", ["closes its pipes", "sends a signal"])
def test_a_stdio_client_that_goes_decides_nothing(shared, order, tmp_path, ending):
    """By hand, in the oldest revision: the official client would end the process for us."""
    shop = Shop(tmp_path)
    started = proxy_on_stdio(*QUICK, *shop.on_stdio, **access(shared))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def ask(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            file=proxy.stdin,
            flush=True,
        )
        return json.loads(proxy.stdout.readline())["result"]

    def proposal_id():
        id = ask("tools/call", name="self_run", arguments=shared.args(order))["_meta"]["signoff/id"]
        return not id.startswith("call_") and id

    with subprocess.Popen([started.command, *started.args], env=started.env, **pipes) as proxy:
        try:
            hello = {"capabilities": {}, "clientInfo": {"name": "agent", "version": "1"}}
            assert ask("initialize", protocolVersion="2024-11-05", **hello)["protocolVersion"] == "2024-11-05"
            proposal = shared.reaches(until(proposal_id), "pending")
            if ending == "sends a signal":
                proxy.terminate()
            else:
                proxy.stdin.close()
                proxy.stdout.close()
                shared.approve(proposal)
            assert proxy.wait(30) == 0
        finally:
            proxy.kill()
    expected = ("pending", 0) if ending == "sends a signal" else ("succeeded", 1)
    assert (shared.get(proposal).status, len(shop.effects(order))) == expected


def test_an_approval_is_not_spent_while_the_server_is_down_and_the_port_is_guarded(shared, order, tmp_path):
    shop, secret = Shop(tmp_path, "--legacy"), "a-secret-of-some-length"
    proxy = proxy_on_port(tmp_path, *QUICK, *shop.on_port, **access(shared), SIGNOFF_MCP_SECRET=secret)
    right = {"Authorization": f"Bearer {secret}"}
    with ExitStack() as stack:
        with shop.listening():
            stack.enter_context(proxy)
        for headers, status in [
            ({}, 401),
            ({"Authorization": f"Bearer {secret}x"}, 401),
            (right | {"Host": "rebound.example"}, 421),
            (right | {"Origin": "http://rebound.example"}, 403),
        ]:
            assert httpx.post(proxy.url, json={}, headers=headers, trust_env=False).status_code == status
        agent = stack.enter_context(connected(with_headers(proxy.url, right)))
        proposal = agent.proposed(shared, "self_run", shared.args(order))
        shared.approve(proposal)
        until(lambda: "waits for the MCP server" in proxy.output)
        assert shared.get(proposal).status == "approved"
        with shop.listening():
            assert status_of(agent.outcome(proposal.id)) == "succeeded"
    assert len(shop.effects(order)) == 1


@asynccontextmanager
async def with_headers(url, headers):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30) as http,
        streamable_http_client(url, http_client=http) as streams,
    ):
        yield streams
