"""The rules of questions, notices and the cool-down, on `LocalGate`."""

import pytest

from signoff.model.errors import SetupError

TIMED = {
    "action": "refund",
    "when": "false",
    "effect": "require_approval",
    "approver_role": "support_lead",
    "remind_after": "1d",
    "escalate": [{"after": "2d", "to": "support_manager"}],
    "expires_in": "5d",
}


def test_with_no_rule_a_question_has_the_timers_of_the_first_rule_that_asks_its_role(make_local, refused):
    gate = make_local(TIMED)
    question = gate.ask()
    with refused("not_eligible"):
        gate.answer(question, "skip", by="manager")
    gate.advance("6d")
    trail = [(e.type, (e.at - question.received_at).days) for e in gate.events(question)[3:]]
    assert trail == [("reminded", 1), ("escalated", 2), ("expired", 5)]


def test_rules_reroute_and_deny_questions_and_limit_notices(make_local):
    asking = {"action": "signoff.question", "effect": "require_approval"}
    gate = make_local(
        {"action": "signoff.question", "when": 'requester == "other_agent"', "effect": "deny"},
        asking | {"when": 'role == "auditor"', "approver_role": "support_manager"},
        asking | {"expires_in": "2h"},
        {"action": "signoff.notice", "effect": "allow", "limit": {"count": 2, "per": "1h"}},
    )
    assert gate.ask(by="other_agent").status == "denied"
    assert gate.ask(role="auditor").approver_roles == ["support_manager"]
    plain = gate.ask()
    assert (plain.approver_roles, (plain.expires_at - plain.received_at).seconds) == (["support_lead"], 7200)
    notices = [gate.gate("agent").notify("Halfway", role="support_lead", key=str(n)) for n in range(3)]
    assert [notice.status for notice in notices] == ["notified", "notified", "denied"]
    assert gate.gate("lead").get(notices[0].id).args["message"] == "Halfway"


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"action": "signoff.question", "effect": "allow"}, "only a person can answer"),
        ({"action": "signoff.question", "effect": "require_approval", "quorum": 2}, "the first answer"),
        ({"action": "signoff.question", "effect": "deny", "when": "rol == 'x'"}, "did you mean 'role'"),
        ({"action": "signoff.plan", "effect": "allow"}, "unknown action"),
        (
            {"action": "signoff.notice", "effect": "require_approval", "approver_role": "auditor"},
            "nobody decides",
        ),
    ],
)
def test_a_rule_that_makes_no_sense_for_them_is_refused_with_its_line(make_local, rule, problem):
    with pytest.raises(SetupError, match=rf"policy.yaml:\d+.*{problem}"):
        make_local(rule)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"role": "suport_lead"}, "role"),
        ({"question": " "}, "question"),
        ({"options": ["A", "A"]}, "options[1]"),
        ({"options": [{"label": "A", "action": "refund"}]}, "options[0]"),
        ({"options": [{"label": "A", "action": "refund", "args": {}}]}, "options[0].args.order_id"),
        ({"options": list("ABCDEFGHIJK")}, "options"),
        ({"blocking": "no"}, "blocking"),
    ],
)
def test_a_bad_question_is_refused_by_field(local, change, field):
    body = {"question": "Which?", "reason": "Two match", "role": "support_lead"} | change
    reply = local.http("POST", "/v1/questions", json=body)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)
    assert local.local.pending() == []


def test_what_an_answer_may_be(local, order, refused):
    question = local.ask(options=["A", {"id": "b", "label": "Bee"}])
    for nothing in ({}, {"option": "Bee"}, {"text": " "}):
        with refused("invalid_arguments"):
            local.answer(question, **nothing)
    for act in (local.approve, local.reject, local.revise):
        with refused("wrong_kind"):
            act(question, "lead")
    with refused("wrong_kind"):
        local.answer(local.propose(order), "skip")
    assert local.answer(question, "b", text="surely").explanation == 'Answered by lead with "Bee": "surely".'
    assert len(local.answer(question, "b", text="surely").votes) == 1
    with refused("already_decided"):
        local.answer(question, "A")
    assert [local.answer(local.ask(), move).result["option"] for move in ("retry", "skip")] == [
        "retry",
        "skip",
    ]


def test_nobody_answers_their_own_question(local, refused):
    with refused("self_approval"):
        local.answer(local.ask(on_behalf_of="lead"), "skip")
    assert "nobody could ever answer" in local.ask(by="everything", role="sole_approver").explanation


@pytest.mark.parametrize(("amount", "status"), [(100, "succeeded"), (48_700, "pending"), (500_000, "denied")])
def test_choosing_an_option_approves_nothing(local, order, amount, status):
    question = local.ask(options=[{"label": "Pay", "action": "refund", "args": local.args(order, amount)}])
    child = local.get(local.answer(question, "Pay").children[0])
    assert (child.status, child.votes, child.requester) == (status, [], "agent")
    assert order.paid == ([amount] if status == "succeeded" else [])


def test_the_cool_down_ends_and_denials_do_not_prolong_it(local, order):
    local.reject(local.propose(order))
    local.advance("9m59s")
    assert "for 1s, because lead rejected" in local.propose(order).explanation
    local.advance("1s")
    assert local.propose(order).status == "pending"


def test_a_plan_an_option_or_a_revision_is_no_way_round_the_cool_down(local, order):
    args = local.args(order)
    local.reject(local.propose(order))
    plan = local.plan(("refund", local.args(order, 100)), ("refund", args))
    chosen = local.answer(local.ask(options=[{"label": "Pay", "action": "refund", "args": args}]), "Pay")
    revised = local.revise(local.propose(order, 9000), amount_minor=48_700)
    assert [local.get(each).status for each in (plan, chosen.children[0], revised)] == ["denied"] * 3
    assert local.revise(local.propose(order, 9001), "lead", amount_minor=48_700).status == "pending"


def test_what_only_its_requester_changed_or_what_expired_is_not_cooled(local, order):
    local.revise(local.propose(order), amount_minor=9000)
    local.propose(order, plan="brief")
    local.advance("5s")
    assert [local.propose(order, **more).status for more in ({}, {"plan": "brief"})] == ["pending"] * 2


def test_the_cool_down_can_be_turned_off(make_local, order):
    gate = make_local(cool_down="off")
    gate.reject(gate.propose(order))
    assert gate.propose(order).status == "pending"


def test_revising_a_persons_change_back_does_not_clear_the_cool_down(local, order):
    changed = local.revise(local.propose(order, 90_000), "lead", amount_minor=40_000)
    assert local.revise(changed, amount_minor=90_000).status == "denied"
    assert "lead changed the same request" in local.propose(order, 90_000).explanation


def test_a_notice_reaches_the_person_acted_for_and_a_chooser_reads_what_they_chose(local, order):
    notice = local.gate("agent").notify("Done", role="sole_approver", key="k", on_behalf_of="everything")
    assert local.events(notice, "notified")[0].data["to"] == ["everything"]
    question = local.ask(options=[{"label": "Pay", "action": "refund", "args": local.args(order, 100)}])
    assert local.gate("lead").get(local.answer(question, "Pay").children[0]).status == "succeeded"
