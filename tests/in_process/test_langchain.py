"""LangChain's middleware and the node helper, with the real framework on the real shared."""

import asyncio
import operator
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ToolRetryMiddleware, before_model, wrap_tool_call
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator
from support.langchain_agent import agent, awaited, call, model, refund_tool, script, thread, told
from support.pausing import converting

from signoff import AsyncGate, Gate, SignoffError
from signoff.integrations.langchain import SignoffMiddleware, agated, gated, route_calls
from signoff.serving import free_port


@pytest.fixture
def gate(shared):
    return shared.gate("agent")


@pytest.fixture
def runs():
    return []


@pytest.fixture
def refund(runs):
    return refund_tool(runs.append)


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    if request.param == "invoke":
        return lambda graph, *args: graph.invoke(*args)
    return lambda graph, *args: asyncio.run(graph.ainvoke(*args))


def down():
    return Gate(f"http://127.0.0.1:{free_port()}", token="any")


def by_hand(gate, *tools, route=route_calls, safe=()):
    middleware = SignoffMiddleware(gate, actions={"refund": "self_run"}, safe=safe)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model().invoke(state["messages"])]})
    builder.add_node("tools", middleware.tool_node(tools))
    builder.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")
    return builder.compile(checkpointer=InMemorySaver())


@pytest.mark.parametrize("build", [agent, by_hand])
def test_of_three_parallel_calls_only_the_approved_one_runs_and_resuming_repeats_nothing(
    shared, gate, provider, refund, runs, invoke, build
):
    @tool
    def look() -> str:
        """Safe."""
        runs.append("look")
        return "seen"

    graph, here = build(gate, refund, look, safe=["look"]), thread()
    calls = [call(provider.order(), 7000 + n, id=f"call_{n}") for n in range(3)]
    paused = invoke(graph, script([*calls, {"name": "look", "id": "l", "args": {}}]), here)
    first, second, third = sorted(map(shared.get, awaited(paused)), key=lambda one: one.args["amount_minor"])
    assert [(one.status, one.reason) for one in (first, second, third)] == [("pending", "Arrived broken")] * 3
    shared.approve(first)
    shared.reject(second, comment="Нет чека")
    for _ in range(2):
        assert awaited(invoke(graph, None, here)) == [third.id]
    shared.withdraw(third)
    answers = told(invoke(graph, None, here))
    assert [text.split(":")[0] for text in answers] == ["DONE", "REJECTED", "WITHDRAWN", "seen"]
    assert ("Нет чека" in answers[1], runs) == (True, ["look", 7000])


def test_a_resume_value_approves_nothing(shared, gate, order, refund, runs):
    graph, here = agent(gate, refund), thread()
    (pause,) = graph.invoke(script([call(order)]), here)["__interrupt__"]
    assert pause.value["text"].startswith("PENDING:")
    for value in (True, {"decisions": [{"type": "approve"}]}, {pause.id: {"type": "approve"}}):
        assert awaited(graph.invoke(Command(resume=value), here)) == [pause.value["proposal_id"]]
    assert runs == []


def test_two_concurrent_resumes_have_one_effect(shared, gate, order, refund, runs):
    both = threading.Barrier(2, timeout=30)

    class Together(SignoffMiddleware):
        def wrap_tool_call(self, request, handler):
            both.wait()
            return super().wrap_tool_call(request, handler)

    graph, here = agent(gate, refund), thread()
    shared.approve(shared.get(*awaited(graph.invoke(script([call(order)]), here))))
    together = Together(gate, actions={"refund": "self_run"})
    racing = create_agent(model(), [refund], middleware=[together], checkpointer=graph.checkpointer)
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda _: racing.invoke(None, here), range(2)))
    assert runs == [48_700]
    assert told(outputs[0]) == told(outputs[1]) and told(outputs[0])[0].startswith("DONE:")


def test_a_reused_call_id_makes_a_proposal_for_each_write(gate, order, refund, runs):
    output = agent(gate, refund).invoke(script(*([call(order, n)] for n in (100, 200, 100))), thread())
    assert (runs, len(set(told(output)))) == ([100, 200, 100], 3)


def test_in_a_trimmed_list_a_later_identical_call_is_no_repeat(gate, order, refund, runs):
    @before_model
    def trim(state, runtime):
        if state["messages"][-1].type == "human":
            return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-1]]}
        return None

    graph, here = agent(gate, refund, outer=[trim]), thread()
    lengths = [len(graph.invoke(script([call(order, 100)]), here)["messages"]) for _ in range(2)]
    assert (lengths, runs) == ([4, 4], [100, 100])


