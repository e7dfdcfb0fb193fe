"""The resumer: paused threads are carried on from other processes, once."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from standardwebhooks import Webhook
from support import langchain_agent, project, until
from support.langchain_agent import (
    agent,
    awaited,
    call,
    end_of_feed,
    following,
    on_disk,
    refund_tool,
    script,
    thread,
    told,
)
from support.provider import SECRET
from support.stack import Process, Stack, environment, signoff

from signoff import AsyncGate, Gate, SignoffError
from signoff.client import running
from signoff.integrations.langchain import Resumer, gated
from signoff.testing import LocalGate
from signoff.worker.serving import free_port

ROOT = Path(__file__).parents[2]


class World:
    """One app, with its effects and the outputs of its resumed runs."""

    def __init__(self, dev, cursor):
        self.dev, self.gate, self.cursor, self.app = dev, dev.gate("agent"), cursor, uuid.uuid4().hex
        self.runs, self.outputs, self.saver = [], [], InMemorySaver()

    def agent(self, *tools, gate=None, **options):
        options = {"saver": self.saver, "app": self.app} | options
        return agent(gate or self.gate, refund_tool(self.runs.append), *tools, **options)

    def resumer(self, graph, gate=None, **options):
        options = {"app": self.app, "on_result": lambda *given: self.outputs.append(given)} | options
        return Resumer(gate or self.gate, graph, **options)

    def following(self, graph, **options):
        return following(self.resumer(graph, **options), cursor=self.cursor)

    def pause(self, graph, order, name="t", **more):
        return self.dev.get(*awaited(graph.invoke(script([call(order, **more)]), thread(name))))

    def ending(self, name="t"):
        def ended():
            return [out for at, out in self.outputs if at == name and "__interrupt__" not in out]

        return until(ended, what=f"the end of thread {name}")[0]["messages"][-1].text

    def delivery(self, proposal, type):
        (event,) = self.dev.events(proposal, type)
        return signed(json.dumps({"data": event.model_dump(mode="json")}))


def signed(body, secret=SECRET, at=None):
    at = at or datetime.now(UTC)
    headers = {"Webhook-Id": "e_1", "Webhook-Timestamp": str(int(at.timestamp()))}
    return body.encode(), headers | {"Webhook-Signature": Webhook(secret).sign("e_1", at, body)}


@pytest.fixture(scope="module")
def cursors():
    return [None]


@pytest.fixture
def world(dev, cursors):
    cursors.append(end_of_feed(dev.gate("agent"), cursors[-1]))
    return World(dev, cursors[-1])


@contextmanager
def python(*words, cwd, url, token):
    env = environment(SIGNOFF_URL=url, SIGNOFF_TOKEN=token)
    command = [sys.executable, *words]
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def process(world, folder, mode, given):
    words = ("-P", langchain_agent.__file__, mode, world.app, given)
    return python(*words, cwd=folder, url=world.dev.url, token=world.dev.tokens["agent"])


def test_a_run_that_is_killed_while_it_waits_finishes_in_a_new_process_with_one_effect(
    world, provider, tmp_path
):
    calls = [call(provider.order(), 7000, id="a"), call(provider.order(), 8000, id="b")]
    with process(world, tmp_path, "start", json.dumps(script(calls))) as first:
        waiting = map(world.dev.get, first.stdout.readline().split())
    assert first.returncode == -signal.SIGKILL
    paid, refused = sorted(waiting, key=lambda proposal: proposal.args["amount_minor"])
    world.dev.approve(paid)
    world.dev.reject(refused, comment="Уже возвращено 🙅")
    with process(world, tmp_path, "resume", world.cursor) as second:
        said = json.loads(second.stdout.readline())
    assert said.startswith('REJECTED: Rejected by lead and nothing ran: "Уже возвращено 🙅"')
    assert ((tmp_path / "effects").read_text(), world.dev.get(paid).status) == ("7000\n", "succeeded")


def test_a_resumer_that_is_killed_after_the_effect_is_taken_over(world, order, tmp_path):
    graph = world.agent(saver=on_disk(tmp_path / "threads.db"))
    world.dev.approve(proposal := world.pause(graph, order))
    with process(world, tmp_path, "hang", world.cursor) as first:
        assert first.stdout.readline() == "thinking\n"
        assert world.resumer(graph).webhook(*world.delivery(proposal, "approved"), secret=SECRET) == 503
    with world.following(graph, takeover_after=0.5):
        assert world.ending().startswith("DONE:")
    assert ((tmp_path / "effects").read_text(), world.runs) == ("48700\n", [])


def test_of_resumers_that_race_one_carries_the_thread_on(world, order, tmp_path):
    thoughts, all_there = [], threading.Barrier(4, timeout=30)

    def racer():
        saver = on_disk(tmp_path / "threads.db")
        write, is_first = saver.put_writes, iter([True])

        def put_writes(*args):
            if next(is_first, False):  # each has seen the thread free, and is about to take its turn
                all_there.wait()
            write(*args)

        saver.put_writes = put_writes
        return world.resumer(world.agent(saver=saver, before=thoughts.append))

    world.dev.approve(proposal := world.pause(world.agent(saver=on_disk(tmp_path / "threads.db")), order))
    delivery, racers = world.delivery(proposal, "approved"), [racer() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        statuses = sorted(pool.map(lambda one: one.webhook(*delivery, secret=SECRET), racers))
    assert statuses == [204, 503, 503, 503]
    assert [one.webhook(*delivery, secret=SECRET) for one in racers] == [204] * 4
    assert (world.runs, len(thoughts), len(world.outputs)) == ([48_700], 1, 1)


def test_it_follows_revisions_questions_and_effects_that_signoff_runs(world, provider):
    dev, order = world.dev, provider.order()
    graph = world.agent(action="refund", ask_role="support_lead")
    ask = {"name": "ask_human", "id": "1", "args": {"question": order.id, "reason": "Unclear"}}
    with world.following(graph):
        (question,) = awaited(graph.invoke(script([ask], [call(order, 90_000)]), thread("t")))
        dev.gate("lead").answer(question, text="Go on")
        proposal = dev.get(*awaited(until(lambda: world.outputs)[0][1]))
        dev.approve(dev.revise(proposal, "lead", amount_minor=40_000), "lead2")
        assert re.match(r'DONE:.*changed the arguments.*"amount_minor": 40000', world.ending())
    assert (order.paid, world.runs, len(world.outputs)) == ([40_000], [], 2)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_outcome_that_comes_before_the_pause_is_saved_is_not_lost(world, order, durability):
    release, looks = threading.Event(), []

    @tool
    def slow() -> str:
        """Keeps the run from ending."""
        world.runs.append("slow")
        return str(release.wait(60))

    graph, watched = (world.agent(slow, safe=["slow"]) for _ in range(2))
    read = watched.get_state
    watched.get_state = lambda *args, **named: (read(*args, **named), looks.append(1))[0]
    turn = [call(order), {"name": "slow", "id": "s", "args": {}}]
    with world.following(watched), ThreadPoolExecutor(1) as pool:
        run = pool.submit(graph.invoke, script(turn), thread("t"), durability=durability)
        asked = until(lambda: [e for e in world.gate.feed(cursor=world.cursor).items if e.type == "asked"])
        until(lambda: durability == "exit" or graph.get_state(thread("t")).interrupts)
        world.dev.reject(world.dev.get(asked[0].proposal_id))
        until(lambda: len(looks) >= 2)
        release.set()
        output = run.result()
        if "__interrupt__" in output:  # with "exit", nothing shows whether the rejection beat the call itself
            world.ending()
    assert told(graph.get_state(thread("t")).values)[0].startswith("REJECTED:")
    assert world.runs == ["slow"]


def test_a_held_proposal_is_tried_again_and_the_cursor_waits_for_it(world, order, monkeypatch):
    monkeypatch.setattr(running, "_MACHINE_SECONDS", 0.2)
    graph, saved = world.agent(), [world.cursor]
    proposal = world.pause(graph, order)
    with ExitStack() as pause:
        pause.enter_context(world.dev.paused(action="self_run"))
        world.dev.approve(proposal)
        with following(world.resumer(graph), cursor=saved[-1], save_cursor=saved.append):
            until(lambda: len(world.outputs) >= 2)
        tries = len(world.outputs)
        with following(world.resumer(graph), cursor=saved[-1], save_cursor=saved.append):
            until(lambda: len(world.outputs) > tries)
            assert world.runs == []
            monkeypatch.undo()
            pause.close()
            assert world.ending().startswith("DONE:")
            (success,) = world.dev.events(proposal, "succeeded")
            until(lambda: int(saved[-1]) >= int(success.id.removeprefix("e_")))
    assert world.runs == [48_700]


@pytest.mark.parametrize("cursor", [None, "999999999"])
def test_with_no_cursor_or_a_refused_one_it_catches_up_and_repeats_nothing(provider, tmp_path, cursor):
    project.write(tmp_path, project.config(provider.url) | {"actions_from": []}, project.RULES)
    runs, ended = [], {}
    with LocalGate(tmp_path / "signoff.yaml") as local:
        gate = local.client("agent")
        graph = agent(gate, refund_tool(runs.append))
        old, new, _ = (
            awaited(graph.invoke(script([call(provider.order(), 7000 + n)]), thread(name)))[0]
            for n, name in enumerate(["finished", "approved", "forgotten"])
        )
        local.approve(old, by="lead")
        graph.invoke(None, thread("finished"))
        local.approve(new, by="lead")
        resumer = Resumer(gate, graph, on_result=lambda name, out: ended.update({name: told(out)[0][:7]}))
        with following(resumer, cursor=cursor):
            until(lambda: ended)
            local.advance("30d")
            until(lambda: len(ended) > 1)
    assert (ended["forgotten"], sorted(ended), runs) == ("EXPIRED", ["approved", "forgotten"], [7000, 7001])


def test_an_approved_call_runs_though_the_saved_pause_is_anothers(local, provider):
    world, both = World(local, None), threading.Barrier(2, timeout=30)

    @task
    def pay(order_id):
        both.wait()  # LangGraph would cancel a task that had not started
        options = {"key": order_id, "reason": "Broken", "run": world.runs.append, "app": world.app}
        return gated(world.gate, "self_run", local.args(orders[order_id]), **options).succeeded

    @entrypoint(checkpointer=world.saver)
    def graph(ids):
        return [it.result() for it in list(map(pay, ids))]

    orders = {it.id: it for it in (provider.order(), provider.order())}
    (named,) = awaited(graph.invoke(list(orders), thread("t")))
    (other,) = (it for it in local.local.pending(at_least=2) if it.id != named)
    local.approve(other)
    assert world.resumer(graph).webhook(*world.delivery(other, "approved"), secret=SECRET) == 204
    assert [permit.proposal_id for permit in world.runs] == [other.id]
    assert local.get(other).status == "succeeded"


def test_a_failing_thread_stops_no_other_and_is_tried_again(world, provider):
    bad, failures, mended = provider.order(), [], threading.Event()

    def before(messages):
        if bad.id in messages[0].text and len(messages) > 1 and not mended.is_set():
            failures.append(1)
            raise ConnectionError("the model is down")

    graph = world.agent(before=before)
    with following(world.resumer(graph), cursor=world.cursor, concurrency=1):
        world.dev.approve(world.pause(graph, bad, "bad", amount=7000))
        until(lambda: failures)
        world.dev.approve(world.pause(graph, provider.order(), "good", amount=8000))
        assert world.ending("good").startswith("DONE:")
        mended.set()
        assert world.ending("bad").startswith("DONE:")
    assert world.runs == [7000, 8000]


def test_an_outage_leaves_the_thread_paused_and_the_resumer_running(world, order, caplog):
    gate = Gate(f"http://127.0.0.1:{free_port()}", token=world.dev.tokens["agent"])
    world.dev.approve(proposal := world.pause(world.agent(), order))
    graph, delivery = world.agent(gate=gate), world.delivery(proposal, "approved")
    with following(world.resumer(graph, gate), cursor=world.cursor):
        assert world.resumer(graph).webhook(*delivery, secret=SECRET) == 503  # it went down in mid-resume
        assert (awaited(world.outputs[0][1]), world.runs) == ([proposal.id], [])
        until(lambda: "feed can't be read" in caplog.text)
        gate._transport._blocking.base_url = world.dev.url
        assert world.ending().startswith("DONE:")
    assert world.runs == [48_700]


@pytest.mark.parametrize("nesting", ["node", "tool"])
def test_it_resumes_a_subgraph(world, order, nesting):
    inner = world.agent(saver=False)

    @tool
    def delegate() -> str:
        """Hands the work to another agent."""
        return inner.invoke(script([call(order)]))["messages"][-1].text

    if nesting == "node":
        builder = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
        graph, turn = builder.compile(checkpointer=world.saver), [call(order)]
    else:
        graph, turn = world.agent(delegate, safe=["delegate"]), [{"name": "delegate", "id": "d", "args": {}}]
    world.dev.approve(world.dev.get(*awaited(graph.invoke(script(turn), thread("t")))))
    with world.following(graph):
        assert world.ending().startswith("DONE:")
    assert world.runs == [48_700]


@pytest.mark.parametrize("is_nested", [False, True])
def test_it_does_not_pass_the_developers_own_breakpoint(world, order, is_nested):
    def paying(state):
        return world.agent(saver=False).invoke(state)

    builder = StateGraph(MessagesState).add_sequence(
        [paying, ("after", lambda _: world.runs.append("after"))]
    )
    graph = builder.add_edge(START, "paying").compile(
        checkpointer=None if is_nested else world.saver, interrupt_before=["after"]
    )
    if is_nested:
        outer = StateGraph(MessagesState).add_node("inner", graph).add_edge(START, "inner")
        graph = outer.compile(checkpointer=world.saver)
    world.dev.approve(proposal := world.pause(graph, order))
    resumer = world.resumer(graph, takeover_after=0.001)
    assert [resumer.webhook(*world.delivery(proposal, "approved"), secret=SECRET) for _ in range(2)] == [
        204
    ] * 2
    assert (world.runs, len(world.outputs)) == ([48_700], 1)


def test_an_async_resumer_gives_the_run_its_config_and_context(world, order, tmp_path):
    @tool
    async def whoami(runtime: ToolRuntime[str]) -> str:
        """Reads what LangGraph doesn't save."""
        return f"{runtime.context} {runtime.config['configurable']['shop']}"

    async def story():
        async with (
            AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver,
            AsyncGate(world.dev.url, token=world.dev.tokens["agent"]) as gate,
        ):
            graph, outputs = world.agent(whoami, gate=gate, saver=saver, safe=["whoami"]), asyncio.Queue()
            turns = script([call(order)], [{"name": "whoami", "id": "w", "args": {}}])
            proposal = world.dev.approve(world.dev.get(*awaited(await graph.ainvoke(turns, thread("t")))))
            resumer = world.resumer(
                graph,
                gate,
                config=lambda name: {"configurable": {"shop": "north"}},
                context=lambda name: f"context of {name}",
                on_result=lambda name, output: outputs.put(output),
            )
            follower = asyncio.create_task(resumer.arun(cursor=world.cursor))
            output = await asyncio.wait_for(outputs.get(), 60)
            follower.cancel()
            await asyncio.wait([follower])
            return output, await resumer.awebhook(*world.delivery(proposal, "approved"), secret=SECRET)

    output, status = asyncio.run(story())
    assert (told(output)[1], status, world.runs) == ("context of t north", 204, [48_700])


