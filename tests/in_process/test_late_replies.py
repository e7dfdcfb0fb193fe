"""What follows when a provider contradicts an ending: for a plan, and for a second try of the same thing."""

import pytest

from signoff.lifecycle import messages as m
from signoff.model.hooks import Ending, Reply
from signoff.model.state import Attempt


@pytest.fixture
def orders(provider):
    return [provider.order(), provider.order()]


def settled_as_not_applied(local, proposal_id):
    """Returns the permit, whose holder may still report."""
    permit = local.gate("agent").claim(proposal_id)
    local.gate("agent").report(permit, "unknown")
    local.settle(local.get(proposal_id), applied=False)
    return permit


@pytest.fixture
def stuck(local, orders):
    """A plan whose first step was settled as not applied, and a way to report its success."""
    plan = local.approve(local.plan(("self_run", local.args(orders[0])), ("refund", local.args(orders[1]))))
    permit = settled_as_not_applied(local, plan.steps[0].proposal_id)
    return local.get(plan), lambda: local.gate("agent").report(permit, "succeeded")


def steps(plan):
    return [step.status for step in plan.steps]


def test_a_plan_goes_on_and_its_question_ends(local, stuck, refused):
    plan, report_success = stuck
    question = local.stuck(plan)
    report_success()
    assert (local.get(plan).status, steps(local.get(plan))) == ("succeeded", ["succeeded", "succeeded"])
    assert "took effect after all" in local.get(question).explanation
    with refused("already_decided"):
        local.answer(question, "retry")


def test_a_retry_that_is_not_claimed_yet_gets_no_permit(local, stuck, refused):
    plan, report_success = stuck
    local.answer(local.stuck(plan), "retry")
    retry = local.get(plan).steps[0].proposal_id
    report_success()
    with refused("stale"):
        local.gate("agent").claim(retry)
    assert (local.get(plan).status, local.get(plan).steps[0].proposal_id) == ("succeeded", plan.children[0])


@pytest.mark.parametrize(("outcome", "says_so"), [("succeeded", True), ("failed", False)])
def test_a_plan_says_if_a_retry_that_was_under_way_took_effect_too(local, stuck, outcome, says_so):
    plan, report_success = stuck
    local.answer(local.stuck(plan), "retry")
    permit = local.gate("agent").claim(local.get(plan).steps[0].proposal_id)
    report_success()
    local.gate("agent").report(permit, outcome)
    assert local.get(plan).status == "succeeded"
    assert ("step 1 took effect more than once" in local.get(plan).explanation) == says_so


@pytest.mark.parametrize(
    ("answer", "explanation"),
    [("cancel", "So only step 1 of 2 took effect."), ("skip", "So every step took effect.")],
)
def test_a_plan_that_has_ended_says_that_the_step_took_effect(local, stuck, answer, explanation):
    plan, report_success = stuck
    local.answer(local.stuck(plan), answer)
    status = local.get(plan).status
    report_success()
    assert (local.get(plan).status, steps(local.get(plan))[0]) == (status, "succeeded")
    assert local.get(plan).explanation.endswith(explanation)


@pytest.mark.parametrize("was_retried", [False, True])
def test_a_plan_that_was_never_told_of_the_success_does_not_run_the_step_again(
    local, stuck, monkeypatch, refused, was_retried
):
    """As in a ledger of format 1."""
    plan, report_success = stuck
    question = local.stuck(plan)
    if was_retried:
        local.answer(question, "retry")
    with monkeypatch.context() as format_1:
        format_1.setattr("signoff.service.core.Service._correct_the_plan", lambda *_: None)
        report_success()
    monkeypatch.setattr("signoff.ledger.reader.Reader.identical_late_success", lambda *_: None)
    if was_retried:
        with refused("stale"):
            local.gate("agent").claim(local.get(plan).steps[0].proposal_id)
    else:
        local.answer(question, "retry")
    assert (local.get(plan).status, local.get(plan).steps[0].proposal_id) == ("succeeded", plan.children[0])


def test_a_plan_says_that_a_step_was_not_done_after_all(local, orders):
    plan = local.approve(local.plan(("self_run", local.args(orders[0])), ("refund", local.args(orders[1]))))
    local.gate("agent").report(local.gate("agent").claim(plan.children[0]), "unknown")
    local.settle(local.get(plan.children[0]), applied=True)
    with local.service.ledger.writing() as writer:  # as a hook's reply that comes after the settlement
        refusal = m.Attempted(Attempt(1, 1), Reply(ending=Ending.FAILED))
        local.service.apply(writer, writer.get(plan.children[0]), refusal)
    assert steps(local.get(plan)) == ["skipped", "succeeded"]
    assert local.get(plan).explanation.endswith("So only step 2 of 2 took effect.")


def test_the_same_request_does_not_run_again_once_the_first_has_taken_effect_after_all(local, order, refused):
    permit = settled_as_not_applied(local, local.propose(order, 100, action="self_run").id)
    again = local.propose(order, 100, action="self_run")
    local.gate("agent").report(permit, "succeeded")
    with refused("stale"):
        local.gate("agent").claim(again.id)
