"""People's decisions, races between them, and the clock."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from support import until

from signoff import SignoffError


def outcome_of(call):
    try:
        return call().status
    except SignoffError as error:
        return error.code


def test_a_rejection_ends_it_with_the_exact_comment(stack, order):
    rejected = stack.reject(stack.propose(order), comment="Возврат уже сделан — 已退款")
    assert (rejected.status, rejected.final, order.paid) == ("rejected", True, [])
    assert "Возврат уже сделан — 已退款" in stack.gate("agent").get(rejected.id).explanation


@pytest.mark.parametrize("decision", [None, ..., "", 1, "false", True, "APPROVE", ["approve"]])
def test_a_decision_that_is_not_plainly_one_changes_nothing(dev, order, decision):
    proposal = dev.propose(order)
    body = {"digest": proposal.digest} | ({} if decision is ... else {"decision": decision})
    answer = dev.http("POST", f"/v1/proposals/{proposal.id}/decisions", "lead", json=body)
    assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, "decision")
    assert dev.get(proposal).status == "pending"


def test_nobody_with_a_hand_in_it_can_approve_and_every_try_is_audited(stack, order, refused):
    own = stack.propose(order, by="everything", plan="backup")
    with refused("self_approval"):
        stack.approve(own, "everything")
    assert stack.refusals(own) == [("everything", "self_approval")]

    proposal = stack.propose(order, on_behalf_of="lead", plan="backup")
    tries = [("agent", "self_approval"), ("lead", "self_approval"), ("other_agent", "not_eligible")]
    tries += [("manager", "not_eligible"), ("operator", "not_eligible"), ("outsider", "not_eligible")]
    for name, code in tries:
        with refused(code):
            stack.approve(proposal, name)
    named = {"decision": "approve", "digest": proposal.digest, "approver": "lead2", "actor": "lead2"}
    for name, status in (("agent", 403), ("outsider", 422)):
        assert (
            stack.http("POST", f"/v1/proposals/{proposal.id}/decisions", name, json=named).status_code
            == status
        )
    assert stack.refusals(proposal) == [*tries, ("agent", "self_approval"), ("outsider", "invalid_arguments")]
    assert [stack.get(own).status, stack.get(proposal).status, order.paid] == ["pending", "pending", []]


def test_an_approval_binds_to_the_digest(dev, order, refused):
    proposal, other = dev.propose(order), dev.propose(order, 84_700)
    with refused("digest_mismatch"):
        dev.gate("lead").approve(other.id, digest=proposal.digest)
    assert dev.get(other).status == "pending"


def test_a_quorum_counts_each_person_once(stack, order):
    proposal = stack.propose(order, plan="two")
    for _ in range(3):
        after = stack.approve(proposal)
    assert (after.status, len(after.votes)) == ("pending", 1)
    assert "1 of 2" in after.explanation
    stack.approve(proposal, "lead2")
    stack.reaches(proposal, "succeeded")
    assert order.paid == [48_700]


def test_one_rejection_outweighs_an_approval(dev, order):
    proposal = dev.propose(order, plan="two")
    dev.approve(proposal)
    assert dev.reject(proposal, "lead2").status == "rejected"


def test_twenty_simultaneous_approvals_have_one_winner_and_one_effect(stack, order):
    proposal, names = stack.propose(order), ["lead", "lead2"] * 10
    with ThreadPoolExecutor(20) as pool:
        outcomes = list(pool.map(lambda name: outcome_of(lambda: stack.approve(proposal, name)), names))
    (vote,) = stack.reaches(proposal, "succeeded").votes
    for name, outcome in zip(names, outcomes, strict=True):
        assert outcome in (
            ("approved", "executing", "succeeded") if name == vote.approver else ("already_decided",)
        )
    assert order.paid == [48_700]


@pytest.mark.parametrize("rival", ["reject", "withdraw"])
def test_of_an_approval_and_its_rival_the_loser_learns_the_truth(stack, provider, rival):
    for _ in range(5):
        order = provider.order()
        proposal = stack.propose(order)
        sends = [
            lambda: stack.approve(proposal),  # noqa: B023
            lambda: stack.reject(proposal, "lead2") if rival == "reject" else stack.withdraw(proposal),  # noqa: B023
        ]
        with ThreadPoolExecutor(2) as pool:
            approval, other = pool.map(outcome_of, sends)
        ended = stack.when(proposal, lambda now: now.final)
        if ended.status == "succeeded":
            assert (other, order.paid) == ("already_decided", [48_700])
        else:
            assert (other, order.paid) == (ended.status, [])
            assert approval in ("already_decided", "approved", "withdrawn")


def test_a_conflict_carries_the_proposal_as_it_stands(dev, order):
    proposal = dev.propose(order)
    dev.reject(proposal, "lead2")
    body = {"decision": "approve", "digest": proposal.digest}
    answer = dev.http("POST", f"/v1/proposals/{proposal.id}/decisions", "lead", json=body)
    assert (answer.status_code, answer.json()["code"]) == (409, "already_decided")
    assert answer.json()["proposal"]["status"] == "rejected"


def test_approvals_around_the_deadline_never_run_after_it(stack, provider):
    def race(offset):
        order = provider.order()
        proposal = stack.propose(order, plan="brief")
        time.sleep(
            max((proposal.expires_at - datetime.now(UTC)).total_seconds() + offset, 0)
        )  # to aim, not to wait
        return order, outcome_of(lambda: stack.approve(proposal)), stack.when(proposal, lambda now: now.final)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(race, [-1, -0.3, -0.1, -0.05, -0.02, -0.01, 0, 0.05]))
    for order, answer, ended in results:
        assert (ended.status, order.paid) in (("succeeded", [48_700]), ("expired", []))
        assert ended.status == "expired" or answer != "expired"
        assert all(
            event.at < ended.expires_at for event in stack.events(ended) if event.type in ("voted", "claimed")
        )
    assert results[-1][1] == "expired"


def test_silence_brings_one_reminder_one_escalation_and_expiry_by_the_system(stack, order, refused):
    proposal = stack.propose(order, plan="silence")
    stack.reaches(proposal, "expired")
    trail = [(event.type, event.actor, event.data.get("to")) for event in stack.events(proposal)[2:]]
    assert trail == [
        ("reminded", "system", ["everything", "lead", "lead2"]),
        ("escalated", "system", ["manager"]),
        ("expired", "system", None),
    ]
    with refused("expired"):
        stack.approve(proposal)
    assert order.paid == []


@pytest.mark.parametrize("name", ["manager", "lead"])
def test_after_escalation_the_backup_and_the_first_approver_can_both_decide(dev, order, name):
    proposal = dev.propose(order, plan="escalating")
    until(lambda: dev.events(proposal, "escalated"))
    assert proposal.id in [item.id for item in dev.gate(name).list(status="pending").items]
    dev.approve(proposal, name)
    dev.reaches(proposal, "succeeded")


def test_with_no_eligible_first_approver_it_escalates_at_once(dev, order):
    proposal = dev.propose(order, plan="sole_with_backup", by="everything")
    assert proposal.approver_roles == ["sole_approver", "support_manager"]
    dev.approve(proposal, "manager")
    dev.reaches(proposal, "succeeded")


def test_only_the_requester_or_an_operator_withdraws_and_only_in_time(stack, order, refused):
    proposal, other, done = stack.propose(order), stack.propose(order), stack.propose(order, 100)
    for name in ("lead", "other_agent", "auditor"):
        with refused("not_eligible"):
            stack.withdraw(proposal, name)
    answers = [stack.withdraw(proposal), stack.withdraw(proposal), stack.withdraw(other, "operator")]
    assert {answer.status for answer in answers} == {"withdrawn"}
    with refused("already_decided"):
        stack.approve(proposal)
    stack.reaches(done, "succeeded")
    with refused("already_decided"):
        stack.withdraw(done)
    assert order.paid == [100]