def test_only_a_signed_delivery_of_this_app_resumes_anything(world, order):
    graph = world.agent()
    world.dev.approve(proposal := world.pause(graph, order))
    resumer, (body, headers) = world.resumer(graph), world.delivery(proposal, "approved")
    refused = [
        (body, {}),
        (body + b" ", headers),
        signed(body.decode(), secret="whsec_" + "A" * 32),
        signed(body.decode(), at=datetime(2020, 1, 1, tzinfo=UTC)),
        signed("[]"),
    ]
    assert [resumer.webhook(*one, secret=SECRET) for one in refused] == [401, 401, 401, 401, 400]
    assert world.resumer(graph, app="another").webhook(body, headers, secret=SECRET) == 204
    assert world.resumer(graph, world.dev.gate("other_agent")).webhook(body, headers, secret=SECRET) == 204
    assert world.outputs == []
    with pytest.raises(ValueError, match="whsec_"):
        resumer.webhook(body, headers, secret="")
    assert (resumer.webhook(body, headers, secret=SECRET), world.runs) == (204, [48_700])


def test_a_resumer_that_cant_work_says_why(world):
    with pytest.raises(ValueError, match="checkpointer"):
        world.resumer(world.agent(saver=False))
    with pytest.raises(TypeError, match="`config` must be a function"):
        world.resumer(world.agent(), config={})
    with pytest.raises(SignoffError, match="unauthenticated"):
        world.resumer(world.agent(), Gate(world.dev.url, token="revoked")).run()


