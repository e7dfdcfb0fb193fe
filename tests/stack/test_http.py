"""The HTTP contract: statuses, problem documents, limits, who reads what, metrics and logs."""

import asyncio
import json
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import until
from support.stack import Stack

from signoff import AsyncGate, Gate
from signoff.model.errors import HTTP_STATUS
from signoff.worker.serving import free_port


def post(stack, content, key=None, by="agent"):
    content = json.dumps(content) if isinstance(content, dict) else content
    return stack.http(
        "POST", "/v1/proposals", by, {"Idempotency-Key": key or uuid.uuid4().hex}, content=content
    )


def body(stack, order, **args):
    return {"action": "refund", "args": stack.args(order, **args), "reason": "Arrived broken"}


def problem(answer):
    document = answer.json()
    assert (answer.headers["Content-Type"], document["status"]) == (
        "application/problem+json",
        answer.status_code,
    )
    return answer.status_code, document["code"]


def test_201_then_200_and_tool_is_another_word_for_action(dev, order):
    first = post(dev, body(dev, order), order.id)
    again = post(
        dev, {"tool": "refund", "args": dev.args(order), "reason": "Arrived broken"}, f'"{order.id}"'
    )
    assert (first.status_code, again.status_code) in ((201, 200), (202, 200))
    assert first.json()["id"] == again.json()["id"]
    assert dev.http("GET", first.headers["Location"]).json().keys() >= {
        *("id", "status", "final", "action", "args", "digest", "requester", "expires_at", "result"),
        *("explanation", "superseded_by"),
    }


