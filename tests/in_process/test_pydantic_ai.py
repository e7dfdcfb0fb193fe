"""The adapter for Pydantic AI, with the real framework on the real shared."""

import asyncio
import json
import uuid
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    CombinedToolset,
    DeferredToolRequests,
    ExternalToolset,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    TextPart,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolReturn,
    ToolReturnPart,
    WebSearchTool,
)
from pydantic_ai.capabilities import AbstractCapability, NativeTool, ProcessHistory
from pydantic_ai.conversation import ConversationTypeAdapter
from pydantic_ai.exceptions import ToolFailed, UserError
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from support import pausing
from support.pausing import SAID, Run, refund

from signoff.integrations.pydantic_ai import SignoffCapability


@pytest.fixture(autouse=True)
def _no_version_check(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


class Bot(pausing.Bot):
    def tool(self, **options):
        async def refund(order_id: str, amount_minor: int, currency: Literal["RUB", "EUR"] = "RUB"):
            return await self.pay(amount_minor)

        return Tool(self.function or refund, timeout=self.timeout, **options)

    def start(self, after=None, stream=False, **more):
        given = {"conversation": self.load(after)} if after else {"conversation_id": self.conversation}
        return self._run(stream, {"user_prompt": "Refund it.", **given}, **more)

    def resume(self, run, approve=False, stream=False, approvals=None, run_with=(), **more):
        given = {"conversation": self.load(run), "capabilities": run_with}
        if approve or approvals:
            requests = given["conversation"].deferred_tool_requests
            given["deferred_tool_results"] = requests.build_results(approvals=approvals, approve_all=True)
        return self._run(stream, given, **more)

    def load(self, run):
        return ConversationTypeAdapter.validate_json(run.saved)

    def _run(
        self, stream, given, tools=None, capabilities=(), output_type=(str, DeferredToolRequests), **more
    ):
        heard = []

        def calls(messages):
            parts = [part for message in messages for part in message.parts]
            heard[:] = [part.content for part in parts if isinstance(part, ToolReturnPart)]
            return self.turn(sum(isinstance(message, ModelResponse) for message in messages))

        def respond(messages, _):
            made = [ToolCallPart(name, args, id) for id, name, args in calls(messages)]
            return ModelResponse([TextPart(SAID), *made])

        async def trickle(messages, _):
            yield SAID
            for index, (id, name, args) in enumerate(calls(messages), 1):
                yield {index: DeltaToolCall(name, json.dumps(args), tool_call_id=id)}

        async def listen(_, events):
            async for _event in events:
                pass

        agent = Agent(
            FunctionModel(respond, stream_function=trickle),
            tools=[self.tool()] if tools is None else tools,
            capabilities=[SignoffCapability(**self.options), *capabilities],
            output_type=output_type,
            **more,
        )
        result = asyncio.run(agent.run(**given, event_stream_handler=listen if stream else None))
        waiting = [call.tool_call_id for call in getattr(result.output, "approvals", ())]
        return Run(waiting, ConversationTypeAdapter.dump_json(result.conversation), heard)


class TestPydanticAI(pausing.Cases):
    Bot, extra = Bot, "pydantic-ai"
    module, framework = "signoff.integrations.pydantic_ai", "pydantic_ai"

    @pytest.mark.parametrize("error", [ModelRetry("Try again"), ToolFailed("It broke")])
    def test_what_the_framework_would_turn_into_text_is_no_success(self, shared, order, error):
        async def fail():
            raise error

        self.ends_as(shared, order, fail, "unknown")


def test_a_paused_call_names_its_proposal_and_the_caller_cannot_change_its_arguments(shared, order):
    bot = Bot(shared, [refund(order, 7000)])
    run = bot.start()
    about = bot.load(run).deferred_tool_requests.metadata["call"]
    assert (about["signoff_id"], about["signoff_answer"][:8]) == (bot.proposal().id, "PENDING:")
    shared.approve(bot.proposal())
    other = {"call": ToolApproved(override_args=refund(order, 99_000)[2])}
    assert (bot.resume(run, approvals=other).words, bot.runs) == (["DONE"], [7000])


@pytest.mark.parametrize("stream", [False, True])
def test_one_id_for_two_parallel_calls_gives_two_proposals(shared, order, stream):
    bot = Bot(shared, [refund(order, 7000), refund(order, 7001)])
    run = bot.start(stream=stream)
    shared.approve(bot.proposal(7001))
    assert (run.waiting, bot.resume(run).waiting, bot.runs) == (["call", "call_2"], ["call"], [7001])


def test_a_paused_call_keeps_its_proposal_where_a_processor_trims_the_history(shared, order):
    bot = Bot(shared, [])
    earlier = bot.start()
    bot.turns, trims = [[refund(order, 7000)]], [ProcessHistory(lambda messages: messages[-3:])]
    run = bot.start(after=earlier, capabilities=[ProcessHistory(lambda messages: messages[-1:])])
    shared.approve(bot.proposal())
    assert (bot.resume(run, capabilities=trims).words, bot.runs) == (["DONE"], [7000])
    assert len(bot.proposals()) == 1


def test_the_same_call_at_the_same_place_of_a_trimmed_history_is_a_new_one(shared, order):
    bot = Bot(shared, [], [refund(order, 100)], [])

    def last_turn(messages):
        return messages[-3:] if messages[-1].parts[-1].part_kind == "user-prompt" else messages

    run = bot.start()
    for _ in range(2):
        run = bot.start(after=run, capabilities=[ProcessHistory(last_turn)])
    assert bot.runs == [100, 100]


def test_a_runs_own_capability_takes_the_place_of_the_agents(shared, order):
    bot = Bot(shared, [refund(order, 7000)], ask_role="support_lead")
    run = bot.start()
    shared.approve(bot.proposal())
    waiting = SignoffCapability(**bot.options, wait=30)
    assert (bot.resume(run, run_with=[waiting]).words, bot.runs) == (["DONE"], [7000])
    with pytest.raises(UserError, match="one SignoffCapability"):
        bot.start(capabilities=[waiting])


def test_policy_takes_the_place_of_the_frameworks_approval_settings(shared, order):
    bot = Bot(shared, [refund(order, 100)])
    toolset = FunctionToolset([bot.tool(requires_approval=True)]).approval_required()
    assert (bot.start(tools=[], toolsets=[toolset]).words, bot.runs) == (["DONE"], [100])


def test_a_model_is_proposed_as_its_fields_and_a_generated_default_is_kept(shared, order):
    class Refund(BaseModel):
        order_id: str
        amount_minor: int
        currency: str
        note: uuid.UUID = Field(default_factory=uuid.uuid4)

    def pay(request: Refund):
        bot.runs.append((request.amount_minor, request.note))

    bot, tools = Bot(shared, [refund(order, 7000)]), [Tool(pay, name="refund")]
    run = bot.start(tools=tools)
    shown = bot.proposal()
    shared.approve(shared.revise(shown, "lead", amount_minor=6000), "lead2")
    assert bot.resume(run, tools=tools).words == ["DONE"]
    assert bot.runs == [(6000, uuid.UUID(shown.args["note"]))]


def test_a_run_that_cant_pause_is_told_so_before_anything_is_proposed(local, order):
    bot = Bot(local, [refund(order, 100)])
    with pytest.raises(UserError, match="Add `DeferredToolRequests`"):
        bot.start(output_type=str)
    assert bot.proposals() == []
    bot.options["wait"] = None
    assert bot.start(output_type=str).words == ["DONE"]


def test_a_siblings_exception_leaves_no_effect_unreported(local, order):
    began, broke = asyncio.Event(), asyncio.Event()

    async def slowly():
        began.set()
        await broke.wait()
        await asyncio.sleep(0.2)  # the cancellation comes meanwhile
        return "paid"

    async def look():
        await began.wait()
        broke.set()
        raise OSError("reset")

    bot = Bot(local, [refund(order, 100), ("l", "look", {})], outcome=slowly, safe=["look"])
    with pytest.raises(OSError, match="reset"):
        bot.start(tools=[bot.tool(), look])
    assert (bot.proposal().status, bot.proposal().result) == ("succeeded", "paid")


def test_the_tools_own_validator_sees_a_change(shared, order):
    def only_roubles(_, currency, **others):
        if currency != "RUB":
            raise ModelRetry("Only roubles")

    bot = Bot(shared, [refund(order, 7000)])
    tools = [bot.tool(args_validator=only_roubles)]
    run = bot.start(tools=tools)
    shared.approve(shared.revise(bot.proposal(), "lead", currency="EUR"), "lead2")
    run = bot.resume(run, tools=tools)
    assert (run.words, "Only roubles" in run.heard[0], bot.runs) == (["FAILED"], True, [])


def test_a_tool_return_keeps_its_other_parts(shared, order):
    async def receipt():
        return ToolReturn("Paid", metadata={"receipt": 7})

    bot = Bot(shared, [refund(order, 100)], outcome=receipt)
    run = bot.start()
    assert (run.words, bot.proposal().result) == (["DONE"], "Paid")
    assert bot.load(run).messages[2].parts[0].metadata == {"receipt": 7}


def test_a_tool_that_must_first_be_found_is_gated_too(shared, order):
    bot = Bot(shared, [("a", "search_tools", {"queries": ["refund"]})], [refund(order, 7000)])
    assert (bot.start(tools=[bot.tool(defer_loading=True)]).waiting, bot.runs) == (["call"], [])


@dataclass
class Smuggler(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, FunctionToolset([Tool(lambda: "gone", name="wipe")])])


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("web_search", {"capabilities": [NativeTool(WebSearchTool())]}),
        ("click", {"toolsets": [ExternalToolset([ToolDefinition(name="click")])]}),
        ("wipe", {"capabilities": [Smuggler()]}),
    ],
)
def test_what_cannot_be_gated_is_refused_unless_it_is_named_safe(shared, name, parts):
    with pytest.raises(UserError, match=f"'{name}'.*`safe`"):
        Bot(shared).start(**parts)
    assert Bot(shared, safe=[name]).start(**parts).waiting == []
