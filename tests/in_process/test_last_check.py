"""The finer rules of the last check: edits of the policy and directory, preconditions and pauses."""

import pytest


def test_a_looser_policy_does_not_lift_what_was_demanded(shared, order):
    proposal = shared.propose(order, plan="two")
    with shared.edited(lambda shared: shared.rules.insert(0, {"action": "refund", "effect": "allow"})):
        assert shared.approve(proposal).status == "pending"
        shared.approve(proposal, "lead2")
        shared.reaches(proposal, "succeeded")


def test_the_last_holder_of_a_role_can_lose_it(shared, order, refused):
    proposal = shared.propose(order, plan="sole")
    with (
        shared.edited(lambda shared: shared.settings["people"]["everything"].update(roles=[])),
        refused("not_eligible"),
    ):
        shared.approve(proposal, "everything")


def test_a_limit_keeps_its_usage_when_its_rule_moves_or_is_reworded(shared, order):
    def rewrites(shared):
        shared.rules.insert(0, shared.rules.pop(10) | {"when": 'plan == "limited" and amount_minor < 900'})

    for amount in (1, 2, 3):
        shared.reaches(shared.propose(order, amount, action="credit", plan="limited"), "succeeded")
    with shared.edited(rewrites):
        assert shared.propose(order, 4, action="credit", plan="limited").status == "pending"


@pytest.mark.parametrize(("version", "status"), [(None, "stale"), (7, "succeeded")])
def test_records_are_the_precondition_only_where_there_is_no_version(shared, provider, version, status):
    order = provider.order(version=version)
    proposal = shared.propose(order)
    order.note = "edited"
    shared.approve(proposal)
    shared.reaches(proposal, status)


def test_only_operators_pause_and_only_what_exists(shared, refused):
    with refused("not_eligible"):
        shared.gate("lead").pause()
    with refused("unknown_action"):
        shared.gate("operator").pause(action="refnud")
    with refused("invalid_arguments"):
        shared.gate("operator").pause(requester="agnet")
    with shared.paused():
        with refused("not_eligible"):
            shared.gate("agent").resume()
        assert shared.http("DELETE", "/v1/pauses?acton=refund", "operator").status_code == 422
        assert [(pause.action, pause.by) for pause in shared.gate("agent").pauses()] == [(None, "operator")]
