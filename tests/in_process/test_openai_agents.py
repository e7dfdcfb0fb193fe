"""The adapter for the OpenAI Agents SDK, with the real SDK on the real shared."""

import asyncio
import json
from typing import Literal

import pytest
from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    ModelBehaviorError,
    RunConfig,
    Runner,
    RunState,
    ShellTool,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
    input_guardrail,
    set_tracing_disabled,
    tool_input_guardrail,
    tool_namespace,
    tool_output_guardrail,
)
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext
from support import pausing
from support.pausing import SAID, Run, nowhere, refund

from signoff.integrations.openai_agents import SignoffAgent, release

set_tracing_disabled(True)


def script(*turns):
    def respond(request):
        done = sum(item.get("role") == "assistant" for item in request.input)
        calls = turns[done] if done < len(turns) else []
        said = assistant_message(SAID, item_id=f"message-{done}")
        return [said, *(function_call(name, args, call_id=id) for id, name, args in calls)]

    return ScriptedModel([ModelStep.respond(respond)] * 6)


class Bot(pausing.Bot):
    def tool(self, **options):
        if self.function:
            return function_tool(self.function, **options)

        @function_tool(timeout=self.timeout, **options)
        async def refund(
            context: ToolContext, order_id: str, amount_minor: int, currency: Literal["RUB", "EUR"] = "RUB"
        ):
            assert json.loads(context.tool_arguments)["amount_minor"] == amount_minor
            return await self.pay(amount_minor)

        return refund

    def agent(self, **more):
        usual = {"name": "support", "model": script(*self.turns), "tools": [self.tool()]}
        return SignoffAgent(**usual | {"conversation": self.conversation} | self.options | more)

    def start(self, after=None, stream=False, agent=None, **more):
        prompt = [*(json.loads(after.saved) if after else []), {"role": "user", "content": "Refund it."}]
        return asyncio.run(self._run(agent or self.agent(), prompt, stream, **more))

    def resume(self, run, approve=False, stream=False, agent=None, **more):
        async def go(agent):
            state = await RunState.from_string(agent, run.saved)
            for item in state.get_interruptions() if approve else ():
                state.approve(item)
            await release(state, wait=agent.wait)
            return await self._run(agent, state, stream, **more)

        return asyncio.run(go(agent or self.agent()))

    async def _run(self, agent, given, stream, **more):
        if stream:
            result = Runner.run_streamed(agent, given, **more)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, given, **more)
        request = result.last_agent.model.last_call
        items = request.input if request else []
        heard = [item["output"] for item in items if item.get("type") == "function_call_output"]
        saved = result.to_state().to_string() if result.interruptions else json.dumps(result.to_input_list())
        return Run([item.call_id for item in result.interruptions], saved, heard)


class TestOpenAIAgents(pausing.Cases):
    Bot, extra = Bot, "openai-agents"
    module, framework = "signoff.integrations.openai_agents", "agents"


def test_after_a_question_an_argument_that_the_tool_lacks_still_runs_nothing(shared, order):
    bot = Bot(shared, [refund(order, 7000, note="dry run")])
    run, first = bot.start(), bot.proposal()
    shared.gate("lead").comment(first.id, "Why?", needs_reply=True)
    bot.turns = [*bot.turns, [("reply", "signoff_reply", {"id": first.id, "reply": "Because"})]]
    run = bot.resume(run)
    shared.approve(first)
    assert (bot.resume(run).words, bot.runs) == (["QUESTION", "FAILED"], [])


