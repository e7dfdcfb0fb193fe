"""The rules of plans, on `LocalGate`."""

import json

import pytest

DECLINED = (402, {"error": "declined"})


@pytest.fixture
def orders(provider):
    return [provider.order() for _ in range(3)]


def refunds(gate, orders, amount=48_700, **more):
    return gate.plan(*(("refund", gate.args(order, amount, **more)) for order in orders))


def paid(orders):
    return [len(order.paid) for order in orders]


def test_it_needs_what_each_of_its_steps_needs_in_any_order(local, orders):
    kinds = ({"plan": "two"}, {"plan": "managed"}, {"plan": "brief_allow"})
    plan = local.plan(*(("refund", local.args(o, **kind)) for o, kind in zip(orders, kinds, strict=True)))
    assert [(need.roles, need.quorum) for need in plan.needs] == [
        (["support_lead"], 2),
        (["support_manager"], 1),
    ]
    assert [local.approve(plan, name).status for name in ("manager", "lead")] == ["pending"] * 2
    assert (paid(orders), local.get(plan).needs[1].approved_by) == ([0, 0, 0], ["manager"])
    assert (local.approve(plan, "lead2").status, paid(orders)) == ("succeeded", [1, 1, 1])


def test_one_denied_or_refused_step_denies_it(local, orders):
    small = ("refund", local.args(orders[0], 100))
    denied = local.plan(small, ("refund", local.args(orders[1], 500_000)))
    assert "step 2 can't run: Larger refunds go through finance" in denied.explanation
    assert (denied.status, local.plan(small, ("refund", local.args("no-such-order"))).status) == (
        "denied",
    ) * 2
    assert paid(orders) == [0, 0, 0]


def test_its_steps_count_against_a_limit_together(local, order):
    def small(count):
        return local.plan(*(("refund", local.args(order, 100 + n, plan="limited")) for n in range(count)))

    too_many = small(4)
    assert (too_many.status, order.paid) == ("pending", [])
    assert (small(3).status, small(1).status, len(order.paid)) == ("succeeded", "pending", 3)


@pytest.mark.parametrize(
    ("steps", "code", "words"),
    [
        ([], "invalid_arguments", "steps: List should have at least 1"),
        ([{"action": "refund", "args": {}}] * 21, "invalid_arguments", "at most 20"),
        ([{"action": "refund", "args": {}}], "invalid_arguments", "steps[0].args.order_id: is required"),
        ([{"action": "refnd", "args": {}}], "unknown_action", "steps[0]: There is no action 'refnd'"),
        ([{"action": "signoff.plan", "args": {"steps": []}}], "unknown_action", "steps[0]"),
    ],
)
def test_a_bad_plan_names_the_step(local, steps, code, words):
    reply = local.http(
        "POST", "/v1/plans", json={"steps": steps, "reason": "r"}, headers={"Idempotency-Key": "k"}
    )
    assert (reply.json()["code"], words in reply.json()["detail"]) == (code, True), reply.text


def test_a_modified_plan_is_approved_afresh_by_someone_else_three_times_at_most(local, orders, refused):
    plan = local.approve(refunds(local, orders, plan="two"))
    for amount in (300, 200, 100):
        steps = [{"action": "refund", "args": local.args(order, amount)} for order in orders[:2]]
        plan = local.revise(plan, "lead", steps=steps)
        assert (plan.status, plan.votes) == ("pending", [])  # although policy would allow each step
    with refused("revision_limit"):
        local.revise(plan, "lead2")
    with refused("self_approval"):
        local.approve(plan)
    local.approve(plan, "lead2")
    assert local.approve(plan, "everything").status == "succeeded"
    assert [order.paid for order in orders] == [[100], [100], []]


@pytest.mark.parametrize(
    ("choice", "status", "effects", "steps"),
    [
        ("retry", "succeeded", [1, 1, 1], ["succeeded"] * 3),
        ("skip", "partial", [1, 0, 1], ["succeeded", "skipped", "succeeded"]),
        ("cancel", "partial", [1, 0, 0], ["succeeded", "cancelled", "cancelled"]),
        (None, "partial", [1, 0, 0], ["succeeded", "cancelled", "cancelled"]),
    ],
)
def test_when_a_step_fails_a_person_chooses(local, orders, refused, choice, status, effects, steps):
    orders[1].script["execute"] = [DECLINED]
    plan = local.approve(refunds(local, orders))
    question = local.stuck(plan)
    assert (plan.status, paid(orders), "402" in question.reason) == ("running", [1, 0, 0], True)
    with refused("invalid_arguments"):
        local.answer(question, text="go on")
    with refused("self_approval"):
        local.answer(question, "retry", by="agent")
    local.answer(question, choice) if choice else local.advance("31m")
    ended = local.get(plan)
    assert (ended.status, paid(orders), [step.status for step in ended.steps]) == (status, effects, steps)


def test_with_no_effect_at_all_it_has_failed_and_an_allowed_plan_asks_the_operators(local, orders):
    orders[0].script["execute"] = [DECLINED]
    plan = refunds(local, orders, 100)
    assert local.stuck(plan).approver_roles == ["operator"]
    local.answer(local.stuck(plan), "cancel", by="operator")
    assert (local.get(plan).status, paid(orders)) == ("failed", [0, 0, 0])


