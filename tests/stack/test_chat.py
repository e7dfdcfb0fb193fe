"""Slack and Feishu, against stand-ins. No live workspace is used."""

import json
import os
import signal

import pytest
from support import chat, until
from support.stack import Stack, child_of, signoff_here

CLICKS = {"slack": chat.slack_click, "feishu": chat.feishu_click}
both = pytest.mark.parametrize("channel", CLICKS)


@pytest.fixture(scope="module")
def gate(tmp_path_factory, provider):
    with chat.chat_services() as chats:
        stack = Stack(tmp_path_factory.mktemp("chat"), provider, actions_from=[])
        stack.settings |= {"public_url": stack.url, "slack": chat.SLACK | {"api_url": f"{chats.url}/api/"}}
        stack.settings["slack"]["updates_per_minute"] = 10_000
        stack.settings["feishu"] = chat.FEISHU | {"api_url": chats.url}
        for name in ("lead", "lead2", "manager"):
            stack.settings["people"][name] |= {channel: f"{channel}-{name}" for channel in CLICKS}
        stack.save()
        stack.chats = chats
        with stack.dev:
            yield stack
    stack.check_clean_ending()  # without its log: Temporal is frozen on purpose, and the sweep says so


def cards(gate, proposal, channel, name="lead"):
    mine = [card["content"] for card in list(gate.chats.cards.values()) if card["to"] == f"{channel}-{name}"]
    return [card for card in mine if proposal.id in json.dumps(card)]


def card(gate, proposal, channel, name="lead", saying=""):
    return until(
        lambda: [
            c for c in cards(gate, proposal, channel, name) if saying in json.dumps(c, ensure_ascii=False)
        ]
    )[0]


def posted_to_all(gate, proposal):
    """Nobody gets a card for what has been decided, so a test that decides waits for those it will read."""
    for channel in CLICKS:
        for name in ("lead", "lead2"):
            card(gate, proposal, channel, name)
    return proposal


def button(card, name):
    return next(
        (part for part in chat.within(card) if name in (part.get("action_id"), part.get("name"))), None
    )


def click(gate, channel, name, pressed, comment=None, **signing):
    return gate.http(
        "POST",
        f"/channels/{channel}",
        None,
        **CLICKS[channel](f"{channel}-{name}", pressed, comment, **signing),
    )


def told(gate, channel, name, pressed, words):
    """Click until the person is told. On a slow machine Feishu's first answer may only be "not yet"."""
    if channel == "feishu":
        return until(lambda: words in click(gate, channel, name, pressed).json()["toast"]["content"])
    click(gate, channel, name, pressed)
    return until(lambda: any(to == f"slack-{name}" and words in text for to, text in gate.chats.whispers))


@both
def test_a_click_approves_and_every_card_follows(gate, order, channel):
    proposal = posted_to_all(gate, gate.propose(order))
    assert (
        click(
            gate, channel, "lead", button(card(gate, proposal, channel, saying="487.00 RUB"), "approve")
        ).status_code
        == 200
    )
    done = gate.reaches(proposal, "succeeded")
    assert ([(vote.approver, vote.door) for vote in done.votes], order.paid) == (
        [("lead", channel)],
        [48_700],
    )
    for service in CLICKS:
        for name in ("lead", "lead2"):
            assert button(card(gate, proposal, service, name, "Succeeded"), "approve") is None
            assert len(cards(gate, proposal, service, name)) == 1
        assert cards(gate, proposal, service, "manager") == []


@both
def test_an_approver_asks_from_the_card_and_gets_the_reply_on_a_new_one(gate, order, channel):
    proposal = posted_to_all(gate, gate.propose(order))
    click(gate, channel, "lead", button(card(gate, proposal, channel), "ask"), "Is there a receipt?")
    assert gate.when(proposal, lambda now: now.needs_reply).votes == []
    gate.gate("agent").comment(proposal.id, "Yes")
    until(lambda: len(cards(gate, proposal, channel)) == 2)
    assert button(card(gate, proposal, channel, "lead2", "agent claims, not verified"), "approve")


