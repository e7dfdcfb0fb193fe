"""Levels, learning, budgets, sampled reviews and precedents, on `LocalGate`."""

from datetime import UTC, datetime

import pytest

DEFAULTS = {"silent": 0.9, "notify": 0.7, "confirm": 0.5}
LEADS = ["everything", "lead", "lead2"]


def graded(settings=True, **more):
    rule = {"action": "*", "when": 'plan == "graded"', "effect": "allow", "approver_role": "support_lead"}
    return rule | {"graded": settings} | more


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        (
            True,
            {1: "silent", 0.9: "silent", 0.899: "notify", 0.7: "notify", 0.5: "confirm", 0.49: "escalate"},
        ),
        ({"silent": 0.8, "confirm": 0.6}, {0.8: "silent", 0.75: "confirm", 0.6: "confirm", 0.59: "escalate"}),
        ({"notify": None}, {0.9: "silent", 0.8: "confirm", None: "escalate"}),
        ({"silent": 0.9, "notify": 0}, {0: "notify", None: "escalate"}),
    ],
)
def test_confidence_gives_the_level_and_on_a_threshold_the_higher(make_local, order, settings, levels):
    gate = make_local(graded(settings))
    for confidence, level in levels.items():
        proposal = gate.unsure(order, confidence)
        told = {"silent": [], "notify": [("alerted", LEADS)]}.get(level, [("asked", LEADS)])
        assert (proposal.level, gate.told(proposal)) == (level, told)
        assert proposal.status == ("succeeded" if level in ("silent", "notify") else "pending")
        assert (proposal.choices is not None) == (level == "escalate")


def test_full_confidence_lifts_no_demand_and_doubt_is_no_way_round_a_limit(make_local, order):
    gate = make_local(graded(limit={"count": 2, "per": "1h"}), {"action": "credit", "effect": "deny"})
    sure = gate.unsure(order, 1.0, 48_700, plan="standard")
    assert (sure.status, sure.level) == ("pending", None)
    made = [gate.unsure(order, 0.6, action="credit") for _ in range(3)]
    assert [proposal.status for proposal in made] == ["pending", "pending", "denied"]
    gate.revise(made[0], "lead", amount_minor=50)
    assert gate.unsure(order, 1, 7, action="credit").status == "denied"  # the revision holds the share


@pytest.mark.parametrize(
    ("option", "status", "paid", "again"),
    [
        ("proceed", "succeeded", [100], "pending"),
        ("alternative-1", "superseded", [60], "denied"),
        ("alternative-2", "rejected", [], "denied"),
        ("skip", "rejected", [], "denied"),
        ("retry", "rejected", [], "pending"),
    ],
)
def test_deep_doubt_asks_a_question(local, order, option, status, paid, again):
    less = {"label": "Only the lid", "args": local.args(order, 60, plan="graded")}
    held = local.unsure(
        order, 0.2, doubt="The photo is blurred", alternatives=[less, "Ask for another photo"]
    )
    question = local.http("GET", f"/v1/questions/{held.id}", "lead").json()
    assert question["question"] == "agent is unsure about this refund: The photo is blurred"
    assert [each["id"] for each in question["options"]] == ["proceed", "alternative-1", "alternative-2"]
    local.answer(held, option)
    asked = local.gate("agent").question(held.id)
    assert (asked.status, asked.answered_by, asked.answer["option"]) == ("answered", "lead", option)
    assert (local.get(held).status, order.paid, local.unsure(order, 0.2).status) == (status, paid, again)


def test_an_alternative_goes_through_policy_and_its_schema(local, order, refused):
    more = {"label": "All of it", "args": local.args(order, 500_000)}
    held = local.unsure(order, None, alternatives=[more])
    local.answer(held, "alternative-1")
    assert (local.gate("agent").wait(held.id).status, order.paid) == ("denied", [])
    with refused("invalid_arguments") as caught:
        local.unsure(order, None, alternatives=[more | {"args": local.args(order, 0)}])
    assert list(caught.value.errors) == ["alternatives[0].args.amount_minor"]


def test_a_secret_in_an_alternative_or_a_doubt_is_masked(local, order):
    other = {"label": "To IBAN-other", "args": local.args(order, 60, plan="graded", note="IBAN-other")}
    held = local.unsure(order, None, action="discreet", doubt="Or IBAN-other?", alternatives=[other])
    local.answer(held, "alternative-1")
    assert order.payments[0]["args"]["note"] == "IBAN-other"
    assert (
        "IBAN"
        not in local.gate("auditor").feed().model_dump_json() + local.gate("auditor").list().model_dump_json()
    )