def test_a_replay_from_an_earlier_checkpoint_runs_nothing_again(gate, order, refund, runs):
    graph, here = agent(gate, refund), thread()
    first = graph.invoke(script([call(order, 100)]), here)
    before = next(state for state in graph.get_state_history(here) if state.next == ("tools",))
    assert (told(graph.invoke(None, before.config)), runs) == (told(first), [100])


def test_an_approval_is_not_spent_on_other_arguments(shared, gate, order, refund, runs):
    graph, here = agent(gate, refund), thread()
    paused = graph.invoke(script([call(order, 7000)]), here)
    approved = shared.approve(shared.get(*awaited(paused)))
    other = AIMessage("Other words", id=paused["messages"][-1].id, tool_calls=[call(order, 90_000)])
    graph.update_state(here, {"messages": [other]}, as_node="model")
    assert shared.get(*awaited(graph.invoke(None, here))).args["amount_minor"] == 90_000
    assert (runs, shared.get(approved).status) == ([], "approved")


def test_the_model_is_told_of_a_change_and_its_repeat_pays_nothing_more(shared, gate, order, refund, runs):
    graph, here = agent(gate, refund), thread()
    paused = graph.invoke(script([call(order, 90_000)], [call(order, 90_000)]), here)
    shared.approve(shared.revise(shared.get(*awaited(paused)), "lead", amount_minor=40_000), "lead2")
    done, again = told(graph.invoke(None, here))
    assert done.startswith("DONE:") and "A person (lead) changed the arguments" in done
    assert again.startswith("DENIED:") and '"amount_minor": 40000' in again
    assert runs == [40_000]


def test_rejected_content_sent_ten_more_times_makes_no_new_card(shared, gate, order, refund, runs):
    graph, here = agent(gate, refund), thread()
    paused = graph.invoke(script(*[[call(order)]] * 11), here)
    rejected = shared.reject(shared.get(*awaited(paused)), comment="Нет чека")
    _, *repeats = told(graph.invoke(None, here))
    assert [text[:7] for text in repeats if rejected.id in text and "Нет чека" in text] == ["DENIED:"] * 10
    assert runs == []


def test_when_signoff_is_down_a_new_call_fails_and_a_paused_one_stays_paused(
    shared, gate, order, refund, runs, invoke
):
    graph, here = agent(gate, refund), thread()
    approved = shared.approve(shared.get(*awaited(graph.invoke(script([call(order)]), here))))
    cut_off = agent(down(), refund, saver=graph.checkpointer)
    with ThreadPoolExecutor(1) as pool:
        new = pool.submit(invoke, cut_off, script([call(order, 100)]), thread())
        assert awaited(invoke(cut_off, None, here)) == [approved.id]
    assert (told(new.result())[0][:6], runs) == ("ERROR:", [])
    assert (told(graph.invoke(None, here))[0][:5], runs) == ("DONE:", [48_700])


def test_where_signoff_runs_the_action_the_tool_does_not(shared, order, refund, runs, invoke):
    graph = agent(AsyncGate(shared.url, token=shared.tokens["agent"]), refund, action="refund")
    (answer,) = told(invoke(graph, script([call(order, 100)]), thread()))
    assert (answer[:5], runs, order.paid) == ("DONE:", [], [100])


def test_a_model_cant_propose_an_action_that_it_has_no_tool_for(gate, order, refund):
    (answer,) = told(agent(gate, refund).invoke(script([call(order, 100, name="credit")]), thread()))
    assert (answer.startswith("ERROR: There is no tool named 'credit'"), order.paid) == (True, [])


def _raise(error):
    raise error


@pytest.mark.parametrize(
    ("action", "body", "start", "words"),
    [
        ("own_words", lambda: "Error: no such order", "FAILED:", "no such order"),
        ("own_flag", lambda: {"isError": True}, "FAILED:", "isError"),
        ("own_words", lambda: _raise(ToolException("Error: declined")), "FAILED:", "declined"),
        ("self_run", lambda: ToolMessage("odd", tool_call_id="call_1", status="error"), "UNKNOWN:", "odd"),
        ("self_run", lambda: _raise(OSError("reset")), "UNKNOWN:", "reset"),
        ("self_run", lambda: interrupt("sure?"), "UNKNOWN:", "can't call interrupt()"),
    ],
)
def test_a_tools_failure_is_never_a_success(gate, order, action, body, start, words):
    @tool
    def refund(order_id: str, amount_minor: int, currency: str):
        """Fails."""
        return body()

    refund.handle_tool_error = True
    message = agent(gate, refund, action=action).invoke(script([call(order, 100)]), thread())["messages"][2]
    assert (message.text.startswith(start), words in message.text) == (True, True), message.text
    assert message.status == "error"


