"""What every adapter must do whose framework ends a run at a pause. Each one's tests supply a `Bot`."""

import asyncio
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import AfterValidator, Field

from signoff import AsyncGate, Gate, NotDone
from signoff.serving import free_port
from support import until

SAID = "It arrived broken."


@dataclass
class Run:
    waiting: list[str]  # the ids of the calls
    saved: str
    heard: list[str]  # the tools' answers, as the model last got them

    @property
    def words(self):
        return [answer.partition(":")[0] for answer in self.heard]


class Bot:
    """An agent with a tool `refund`. Each of `turns` is the `(id, tool, arguments)` calls of one response.

    A subclass has `start(after, stream)` and `resume(run, approve, stream)`, which build the agent
    anew and keep nothing but `Run.saved`.
    """

    function = None  # in place of the usual tool's

    def __init__(self, local, *turns, action="self_run", outcome=None, timeout=None, **options):
        self.local, self.turns, self.outcome, self.timeout = local, turns, outcome, timeout
        self.conversation, self.runs = uuid.uuid4().hex, []
        self.options = {"gate": local.gate("agent"), "actions": {"refund": action}} | options

    def turn(self, number):
        return self.turns[number] if number < len(self.turns) else []

    async def pay(self, amount):
        self.runs.append(amount)
        return await self.outcome() if self.outcome else {"paid": amount}

    def proposals(self):
        found = self.local.gate("agent").list(limit=20).items
        return [it for it in reversed(found) if it.reference == self.conversation]

    def proposal(self, amount=None):
        (found,) = (it for it in self.proposals() if amount in (None, it.args.get("amount_minor")))
        return found


def refund(order, amount, id="call", **more):
    order_id = getattr(order, "id", order)
    return id, "refund", {"order_id": order_id, "amount_minor": amount, "currency": "RUB", **more}


def converting(runs):
    """A tool that takes whole roubles, and has a default that is new each time."""

    def refund(
        order_id: str,
        amount_minor: Annotated[int, AfterValidator(lambda it: it * 100)],
        currency: str = Field(default_factory=lambda: uuid.uuid4().hex),
        note: str | None = None,
    ):
        """Pay money back."""
        runs.append((amount_minor, currency, note))

    return refund


def nowhere():
    return Gate(f"http://127.0.0.1:{free_port()}", token="any")


