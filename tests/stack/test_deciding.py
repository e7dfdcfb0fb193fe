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


def test_a_grant_does_not_come_back_with_its_rule(stack, provider):
    rule = {"action": "credit", "effect": "require_approval", "approver_role": "support_lead"}
    rule |= {"grant": {"by": "currency", "at_most": "1h", "count": 20}}
    with stack.edited(lambda it: it.rules.insert(0, rule)):
        stack.approve(first := stack.propose(provider.order(), action="credit"), grant_for="1h")
        stack.reaches(stack.propose(provider.order(), action="credit"), "succeeded")
    until(lambda: stack.events(first, "grant_ended"))
    with stack.edited(lambda it: it.rules.insert(0, rule)):
        assert stack.propose(provider.order(), action="credit").status == "pending"