def test_signoffs_own_webhook_resumes_a_thread(provider, order, tmp_path):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(resumer.webhook(body, self.headers, secret=SECRET))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        hook = {"url": f"http://127.0.0.1:{server.server_port}", "secret": SECRET, "reads_as": "agent"}
        world = World(stack := Stack(tmp_path, provider, webhooks={"app": hook}), None)
        resumer = world.resumer(graph := world.agent())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with stack.dev:
            stack.approve(world.pause(graph, order))
            assert (world.ending()[:5], world.runs) == ("DONE:", [48_700])
        server.shutdown()
    stack.check_clean_ending(stack.dev)


def test_the_example_runs_as_its_readme_says(tmp_path):
    for name in ("agent.py", "signoff.yaml", "policy.yaml"):
        shutil.copy(ROOT / "examples" / "langgraph_agent" / name, tmp_path)
    with Process(tmp_path, "dev", "--port", 0) as dev:
        url, token = (
            re.search(r"is ready at (\S+)", dev.output)[1],
            signoff("token", "create", "agent", cwd=tmp_path),
        )
        with python("agent.py", "start", "A-1", cwd=tmp_path, url=url, token=token.stdout) as start:
            proposal = re.match(r"A-1: PENDING:.*(p_\w+)", start.stdout.read())[1]
            assert start.wait() == 0
        with python("agent.py", "resume", cwd=tmp_path, url=url, token=token.stdout) as resume:
            assert signoff("approve", proposal, "--as", "lead", cwd=tmp_path, input="y\n").returncode == 0
            assert resume.stdout.readline().startswith("A-1: DONE:")
    assert (tmp_path / "refunds.log").read_text() == "A-1 48700\n"
