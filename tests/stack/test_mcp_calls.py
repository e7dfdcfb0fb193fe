"""What a model gets from `signoff mcp`: the official client, a real MCP server, and the real stack."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mcp import MCPError
from support import until
from support.mcp_proxy import Relay, Shop, access, connected, id_of, proxy_on_port, status_of, text_of

REPEAT = "outcome of an earlier identical call"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def relay(sqlite_stack):
    with closing(Relay(sqlite_stack.port)) as running:
        yield running


@pytest.fixture(scope="module")
def proxy(sqlite_stack, shop, relay):
    words = ["--answer-within", "400ms", "--ask", "support_lead", *shop.on_stdio]
    env = access(sqlite_stack) | {"SIGNOFF_URL": relay.url}
    with proxy_on_port(shop.folder, *words, **env) as running:
        yield running
    assert "Traceback" not in running.output


@pytest.fixture(scope="module")
def agent(proxy):
    with connected(proxy.url) as client:
        yield client


@pytest.fixture(scope="module")
def second_agent(sqlite_stack, shop):
    """Of another proxy with the same token, which joins only briefly."""
    words = ["--answer-within", "400ms", "--join-for", "1ms", *shop.on_stdio]
    with proxy_on_port(shop.folder, *words, **access(sqlite_stack)) as other, connected(other.url) as client:
        yield client


def test_of_three_parallel_calls_only_the_approved_one_runs(dev, agent, shop, order):
    calls = [dev.args(order, amount) for amount in (10_000, 20_000, 30_000)]
    with ThreadPoolExecutor() as pool:
        yes, no, left = pool.map(lambda args: agent.proposed(dev, "self_run", args), calls)
    dev.reject(no, comment="Клиент уже получил возврат")
    dev.approve(yes)
    dev.reaches(yes, "succeeded")
    answers = [agent.pending("self_run", calls[2]), *(agent.ended("self_run", args) for args in calls[:2])]

    assert [text_of(answer).split(":")[0] for answer in answers] == ["PENDING", "DONE", "REJECTED"]
    assert [id_of(answer) for answer in answers] == [left.id, yes.id, no.id]
    assert [answer.is_error for answer in answers] == [False, False, True]
    assert "Клиент уже получил возврат" in text_of(answers[2])
    assert shop.effects(order) == [calls[0]]  # without `plan`, a default that only the action has


@pytest.mark.parametrize(("changes", "paid"), [({}, 10_000), ({"arguments": '{"amount_minor": 6000}'}, 6000)])
def test_the_model_gets_an_approvers_question_and_replies_or_revises(dev, agent, shop, order, changes, paid):
    proposal = agent.proposed(dev, "self_run", dev.args(order, 10_000))
    dev.gate("lead").comment(proposal.id, "Is there a receipt?", needs_reply=True)
    until(lambda: "QUESTION: " in text_of(agent.call_tool("signoff_wait", {"id": proposal.id})))
    agent.call_tool("signoff_wait", {"id": proposal.id, "reply": "Yes", **changes})
    dev.when(proposal, lambda now: not now.needs_reply)
    dev.reaches(dev.approve(dev.gate("agent").wait(proposal.id, timeout=0)), "succeeded")
    assert shop.effects(order) == [dev.args(order, paid)]


def test_images_and_structured_content_arrive_also_from_the_record(dev, agent, second_agent, shop, order):
    done = agent.ended("self_run", dev.args(order, 100))
    for result in (done, second_agent.outcome(done)):
        assert "Result: Refunded 100." in text_of(result) and REPEAT not in text_of(result)
        assert (result.content[1].type, result.content[1].data) == ("image", "iVBORw==")
        assert result.structured_content == {"refunded": 100}
    assert len(shop.effects(order)) == 1


def test_a_result_too_large_to_keep_arrives_whole_and_succeeds(dev, agent, second_agent, order):
    done = agent.ended("own_flag", dev.args(order, 100, note="large"))
    assert status_of(done) == "succeeded" and len(done.content[1].data) > 500_000
    assert "Refunded 100.\n[The whole result was too large to keep.]" in text_of(second_agent.outcome(done))


def test_a_repeat_is_told_of_a_persons_change_and_pays_nothing_more(dev, agent, shop, order):
    revised = dev.revise(
        agent.proposed(dev, "self_run", dev.args(order, 90_000)), by="lead", amount_minor=40_000
    )
    dev.approve(revised, by="lead2")
    dev.reaches(revised, "succeeded")
    again = agent.ended("self_run", dev.args(order, 90_000))

    assert "A person (lead) changed the arguments" in text_of(again) and "40000" in text_of(again)
    assert REPEAT in text_of(again)
    assert again.structured_content == {"refunded": 40_000, "signoff": text_of(again)}
    assert status_of(agent.outcome(again)) == "succeeded"
    assert shop.effects(order) == [dev.args(order, 40_000)]


def test_a_call_whose_outcome_was_delivered_is_over(dev, agent, shop, order):
    answers = [agent.ended("self_run", dev.args(order, amount)) for amount in (100, 200, 100)]
    assert (len(set(map(id_of, answers))), REPEAT in text_of(answers[2])) == (3, False)
    assert [args["amount_minor"] for args in shop.effects(order)] == [100, 200, 100]


def unheard(dev, agent, order):
    """A call that has run, though its client has heard only that it is pending."""
    dev.reaches(dev.approve(proposal := agent.proposed(dev, "self_run", dev.args(order))), "succeeded")
    return proposal


def test_a_retry_gets_an_outcome_that_has_reached_no_client_and_only_once(dev, agent, shop, order):
    first = unheard(dev, agent, order)
    again = agent.ended("self_run", dev.args(order))
    assert (id_of(again), "changed since that call still stands" in text_of(again)) == (first.id, True)
    assert agent.proposed(dev, "self_run", dev.args(order)).id != first.id
    assert len(shop.effects(order)) == 1


def test_the_same_call_is_new_once_the_time_to_join_is_over(dev, agent, second_agent, order):
    assert unheard(dev, agent, order).id != second_agent.proposed(dev, "self_run", dev.args(order)).id


def test_a_result_passes_whole_and_cannot_forge_its_status(dev, agent, second_agent, order):
    done = agent.ended("self_run", dev.args(order, 100, note="whole"))
    for result in (done, second_agent.outcome(done)):
        assert [(each.text, bool(each.annotations)) for each in result.content[1:]] == [
            ("One.", True),
            ("Two.", False),
        ]
        assert (result.meta["shop/receipt"], status_of(result)) == (7, "succeeded")


def test_rejected_content_gets_no_new_card_during_the_cool_down(dev, agent, second_agent, order):
    dev.reject(agent.proposed(dev, "self_run", dev.args(order)), comment="Not this one")
    for _ in range(3):
        answer = second_agent.ended("self_run", dev.args(order))
        assert text_of(answer).startswith("DENIED") and "Not this one" in text_of(answer)


def test_two_proxies_with_one_token_give_one_effect(dev, agent, second_agent, shop, order):
    with ThreadPoolExecutor() as pool:
        both = [agent, second_agent] * 2
        proposals = list(pool.map(lambda one: one.proposed(dev, "self_run", dev.args(order)), both))
    assert len({proposal.id for proposal in proposals}) == 1
    dev.approve(proposals[0])
    assert [status_of(one.outcome(proposals[0].id)) for one in both] == ["succeeded"] * 4
    assert len(shop.effects(order)) == 1


@pytest.mark.parametrize(
    ("tool", "note", "status", "words"),
    [
        ("self_run", "error", "errored", "The bank said no."),
        ("own_flag", "error", "failed", "The bank said no."),
        ("own_flag", "protocol", "errored", "The output is not valid."),
    ],
)
def test_an_error_is_a_failure_only_if_the_action_says_so(dev, agent, shop, order, tool, note, status, words):
    for _ in range(2):
        result = agent.ended(tool, dev.args(order, 100, note=note))
        assert result.is_error and text_of(result).startswith(status.upper()) and words in text_of(result)
    found = dev.get(id_of(result))
    assert (found.status, "nothing changed" in found.explanation) == (status, status == "failed")
    assert len(shop.effects(order)) == 2  # the second try needed no operator


def test_a_server_that_dies_in_a_call_is_started_again_but_not_asked_again(dev, agent, shop, order):
    assert status_of(agent.ended("own_flag", dev.args(order, 100, note="crash"))) == "unknown"
    assert REPEAT in text_of(agent.ended("own_flag", dev.args(order, 100, note="crash")))
    assert status_of(agent.ended("own_flag", dev.args(order, 200))) == "succeeded"
    assert [args["amount_minor"] for args in shop.effects(order)] == [100, 200]


@pytest.mark.parametrize(
    ("tool", "change", "words"),
    [
        ("undeclared", {}, "ERROR: There is no action 'undeclared'"),
        ("self_run", {"amount_minor": "100"}, "ERROR: args.amount_minor: must be of type integer"),
        ("self_run", {"amount_minor": 2**60}, "must be a finite number"),
        ("self_run", {"amount_minor": 200_000}, "Larger refunds go through finance."),
        ("own_flag", {"currency": "roubles"}, "args.currency doesn't satisfy `maxLength`"),
        ("own_flag", {"plan": "standard"}, "FAILED"),  # what the model gave is never dropped
    ],
)
def test_what_is_refused_does_not_run(dev, agent, shop, order, tool, change, words):
    result = agent.ended(tool, dev.args(order, 100) | change)
    assert result.is_error and words in text_of(result)
    assert shop.effects(order) == []


def test_an_action_that_signoff_runs_never_reaches_the_server(dev, agent, shop, order):
    assert text_of(agent.ended("refund", dev.args(order, 100))).startswith("DONE")
    assert shop.effects(order) == []


def test_a_tool_that_appears_later_is_gated(dev, agent, shop, order):
    with pytest.raises(MCPError, match="There is no tool 'own_words'"):
        agent.call_tool("own_words", dev.args(order))
    with agent.portal.wrap_async_context_manager(agent.client.listen(tools_list_changed=True)) as changes:
        agent.call_tool("look", {"add": "own_words"})
        agent.portal.call(changes.__anext__)
    until(lambda: "own_words" in [tool.name for tool in agent.list_tools().tools])
    assert agent.proposed(dev, "own_words", dev.args(order)).status == "pending"
    assert shop.effects(order) == []


def test_a_held_call_runs_when_the_hold_is_lifted(dev, agent, shop, order):
    proposal = agent.proposed(dev, "self_run", dev.args(order))
    with dev.paused(action="self_run"):
        dev.approve(proposal)
        until(lambda: "On hold" in text_of(agent.call_tool("signoff_wait", {"id": proposal.id})))
        assert shop.effects(order) == []
    dev.reaches(proposal, "succeeded")


def test_a_slow_signoff_still_gives_pending_with_an_id(dev, agent, second_agent, relay, shop, order):
    relay.flowing.clear()
    try:
        started = time.monotonic()
        pending = agent.call_tool("self_run", dev.args(order, 100))
        assert time.monotonic() - started < 5
        assert text_of(pending).startswith("PENDING") and id_of(pending) in text_of(pending)
        assert "has not received that call" in text_of(second_agent.outcome(pending))
    finally:
        relay.flowing.set()
    assert status_of(agent.outcome(pending)) == status_of(second_agent.outcome(pending)) == "succeeded"
    assert len(shop.effects(order)) == 1


def test_nothing_runs_while_signoff_is_unreachable_and_waiting_outlasts_that(dev, agent, relay, shop, order):
    waiting = agent.proposed(dev, "self_run", dev.args(order))
    relay.cut()
    try:
        dev.approve(waiting)
        refused = agent.ended("self_run", dev.args(order, 100))
        assert refused.is_error and text_of(refused).startswith("ERROR")
        assert shop.effects(order) == []
    finally:
        relay.is_cut = False
    dev.reaches(waiting, "succeeded")
    assert shop.effects(order) == [dev.args(order)]


def test_the_wait_tool_takes_up_only_what_a_proxy_proposed_as_this_identity(dev, agent, shop, order):
    ours = agent.proposed(dev, "self_run", dev.args(order))
    strangers = [
        dev.propose(order, 100, action="self_run").id,
        dev.propose(order, 100, action="self_run", by="other_agent").id,
        dev.gate("agent")
        .propose("self_run", dev.args(order, 101), key=order.id, reason="A copy", reference=ours.reference)
        .id,
        "p_nothing",
    ]
    for stranger in strangers:
        assert text_of(agent.outcome(stranger)).startswith("ERROR: No call of this server's tools")
    assert "Give the `id`" in text_of(agent.call_tool("signoff_wait", {"id": 7}))
    assert shop.effects(order) == []


def test_a_wait_tool_leaves_alone_the_tools_of_another_server(dev, agent, second_agent, order):
    agent.call_tool("look", {"add": "self_run_briefly"})
    until(lambda: "self_run_briefly" in [tool.name for tool in agent.list_tools().tools])
    proposal = agent.proposed(dev, "self_run_briefly", dev.args(order))
    assert text_of(second_agent.outcome(proposal.id)).startswith("ERROR: No call of this server's tools")


def test_a_question_waits_for_its_answer_and_a_notice_does_not(dev, agent, second_agent, order):
    asked = {"question": f"Which address is right for {order.id}?", "reason": "There are two."}
    question = agent.proposed(dev, "ask_human", asked | {"role": "operator"})
    assert question.args["role"] == "support_lead"
    dev.gate("lead").answer(question.id, text="The newer one")
    answer = agent.outcome(question.id)
    assert text_of(answer).startswith("ANSWERED") and "The newer one" in text_of(answer)
    notice = agent.ended("notify_human", {"message": f"{order.id} is half done."})
    assert (status_of(notice), notice.is_error) == ("notified", False)
    assert "ask_human" not in [tool.name for tool in second_agent.list_tools().tools]