class Cases:
    Bot: type
    module: str
    framework: str
    extra: str

    @pytest.mark.parametrize("stream", [False, True])
    def test_what_policy_settles_at_once_needs_no_resuming(self, shared, order, stream):
        calls = [refund(order, 100, "a"), refund(order, 500_000, "b"), refund(order, 0, "c")]
        bot = self.Bot(shared, calls, on_behalf_of=lambda _: "outsider")
        run = bot.start(stream=stream)
        assert (run.waiting, run.words, bot.runs) == ([], ["DONE", "DENIED", "ERROR"], [100])
        assert ('{"paid": 100}' in run.heard[0], "amount_minor" in run.heard[2]) == (True, True)
        done = bot.proposal(100)
        assert (done.status, done.result) == ("succeeded", {"paid": 100})
        assert (done.reason, done.on_behalf_of) == (SAID, "outsider")

    def test_approve_one_reject_one_leave_one(self, shared, order):
        bot = self.Bot(shared, [refund(order, 7001, "a"), refund(order, 7002, "b"), refund(order, 7003, "c")])
        first = bot.start()
        assert (sorted(first.waiting), len(bot.proposals()), bot.runs) == (["a", "b", "c"], 3, [])
        shared.approve(bot.proposal(7001))
        shared.reject(bot.proposal(7002), comment="Уже возвращено 已退款")
        with ThreadPoolExecutor(3) as pool:
            racing = list(pool.map(bot.resume, [first] * 3))
        second = bot.resume(racing[0], stream=True)
        assert [run.waiting for run in (*racing, second)] == [["c"]] * 4
        assert (bot.runs, bot.proposal(7003).status) == ([7001], "pending")

        shared.withdraw(bot.proposal(7003))
        for run in (bot.resume(second), bot.resume(first)):
            assert (run.waiting, sorted(run.words)) == ([], ["DONE", "REJECTED", "WITHDRAWN"])
            assert any('"Уже возвращено 已退款"' in answer for answer in run.heard)
        assert (bot.runs, len(bot.proposals())) == ([7001], 3)
        assert shared.refusals(bot.proposal(7003)) == []

    @pytest.mark.parametrize(
        ("changes", "paid"), [({}, 7000), ({"arguments": '{"amount_minor": 6000}'}, 6000)]
    )
    def test_the_model_gets_an_approvers_question_and_its_reply_carries_the_call_on(
        self, shared, order, changes, paid
    ):
        bot = self.Bot(shared, [refund(order, 7000)])
        run, first = bot.start(), bot.proposal()
        shared.gate("lead").comment(first.id, "Is there a receipt?", needs_reply=True)
        reply = {"id": first.id, "reply": "Yes, for the lid", **changes}
        bot.turns = [
            *bot.turns,
            [("bad", "signoff_reply", reply | {"id": "p_none"})],
            [("reply", "signoff_reply", reply)],
        ]
        run = bot.resume(bot.resume(run))
        assert (run.waiting, bot.runs) == (["reply"], [])
        last = bot.proposals()[-1]
        assert (last.comments[-1].text, last.needs_reply, len(last.comments)) == (
            "Yes, for the lid",
            False,
            2 - bool(changes),
        )
        shared.approve(last)
        run = bot.resume(run)
        assert (run.words, bot.runs) == (["QUESTION", "ERROR", "DONE"], [paid])
        assert 'lead asks agent: "Is there a receipt?"' in run.heard[0]

    def test_a_reply_does_not_run_the_tool_without_an_argument_that_was_approved(self, shared, order):
        bot = self.Bot(shared, [refund(order, 7000)])
        run, first = bot.start(), bot.proposal()
        shared.gate("lead").comment(first.id, "Only a dry run?", needs_reply=True)
        reply = {"id": first.id, "reply": "Yes", "arguments": '{"note": "dry run"}'}
        bot.turns = [*bot.turns, [("reply", "signoff_reply", reply)]]
        run = bot.resume(run)
        shared.approve(bot.proposals()[-1])
        assert (bot.resume(run).words, bot.runs) == (["QUESTION", "FAILED"], [])

    def test_a_reply_can_not_take_over_another_conversations_call(self, shared, order):
        (bot := self.Bot(shared, [refund(order, 7000)])).start()
        other = self.Bot(shared, [refund(order, 7001)])
        run = other.start()
        for each in (bot, other):
            shared.gate("lead").comment(each.proposal().id, "Why?", needs_reply=True)
        other.turns = [
            *other.turns,
            [("reply", "signoff_reply", {"id": bot.proposal().id, "reply": "Because"})],
        ]
        assert (other.resume(run).words, bot.proposal().needs_reply) == (["QUESTION", "ERROR"], True)

    def test_the_frameworks_own_approval_runs_nothing(self, shared, order):
        bot = self.Bot(shared, [refund(order, 7000)])
        run = bot.resume(bot.start(), approve=True)
        assert run.waiting == ["call"] or run.words == ["PENDING"]
        assert (bot.runs, bot.proposal().status) == ([], "pending")

    @pytest.mark.parametrize(("again", "stream"), [(7001, False), (7000, False), (7001, True)])
    def test_an_id_that_is_used_again_needs_an_approval_of_its_own(self, shared, order, again, stream):
        bot = self.Bot(shared, [refund(order, 7000)], [refund(order, again)])
        run = bot.start(stream=stream)
        shared.approve(bot.proposal())
        run = bot.resume(run, approve=True, stream=stream)
        assert (len(run.waiting), bot.runs) == (1, [7000])
        assert [it.status for it in bot.proposals()] == ["succeeded", "pending"]
        shared.approve(bot.proposals()[1])
        assert (bot.resume(run).words, bot.runs) == (["DONE", "DONE"], [7000, again])

    def test_the_same_call_after_a_later_prompt_or_in_another_conversation_is_a_new_one(self, shared, order):
        bot, other = (self.Bot(shared, [refund(order, 100)], [], [refund(order, 100)]) for _ in range(2))
        assert bot.start(after=bot.start()).words == ["DONE", "DONE"]
        other.start()
        assert (bot.runs, len(bot.proposals()), other.runs) == ([100, 100], 2, [100])

    def test_a_replay_joins_its_proposal_unless_the_arguments_differ(self, shared, order):
        bot = self.Bot(shared, [refund(order, 7000)])
        bot.start()
        shared.approve(bot.proposal())
        bot.turns = [[refund(order, 7001)]]
        assert (bot.start().waiting, bot.runs) == (["call"], [])
        bot.turns = [[refund(order, 7000)]]
        assert (bot.start().words, bot.runs, len(bot.proposals())) == (["DONE"], [7000], 2)

    def test_it_runs_with_what_a_person_changed_and_a_repeat_pays_nothing_more(self, shared, order):
        bot = self.Bot(shared, [refund(order, 90_000)], [refund(order, 90_000, "again")])
        run = bot.start()
        shared.approve(shared.revise(bot.proposal(), "lead", amount_minor=40_000), "lead2")
        run = bot.resume(run)
        assert (run.words, bot.runs) == (["DONE", "DENIED"], [40_000])
        assert "A person (lead) changed the arguments" in run.heard[0]
        assert ['"amount_minor": 40000' in answer for answer in run.heard] == [True, True]

    @pytest.mark.parametrize(
        ("change", "why"), [({"note": "by card"}, "no parameter 'note'"), ({"currency": "XXX"}, "can't take")]
    )
    def test_approved_arguments_that_the_tool_would_not_follow_run_nothing(self, shared, order, change, why):
        bot = self.Bot(shared, [refund(order, 7000)])
        run = bot.start()
        shared.approve(shared.revise(bot.proposal(), "lead", **change), "lead2")
        run = bot.resume(run)
        assert (run.words, why in run.heard[0], bot.runs) == (["FAILED"], True, [])

    def test_the_approver_sees_the_tools_defaults(self, shared, order):
        bot = self.Bot(shared, [("call", "refund", {"order_id": order.id, "amount_minor": 100})])
        assert (bot.start().words, bot.proposal().args["currency"]) == (["DONE"], "RUB")

    def test_the_approver_sees_what_validation_makes_of_the_arguments(self, local, order):
        bot = self.Bot(local, [("call", "refund", {"order_id": order.id, "amount_minor": 70, "note": None})])
        bot.function = converting(bot.runs)
        run, shown = bot.start(), bot.proposal().args
        assert (shown["amount_minor"], "note" in shown) == (7000, False)
        local.approve(bot.proposal())
        assert (bot.resume(run).words, bot.runs) == (["DONE"], [(7000, shown["currency"], None)])

    @pytest.mark.parametrize(("change", "runs"), [({"currency": "EUR"}, 1), ({"amount_minor": 6000}, 0)])
    def test_a_validator_never_changes_what_was_approved(self, local, order, change, runs):
        bot = self.Bot(local, [refund(order, 70)])
        bot.function = converting(bot.runs)
        run = bot.start()
        local.approve(local.revise(bot.proposal(7000), "lead", **change), "lead2")
        assert bot.resume(run).words == ["DONE" if runs else "FAILED"]
        assert bot.runs == [(7000, "EUR", None)] * runs

    def ends_as(self, shared, order, outcome, status, **options):
        bot = self.Bot(shared, [refund(order, 100)], outcome=outcome, **options)
        assert (bot.start().words, bot.proposal().status, bot.runs) == ([status.upper()], status, [100])

    @pytest.mark.parametrize(("error", "status"), [(OSError("reset"), "unknown"), (NotDone("no"), "failed")])
    def test_an_exception_is_no_success(self, shared, order, error, status):
        async def fail():
            raise error

        self.ends_as(shared, order, fail, status)

    def test_a_timeout_is_no_success(self, shared, order):
        self.ends_as(shared, order, lambda: asyncio.Event().wait(), "unknown", timeout=0.2)

    def test_a_failure_in_words_is_no_success(self, shared, order):
        async def apologise():
            return "Error: order not found"

        self.ends_as(shared, order, apologise, "failed", action="own_words")

    def test_where_signoff_runs_the_action_the_tool_does_not(self, shared, order):
        gate = AsyncGate(shared.url, token=shared.tokens["agent"])
        bot = self.Bot(shared, [refund(order, 100)], action="refund", gate=gate)
        assert (bot.start().words, bot.runs, order.paid) == (["DONE"], [], [100])

    def test_resuming_can_wait_for_the_decision(self, shared, order):
        bot = self.Bot(shared, [refund(order, 7000)])
        run = bot.start()
        bot.options["wait"] = 0.3
        assert bot.resume(run).waiting == ["call"]
        bot.options["wait"] = None
        with ThreadPoolExecutor(1) as pool:
            resumed = pool.submit(bot.resume, run)
            shared.approve(bot.proposal())
            assert (resumed.result().words, bot.runs) == (["DONE"], [7000])

    def test_expiry_is_not_a_yes(self, local, order):
        bot = self.Bot(local, [refund(order, 7000)])
        run = bot.start()
        local.advance("30d")
        assert (run.waiting, bot.resume(run).words, bot.runs) == (["call"], ["EXPIRED"], [])

    def test_a_pause_of_the_gate_pauses_the_run(self, shared, order, monkeypatch):
        monkeypatch.setattr("signoff.client.running._MACHINE_SECONDS", 0.5)
        bot = self.Bot(shared, [refund(order, 100)])
        with shared.paused(action="self_run"):
            run = bot.start()
        monkeypatch.undo()
        assert (run.waiting, bot.runs) == (["call"], [])
        assert (bot.resume(run).words, bot.runs) == (["DONE"], [100])

    def test_without_signoff_nothing_runs_and_a_paused_call_stays_paused(self, shared, order, monkeypatch):
        monkeypatch.setattr("signoff.client.scripts._RETRY_PAUSES_SECONDS", ())
        bot = self.Bot(shared, [refund(order, 7000)])
        run = bot.start()
        shared.approve(bot.proposal())
        bot.options["gate"] = nowhere()
        run = bot.resume(run)
        assert (run.waiting, bot.start().words, bot.runs) == (["call"], ["ERROR"], [])
        bot.options["gate"] = shared.gate("agent")
        assert (bot.resume(run).words, bot.runs) == (["DONE"], [7000])

    def test_a_question_pauses_and_a_notice_does_not(self, shared, order):
        asking = {"question": f"Which address for {order.id}?", "reason": "Two match", "role": "operator"}
        bot = self.Bot(
            shared,
            [("a", "notify_human", {"message": f"Working on {order.id}"})],
            [("b", "ask_human", asking | {"options": ["Home", "Office"]})],
            ask_role="support_lead",
            notify_role="support_manager",
        )
        run = bot.start()
        notice, question = bot.proposals()
        assert (run.waiting, notice.status, question.reason) == (["b"], "notified", "Two match")
        assert (notice.args["role"], question.args["role"]) == ("support_manager", "support_lead")
        until(lambda: shared.gate("lead").answer(question.id, text="В офис").counted)
        run = bot.resume(run)
        assert (run.words, "В офис" in run.heard[1]) == (["NOTIFIED", "ANSWERED"], True)

    def test_only_a_tool_that_is_named_safe_runs_without_an_action(self, shared, order):
        bot = self.Bot(shared, [refund(order, 7000)], action="no_such_action")
        assert (bot.start().words, bot.runs) == (["ERROR"], [])
        bot = self.Bot(shared, [refund(order, 7000)], actions={}, safe=["refund"])
        assert (bot.start().waiting, bot.runs, bot.proposals()) == ([], [7000], [])

    @pytest.mark.parametrize(
        ("options", "complaint"),
        [
            ({"safe": "get_refund"}, "list of names"),
            ({"safe": ["refund"]}, "both `safe` and `actions`"),
            ({"wait": -1}, "negative"),
            ({"gate": "http://127.0.0.1"}, "must be a Gate"),
        ],
    )
    def test_a_bad_option_is_named(self, shared, options, complaint):
        with pytest.raises((TypeError, ValueError), match=complaint):
            self.Bot(shared, **options).start()

    def test_without_the_framework_the_error_names_the_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, self.framework, None)
        monkeypatch.delitem(sys.modules, self.module)
        with pytest.raises(ImportError, match=rf"signoff\[{self.extra}\]"):
            __import__(self.module)
