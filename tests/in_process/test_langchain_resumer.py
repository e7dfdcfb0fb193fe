"""The resumer: paused threads are carried on once."""

import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from support import project, until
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
from support.resuming import World, signed

from signoff import AsyncGate, Gate, SignoffError
from signoff.client import running
from signoff.integrations.langchain import Resumer, gated
from signoff.serving import free_port
from signoff.testing import LocalGate


@pytest.fixture(scope="module")
def cursors():
    return [None]


@pytest.fixture
def world(shared, cursors):
    cursors.append(end_of_feed(shared.gate("agent"), cursors[-1]))
    return World(shared, cursors[-1])


@pytest.mark.parametrize(("changes", "paid"), [({}, 48_700), ({"arguments": '{"amount_minor": 6000}'}, 6000)])
def test_a_question_wakes_the_thread_and_the_models_reply_carries_the_call_on(world, order, changes, paid):
    def reply_to_the_question(messages):
        if messages[-1].text.startswith("QUESTION"):
            args = {"id": proposal.id, "reply": "Yes", **changes}
            messages[0].content = json.dumps([[], [{"name": "signoff_reply", "id": "reply", "args": args}]])

    graph = world.agent(before=reply_to_the_question)
    proposal = world.pause(graph, order)
    with world.following(graph):
        world.server.gate("lead").comment(proposal.id, "Is there a receipt?", needs_reply=True)
        until(lambda: not world.server.get(proposal).needs_reply)
        world.server.approve(world.gate.wait(proposal.id, timeout=0))
        assert (world.ending()[:4], world.runs) == ("DONE", [paid])
    assert 'lead asks agent: "Is there a receipt?"' in told(world.outputs[-1][1])[0]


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

    world.server.approve(proposal := world.pause(world.agent(saver=on_disk(tmp_path / "threads.db")), order))
    delivery, racers = world.delivery(proposal, "approved"), [racer() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        statuses = sorted(pool.map(lambda one: one.webhook(*delivery, secret=SECRET), racers))
    assert statuses == [204, 503, 503, 503]
    assert [one.webhook(*delivery, secret=SECRET) for one in racers] == [204] * 4
    assert (world.runs, len(thoughts), len(world.outputs)) == ([48_700], 1, 1)


def test_it_follows_revisions_questions_and_effects_that_signoff_runs(world, provider):
    shared, order = world.server, provider.order()
    graph = world.agent(action="refund", ask_role="support_lead")
    ask = {"name": "ask_human", "id": "1", "args": {"question": order.id, "reason": "Unclear"}}
    with world.following(graph):
        (question,) = awaited(graph.invoke(script([ask], [call(order, 90_000)]), thread("t")))
        shared.gate("lead").answer(question, text="Go on")
        proposal = shared.get(*awaited(until(lambda: world.outputs)[0][1]))
        shared.approve(shared.revise(proposal, "lead", amount_minor=40_000), "lead2")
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
        world.server.reject(world.server.get(asked[0].proposal_id))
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
        pause.enter_context(world.server.paused(action="self_run"))
        world.server.approve(proposal)
        with following(world.resumer(graph), cursor=saved[-1], save_cursor=saved.append):
            until(lambda: len(world.outputs) >= 2)
        tries = len(world.outputs)
        with following(world.resumer(graph), cursor=saved[-1], save_cursor=saved.append):
            until(lambda: len(world.outputs) > tries)
            assert world.runs == []
            monkeypatch.undo()
            pause.close()
            assert world.ending().startswith("DONE:")
            (success,) = world.server.events(proposal, "succeeded")
            until(lambda: success not in world.gate.feed(cursor=saved[-1]).items)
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
        world.server.approve(world.pause(graph, bad, "bad", amount=7000))
        until(lambda: failures)
        world.server.approve(world.pause(graph, provider.order(), "good", amount=8000))
        assert world.ending("good").startswith("DONE:")
        mended.set()
        assert world.ending("bad").startswith("DONE:")
    assert world.runs == [7000, 8000]


def test_an_outage_leaves_the_thread_paused_and_the_resumer_running(world, order, caplog):
    gate = Gate(f"http://127.0.0.1:{free_port()}", token=world.server.tokens["agent"])
    world.server.approve(proposal := world.pause(world.agent(), order))
    graph, delivery = world.agent(gate=gate), world.delivery(proposal, "approved")
    with following(world.resumer(graph, gate), cursor=world.cursor):
        assert world.resumer(graph).webhook(*delivery, secret=SECRET) == 503  # it went down in mid-resume
        assert (awaited(world.outputs[0][1]), world.runs) == ([proposal.id], [])
        until(lambda: "feed can't be read" in caplog.text)
        gate._transport._blocking.base_url = world.server.url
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
    world.server.approve(world.server.get(*awaited(graph.invoke(script(turn), thread("t")))))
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
    world.server.approve(proposal := world.pause(graph, order))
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
            AsyncGate(world.server.url, token=world.server.tokens["agent"]) as gate,
        ):
            graph, outputs = world.agent(whoami, gate=gate, saver=saver, safe=["whoami"]), asyncio.Queue()
            turns = script([call(order)], [{"name": "whoami", "id": "w", "args": {}}])
            proposal = world.server.approve(
                world.server.get(*awaited(await graph.ainvoke(turns, thread("t"))))
            )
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
    world.server.approve(proposal := world.pause(graph, order))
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
    assert world.resumer(graph, world.server.gate("other_agent")).webhook(body, headers, secret=SECRET) == 204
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
        world.resumer(world.agent(), Gate(world.server.url, token="revoked")).run()
