"""`@gate.guard`, and the cool-down, on the real stack."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import until

from signoff import GuardError


def guarded(gate, action="self_run", outcome=lambda amount: {"paid": amount}, **options):
    runs = []

    @gate.guard(action, **options)
    def refund(order_id: str, amount_minor: int, currency: str = "RUB"):
        runs.append(amount_minor)
        return outcome(amount_minor)

    return refund, runs


def raised(call, *args, **named):
    with pytest.raises(GuardError) as caught:
        call(*args, **named)
    return caught.value


def test_it_waits_for_approval_runs_once_and_a_repeat_gets_the_stored_result(stack, order):
    refund, runs = guarded(stack.gate("agent"))
    with ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(refund, order.id, 48_700, idempotency_key=order.id) for _ in range(5)]
        proposal = stack.reaches(until(lambda: stack.gate("agent").find(order.id)), "pending")
        assert runs == []
        stack.approve(proposal)
        assert [call.result() for call in calls] == [{"paid": 48_700}] * 5
    assert (refund(order.id, 48_700, idempotency_key=order.id), runs) == ({"paid": 48_700}, [48_700])
    assert stack.get(proposal).status == "succeeded"


def test_every_ending_without_a_result_reads_differently(dev, order):
    refund, runs = guarded(dev.gate("agent"), timeout=0)
    dev.reject(raised(refund, order.id, 7000, idempotency_key=order.id).proposal, comment="Уже возвращено")
    rejected = raised(refund, order.id, 7000, idempotency_key=order.id)
    assert str(rejected).startswith('REJECTED: Rejected by lead and nothing ran: "Уже возвращено"')
    assert pickle.loads(pickle.dumps(rejected)).proposal == rejected.proposal
    assert str(raised(refund, order.id, 500_000)).startswith("DENIED: Denied by rule")

    @dev.gate("agent").guard("self_run")
    def briefly(**args):
        runs.append(args)

    assert str(raised(briefly, **dev.args(order, plan="brief"))).startswith("EXPIRED: Expired after 3s")
    assert runs == []


def test_rejected_content_under_ten_new_keys_makes_no_new_card(stack, order):
    first = stack.reject(stack.propose(order), comment="Нет чека")
    for _ in range(10):
        again = stack.propose(order)
        assert again.status == "denied"
        assert f'lead rejected the same request, {first.id}: "Нет чека"' in again.explanation
        assert stack.events(again, "asked") == []
    other = stack.propose(order, by="other_agent")
    assert (other.status, first.id in other.explanation, "чека" in other.explanation) == (
        "denied",
        False,
        False,
    )
    assert stack.propose(order, 48_699).status == "pending"