@pytest.mark.parametrize(
    "headers", [{}, {"Idempotency-Key": ""}, {"Idempotency-Key": "k" * 256}, {"Idempotency-Key": b"\xe9"}]
)
def test_a_usable_key_is_required(dev, order, headers):
    assert problem(dev.http("POST", "/v1/proposals", headers=headers, json=body(dev, order))) == (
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
def test_a_value_that_readers_could_take_differently_is_refused_by_name(stack, order, note, field):
    answer = post(stack, json.dumps(body(stack, order, note="@")).replace('"@"', note))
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
def test_a_bad_field_is_named(dev, order, change, field):
    answer = post(dev, body(dev, order) | change)
    assert (problem(answer), answer.json()["errors"][0]["field"]) == ((422, "invalid_arguments"), field)


def test_other_errors_are_problem_documents_too(dev, order):
    assert problem(post(dev, "{not json")) == problem(post(dev, b"\xff\xfe\xfd")) == (400, "invalid_json")
    assert problem(post(dev, "[]")) == problem(post(dev, "")) == (422, "invalid_arguments")
    unknown = post(dev, body(dev, order) | {"action": "refnud"})
    assert (problem(unknown), "did you mean 'refund'" in unknown.text) == ((422, "unknown_action"), True)
    assert problem(dev.http("GET", "/v1/nothing")) == (404, "not_found")
    assert problem(dev.http("DELETE", "/v1/proposals")) == (405, "method_not_allowed")
    for query in ("status=pendng", "cursor=x", "limit=0", "limit=501", "action=%00"):
        assert problem(dev.http("GET", f"/v1/proposals?{query}")) == (422, "invalid_arguments")
    for wait in ("-1", "nan", "soon", "3601"):
        assert problem(dev.http("GET", f"/v1/proposals/p_1?wait={wait}")) == (422, "invalid_arguments")


def test_an_odd_id_is_only_not_found(stack):
    for odd in ("p_0", "%00", "%F0%9F%98%80", "x" * 5_000, "'%20OR%201=1"):
        assert problem(stack.http("GET", f"/v1/proposals/{odd}")) == (404, "not_found")
        assert problem(stack.http("POST", f"/v1/proposals/{odd}/withdrawal")) == (404, "not_found")


def test_a_proposal_at_the_limits_runs_and_one_byte_more_is_refused(stack, order):
    nested = json.loads("[" * 29 + '"@"' + "]" * 29)  # with the body, args and note: 32 levels
    template = json.dumps(body(stack, order, note={"deep": nested}), separators=(",", ":"))
    room = 256 * 1024 - len(template) + 1
    largest = template.replace("@", "é" * (room // 2) + "x" * (room % 2)).encode()
    assert len(largest) == 256 * 1024
    assert problem(post(stack, largest + b" ")) == (413, "too_large")
    assert problem(post(stack, iter([largest, b" "]))) == (413, "too_large")  # with no Content-Length
    proposal = stack.reaches(post(stack, largest).json()["id"], "pending")
    stack.approve(proposal)
    stack.reaches(proposal, "succeeded")
    assert order.payments[0]["args"]["note"] == json.loads(largest)["args"]["note"]


def test_every_v1_route_needs_a_token_and_openapi_describes_it(dev):
    document = dev.http("GET", "/openapi.json", None).json()
    routes = [(m, path, spec) for path, methods in document["paths"].items() for m, spec in methods.items()]
    guarded = [route for route in routes if route[1].startswith("/v1/")]
    assert (len(guarded), len(routes)) == (31, 34)
    for method, path, spec in guarded:
        for header in (
            {},
            {"Authorization": "Bearer sgn_made_up"},
            {"Authorization": "Bearer dev.6c656164.00"},
        ):
            assert problem(dev.http(method, path, None, header)) == (401, "unauthenticated"), path
        assert "application/problem+json" in spec["responses"]["401"]["content"]
        assert "HTTPValidationError" not in json.dumps(spec)
    assert "Problem" in document["components"]["schemas"]
    assert {str(status) for status in HTTP_STATUS.values()} >= {
        s for *_, spec in guarded for s in spec["responses"] if s[0] in "45"
    }
    for path in ("/healthz", "/readyz", "/metrics"):
        assert dev.http("GET", path, None).status_code == 200


def test_each_reads_only_what_concerns_them(stack, order):
    proposal = stack.propose(order, on_behalf_of="outsider", plan="backup")
    readers = {"agent", "outsider", "lead", "lead2", "everything", "operator", "auditor"}
    for name in stack.tokens:
        answers = {
            stack.http("GET", f"/v1/proposals/{proposal.id}{tail}", name).status_code
            for tail in ("", "/events")
        }
        listed = proposal.id in [item.id for item in stack.gate(name).list().items]
        assert (answers, listed) == (({200}, True) if name in readers else ({404}, False)), name
    denied = stack.propose(order, 500_000)
    decision = {"decision": "approve", "digest": denied.digest}
    conflict = stack.http("POST", f"/v1/proposals/{denied.id}/decisions", "lead", json=decision)
    assert (conflict.status_code, "denied" in conflict.text) == (409, False)


def test_pages_neither_skip_nor_repeat_while_more_arrive(stack, order):
    def propose(amount):
        return stack.propose(order, amount, by="assistant", on_behalf_of="outsider", action="self_run").id

    made = [propose(500_000 + number) for number in range(5)]
    seen, cursor = [], None
    while not seen or cursor:
        page = stack.gate("assistant").list(status="denied,failed", action="self_run", limit=2, cursor=cursor)
        seen, cursor = seen + [item.id for item in page.items], page.next_cursor
        propose(600_000)
    assert seen == made[::-1]


def test_wait_answers_when_it_is_final_or_when_time_is_up(stack, order):
    proposal = stack.propose(order)
    assert stack.http("GET", f"/v1/proposals/{proposal.id}?wait=0.2").json()["status"] == "pending"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(stack.http, "GET", f"/v1/proposals/{proposal.id}?wait=3600")
        stack.approve(proposal)
        assert waiting.result().json()["status"] == "succeeded"


def test_the_async_client_does_the_same(dev, order):
    async def run():
        async with (
            AsyncGate(dev.url, token=dev.tokens["agent"]) as agent,
            AsyncGate(dev.url, token=dev.tokens["lead"]) as lead,
        ):
            sent = await agent.propose(
                "refund", dev.args(order), key=f'"{order.id}"', reason="Arrived broken"
            )
            await asyncio.to_thread(dev.reaches, sent, "pending")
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


def test_metrics_count_what_happened(tmp_path, provider, refused):
    stack = Stack(tmp_path, provider)
    with stack.dev:
        approved, waiting = (
            stack.propose(provider.order()),
            stack.propose(provider.order(), plan="escalating"),
        )
        with refused("self_approval"):
            stack.approve(approved, "agent")
        stack.approve(approved)
        stack.reject(stack.propose(provider.order()))
        stack.propose(provider.order(), 500_000)
        stack.reaches(
            stack.propose(provider.order(always={"execute": "lose"}), 100, action="blind"), "unknown"
        )
        until(lambda: stack.events(waiting, "escalated") and stack.get(approved).final)
        until(
            lambda: stack.metric("signoff_escalations_total") + stack.metric("signoff_proposals_total") >= 4
        )
        for status in ("succeeded", "rejected", "denied"):
            assert stack.metric("signoff_proposals_total", action="refund", status=status) == 1
        assert stack.metric("signoff_proposals_total") == 3
        assert stack.metric("signoff_pending_proposals") == stack.metric("signoff_unknown_proposals") == 1
        assert stack.metric("signoff_oldest_pending_age_seconds") >= 2
        assert stack.metric("signoff_decision_seconds_count") == 2
        assert stack.metric("signoff_escalations_total") == 1
        assert (
            stack.metric("signoff_refusals_total")
            == stack.metric("signoff_refusals_total", code="self_approval")
            == 1
        )


def test_log_lines_carry_the_proposal_id_and_no_arguments_or_tokens(dev, order):
    order.script["execute"] = ["drop"]
    proposal = dev.propose(order, note="a private remark")
    dev.approve(proposal, comment="a private comment")
    until(lambda: proposal.id in [line["proposal_id"] for line in dev.dev.lines("proposal.succeeded")])
    assert [line["event"] for line in dev.dev.lines() if line["proposal_id"] == proposal.id] == [
        *("proposal.received", "proposal.asked", "proposal.voted", "proposal.approved", "proposal.claimed"),
        *("hook.failed", "proposal.unclear", "proposal.succeeded"),
    ]
    assert all(
        line["proposal_id"]
        for line in dev.dev.lines()
        if line["event"].startswith(("proposal.", "hook.", "message."))
    )
    assert not any(secret in dev.dev.output for secret in ("a private", *dev.tokens.values()))


def test_headers_without_end_are_refused_before_any_token_is_asked_for(dev):
    with socket.create_connection(("127.0.0.1", dev.port)) as caller:
        try:
            caller.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\nX: " + b"x" * 5_000_000 + b"\r\n\r\n")
            answer = caller.recv(12)
        except ConnectionError:
            answer = b""
    assert answer in (b"", b"HTTP/1.1 400")
