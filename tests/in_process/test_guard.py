"""`@gate.guard`: what its function gets, and what its caller is told."""

import asyncio
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import until

from signoff import AsyncGate, Gate, GuardError, NotDone
from signoff.serving import free_port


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


@pytest.mark.parametrize("client", [Gate, AsyncGate])
def test_either_client_guards_either_kind_of_function(shared, order, client):
    gate = client(shared.url, token=shared.tokens["agent"])

    @gate.guard("self_run")
    async def awaited(order_id, amount_minor, currency, idempotency_key):
        return idempotency_key

    key = asyncio.run(awaited(order.id, 100, "RUB"))
    assert shared.get(key).result == key  # the function gets the proposal's id, for its provider
    assert guarded(gate)[0](order.id, 200) == {"paid": 200}


def test_it_runs_with_what_a_person_changed_and_a_repeat_pays_nothing_more(shared, order):
    refund, runs = guarded(shared.gate("agent"), timeout=0)
    waiting = raised(refund, order.id, 90_000, idempotency_key=order.id)
    assert (waiting.code, waiting.key, str(waiting)[:8]) == ("pending", order.id, "PENDING:")
    shared.approve(shared.revise(waiting.proposal, "lead", amount_minor=40_000), "lead2")
    assert [refund(order.id, 90_000, idempotency_key=order.id) for _ in range(2)] == [{"paid": 40_000}] * 2

    again = raised(refund, order.id, 90_000)  # under a new key, as a model would
    assert again.code == "denied"
    assert 'lead changed the same request to {"order_id"' in str(again)
    assert '"amount_minor": 40000' in str(again) and "status succeeded" in str(again)
    assert runs == [40_000]


def test_nothing_runs_while_signoff_is_unreachable(refused):
    refund, runs = guarded(Gate(f"http://127.0.0.1:{free_port()}", token="any"))
    with refused("unavailable"):
        refund("order", 100)
    assert runs == []


@pytest.mark.parametrize(
    ("error", "status"), [(NotDone("declined"), "failed"), (OSError("reset"), "unknown")]
)
def test_an_exception_is_passed_on_and_is_never_taken_for_a_certain_failure(shared, order, error, status):
    def fail(_):
        raise error

    refund, runs = guarded(shared.gate("agent"), outcome=fail)
    with pytest.raises(type(error)):
        refund(order.id, 100, idempotency_key=order.id)
    again = raised(refund, order.id, 100, idempotency_key=order.id)
    assert (again.code, str(error) in str(again), runs) == (status, True, [100])


@pytest.mark.parametrize(
    ("action", "result", "status"),
    [
        ("own_words", "Error: order not found", "failed"),
        ("own_flag", {"isError": True}, "failed"),
        ("own_flag", "a shape that the test can't read", "unknown"),
    ],
)
def test_a_failure_that_is_returned_as_a_result_is_not_recorded_as_a_success(
    shared, order, action, result, status
):
    error = raised(guarded(shared.gate("agent"), action, lambda _: result)[0], order.id, 100)
    assert (error.code, "failed_when" in str(error)) == (status, True)
    assert (result if isinstance(result, str) else json.dumps(result)) in str(error)
    assert guarded(shared.gate("agent"), "own_words", lambda _: "No Error")[0](order.id, 100) == "No Error"


@pytest.mark.parametrize(
    ("body", "status"), [({"state": "declined"}, "failed"), ({"state": "paid"}, "succeeded"), ({}, "unknown")]
)
def test_that_test_also_reads_the_reply_of_a_hook(shared, order, body, status):
    order.always["execute"] = (200, body)
    shared.reaches(shared.propose(order, 100, action="tested"), status)


def test_where_signoff_runs_the_action_the_function_does_not(shared, order):
    refund, runs = guarded(shared.gate("agent"), "refund")
    result = refund(order.id, 100, idempotency_key=uuid.uuid4().hex)
    assert (result, runs, order.paid) == (order.payments[0], [], [100])
    assert shared.refusals(result["key"]) == []


def test_a_pause_holds_it_and_a_changed_order_stops_it(shared, order):
    refund, runs = guarded(shared.gate("agent"))
    with ThreadPoolExecutor(1) as pool:
        with shared.paused(action="self_run"):
            call = pool.submit(raised, refund, order.id, 100, idempotency_key=order.id)
            shared.held(until(lambda: shared.gate("agent").find(order.id)), "paused")
            order.version += 1
        assert (call.result().code, runs) == ("stale", [])
