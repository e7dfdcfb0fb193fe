"""Outbound webhooks, to a receiver that checks them with the Standard Webhooks library."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook
from support import until
from support.provider import SECRET
from support.stack import Stack


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        event = Webhook(SECRET).verify(raw, dict(self.headers))
        call = {
            "hook": self.path.strip("/"),
            "event": event,
            "raw": raw,
            "headers": self.headers,
            "at": time.time(),
        }
        status, headers = self.server.answer(call)
        self.server.calls.append(call | {"status": status})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hooked(tmp_path_factory, provider, new_database):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hooks = {
            name: {"url": f"http://127.0.0.1:{server.server_port}/{name}", "secret": SECRET}
            for name in ("all", "own")
        }
        hooks["own"]["reads_as"] = "other_agent"
        stack = Stack(tmp_path_factory.mktemp("hooked"), provider, new_database(), webhooks=hooks)
        stack.receiver = server
        with stack.dev:
            yield stack
        server.shutdown()
    stack.check_clean_ending(stack.dev)


@pytest.fixture
def gate(hooked):
    hooked.receiver.answer = lambda call: (204, {})
    return hooked


def calls(gate, proposal, hook="all", kind=""):
    mine = [c for c in gate.receiver.calls if (c["hook"], c["event"]["subject"]) == (hook, proposal.id)]
    return [call for call in mine if call["event"]["type"].endswith(kind)]


def agrees_with_polling(gate, proposal, hook="all"):
    delivered = {
        c["event"]["id"]: c["event"]["data"] for c in calls(gate, proposal, hook) if c["status"] == 204
    }
    return delivered == {event.id: event.model_dump(mode="json") for event in gate.events(proposal)}


def test_every_event_is_delivered_once_as_a_signed_cloudevent_and_masked(gate, order):
    proposal = gate.propose(order, action="discreet", note="a-secret-account")
    gate.approve(proposal)
    gate.reaches(proposal, "succeeded")
    until(lambda: agrees_with_polling(gate, proposal))
    assert len(calls(gate, proposal)) == len(gate.events(proposal))
    (call,) = calls(gate, proposal, kind="signoff.proposal.succeeded")
    assert (call["event"]["specversion"], call["event"]["source"]) == ("1.0", "urn:signoff:default")
    assert call["headers"]["Content-Type"] == "application/cloudevents+json"
    assert call["headers"]["webhook-id"] == call["event"]["id"]
    assert not any(b"a-secret-account" in call["raw"] for call in calls(gate, proposal))


def test_a_requesters_webhook_gets_only_what_they_may_read(gate, order):
    hidden, own = gate.propose(order), gate.propose(order, by="other_agent")
    until(lambda: agrees_with_polling(gate, own, "own") and agrees_with_polling(gate, hidden))
    assert calls(gate, hidden, "own") == []


def test_after_two_failures_it_is_delivered_with_the_same_id_and_not_before_retry_after(gate, order):
    failures, before = (
        [(503, {"Retry-After": "3"}), (302, {"Location": "/own"})],
        gate.metric("signoff_delivery_failures_total"),
    )
    gate.receiver.answer = lambda c: (
        failures.pop(0) if failures and c["event"]["type"].endswith("denied") else (204, {})
    )
    proposal = gate.propose(order, 500_000)
    until(lambda: gate.events(proposal, "delivered") and agrees_with_polling(gate, proposal))
    tries = calls(gate, proposal, kind="denied")
    assert ([call["status"] for call in tries], len({call["raw"] for call in tries})) == ([503, 302, 204], 1)
    assert tries[1]["at"] - tries[0]["at"] >= 2.9
    (failed,) = gate.events(proposal, "delivery_failed")
    assert (failed.data["event"], failed.data["cause"]) == (tries[0]["event"]["id"], "it answered 503")
    assert gate.metric("signoff_delivery_failures_total", channel="webhook") == before + 1


def test_a_receiver_that_is_gone_is_given_up_on_and_changes_no_outcome(gate, order):
    gate.receiver.answer = lambda call: (410, {})
    proposal = gate.propose(order)
    until(lambda: len(calls(gate, proposal, kind="delivery_failed")) == 2)
    assert [event.data["gave_up"] for event in gate.events(proposal, "delivery_failed")] == [True, True]
    assert gate.get(proposal).status == "pending"


def test_a_receiver_that_hangs_holds_up_no_decision_and_no_timer(gate, provider):
    release = threading.Event()
    gate.receiver.answer = lambda call: release.wait(120) and (204, {})
    try:
        approved, expiring = gate.propose(provider.order()), gate.propose(provider.order(), plan="brief")
        gate.approve(approved)
        gate.reaches(approved, "succeeded")
        gate.reaches(expiring, "expired")
        assert calls(gate, approved) == []
    finally:
        release.set()
    until(lambda: agrees_with_polling(gate, approved))


def test_what_was_undelivered_at_a_kill_9_is_delivered_after_it(gate, order):
    gate.receiver.answer = lambda call: (500, {})
    proposal = gate.reject(gate.propose(order))
    gate.dev.kill()
    gate.receiver.answer = lambda call: (204, {})
    gate.dev.start()
    assert until(lambda: agrees_with_polling(gate, proposal), 120)