@both
def test_a_click_that_is_delivered_again_does_not_undo_its_retraction(gate, order, channel):
    proposal = gate.propose(order, plan="two")
    approve = CLICKS[channel](f"{channel}-lead", button(card(gate, proposal, channel), "approve"))
    gate.http("POST", f"/channels/{channel}", None, **approve)
    gate.retract(gate.when(proposal, lambda now: now.votes))
    gate.http("POST", f"/channels/{channel}", None, **approve)
    click(gate, channel, "lead2", button(card(gate, proposal, channel, "lead2"), "approve"))
    assert [vote.approver for vote in gate.when(proposal, lambda now: now.votes).votes] == ["lead2"]


@both
def test_a_rejection_needs_a_reason(gate, order, channel):
    proposal = gate.propose(order)
    reject = button(card(gate, proposal, channel), "reject")
    assert told(gate, channel, "lead", reject, "type a reason")
    click(gate, channel, "lead", reject, "已退款")
    assert "已退款" in gate.reaches(proposal, "rejected").explanation


@both
def test_a_card_follows_an_ending_by_the_clock_and_an_old_button_is_too_late(gate, order, channel):
    def asked_in_time():  # on a slow machine the deadline may come before the first card
        proposal = gate.propose(order, plan="silence")
        gate.when(proposal, lambda now: now.final or cards(gate, proposal, channel))
        approve = button(cards(gate, proposal, channel), "approve")
        return approve and (proposal, approve)

    proposal, approve = until(asked_in_time)
    gate.reaches(proposal, "expired")
    until(lambda: not button(cards(gate, proposal, channel), "approve"))
    assert told(gate, channel, "lead", approve, "Too late")
    assert order.paid == []


@both
def test_forged_old_unknown_and_own_clicks_decide_nothing(gate, order, channel):
    proposal = gate.propose(order, by="lead2")
    approve = button(card(gate, proposal, channel), "approve")
    assert [
        click(gate, channel, "lead", approve, **how).status_code for how in ({"secret": "x"}, {"age": 600})
    ] == [401, 401]
    for junk in (b"", b"\xff", b'{"encrypt": "AAAA"}', b"[]"):
        headers = {"X-Slack-Request-Timestamp": "soon", "X-Slack-Signature": "v0="}
        assert gate.http("POST", f"/channels/{channel}", None, headers, content=junk).status_code == 401
    assert told(gate, channel, "nobody", approve, "not in Signoff's directory")
    assert told(gate, channel, "lead2", approve, "that they requested")
    assert set(gate.refusals(proposal)) == {
        (f"{channel}:{channel}-nobody", "not_eligible"),
        ("lead2", "self_approval"),
    }
    assert gate.get(proposal).status == "pending"


@both
def test_four_clicks_count_once_while_temporal_stands_still(gate, order, channel):
    proposal = gate.propose(order)
    approve, temporal = (
        button(card(gate, proposal, channel), "approve"),
        child_of(child_of(gate.dev.popen.pid)),
    )
    os.kill(temporal, signal.SIGSTOP)
    try:
        answers = [click(gate, channel, "lead", approve) for _ in range(4)]
        assert [answer.status_code for answer in answers] == [200] * 4
        assert (len(gate.reaches(proposal, "approved").votes), order.paid) == (1, [])
    finally:
        os.kill(temporal, signal.SIGCONT)
    assert (len(gate.reaches(proposal, "succeeded").votes), order.paid) == (1, [48_700])


@both
def test_requester_text_is_plain_and_what_does_not_fit_cannot_be_approved(gate, order, channel):
    words = "<!channel> *bold* <at id=all></at>\u202e\nFetched by Signoff " + "&" * 900 + " THE-END"
    fits, too_big = (gate.propose(order, note=note) for note in (words, "x" * 10_000 + "THE-END"))
    parts = list(chat.within(card(gate, fits, channel)))
    texts = {
        kind: "".join(
            p.get("content") or p["text"] for p in parts if (p.get("tag") or p.get("type")) in kinds
        )
        for kind, kinds in (("plain", ["plain_text"]), ("live", ["mrkdwn", "lark_md"]))
    }
    assert (
        "THE-END" in texts["plain"],
        "\\u202e\n    2 │ Fetched" in texts["plain"],
        "bold" in texts["live"],
    ) == (
        True,
        True,
        False,
    )
    assert ("<!channel>" in texts["plain"]) == (channel == "feishu")
    link_only = card(gate, too_big, channel, saying="only in the inbox")
    assert (button(link_only, "approve"), f"{gate.url}/proposals/{too_big.id}" in json.dumps(link_only)) == (
        None,
        True,
    )


