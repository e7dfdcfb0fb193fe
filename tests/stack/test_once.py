"""At most one effect, and no guess about whether it happened."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import until
from support.provider import Provider
from support.stack import Stack

from signoff.serving import free_port


@pytest.mark.parametrize(
    ("body", "result"),
    [
        (b"OK", "OK"),
        (b'{"id": 9007199254740993, "rate": NaN}', {"id": "9007199254740993", "rate": "nan"}),
        (b'"\\u0000\\ud800"', "\ufffd\ufffd"),
        (b"x" * 3_000_000, {"truncated": True, "text": '"' + "x" * 65_535}),
    ],
    ids=["text", "inexact numbers", "not text", "huge"],
)
def test_an_odd_reply_never_loses_a_success(stack, order, body, result):
    order.always["execute"] = (200, body)
    assert stack.reaches(stack.propose(order, 100), "succeeded").result == result


@pytest.mark.parametrize(("action", "attempts"), [("refund", 1), ("looked_up", 1), ("retried", 2)])
def test_a_dropped_reply_is_resolved_by_lookup_or_a_retry_under_the_same_key(stack, order, action, attempts):
    order.script["execute"] = ["drop"]
    done = stack.reaches(stack.propose(order, 100, action=action), "succeeded")
    assert (order.paid, done.result) == ([100], order.payments[0])
    assert [call["idempotency_key"] for call in order.calls["execute"]] == [done.id] * attempts


def test_with_neither_it_is_unknown_until_an_operator_settles_it(stack, provider, refused):
    order = provider.order(deduplicates=False, always={"execute": "drop"})
    unknown = stack.propose(order, 100, action="blind", by="everything")
    assert (stack.gate("everything").wait(unknown.id).status, stack.get(unknown).final) == ("unknown", False)
    assert stack.metric("signoff_unknown_proposals") >= 1
    for name, code in (("everything", "self_approval"), ("lead", "not_eligible"), ("agent", "not_eligible")):
        with refused(code):
            stack.settle(unknown, name, applied=True)
    with refused("already_decided"):
        stack.withdraw(unknown, "everything")
    settled = stack.settle(unknown, applied=True)
    assert (settled.status, stack.settle(unknown, applied=True).status) == ("succeeded", "succeeded")
    assert "asked the bank" in settled.explanation
    with refused("already_decided"):
        stack.settle(unknown, applied=False)
    assert len(order.calls["execute"]) == 1


def test_not_applied_means_not_yet_and_only_a_final_answer_fails_it(dev, order):
    order.always["execute"] = "lose"
    proposal = dev.reaches(dev.propose(order, 100, action="looked_up"), "unknown")
    order.script["lookup"] = [(500, {}), (200, {"applied": "false", "final": True}), (200, {"final": True})]
    until(lambda: not order.script["lookup"])
    answered = len(order.calls["lookup"])
    until(lambda: len(order.calls["lookup"]) > answered or dev.get(proposal).final)
    assert dev.get(proposal).status == "unknown"
    order.always["lookup"] = (200, {"applied": False, "final": True})
    dev.reaches(proposal, "failed")
    assert len(order.calls["execute"]) == 1


@pytest.mark.parametrize("refusal", [400, 412])
def test_after_a_retry_a_refusal_stays_unclear(dev, order, refusal):
    order.script["execute"], order.always["execute"] = ["drop"], (refusal, {})
    dev.reaches(dev.propose(order, 100, action="briefly_retried"), "unknown")
    assert order.paid == [100]


def test_no_retry_is_made_during_a_pause(dev, order):
    order.script["execute"], order.script["lookup"], order.always["lookup"] = ["lose"], ["hang"], (500, {})
    proposal = dev.propose(order, 100)
    until(lambda: order.calls["lookup"])
    with dev.paused():
        order.release.set()
        dev.reaches(proposal, "unknown")
    assert len(order.calls["execute"]) == 1


def test_a_silent_provider_is_unclear_not_failed(dev, order):
    order.always["execute"] = "hang"
    dev.reaches(dev.propose(order, 100, action="impatient"), "unknown")


@pytest.mark.parametrize("action", ["blind", "credit"])
def test_the_same_refund_under_a_new_key_waits_for_the_unclear_one_and_is_then_stale(stack, order, action):
    order.script["execute"] = ["drop"]
    first = stack.reaches(stack.propose(order, 100, action=action), "unknown")
    second = stack.propose(order, 100, action=action)
    stack.held(second, f"{first.id}, on the same resource")
    stack.settle(first, applied=True)
    assert first.id in stack.reaches(second, "stale").explanation
    assert order.paid == [100]


def test_the_second_runs_if_the_first_certainly_did_not(stack, order):
    order.script["execute"] = ["lose"]
    first = stack.reaches(stack.propose(order, 100, action="blind"), "unknown")
    second = stack.held(stack.propose(order, 100, action="blind"), "same resource")
    stack.settle(first, applied=False)
    stack.reaches(second, "succeeded")
    assert order.paid == [100]


def test_an_inspection_that_another_effect_overtook_is_made_again(stack, order):
    slow, quick = stack.propose(order, 10_000), stack.propose(order, 20_000)
    order.script["inspect"] = ["hang"]  # it has read version 7, and answers after the other refund is paid
    stack.approve(slow)
    until(lambda: not order.script["inspect"])
    stack.approve(quick)
    stack.reaches(quick, "succeeded")
    order.release.set()
    stack.reaches(slow, "stale")
    assert len(order.calls["execute"]) == 1


def test_a_request_that_never_connected_is_no_attempt(tmp_path, provider):
    stack, port = Stack(tmp_path, provider), free_port()
    stack.settings["actions"]["credit"]["http"]["execute"] = f"http://127.0.0.1:{port}/execute"
    stack.save()
    order = provider.order()
    with stack.dev:
        patient = stack.propose(order, 100, action="credit")
        stack.reaches(stack.propose(order, 200, action="credit", plan="brief_allow"), "expired")
        until(lambda: stack.events(patient, "not_sent"))
        with Provider(port) as returned:
            returned.orders[order.id] = order
            stack.reaches(patient, "succeeded")
    assert order.paid == [100]
    stack.check_clean_ending(stack.dev)


def test_an_action_on_its_own_task_queue_is_inspected_revised_and_run(dev, order):
    revised = dev.revise(dev.propose(order, action="own_queue"), amount_minor=40_000)
    dev.approve(revised)
    dev.reaches(revised, "succeeded")
    assert order.paid == [40_000]


class TestPythonActions:
    def paid(self, dev, order):
        books = dev.folder / f"{order.id}.paid"
        return [json.loads(line) for line in books.read_text().splitlines()] if books.exists() else []

    def test_a_bug_in_the_function_is_logged_with_its_traceback(self, dev, order):
        proposal = dev.reaches(dev.propose(order, 100, action="in_python", note="crash"), "unknown")
        (line,) = (line for line in dev.dev.lines("hook.failed") if line["proposal_id"] == proposal.id)
        assert "python_actions.py" in line["exception"]

    def test_unreachable_is_tried_again(self, dev, order):
        proposal = dev.propose(order, 100, action="in_python", note="unreachable")
        until(lambda: dev.events(proposal, "not_sent"))
        (dev.folder / f"{order.id}.go").touch()
        dev.reaches(proposal, "succeeded")
        assert len(self.paid(dev, order)) == 1

    def test_a_late_return_resolves_the_unknown(self, dev, order):
        proposal = dev.reaches(dev.propose(order, 100, action="overdue"), "unknown")
        (dev.folder / f"{order.id}.go").touch()
        assert dev.reaches(proposal, "succeeded").result == "late"
        dev.finished_history(proposal)

    def test_a_success_after_a_settlement_is_recorded_and_alerts(self, dev, order):
        before = dev.metric("signoff_contradictions_total")
        proposal = dev.reaches(dev.propose(order, 100, action="overdue"), "unknown")
        dev.settle(proposal, applied=False)
        (dev.folder / f"{order.id}.go").touch()
        assert until(lambda: dev.events(proposal, "late_success"))[0].data["result"] == "late"
        assert "took effect after all" in dev.get(proposal).explanation
        until(lambda: dev.metric("signoff_contradictions_total") == before + 1)

    def test_a_refusal_after_a_settlement_is_recorded_too(self, dev, order):
        proposal = dev.reaches(dev.propose(order, 100, action="overdue", note="declined"), "unknown")
        dev.settle(proposal, applied=True)
        (dev.folder / f"{order.id}.go").touch()
        assert until(lambda: dev.events(proposal, "late_failure"))[0].data["cause"] == "the card was declined"
        assert "was not done" in dev.get(proposal).explanation

    def test_a_generated_default_does_not_hide_a_repeat_under_a_new_key(self, dev, order):
        first = dev.reaches(dev.propose(order, 100, action="overdue"), "unknown")
        second = dev.held(dev.propose(order, 100, action="overdue", plan="standard"), first.id)
        assert first.args["reference"] != second.args["reference"]
        (dev.folder / f"{order.id}.go").touch()
        dev.reaches(second, "stale")
        assert len(self.paid(dev, order)) == 1

    def test_an_inspect_that_is_cancelled_within_is_an_outage(self, dev, order):
        held = dev.held(dev.propose(order, 100, action="in_python", note="cancelled"), "can't be inspected")
        assert dev.withdraw(held).status == "withdrawn"


class TestRunByTheRequester:
    def test_a_failure_and_then_a_success_with_no_result_leave_the_ledger_intact(self, dev, order):
        permit = dev.gate("agent").claim(dev.propose(order, 100, action="self_run").id)
        dev.gate("agent").report(permit, "failed", result={"error": "timeout"})
        dev.gate("agent").report(permit, "succeeded")
        until(lambda: dev.events(permit.proposal_id, "late_success"))
        assert dev.cli("audit", "verify").returncode == 0

    def test_one_permit_then_a_report(self, stack, order, refused):
        agent, proposal = stack.gate("agent"), stack.propose(order, action="self_run")
        with refused("not_approved"):
            agent.claim(proposal.id)
        stack.approve(proposal)
        assert agent.wait(proposal.id, until="approved").status == "approved"
        with refused("not_eligible"):
            stack.gate("other_agent").claim(proposal.id)
        permit = agent.claim(proposal.id)
        assert (permit.args, permit.expected_version, stack.get(proposal).status) == (
            proposal.args,
            7,
            "executing",
        )
        with refused("already_claimed"):
            agent.claim(proposal.id)
        with refused("invalid_permit"):
            agent.report(permit.model_copy(update={"permit": "guessed"}), "succeeded")
        for _ in range(2):
            agent.report(permit, "succeeded", result={"receipt": 1})
        assert stack.reaches(proposal, "succeeded").result == {"receipt": 1}
        with refused("already_decided"):
            agent.report(permit, "failed")

    def test_of_simultaneous_claims_one_gets_the_permit(self, stack, order):
        proposal = stack.propose(order, 100, action="by_requester")
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda _: stack.http("POST", f"/v1/proposals/{proposal.id}/claim"), range(8))
        assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7

    def test_no_report_in_time_is_unknown_and_a_late_one_resolves_it(self, dev, order):
        proposal = dev.propose(order, 100, action="self_run_briefly")
        permit = dev.gate("agent").claim(proposal.id)
        dev.reaches(proposal, "unknown")
        dev.gate("agent").report(permit, "failed")
        dev.reaches(proposal, "failed")
