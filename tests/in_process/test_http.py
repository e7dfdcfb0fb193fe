"""The HTTP contract: statuses, problem documents and the clients."""

import asyncio
import json

import pytest
from support.api import body, post, problem

from signoff import AsyncGate, Gate
from signoff.serving import free_port


def test_201_then_200_and_tool_is_another_word_for_action(shared, order):
    first = post(shared, body(shared, order), order.id)
    again = post(
        shared, {"tool": "refund", "args": shared.args(order), "reason": "Arrived broken"}, f'"{order.id}"'
    )
    assert (first.status_code, again.status_code) in ((201, 200), (202, 200))
    assert first.json()["id"] == again.json()["id"]
    assert shared.http("GET", first.headers["Location"]).json().keys() >= {
        *("id", "status", "final", "action", "args", "digest", "requester", "expires_at", "result"),
        *("explanation", "superseded_by"),
    }


@pytest.mark.parametrize(
    "headers", [{}, {"Idempotency-Key": ""}, {"Idempotency-Key": "k" * 256}, {"Idempotency-Key": b"\xe9"}]
)
def test_a_usable_key_is_required(shared, order, headers):
    assert problem(shared.http("POST", "/v1/proposals", headers=headers, json=body(shared, order))) == (
        400,
        "invalid_key",
    )


@pytest.mark.parametrize(
    ("note", "field"),
    [
        ("NaN", "args.note"),
        ("-Infinity", "args.note"),
        ("1e400", "args.note"),
        ("9007199254740992", "args.note"),
        ("[1e16]", "args.note[0]"),
        ('"a\\u0000b"', "args.note"),
        ('"\\ud800"', "args.note"),
        ('{"\\ud800": 1}', "args.note.\\ud800"),
        ('{"a": 1, "a": 2}', "a"),
        ("[" * 31 + "]" * 31, "args.note[0]"),
        ("[" * 100_000 + "]" * 100_000, "body"),
    ],
    ids=lambda value: value[:20],
)
def test_a_value_that_readers_could_take_differently_is_refused_by_name(shared, order, note, field):
    answer = post(shared, json.dumps(body(shared, order, note="@")).replace('"@"', note))
    assert (problem(answer), answer.json()["errors"][0]["field"]) == ((422, "invalid_arguments"), field)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"reason": " "}, "reason"),
        ({"reason": None}, "reason"),
        ({"args": []}, "args"),
        ({"evidence": [1]}, "evidence[0]"),
        ({"evidence": "a photo"}, "evidence"),
        ({"confidence": 1.5}, "confidence"),
        ({"confidence": True}, "confidence"),
        ({"requester": "lead"}, "requester"),
        ({"idempotency_key": "k"}, "idempotency_key"),
        ({"salt": "s"}, "salt"),
        ({"tool": "credit"}, "tool"),
    ],
)
def test_a_bad_field_is_named(shared, order, change, field):
    answer = post(shared, body(shared, order) | change)
    assert (problem(answer), answer.json()["errors"][0]["field"]) == ((422, "invalid_arguments"), field)


def test_other_errors_are_problem_documents_too(shared, order):
    assert (
        problem(post(shared, "{not json")) == problem(post(shared, b"\xff\xfe\xfd")) == (400, "invalid_json")
    )
    assert problem(post(shared, "[]")) == problem(post(shared, "")) == (422, "invalid_arguments")
    unknown = post(shared, body(shared, order) | {"action": "refnud"})
    assert (problem(unknown), "did you mean 'refund'" in unknown.text) == ((422, "unknown_action"), True)
    assert problem(shared.http("GET", "/v1/nothing")) == (404, "not_found")
    assert problem(shared.http("DELETE", "/v1/proposals")) == (405, "method_not_allowed")
    for query in ("status=pendng", "cursor=x", "limit=0", "limit=501", "action=%00"):
        assert problem(shared.http("GET", f"/v1/proposals?{query}")) == (422, "invalid_arguments")
    for wait in ("-1", "nan", "soon", "3601"):
        assert problem(shared.http("GET", f"/v1/proposals/p_1?wait={wait}")) == (422, "invalid_arguments")


def test_the_async_client_does_the_same(shared, order):
    async def run():
        async with (
            AsyncGate(shared.url, token=shared.tokens["agent"]) as agent,
            AsyncGate(shared.url, token=shared.tokens["lead"]) as lead,
        ):
            sent = await agent.propose(
                "refund", shared.args(order), key=f'"{order.id}"', reason="Arrived broken"
            )
            await asyncio.to_thread(shared.reaches, sent, "pending")
            pending = await agent.wait(sent.id, timeout=0)
            await lead.approve(pending.id, digest=pending.digest)
            return pending.status, (await agent.wait(sent.id)).status, (await agent.events(sent.id))[-1].type

    assert asyncio.run(run()) == ("pending", "succeeded", "succeeded")
    assert {name for name in dir(Gate) if name[0] != "_"} == {
        name for name in dir(AsyncGate) if name[0] != "_"
    }


def test_an_unreachable_gate_raises(refused):
    with refused("unavailable"), Gate(f"http://127.0.0.1:{free_port()}", token="t") as gate:
        gate.propose("refund", {}, key="k", reason="Arrived broken")