@pytest.mark.parametrize(
    ("more", "words"), [({"note": "dry run"}, "no parameter 'note'"), ({"currency": "RUB"}, "currency")]
)
def test_approved_arguments_that_the_tool_cant_take_fail_without_running_it(gate, order, runs, more, words):
    @tool
    def refund(order_id: str, amount_minor: int, currency: int):
        """Wants another type."""
        runs.append(amount_minor)

    (answer,) = told(agent(gate, refund).invoke(script([call(order, 100, **more)]), thread()))
    assert (answer[:7], words in answer, runs) == ("FAILED:", True, [])


def test_the_approver_sees_what_validation_makes_of_the_arguments(local, order, runs, invoke):
    graph, here = agent(local.gate("agent"), tool(converting(runs))), thread()
    sent = call(order) | {"args": {"order_id": order.id, "amount_minor": 70, "note": None}}
    shown = local.approve(local.get(*awaited(invoke(graph, script([sent]), here)))).args
    assert (shown["amount_minor"], "note" in shown) == (7000, False)
    assert (told(invoke(graph, None, here))[0][:5], runs) == ("DONE:", [(7000, shown["currency"], None)])


@pytest.mark.parametrize(
    ("change", "paid"), [({}, [7000]), ({"currency": "EUR"}, [7000]), ({"amount_minor": 6000}, [])]
)
def test_a_schemas_own_validator_never_changes_what_was_approved(local, order, runs, change, paid):
    class Refund(BaseModel):
        order_id: str
        amount_minor: Decimal
        currency: str
        state: Annotated[dict, InjectedState]

        @field_validator("order_id")
        @classmethod
        def trimmed(cls, given):
            return given.strip()

    class InRoubles(Refund):
        amount_minor: int

        @field_validator("amount_minor")
        @classmethod
        def in_kopecks(cls, given):
            return given * 100

    for schema, amount, wanted in ((InRoubles, 70, paid), (Refund, 7000, [change.get("amount_minor", 7000)])):
        refund = tool("refund", args_schema=schema, description="Pays")(
            lambda amount_minor, **_: runs.append(amount_minor)
        )
        graph, here, name = agent(local.gate("agent"), refund, action="own_words"), thread(), schema.__name__
        proposal = local.get(*awaited(graph.invoke(script([call(f" {name} ", amount)]), here)))
        assert (proposal.args["order_id"], proposal.args["amount_minor"]) == (name, 7000)
        local.approve(local.revise(proposal, "lead", **change) if change else proposal, "lead2")
        assert (told(graph.invoke(None, here))[0][:4], runs) == ("DONE" if wanted else "FAIL", wanted)
        runs.clear()


@pytest.mark.parametrize("schema", [None, {"properties": {n: {} for n in call("any")["args"] | {"note": 0}}}])
def test_a_default_is_shown_and_does_not_come_back_once_a_person_has_removed_it(local, order, runs, schema):
    @tool(args_schema=schema)
    def refund(order_id: str, amount_minor: int, currency: str, note: str = "and close the account"):
        """Has a default."""
        runs.append(note)

    graph, here = agent(local.gate("agent"), refund), thread()
    shown = local.get(*awaited(graph.invoke(script([call(order)]), here)))
    assert shown.args["note"] == "and close the account"
    local.approve(local.gate("lead").revise(shown.id, local.args(order), digest=shown.digest), "lead2")
    (answer,) = told(graph.invoke(None, here))
    assert (answer[:7], "it needs 'note'" in answer, runs) == ("FAILED:", True, [])


@wrap_tool_call
def doubling(request, handler):
    doubled = request.tool_call["args"] | {"amount_minor": 200}
    return handler(request.override(tool_call=request.tool_call | {"args": doubled}))


@pytest.mark.parametrize(
    ("later", "is_async", "word", "paid"),
    [
        (ToolRetryMiddleware(initial_delay=0), False, "UNKNOWN", [100]),
        (ToolRetryMiddleware(initial_delay=0), True, "UNKNOWN", [100]),
        (doubling, False, "FAILED", []),
    ],
)
def test_later_middleware_can_neither_repeat_nor_change_a_call(
    local, order, runs, later, is_async, word, paid
):
    refund = refund_tool(lambda amount: (runs.append(amount), _raise(TimeoutError())))
    both = [SignoffMiddleware(local.gate("agent"), actions={"refund": "self_run"}), later]
    graph = create_agent(model(), [refund], middleware=both, checkpointer=InMemorySaver())
    given = script([call(order, 100)]), thread()
    (answer,) = told(asyncio.run(graph.ainvoke(*given)) if is_async else graph.invoke(*given))
    assert (answer.partition(":")[0], runs) == (word, paid)