def test_a_step_that_moved_is_stale_and_its_retry_is_approved_on_the_new_facts(local, orders):
    plan = refunds(local, orders)
    orders[1].version += 1
    question = local.stuck(local.approve(plan))
    assert "from version 7 to version 8" in question.reason
    assert local.gate("lead").get(local.get(plan).steps[1].proposal_id).status == "stale"
    local.answer(question, "retry")
    again = local.get(local.get(plan).steps[1].proposal_id)
    assert (again.status, again.votes, again.inspection["version"], paid(orders)) == (
        "pending",
        [],
        8,
        [1, 0, 0],
    )
    local.approve(again)
    assert (local.get(plan).status, paid(orders)) == ("succeeded", [1, 1, 1])


@pytest.mark.parametrize(("after", "status"), [("Oslo", "succeeded"), ("Bergen", "running")])
def test_a_step_on_what_the_plan_has_changed_must_give_the_same_diff(local, order, after, status):
    def seen(version, city):
        return 200, {"resource": order.id, "version": version, "diff": [{"field": "city", "after": city}]}

    order.script["inspect"] = [seen(7, "Oslo")] * 4
    order.always["inspect"] = seen(8, after)
    plan = local.approve(local.plan(("refund", local.args(order)), ("refund", local.args(order, 100))))
    assert (plan.status, len(order.paid)) == (status, 2 if status == "succeeded" else 1)


def lose_the_role(gate):
    gate.settings["people"]["lead"]["roles"] = []


def tighten(gate):
    gate.rules.insert(0, {"action": "*", "effect": "require_approval", "approver_role": "support_manager"})


@pytest.mark.parametrize("change", [lose_the_role, tighten, None])
def test_each_step_gets_the_last_check(local, orders, change):
    steps = [("refund", local.args(orders[0])), ("credit", local.args(orders[1], 100))]
    local.gate("operator").pause(action="credit")
    plan = local.approve(local.plan(*steps))
    with local.edited(change or (lambda _: local.advance("30m"))):
        local.gate("operator").resume(action="credit")
    assert local.get(local.get(plan).steps[1].proposal_id).status == ("stale" if change else "expired")
    assert paid(orders) == [1, 0, 0]


def test_it_waits_for_an_unknown_step_and_its_approval_does_not_outlast_its_deadline(local, orders):
    orders[0].script["execute"] = ["drop"]
    plan = local.approve(local.plan(*(("blind", local.args(order)) for order in orders)))
    local.advance("2d")
    assert (local.get(plan).status, len(local.get(plan).children)) == ("running", 1)
    local.settle(local.get(plan.children[0]), applied=True)
    assert ("deadline has passed" in local.stuck(plan).reason, paid(orders)) == (True, [1, 0, 0])


def test_a_running_plan_is_stopped_by_withdrawing_its_step_which_nobody_can_revise(local, orders, refused):
    with local.paused():
        plan = local.approve(refunds(local, orders))
        step = local.get(plan.children[0])
        for code, act in (
            ("already_decided", lambda: local.withdraw(plan)),
            ("wrong_kind", lambda: local.revise(step)),
        ):
            with refused(code):
                act()
        local.withdraw(step)
    assert (local.get(plan).status, paid(orders)) == ("failed", [0, 0, 0])


def test_a_step_that_its_requester_runs_waits_for_the_claim(local, orders):
    plan = local.approve(local.plan(("self_run", local.args(orders[0])), ("refund", local.args(orders[1]))))
    assert paid(orders) == [0, 0, 0]
    local.gate("agent").report(local.gate("agent").claim(plan.steps[0].proposal_id), "succeeded")
    assert (local.get(plan).status, paid(orders)) == ("succeeded", [0, 1, 0])


def test_sensitive_arguments_stay_masked_in_steps_and_options(local, orders):
    secrets = ["IBAN-of-the-first", "IBAN-of-the-second"]
    calls = [("discreet", local.args(order, note=note)) for order, note in zip(orders, secrets, strict=False)]
    orders[0].note = f"pay to {secrets[0]}"
    plan = local.plan(*calls)
    local.approve(local.revise(plan, steps=plan.args["steps"][::-1]))
    local.answer(local.ask(options=[{"label": "Pay", "action": "discreet", "args": calls[0][1]}]), "Pay")
    assert [order.payments[0]["args"]["note"] for order in orders[:2]] == secrets
    readable = [local.gate("auditor").list(), local.gate("auditor").feed(limit=500)]
    assert "IBAN" not in json.dumps([page.model_dump(mode="json") for page in readable])


def test_with_no_diff_a_step_on_what_the_plan_has_changed_must_have_the_same_records(local, order, provider):
    local.gate("operator").pause(action="credit")
    between = ("credit", local.args(provider.order(), 100))
    plan = local.approve(
        local.plan(("refund", local.args(order)), between, ("refund", local.args(order, 100)))
    )
    order.note = "changed by someone else"
    local.gate("operator").resume(action="credit")
    assert ("no longer make the change" in local.stuck(plan).reason, order.paid) == (True, [48_700])


@pytest.mark.parametrize(("outcome", "next_one"), [("succeeded", "pending"), ("failed", "approved")])
def test_a_step_that_runs_unasked_uses_a_limit_that_was_full_when_it_started(local, order, outcome, next_one):
    def limited(amount):
        return local.propose(order, amount, action="own_words", plan="limited")

    def run_the_present_step(outcome):
        agent.report(agent.claim(local.get(plan).children[-1]), outcome, result={"text": "Done"})

    agent = local.gate("agent")
    plan = local.plan(("own_words", local.args(order, 100)), ("own_words", local.args(order, plan="limited")))
    others = [limited(amount) for amount in (6001, 6002, 6003)]
    run_the_present_step("succeeded")
    local.withdraw(others[0])
    run_the_present_step(outcome)
    assert limited(6004).status == next_one