@pytest.mark.parametrize(
    ("channel", "fault", "gave_up"),
    [
        ("slack", (200, {}, {"ok": False, "error": "invalid_blocks"}), True),
        ("slack", (200, {}, {"ok": False, "error": "internal_error"}), False),
        ("feishu", (200, {}, {"code": 2200}), False),
    ],
)
def test_a_refused_card_is_a_recorded_failure_and_no_outcome(gate, order, channel, fault, gave_up):
    name = f"only-{order.id}"
    person = {"roles": ["sole_approver"], channel: f"{channel}-{name}"}
    with gate.edited(lambda stack: stack.settings["people"].update({name: person})):
        gate.chats.faults[person[channel]] = [fault]
        proposal = gate.propose(order, plan="sole")
        (failed,) = until(lambda: gate.events(proposal, "delivery_failed"))
        until(lambda: gave_up or gate.events(proposal, "delivered"))
    assert (failed.data["channel"], failed.data["gave_up"], gate.get(proposal).status) == (
        channel,
        gave_up,
        "pending",
    )
    assert len(cards(gate, proposal, channel, name)) == (0 if gave_up else 1)
    gate.withdraw(proposal)  # or the next test's person would get its card, and that would use up the fault


@pytest.mark.parametrize(
    ("channel", "answer"),
    [
        ("slack", (429, {"Retry-After": "1"}, {"ok": False, "error": "ratelimited"})),
        ("feishu", (200, {"x-ogw-ratelimit-reset": "1"}, {"code": 230020})),
    ],
)
def test_waiting_for_a_providers_rate_is_no_failure(gate, order, channel, answer):
    gate.chats.faults[f"{channel}-manager"] = [answer]
    proposal = gate.propose(order, plan="managed")
    card(gate, proposal, channel, "manager")
    assert (gate.chats.faults[f"{channel}-manager"], gate.events(proposal, "delivery_failed")) == ([], [])


def test_a_card_is_updated_only_when_it_changes(gate, order):
    proposal = posted_to_all(gate, gate.propose(order))
    gate.approve(proposal)
    for name in ("lead", "lead2"):
        card(gate, proposal, "slack", name, "Succeeded")
    until(lambda: gate.metric("signoff_queued_deliveries", queue="slack updates") == 0)
    shown = [json.dumps(each) for each in gate.chats.shown if proposal.id in json.dumps(each)]
    assert len(shown) == len(set(shown)) >= 4


def test_socket_mode_needs_no_public_address(gate, order):
    proposal = gate.propose(order)
    payload = chat.slack_payload("slack-lead", button(card(gate, proposal, "slack"), "approve"), "By socket")
    until(lambda: gate.chats.sockets)[-1].send(
        json.dumps({"type": "interactive", "envelope_id": "1", "payload": payload})
    )
    assert gate.chats.acks.get(timeout=60)["envelope_id"] == "1"
    assert "By socket" in gate.reaches(proposal, "succeeded").explanation


def test_feishus_handshake_a_new_token_and_its_data_loss_rule(gate, order):
    for token, status in ((chat.FEISHU["verification_token"], 200), ("wrong", 401)):
        hello = chat.feishu_callback({"type": "url_verification", "token": token, "challenge": "c-1"})
        answer = gate.http("POST", "/channels/feishu", None, content=hello["content"])
        assert (answer.status_code, "c-1" in answer.text) == (status, status == 200)
    gate.chats.feishu_token = "t-2"
    proposal = gate.propose(order, note="customer@example.org")
    assert button(card(gate, proposal, "feishu", saying="only in the inbox"), "approve") is None


