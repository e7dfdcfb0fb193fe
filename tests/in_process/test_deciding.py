"""Who may decide, and what a decision counts for."""

import pytest


@pytest.mark.parametrize("decision", [None, ..., "", 1, "false", True, "APPROVE", ["approve"]])
def test_a_decision_that_is_not_plainly_one_changes_nothing(shared, order, decision):
    proposal = shared.propose(order)
    body = {"digest": proposal.digest} | ({} if decision is ... else {"decision": decision})
    answer = shared.http("POST", f"/v1/proposals/{proposal.id}/decisions", "lead", json=body)
    assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, "decision")
    assert shared.get(proposal).status == "pending"


def test_nobody_with_a_hand_in_it_can_approve_and_every_try_is_audited(shared, order, refused):
    own = shared.propose(order, by="everything", plan="backup")
    with refused("self_approval"):
        shared.approve(own, "everything")
    assert shared.refusals(own) == [("everything", "self_approval")]

    proposal = shared.propose(order, on_behalf_of="lead", plan="backup")
    tries = [("agent", "self_approval"), ("lead", "self_approval"), ("other_agent", "not_eligible")]
    tries += [("manager", "not_eligible"), ("operator", "not_eligible"), ("outsider", "not_eligible")]
    for name, code in tries:
        with refused(code):
            shared.approve(proposal, name)
    named = {"decision": "approve", "digest": proposal.digest, "approver": "lead2", "actor": "lead2"}
    for name, status in (("agent", 403), ("outsider", 422)):
        assert (
            shared.http("POST", f"/v1/proposals/{proposal.id}/decisions", name, json=named).status_code
            == status
        )
    assert shared.refusals(proposal) == [
        *tries,
        ("agent", "self_approval"),
        ("outsider", "invalid_arguments"),
    ]
    assert [shared.get(own).status, shared.get(proposal).status, order.paid] == ["pending", "pending", []]


def test_an_approval_binds_to_the_digest(shared, order, refused):
    proposal, other = shared.propose(order), shared.propose(order, 84_700)
    with refused("digest_mismatch"):
        shared.gate("lead").approve(other.id, digest=proposal.digest)
    assert shared.get(other).status == "pending"


def test_a_quorum_counts_each_person_once(shared, order):
    proposal = shared.propose(order, plan="two")
    for _ in range(3):
        after = shared.approve(proposal)
    assert (after.status, len(after.votes)) == ("pending", 1)
    assert "1 of 2" in after.explanation
    shared.approve(proposal, "lead2")
    shared.reaches(proposal, "succeeded")
    assert order.paid == [48_700]


def test_one_rejection_outweighs_an_approval(shared, order):
    proposal = shared.propose(order, plan="two")
    shared.approve(proposal)
    assert shared.reject(proposal, "lead2").status == "rejected"


def test_a_conflict_carries_the_proposal_as_it_stands(shared, order):
    proposal = shared.propose(order)
    shared.reject(proposal, "lead2")
    body = {"decision": "approve", "digest": proposal.digest}
    answer = shared.http("POST", f"/v1/proposals/{proposal.id}/decisions", "lead", json=body)
    assert (answer.status_code, answer.json()["code"]) == (409, "already_decided")
    assert answer.json()["proposal"]["status"] == "rejected"


@pytest.mark.parametrize("name", ["manager", "lead"])
def test_after_escalation_the_backup_and_the_first_approver_can_both_decide(shared, order, name):
    proposal = shared.propose(order, plan="escalating")
    shared.advance("2s")
    assert shared.events(proposal, "escalated")
    assert proposal.id in [item.id for item in shared.gate(name).list(status="pending").items]
    shared.approve(proposal, name)
    shared.reaches(proposal, "succeeded")


def test_with_no_eligible_first_approver_it_escalates_at_once(shared, order):
    proposal = shared.propose(order, plan="sole_with_backup", by="everything")
    assert proposal.approver_roles == ["sole_approver", "support_manager"]
    shared.approve(proposal, "manager")
    shared.reaches(proposal, "succeeded")


def test_only_the_requester_or_an_operator_withdraws_and_only_in_time(shared, order, refused):
    proposal, other, done = shared.propose(order), shared.propose(order), shared.propose(order, 100)
    for name in ("lead", "other_agent", "auditor"):
        with refused("not_eligible"):
            shared.withdraw(proposal, name)
    answers = [shared.withdraw(proposal), shared.withdraw(proposal), shared.withdraw(other, "operator")]
    assert {answer.status for answer in answers} == {"withdrawn"}
    with refused("already_decided"):
        shared.approve(proposal)
    shared.reaches(done, "succeeded")
    with refused("already_decided"):
        shared.withdraw(done)
    assert order.paid == [100]