def test_an_unsure_plan_asks_and_a_rule_that_becomes_graded_tightens(local, order):
    steps = [("credit", local.args(order, 100, plan="graded"))]
    plans = [
        local.gate("agent").plan(steps, key=str(sure), reason="r", confidence=sure) for sure in (0.95, 0.2)
    ]
    assert [plan.status for plan in plans] == ["succeeded", "pending"]
    assert local.approve(plans[1]).status == "succeeded"
    local.gate("operator").pause()
    allowed = local.unsure(order, 0.2, plan="standard")
    with local.edited(lambda gate: gate.rules.insert(0, graded(when="true"))):
        local.gate("operator").resume()
    assert local.get(allowed).status == "stale"


def feed(gate, order, confidence, *rights, by="agent"):
    for right in rights:
        proposal = gate.unsure(order, confidence, action="credit", by=by)
        gate.grade(gate.approve(proposal) if proposal.status == "pending" else proposal, right)
    return gate.gate("lead").thresholds(action="credit", requester=by)[0]


def test_four_wrong_results_then_only_right_ones_move_the_thresholds_once(local, order):
    assert feed(local, order, 0.99, *[False] * 4, *[True] * 5).present == DEFAULTS
    learned = feed(local, order, 0.99, *[True] * 16)
    assert (learned.present, learned.samples) == ({"silent": 0.95, "notify": 0.75, "confirm": 0.55}, 15)
    assert [(move.cause, move.before) for move in learned.moves] == [("confident_but_wrong", DEFAULTS)]
    assert [local.unsure(order, 0.72, action="credit", by=by).level for by in ("agent", "other_agent")] == [
        "confirm",
        "notify",
    ]
    assert local.unsure(order, 0.72).level == "notify"
    assert local.gate("other_agent").thresholds() == []


def test_a_confidence_on_a_threshold_is_counted_at_the_higher_level_and_an_operator_resets(
    local, order, refused
):
    learned = feed(local, order, 0.7, True, False)
    assert (learned.confident_but_wrong, learned.doubtful_but_right) == (1, 0)
    assert feed(local, order, 0.69, *[True] * 8).present == {"silent": 0.85, "notify": 0.65, "confirm": 0.45}
    with refused("not_eligible"):
        local.gate("lead").reset_thresholds()
    assert local.http("DELETE", "/v1/thresholds?acton=refund", "operator").status_code == 422
    (learned,) = local.gate("operator").reset_thresholds(action="credit")
    assert (learned.present, learned.moves[-1].by) == (DEFAULTS, "operator")
    with local.service.ledger.reading() as reader:
        causes = [link.data["cause"] for link in reader.links("gate") if link.type == "thresholds_moved"]
    assert causes == ["doubtful_but_right", "reset"]


def test_nobody_grades_their_own_and_each_proposal_is_one_sample(local, order, refused):
    own = local.unsure(order, 1, by="everything", on_behalf_of="lead2")
    for name, code in (
        ("everything", "self_approval"),
        ("lead2", "self_approval"),
        ("agent", "not_eligible"),
    ):
        with refused(code):
            local.grade(own, True, name)
    with refused("not_gradable"):
        local.grade(local.unsure(order, 0.6), True)
    assert [local.grade(own, False).feedback.right for _ in range(2)] == [False, False]
    with refused("already_decided"):
        local.grade(own, True, "auditor")
    assert local.gate("lead").thresholds()[0].samples == 1
    with refused("not_eligible"):
        local.gate("everything").reset_thresholds()


def alone(budget=1, **more):
    """Only the lead has the role, and is asked once a day."""
    return {
        "lead": {"daily_budget": budget, **more},
        "lead2": {"roles": []},
        "everything": {"roles": ["sole_approver"]},
    }


def test_past_the_budget_work_waits_for_one_summary_and_the_day_is_the_approvers_own(make_local, order):
    now = datetime(2030, 1, 1, 14, 40, tzinfo=UTC)  # 20 minutes before midnight there
    gate = make_local(now=now, people=alone(time_zone="Asia/Tokyo"))
    made = [gate.propose(order, 7000 + n) for n in range(3)]
    assert [gate.told(proposal) for proposal in made] == [[("asked", ["lead"])], *[[("asked", [])]] * 2]
    assert len(gate.queue("lead")) == 3
    gate.advance("15m")
    gate.advance("1m")
    summaries = [event.data for proposal in made for event in gate.events(proposal, "summary")]
    assert [(data["to"], data["waiting"]) for data in summaries] == [([], 0), (["lead"], 2)]
    gate.advance("4m")
    assert gate.told(gate.propose(order, 8000)) == [("asked", ["lead"])]


def test_past_the_budget_work_goes_to_a_backup_who_is_not(make_local, order):
    gate = make_local(people=alone() | {"manager": {"daily_budget": 1}})
    made = [gate.propose(order, 7000 + n, plan="backup") for n in range(3)]
    assert [gate.told(each) for each in made[1:]] == [
        [("asked", []), ("escalated", ["manager"])],
        [("asked", [])],
    ]
    assert gate.events(made[1], "escalated")[0].data["cause"] == "budget"