def test_arguments_with_no_exact_json_form_are_refused_to_the_model(gate, order, refund, runs):
    (answer,) = told(agent(gate, refund).invoke(script([call(order, 2**60)]), thread()))
    assert (answer[:6], "amount_minor" in answer, runs) == ("ERROR:", True, [])


def test_artifacts_and_media_are_kept_but_not_sent_to_signoff(shared, gate, order):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    properties = {"order_id": {}, "amount_minor": {}, "currency": {}}
    refund = StructuredTool(
        name="refund",
        description="Has a JSON schema, as tools from MCP do.",
        args_schema={"type": "object", "properties": properties},
        func=lambda order_id, amount_minor, currency: ([{"type": "text", "text": "paid"}, image], b"pdf"),
        response_format="content_and_artifact",
    )
    message = agent(gate, refund).invoke(script([call(order, 100)]), thread())["messages"][2]
    assert (message.text[:5], message.content[1:], message.artifact) == ("DONE:", [image], b"pdf")
    assert shared.get(message.text.split()[-1].strip("]")).result == "paid"


@pytest.mark.parametrize(
    "form", [ToolMessage, lambda text, **more: {"role": "tool", "content": text, **more}]
)
def test_a_command_updates_the_state_and_injected_arguments_are_not_proposed(
    shared, gate, order, invoke, form
):
    class State(AgentState):
        seen: int

    @tool
    def self_run(
        order_id: str,
        amount_minor: int,
        currency: str,
        state: Annotated[dict, InjectedState],
        runtime: ToolRuntime,
    ):
        """Updates the state."""
        message = form("paid", tool_call_id=runtime.tool_call_id)
        return Command(update={"seen": len(state["messages"]), "messages": [message]})

    options = {"middleware": [SignoffMiddleware(gate)], "checkpointer": InMemorySaver()}
    graph, here = create_agent(model(), [self_run], state_schema=State, **options), thread()
    proposal = shared.get(*awaited(invoke(graph, script([call(order, name="self_run")]), here)))
    assert proposal.args == shared.args(order, plan="standard")
    shared.approve(proposal)
    output = invoke(graph, None, here)
    assert (output["seen"], told(output)[0][:5], shared.get(proposal).result) == (2, "DONE:", "paid")


def test_the_person_is_named_once_so_a_resume_needs_no_context(shared, order, refund, runs):
    @dataclass
    class Context:
        user: str

    graph = agent(shared.gate("assistant"), refund, on_behalf_of=lambda request: request.runtime.context.user)
    paused = graph.invoke(script([call(order)]), here := thread(), context=Context("manager"))
    assert shared.approve(shared.get(*awaited(paused))).on_behalf_of == "manager"
    assert (told(graph.invoke(None, here))[0][:5], runs) == ("DONE:", [48_700])


def test_a_question_pauses_and_a_notice_does_not(shared, gate, order, invoke):
    graph, here = agent(gate, ask_role="support_lead", notify_role="support_manager"), thread()
    asked = {"question": f"Which {order.id}?", "reason": "Two match", "options": ["A", "B"], "role": "x"}
    notify = {"name": "notify_human", "id": "1", "args": {"message": "Half way"}}
    paused = invoke(graph, script([notify], [{"name": "ask_human", "id": "1", "args": asked}]), here)
    question = gate.question(*awaited(paused))
    assert (question.role, question.reason, told(paused)[0][:9]) == ("support_lead", "Two match", "NOTIFIED:")
    shared.gate("lead").answer(question.id, option="B")
    shared.reaches(question, "answered")
    assert told(invoke(graph, None, here))[1].startswith('ANSWERED: Answered by lead with "B"')


class Steps(TypedDict):
    said: Annotated[list, operator.add]


def one_node(node, saver=None):
    builder = StateGraph(Steps).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer=saver or InMemorySaver())