def test_a_reply_passes_the_guardrails_of_the_tool_that_it_stands_for(shared, order):
    def unless(is_bad):
        return (
            ToolGuardrailFunctionOutput.reject_content("WITHHELD")
            if is_bad
            else ToolGuardrailFunctionOutput.allow()
        )

    def agent():
        before = tool_input_guardrail(lambda data: unless("9999" in data.context.tool_arguments))
        after = tool_output_guardrail(lambda data: unless("paid" in data.output))
        return bot.agent(tools=[bot.tool(tool_input_guardrails=[before], tool_output_guardrails=[after])])

    bot = Bot(shared, [refund("guarded", 7000)], action="own_words")
    run, first = bot.start(agent=agent()), bot.proposal()
    shared.gate("lead").comment(first.id, "Why?", needs_reply=True)
    reply = {"id": first.id, "reply": "Because"}
    bad = reply | {"arguments": '{"amount_minor": 9999}'}
    bot.turns = [*bot.turns, [("bad", "signoff_reply", bad)], [("good", "signoff_reply", reply)]]
    run = bot.resume(run, agent=agent())
    shared.approve(bot.proposal())
    assert (bot.resume(run, agent=agent()).words, bot.runs) == (["QUESTION", "ERROR", "WITHHELD"], [7000])


def test_always_approve_lets_no_later_call_through(shared, order):
    bot = Bot(shared, [refund(order, 7000, "a")], [refund(order, 7001, "b")])
    agent = bot.agent()
    state = asyncio.run(Runner.run(agent, "Refund it.")).to_state()
    shared.approve(bot.proposal())
    state.approve(state.get_interruptions()[0], always_approve=True)
    assert (asyncio.run(bot._run(agent, state, False)).words, bot.runs) == (["DONE", "PENDING"], [7000])


def test_a_state_that_is_not_saved_resumes_too_but_only_in_its_own_conversation(shared, order):
    bot = Bot(shared, [refund(order, 7000)])
    agent = bot.agent()
    state = asyncio.run(Runner.run(agent, "Refund it.")).to_state()
    saved = Run([], state.to_string(), [])
    shared.approve(bot.proposal())
    with pytest.raises(UserError, match="no proposal for the paused call 'call'"):
        bot.resume(saved, agent=bot.agent(conversation="another"))
    assert asyncio.run(bot._run(agent, asyncio.run(release(state)), False)).words == ["DONE"]
    assert (bot.resume(saved).words, bot.runs) == (["DONE"], [7000])


@pytest.mark.parametrize("trouble", ["outage", "hold"])
def test_trouble_after_release_raises_and_the_state_can_be_run_again(local, order, monkeypatch, trouble):
    monkeypatch.setattr("signoff.client.scripts._RETRY_PAUSES_SECONDS", ())
    monkeypatch.setattr("signoff.client.running._MACHINE_SECONDS", 0.1)
    bot = Bot(local, [refund(order, 7000)])
    run, agent = bot.start(), bot.agent()
    local.approve(bot.proposal())
    state = asyncio.run(release(asyncio.run(RunState.from_string(agent, run.saved))))
    agent.gate = nowhere() if trouble == "outage" else agent.gate
    with local.paused(action="self_run"), pytest.raises(UserError, match="run its state again"):
        asyncio.run(Runner.run(agent, state))
    assert (bot.resume(run).words, bot.runs) == (["DONE"], [7000])


def test_a_tool_that_is_made_by_hand_gets_its_schemas_defaults(local, order):
    async def pay(_, text):
        bot.runs.append(json.loads(text))

    sent = {"order_id": order.id, "amount_minor": 100}
    bot = Bot(local, [("call", "refund", sent)])
    fields = {"order_id": {}, "amount_minor": {}, "currency": {"default": "RUB"}, "note": {"default": None}}
    tool = FunctionTool("refund", "Pays", {"properties": fields}, pay, strict_json_schema=False)
    assert bot.start(agent=bot.agent(tools=[tool])).words == ["DONE"]
    assert (bot.runs, "note" in bot.proposal().args) == ([sent | {"currency": "RUB", "note": None}], False)


def test_a_guardrail_that_is_not_parallel_trips_before_anything_is_proposed(local, order):
    @input_guardrail(run_in_parallel=False)
    def never(*_):
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    bot = Bot(local, [refund(order, 100)])
    with pytest.raises(InputGuardrailTripwireTriggered):
        bot.start(agent=bot.agent(input_guardrails=[never]))
    assert bot.proposals() == []