def test_only_doubt_under_a_rule_that_chooses_so_runs_past_the_budget(make_local, order):
    gate = make_local(graded({"over_budget": "run"}, action="credit"), people=alone())
    first, second = (gate.unsure(order, 0.6, action="credit") for _ in range(2))
    assert (first.status, second.status, second.over_budget, second.level) == (
        "pending",
        "succeeded",
        True,
        "confirm",
    )
    (alert,) = gate.events(second, "alerted")
    assert (alert.data["severity"], alert.data["to"]) == ("critical", ["lead", "operator"])
    assert [each.id for each in gate.gate("lead").reviews().items] == [second.id]
    held = [gate.unsure(order, 0.6), gate.propose(order, action="credit")]
    assert [proposal.status for proposal in held] == ["pending"] * 2
    with gate.away("lead"):  # nobody being there is no reason to run
        assert gate.unsure(order, 0.6, action="credit").status == "pending"


def test_a_share_of_what_ran_unasked_is_reviewed_afterwards(make_local, order):
    gate = make_local({"action": "credit", "effect": "allow", "audit": 0.5})
    with gate.paused():
        assert gate.propose(order, plan="sampled").review_by is None  # nothing to learn before the effect
    (sampled,) = gate.gate("lead").reviews().items
    assert (sampled.status, gate.gate("manager").reviews().items) == ("succeeded", [])
    gate.grade(sampled, True)
    assert gate.gate("lead").reviews().items == []
    roles = {gate.propose(order, action="credit").review_by for _ in range(40)}
    assert roles == {None, "auditor"}  # by chance, this fails once in 500 billion runs


def test_precedents_are_the_decisions_of_people_that_the_reader_may_see(local, order):
    local.propose(order, 100)
    local.grade(local.approve(local.propose(order, 7000), comment="Has the receipt"), False, "lead2")
    local.reject(local.propose(order, 8000), comment="No receipt")
    local.approve(local.revise(local.propose(order, 9000), "lead", amount_minor=6000), "lead2")
    local.propose(order, 9500)
    found = local.gate("agent").precedents("refund")
    assert [
        (each.decision, each.args["amount_minor"], each.by, each.comment, each.right) for each in found
    ] == [
        ("approved", 6000, ["lead2"], None, None),
        ("changed", 9000, ["lead"], None, None),
        ("rejected", 8000, ["lead"], "No receipt", None),
        ("approved", 7000, ["lead"], "Has the receipt", False),
    ]
    assert (found[1].changed_to["amount_minor"], local.gate("other_agent").precedents("refund")) == (6000, [])


def test_a_question_to_another_role_is_no_way_round_grading(local, order):
    option = {"label": "Pay", "action": "refund", "args": local.args(order, 100, plan="graded")}
    for role, name, status in (("auditor", "auditor", "pending"), ("support_lead", "lead", "succeeded")):
        answered = local.answer(local.ask(role=role, options=[option]), "Pay", by=name)
        assert local.get(answered.children[0]).status == status


def test_an_approvers_change_into_a_graded_rule_runs_on_approval_and_shows_no_hidden_precedent(local, order):
    for plan, amount in (("graded", 100), ("standard", 7000)):
        revised = local.revise(
            local.propose(order, 8000 + amount, plan="managed"), "manager", plan=plan, amount_minor=amount
        )
        assert local.approve(revised, "everything").status == "succeeded"
    assert [each.decision for each in local.gate("lead").precedents("refund")] == ["approved"]
    held = local.unsure(order, None, 200, alternatives=[{"label": "Less", "args": local.args(order, 60)}])
    local.answer(held, "alternative-1")
    assert local.gate("lead").precedents("refund")[0].changed_to["amount_minor"] == 60


def test_a_plan_keeps_its_levels_and_its_retry_never_runs_for_the_budget(make_local, order):
    gate = make_local(graded({"over_budget": "run"}), people=alone(0))
    steps = [(action, gate.args(order, 100, plan="graded")) for action in ("retried", "credit")]
    with gate.paused(action="retried"):
        plan = gate.gate("agent").plan(steps, key="sure", reason="r", confidence=0.7)
        assert feed(gate, gate.provider.order(), 0.99, *[False] * 10).present["notify"] == 0.75
    assert gate.get(plan).status == "succeeded"
    plan = gate.gate("agent").plan(steps[:1], key="unsure", reason="r", confidence=0.6)
    order.version += 1
    gate.answer(gate.stuck(gate.approve(plan)), "retry")
    assert gate.get(gate.get(plan).steps[0].proposal_id).status == "pending"
