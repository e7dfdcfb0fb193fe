"""`signoff mcp` when its client, its server or the proxy itself goes away."""

import json
import subprocess
from contextlib import ExitStack, asynccontextmanager, closing
from http.client import HTTPConnection

import httpx
import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client
from support import until
from support.mcp_proxy import (
    QUICK,
    Shop,
    access,
    connected,
    id_of,
    on_local,
    proxy_on_port,
    proxy_on_stdio,
    status_of,
    text_of,
)
from support.stack import signoff_here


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


def test_the_card_says_when_no_proxy_is_left_to_run_the_call(local, order, tmp_path):
    def is_warned():
        env = {"SIGNOFF_URL": local.url, "SIGNOFF_TOKEN": local.local.token("lead")}
        return "No client is waiting" in signoff_here("show", proposal.id, cwd=tmp_path, **env).stdout

    _, proxy = on_local(local, tmp_path)
    with proxy, connected(proxy.url) as agent:
        proposal = local.revise(agent.proposed(local, "self_run", local.args(order)), amount_minor=9000)
        assert not is_warned()
    assert is_warned()
    with proxy:
        with connected(proxy.url) as agent:
            agent.pending("self_run", local.args(order))
        until(lambda: not is_warned())
        proxy.kill()
    local.advance("20s")
    assert is_warned()


def test_another_proxy_knows_which_outcomes_were_delivered(shared, order, tmp_path):
    shop = Shop(tmp_path)
    for _ in range(2):
        with connected(proxy_on_stdio(*shop.on_stdio, **access(shared))) as agent:
            agent.ended("self_run", shared.args(order, 100))
    assert len(shop.effects(order)) == 2


@pytest.mark.parametrize("revision", ["2025-06-18", "2026-07-28"])
def test_a_call_whose_connection_broke_runs_once(shared, order, tmp_path, revision):
    shop, args = Shop(tmp_path), shared.args(order, 100, note="slow")
    with proxy_on_port(tmp_path, "--answer-within", "1m", *shop.on_stdio, **access(shared)) as proxy:
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": revision}
        params = {"name": "self_run", "arguments": args}
        if revision < "2026":
            hello = {
                "protocolVersion": revision,
                "capabilities": {},
                "clientInfo": {"name": "t", "version": "1"},
            }
            opened = httpx.post(
                proxy.url, json=rpc("initialize", hello, id=0), headers=headers, trust_env=False
            )
            headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
            httpx.post(proxy.url, json=rpc("notifications/initialized", {}), headers=headers, trust_env=False)
        else:
            headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "self_run"}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        with closing(HTTPConnection("127.0.0.1", httpx.URL(proxy.url).port)) as broken:
            broken.request(
                "POST",
                "/mcp",
                json.dumps(rpc("tools/call", params, id=1)),
                headers | {"Content-Type": "application/json"},
            )
            until(lambda: shop.effects(order))
        with connected(proxy.url) as agent:
            agent.list_tools()  # by now the proxy has seen the connection close
            shop.release(order)
            shared.reaches(shared.gate("agent").list(limit=1).items[0], "succeeded")
            assert "earlier identical call" in text_of(agent.ended("self_run", args))
    assert len(shop.effects(order)) == 1


def rpc(method, params, **more):
    return {"jsonrpc": "2.0", "method": method, "params": params, **more}
