"""What changes while a proposal waits must be seen before its effect."""

import json

import pytest
import sqlalchemy as sa
from support import until
from support.stack import Stack

from signoff.ledger.engines import create_engine
from signoff.model.state import State


def now_denied(stack):
    stack.rules.insert(0, {"action": "refund", "effect": "deny", "message": "Refunds are frozen."})


def quorum_raised(stack):
    stack.rules[-2]["quorum"] = 2


def role_moved(stack):
    stack.rules[-2]["approver_role"] = "support_manager"


def role_lost(stack):
    stack.settings["people"]["lead"]["roles"] = []


def approver_gone(stack):
    del stack.settings["people"]["lead"]


def requester_gone(stack):
    del stack.settings["services"]["agent"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (now_denied, "policy"),
        (quorum_raised, "policy"),
        (role_moved, "policy"),
        (role_lost, "authority"),
        (approver_gone, "authority"),
        (requester_gone, "request"),
    ],
)
def test_an_old_approval_does_not_survive_a_tightening(dev, order, change, cause):
    dev.gate("operator").pause()
    proposal = dev.propose(order)
    dev.approve(proposal)
    with dev.edited(change):
        dev.gate("operator").resume()
        dev.reaches(proposal, "stale")
    (event,) = dev.events(proposal, "stale")
    assert (event.data["cause"], event.data["policy_version"], order.paid) == (
        cause,
        proposal.policy_version,
        [],
    )
    assert (event.data["present_policy_version"] != proposal.policy_version) == (cause == "policy")


def test_a_broken_edit_is_reported_and_the_last_good_policy_stays(dev, provider, refused):
    def breaks(stack):
        stack.rules.insert(0, {"action": "refund", "effect": "alow"})
        role_lost(stack)

    with dev.edited(breaks):
        assert "policy.yaml:4: rule 1, effect: 'alow'" in dev.dev.lines("config.refused")[-1]["problem"]
        assert dev.metric("signoff_config_ok") == 0
        dev.reaches(dev.propose(provider.order(), 100), "succeeded")
        with refused("not_eligible"):  # the directory's good edit is not held up by the policy's bad one
            dev.approve(dev.propose(provider.order()))
    assert dev.metric("signoff_config_ok") == 1


def test_when_the_last_approver_loses_the_role_the_backup_is_called(dev, order):
    proposal = dev.propose(order, plan="sole_with_backup")
    with dev.edited(lambda stack: stack.settings["people"]["everything"].update(roles=[])):
        assert until(lambda: dev.events(proposal, "escalated"))[0].data["to"] == ["manager"]


def test_an_order_that_moves_from_version_7_to_8_is_stale_and_shows_both(stack, order):
    proposal = stack.propose(order)
    order.version = 8
    stack.approve(proposal)
    assert "from version 7 to version 8" in stack.reaches(proposal, "stale").explanation
    assert not order.calls["execute"]


def test_nothing_runs_until_inspect_answers_again(stack, order):
    proposal = stack.propose(order)
    order.always["inspect"] = (503, {})
    stack.approve(proposal)
    until(lambda: len(order.calls["inspect"]) >= 4)
    assert (stack.get(proposal).status, order.paid) == ("approved", [])
    order.always.clear()
    stack.reaches(proposal, "succeeded")


@pytest.mark.parametrize("scope", [{}, {"action": "refund"}, {"requester": "agent"}])
def test_a_pause_holds_approved_and_allowed_effects_until_it_is_lifted(stack, provider, scope):
    orders = [provider.order(), provider.order()]
    approved = stack.propose(orders[0])
    with stack.paused(**scope):
        stack.approve(approved)
        allowed = stack.propose(orders[1], 100)
        for proposal in (approved, allowed):
            assert stack.held(proposal, "operator has paused it").status == "approved"
        if scope:
            stack.reaches(
                stack.propose(provider.order(), 100, action="credit", by="other_agent"), "succeeded"
            )
        assert [order.paid for order in orders] == [[], []]
    for proposal in (approved, allowed):
        stack.reaches(proposal, "succeeded")


def test_what_is_paused_past_its_deadline_expires(stack, order):
    with stack.paused():
        proposal = stack.propose(order, plan="brief_allow")
        stack.reaches(proposal, "expired")
    stack.finished_history(proposal)
    assert order.paid == []


def test_a_pause_that_comes_during_the_last_inspection_still_holds(dev, order):
    proposal = dev.propose(order)
    order.script["inspect"] = ["hang"]
    dev.approve(proposal)
    until(lambda: not order.script["inspect"])
    with dev.paused():
        order.release.set()
        dev.held(proposal, "has paused it")
        assert dev.withdraw(proposal).status == "withdrawn"
    dev.finished_history(proposal)
    assert order.paid == []


def test_the_executor_believes_signatures_and_not_the_stored_state(tmp_path, provider):
    def forged_vote(state):
        vote = {"sender": {"actor": "lead", "door": "api", "message_id": "made-up"}, "decision": "approve"}
        state.update(status="approved", votes=[vote | {"at": state["received_at"]}])

    def raised_amount(state):
        state["request"]["args"]["amount_minor"] = 4_999

    def raised_amount_and_digest(state):
        raised_amount(state)
        state["digest"] = State.model_validate(state).compute_digest()

    def ruling_made_allow(state):
        state.update(status="approved", ruling=state["ruling"] | {"effect": "allow", "demands": []})

    forgeries = {
        forged_vote: 48_700,
        ruling_made_allow: 48_700,
        raised_amount: 1,
        raised_amount_and_digest: 1,
    }
    stack, order = Stack(tmp_path, provider), provider.order()
    with stack.dev:
        with stack.paused():
            made = {forge: stack.propose(order, amount) for forge, amount in forgeries.items()}
            with create_engine(stack.ledger_url).begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                for forge, proposal in made.items():
                    key = {"id": proposal.id}
                    state = json.loads(
                        connection.scalar(sa.text("SELECT state FROM proposals WHERE id = :id"), key)
                    )
                    forge(state)
                    change = sa.text("UPDATE proposals SET state = :state WHERE id = :id")
                    connection.execute(change, key | {"state": json.dumps(state)})
            for proposal in made.values():
                stack.signal(proposal, "wake up")
        causes = [stack.events(stack.reaches(p, "stale"), "stale")[0].data["cause"] for p in made.values()]
    assert (causes, order.paid) == (["authority", "policy", "digest", "request"], [])
