"""The HTTP service on the real stack: limits, who reads what, waiting, metrics and logs."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from support import until
from support.api import body, post, problem
from support.stack import Stack

from signoff.model.errors import HTTP_STATUS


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
    assert (len(guarded), len(routes)) == (35, 38)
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