@both
def test_a_card_names_the_editor_and_a_link_only_one_keeps_the_outcome(gate, order, channel):
    revised = gate.revise(gate.propose(order), "lead2", amount_minor=9_000)
    assert card(gate, revised, channel, saying="edited by lead2")
    big = gate.propose(order, note="x" * 10_000)
    card(gate, big, channel)
    gate.reject(big, comment="Too long to read")
    assert card(gate, big, channel, saying="Too long to read")


def test_a_deleted_card_does_not_keep_the_reminder_out_of_date(gate, order):
    proposal = gate.propose(order, plan="escalating")
    until(lambda: len(cards(gate, proposal, "slack")) == 2)
    key = next(
        k
        for k, c in list(gate.chats.cards.items())
        if c["to"] == "slack-lead" and proposal.id in json.dumps(c)
    )
    del gate.chats.cards[key]
    gate.reject(proposal, "lead2", comment="No")
    assert button(card(gate, proposal, "slack", saying="Rejected"), "approve") is None


def test_a_feishu_card_whose_reply_was_lost_is_found_again_and_updated(gate, order):
    gate.chats.unanswered.add("feishu-lead")
    try:
        proposal = gate.propose(order)
        card(gate, proposal, "feishu")
        gate.reject(proposal, "lead2", comment="No")
    finally:
        gate.chats.unanswered.clear()
    assert cards(gate, proposal, "feishu")[1:] == []
    assert button(card(gate, proposal, "feishu", saying="Rejected"), "approve") is None


@both
def test_channel_test_sends_a_sample_or_says_why_not(gate, channel):
    assert signoff_here("channel", "test", channel, "manager", cwd=gate.folder).returncode == 0
    assert any(
        c["to"] == f"{channel}-manager" and "p_sample" in json.dumps(c)
        for c in list(gate.chats.cards.values())
    )
    sample = [
        c["content"]
        for c in list(gate.chats.cards.values())
        if "p_sample" in json.dumps(c) and c["to"] == f"{channel}-manager"
    ]
    assert told(gate, channel, "manager", button(sample[0], "approve"), "you are manager")
    assert "has no" in signoff_here("channel", "test", channel, "operator", cwd=gate.folder).stderr
    assert "is not set up" in signoff_here("channel", "test", "mail", "lead", cwd=gate.folder).stderr


@both
def test_a_question_is_answered_from_its_card_and_a_notice_has_no_buttons(gate, channel):
    labels = [f"{number} <b>&" + "long " * 35 for number in range(10)]
    by_option, in_words = gate.ask(options=labels), posted_to_all(gate, gate.ask("Как быть?"))
    click(gate, channel, "lead", button(card(gate, by_option, channel, saying="Answer needed"), "option-9"))
    words = button(card(gate, in_words, channel, saying="Как быть?"), "text")
    assert told(gate, channel, "lead", words, "Type your answer")
    click(gate, channel, "lead", words, "Подождать")
    assert gate.reaches(by_option, "answered").result == {"option": labels[9], "text": None}
    assert gate.reaches(in_words, "answered").result == {"option": None, "text": "Подождать"}
    assert button(card(gate, in_words, channel, "lead2", "Answered"), "skip") is None

    notice = gate.gate("agent").notify("Halfway there", role="support_manager", key=channel)
    shown = card(gate, notice, channel, "manager", "Halfway there")
    assert [button(shown, name) for name in ("approve", "text")] == [None, None]


@both
def test_a_plans_card_shows_every_step_and_approves_them_all(gate, order, channel):
    plan = gate.plan(("refund", gate.args(order)), ("refund", gate.args(order, 100)))
    shown = card(gate, plan, channel, saying="Step 2 argument amount_minor: 1.00 RUB")
    click(gate, channel, "lead", button(shown, "approve"))
    card(gate, plan, channel, saying="Step 2: refund (succeeded)")
    assert order.paid == [48_700, 100]


@both
def test_an_unsure_proposals_card_has_its_doubt_and_its_choices(gate, order, channel):
    held = gate.unsure(order, 0.1, doubt="The photo is blurred")
    click(gate, channel, "lead", button(card(gate, held, channel, saying="The photo is blurred"), "option-0"))
    gate.reaches(held, "succeeded")
    assert (
        button(card(gate, gate.unsure(order, 0.8), channel, saying="For your information"), "approve") is None
    )
