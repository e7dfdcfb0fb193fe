"""A proposal says what it really waits for, and nobody's approval or absence goes unnoticed."""

from datetime import timedelta

from signoff.card_layout.words import delegate_warning, outcome
from signoff.inbox import insights
from signoff.service import queries


def oversight(gate):
    since = gate.local.now - timedelta(days=1)
    return gate.local._do(queries.oversight(gate.local._open.door, "operator", since, 100))


def test_the_only_approver_can_propose_again_unchanged_and_approve(local, order, refused):
    proposal = local.propose(order, plan="sole")
    local.advance("30d")
    with refused("no_approver"):
        local.revise(proposal, "everything", amount_minor=48_701)
    again = local.revise(proposal, "everything")
    assert (again.status, again.editors) == ("pending", [])
    assert (local.approve(again, "everything").status, order.paid) == ("succeeded", [48_700])


def test_a_plan_says_that_its_step_is_paused_and_then_unknown(local, provider):
    order = provider.order(always={"execute": "drop"})
    with local.paused(action="blind"):
        plan = local.approve(local.plan(("blind", local.args(order))))
        assert (plan.held_for, outcome(plan)) == ("paused", "Not finished: paused")
        assert "step 1 of 1 (blind) is on hold" in plan.explanation
    waited = local.gate("agent").wait(plan.id)
    assert (waited.status, waited.held_for) == ("running", "step_unknown")
    assert local.http("GET", f"/v1/proposals/{plan.id}?wait=3600").json()["held_for"] == "step_unknown"
    local.settle(local.get(waited.steps[0].proposal_id), applied=True)
    assert (local.get(plan).status, local.get(plan).held_for) == ("succeeded", None)


def test_an_approved_proposal_that_nobody_has_claimed_shows_its_pause(local, order):
    approved = local.approve(local.propose(order, action="self_run"))
    assert outcome(approved) == "Approved, not run yet"
    assert outcome(approved, local.gate("operator").pause(action="self_run")) == "Not run yet: paused"


def test_a_delegates_approval_is_void_after_the_absence_and_the_delegator_is_asked(local, order):
    proposal = local.propose(order, plan="two")
    with local.away("lead", "outsider"):
        local.approve(proposal, "outsider")
    now = local.get(proposal)
    assert (now.votes, [vote.approver for vote in now.lapsed_votes], now.needs[0].approved_by) == (
        [],
        ["outsider"],
        [],
    )
    assert local.told(proposal)[-1] == ("reassigned", ["lead"])
    local.approve(proposal, "lead2")
    assert local.approve(proposal, "lead").status == "succeeded"


def test_a_held_proposal_reopens_when_its_delegates_approval_lapses(local, order):
    proposal = local.propose(order)
    with local.paused(), local.away("lead", "outsider"):
        assert local.approve(proposal, "outsider").status == "approved"
    assert (local.get(proposal).status, order.paid) == ("pending", [])
    assert "lead" in local.told(proposal)[-1][1]


def test_an_alternative_that_a_delegate_chooses_runs(local, order):
    other = {"label": "Half", "args": local.args(order, 50, plan="graded")}
    proposal = local.unsure(order, 0.1, alternatives=[other])
    with local.away("lead", "outsider"):
        chosen = local.get(local.answer(proposal, "alternative-1", by="outsider").superseded_by)
    assert (chosen.status, chosen.chosen_by, order.paid) == ("succeeded", "outsider", [50])


def test_operators_are_told_once_when_everyone_is_away_and_it_counts_in_insights(local, order):
    with local.away("everything"):
        proposal = local.propose(order, plan="sole")
        local.advance("5m")
    assert [to for event, to in local.told(proposal) if event == "unattended"] == [["everything", "operator"]]
    with local.away("everything"):
        unseen = local.propose(order, plan="sole")
        assert unseen.id in [state.id for state in oversight(local).asked]


def test_naming_a_delegate_who_is_away_too_gives_a_warning(shared):
    with shared.away("lead2"), shared.away("lead", "lead2") as absence:
        assert "lead2 is away for part of that time" in delegate_warning(
            absence, shared.gate("lead").absences()
        )
        assert "Warning: lead2 is away for part" in shared.cli("away", by="lead").stderr


def test_a_step_that_is_graded_wrong_counts_for_its_plans_approver(local, order):
    plan = local.approve(local.plan(("refund", local.args(order))))
    local.grade(local.get(plan.steps[0].proposal_id), False, "lead2")
    local.grade(local.approve(local.propose(order, action="credit")), False, "lead2")
    found = oversight(local)
    assert {each.name: each.wrong for each in insights.approvers(found.asked, found.wrong)}["lead"] == 2