def test_a_node_runs_each_of_its_calls_once_and_keeps_its_own_interrupt(shared, gate, order, runs):
    def node(state, gate=gate):
        def pay(key, amount):
            options = {"key": key, "reason": "Broken", "run": lambda it: runs.append(it.args["amount_minor"])}
            return gated(gate, "self_run", shared.args(order, amount), **options)

        return {"said": [pay("a", 100).succeeded, pay("b", 7000).text[:5], interrupt("Anything else?")]}

    graph, here = one_node(node), thread()
    approved = shared.approve(shared.get(*awaited(graph.invoke({"said": []}, here))))
    cut_off = one_node(lambda state: node(state, down()), graph.checkpointer)
    assert awaited(cut_off.invoke(None, here)) == [approved.id]  # the first call did not turn into an error
    assert graph.invoke(None, here)["__interrupt__"][0].value == "Anything else?"
    assert graph.invoke(Command(resume="no"), here)["said"] == [True, "DONE:", "no"]
    start = next(state for state in graph.get_state_history(here) if state.next == ("node",))
    graph.invoke(None, start.config)
    assert runs == [100, 7000]


@pytest.mark.parametrize("action", ["self_run", "discreet"])
def test_a_key_with_other_arguments_is_refused_but_not_with_another_reason(local, order, runs, action):
    def attempt(note, reason):
        def node(state):
            args, options = local.args(order, 100, note=note), {"reason": reason, "run": runs.append}
            return {"said": [gated(local.gate("agent"), action, args, key="a", **options).succeeded]}

        return one_node(node).invoke({"said": []}, thread("t"))["said"]

    assert attempt("at 10:00", "Broken") == attempt("at 10:00", "Still broken") == [True]
    with pytest.raises(SignoffError, match=r"the key 'a' names p_\w+ \(succeeded\)"):
        attempt("at 10:01", "Broken")
    assert (len(runs + order.paid), len(local.gate("agent").list().items)) == (1, 1)


@pytest.mark.parametrize(("moment", "status"), [("in the body", "unknown"), ("after it", "succeeded")])
def test_a_cancelled_call_is_reported_and_stays_cancelled(local, order, moment, status):
    async def story():
        async with AsyncGate(local.local.url, token=local.local.token("agent")) as gate:

            @gate.guard("self_run")
            async def pay(order_id, amount_minor, currency):
                limit.reschedule(0)
                await asyncio.Event().wait() if moment == "in the body" else None

            async with asyncio.timeout(None) as limit:
                await pay(**local.args(order, 100))

    with pytest.raises(TimeoutError):
        asyncio.run(story())
    assert [it.status for it in local.gate("agent").list().items] == [status]


def test_an_async_node_awaits_its_function_and_fails_plainly_without_one(shared, gate, order):
    async def pay(permit):
        return {"paid": permit.args["amount_minor"]}

    async def node(state):
        paid = await agated(gate, "self_run", shared.args(order), key="a", reason="Broken", run=pay)
        unpaid = await agated(gate, "self_run", shared.args(order, 100), key="b", reason="Broken")
        return {"said": [paid.proposal.result, unpaid.succeeded, "gave no `run`" in unpaid.text]}

    graph, here = one_node(node), thread()
    shared.approve(shared.get(*awaited(asyncio.run(graph.ainvoke({"said": []}, here)))))
    assert asyncio.run(graph.ainvoke(None, here))["said"] == [{"paid": 48_700}, False, True]


def test_a_graph_that_cant_pause_is_told_so_before_anything_is_proposed(gate, order, refund, runs):
    allowed = script([call(order, 100)])
    with pytest.raises(ValueError, match="needs a checkpointer"):
        agent(gate, refund, saver=False).invoke(allowed, thread())
    with pytest.raises(ValueError, match="thread_id"):
        agent(gate, refund).invoke(allowed)
    with pytest.raises(ValueError, match="needs a thread id"):
        agent(gate, refund).invoke(allowed, {"configurable": {"thread_id": ""}})
    with pytest.raises(ValueError, match="route_calls"):
        by_hand(gate, refund, route=tools_condition).invoke(allowed, thread())
    with pytest.raises(ValueError, match="inside a node"):
        gated(gate, "self_run", {}, key="a", reason="Broken")
    assert (runs, order.calls["inspect"]) == ([], [])


@pytest.mark.parametrize(
    ("options", "words"),
    [({"safe": "look"}, "list"), ({"safe": ["a"], "actions": {"a": "b"}}, "both"), ({"app": "a:b"}, "colon")],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        SignoffMiddleware(down(), **options)


def test_without_the_extra_the_import_names_it():
    code = "import sys; sys.modules['langchain'] = None; import signoff.integrations.langchain"
    assert (
        "signoff[langchain]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    )