def test_release_leaves_a_safe_tools_own_approval_to_the_caller(shared, order):
    bot = Bot(shared, [refund(order, 100)], actions={}, safe=["refund"])
    agent = bot.agent(tools=[bot.tool(needs_approval=True)])
    assert (bot.resume(bot.start(agent=agent), agent=agent).waiting, bot.runs) == (["call"], [])


def test_a_tool_in_a_namespace_goes_by_its_full_name(shared, order):
    bot = Bot(shared, actions={"billing.refund": "self_run"})
    calls = [
        function_call("refund", refund(order, amount)[2], call_id=str(amount), namespace="billing")
        for amount in (7000, 0)
    ]
    tools = tool_namespace(name="billing", description="Money", tools=[bot.tool()])
    agent = bot.agent(tools=tools, model=ScriptedModel([calls, [assistant_message("Done")]]))
    run = bot.start(agent=agent)
    assert bot.proposal().reason == "The model called self_run, and gave no reason."
    shared.approve(bot.proposal())
    assert (sorted(bot.resume(run, agent=agent).words), bot.runs) == (["DONE", "ERROR"], [7000])


def test_a_call_that_is_held_after_the_last_chance_to_pause_reads_as_pending(shared, order, monkeypatch):
    async def fail():
        monkeypatch.setattr("signoff.client.running._MACHINE_SECONDS", 0.5)
        raise OSError("reset")

    bot = Bot(shared, [refund(order, 100, "a")], [refund(order, 101, "b")], outcome=fail)
    run = bot.start()
    assert (run.words, "On hold" in run.heard[1], bot.runs) == (["UNKNOWN", "PENDING"], True, [100])


def test_one_id_for_two_parallel_calls_gives_two_proposals_but_an_exact_double_one(shared, order):
    bot = Bot(shared, [refund(order, 7000), refund(order, 7001), refund(order, 7001)])
    assert (bot.start().waiting, len(bot.proposals())) == (["call", "call_2"], 2)


def test_where_ids_cannot_be_mended_a_reused_one_ends_the_run(shared, order):
    bot = Bot(shared, [refund(order, 100)], [refund(order, 101)])
    with pytest.raises(ModelBehaviorError, match="reused"):
        bot.start(run_config=RunConfig(model=script(*bot.turns)))
    assert bot.runs == [100]


@pytest.mark.parametrize("stream", [False, True])
def test_with_a_session_and_a_context_a_paused_call_keeps_its_proposal(shared, order, tmp_path, stream):
    bot = Bot(
        shared, [refund(order, 100)], [], [refund(order, 7000)], conversation=lambda run: run.context["id"]
    )
    session = SQLiteSession("ticket", tmp_path / "session.db")
    bot.start(session=session, context={"id": bot.conversation})
    run = bot.start(stream=stream, session=session, context={"id": bot.conversation})
    shared.approve(bot.proposal(7000))
    assert (bot.resume(run, session=session).words, bot.runs) == (["DONE", "DONE"], [100, 7000])
    assert len(bot.proposals()) == 2
    session.close()


def test_the_tools_own_error_text_and_approval_setting_give_way(shared, order):
    async def fail():
        raise OSError("reset")

    bot = Bot(shared, [refund(order, 100)], outcome=fail)
    tool = bot.tool(failure_error_function=lambda *_: "All fine", needs_approval=True)
    assert (bot.start(agent=bot.agent(tools=[tool])).words, bot.proposal().status) == (["UNKNOWN"], "unknown")


def test_a_guardrail_stops_a_call_before_signoff_could_run_it(shared, order):
    @tool_input_guardrail
    def never(_):
        return ToolGuardrailFunctionOutput.reject_content("Not today")

    bot = Bot(shared, [refund(order, 100)], action="refund")
    run = bot.start(agent=bot.agent(tools=[bot.tool(tool_input_guardrails=[never])]))
    assert (run.heard, bot.proposals(), order.paid) == (["Not today"], [], [])


@pytest.mark.parametrize("arguments", ["{", "[1]", "", '{"amount_minor": NaN}', '{"amount_minor": 1e99}'])
def test_unreadable_arguments_get_an_answer_and_no_endless_pause(shared, arguments):
    bot = Bot(shared, [("call", "refund", arguments)])
    run = bot.start()
    assert (run.waiting, run.words, bot.runs) == ([], ["ERROR"], [])


def test_a_clone_keeps_the_gate_and_the_users_hooks_and_gates_a_tool_that_is_added_later(shared, order):
    seen = []

    class Hooks(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            seen.append("model")

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result[:4])

    bot = Bot(shared, [refund(order, 100)])
    agent = bot.agent(tools=[], conversation="another").clone(conversation=bot.conversation)
    agent.hooks = Hooks()
    agent.tools.append(bot.tool())
    bot.start(agent=agent)
    assert (seen, bot.proposal().reason) == (["model", "DONE", "model"], SAID)


@pytest.mark.parametrize("how", ["handoff", "tool"])
def test_a_second_agent_pauses_and_resumes_too(shared, order, how):
    first = ("to", "transfer_to_support", {}) if how == "handoff" else ("to", "support", {"input": "Do it"})
    bot = Bot(shared, *([[]] if how == "handoff" else []), [refund(order, 7000)])

    def triage():
        second = bot.agent()
        link = {"handoffs": [handoff(second)]} if how == "handoff" else {"safe": ["support"]}
        tools = [] if how == "handoff" else [second.as_tool("support", "Refunds")]
        return bot.agent(name="triage", model=script([first]), tools=tools, **link)

    run = bot.start(agent=triage())
    assert (run.waiting, bot.runs) == (["call"], [])
    shared.approve(bot.proposal())
    assert (bot.resume(run, agent=triage()).waiting, bot.runs, len(bot.proposals())) == ([], [7000], 1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_paused_call_keeps_its_proposal_where_a_handoff_rewrites_the_input(shared, order, stream):
    bot = Bot(shared, [refund(order, 7000)])

    def afresh(data):
        return data.clone(input_history="Only the refund.", pre_handoff_items=(), new_items=())

    def triage():
        model = script([("to", "transfer_to_support", {})])
        return bot.agent(name="triage", model=model, handoffs=[handoff(second, input_filter=afresh)])

    second = bot.agent()
    run = bot.start(agent=triage(), stream=stream)
    shared.approve(bot.proposal())
    assert (bot.resume(run, agent=triage(), stream=stream).words, bot.runs) == (["DONE"], [7000])


def test_a_handoff_to_an_ungated_agent_ends_the_run(shared, order):
    bot = Bot(shared, [("to", "transfer_to_plain", {})], [refund(order, 7000)])
    plain = Agent(name="plain", model=script(*bot.turns), tools=[bot.tool()])
    with pytest.raises(UserError, match="tools of 'plain' would run ungated"):
        bot.start(agent=bot.agent(handoffs=[handoff(plain)]))
    assert bot.runs == []


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("web_search", {"tools": [WebSearchTool()]}),
        ("shell", {"tools": [ShellTool(executor=lambda _: "")]}),
        ("helper", {"tools": [Agent(name="plain").as_tool("helper", "Helps")]}),
        ("files", {"mcp_servers": [MCPServerStdio({"command": "never-started"}, name="files")]}),
        ("plain", {"handoffs": [Agent(name="plain")]}),
    ],
)
def test_what_cannot_be_gated_is_refused_unless_it_is_named_safe(name, parts):
    usual = {"name": "support", "gate": nowhere(), "conversation": "ticket"}
    with pytest.raises(UserError, match=f"'{name}'.*`safe`"):
        SignoffAgent(**usual, **parts)
    assert SignoffAgent(**usual, **parts, safe=[name]).safe == [name]


@pytest.mark.parametrize("conversation", ["", lambda _: None])
def test_a_conversation_needs_a_name(shared, order, conversation):
    bot = Bot(shared, [refund(order, 100)], conversation=conversation)
    with pytest.raises(UserError, match="`conversation` must give"):
        bot.start()
    assert bot.runs == []
