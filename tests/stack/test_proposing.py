"""Arrival on the real stack: the core path, one proposal for one key, outages and cumulative limits."""

import hashlib
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785
from support import until
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError


def test_a_small_refund_runs_at_once(stack, order):
    done = stack.reaches(stack.propose(order, 4_200), "succeeded")
    assert order.paid == [4_200]
    assert done.result == order.payments[0]
    assert [event.type for event in stack.events(done)] == ["received", "allowed", "claimed", "succeeded"]


def test_an_approved_refund_runs_once_within_thirty_history_events(stack, order):
    proposal = stack.propose(order)
    assert (proposal.status, proposal.final, order.paid) == ("pending", False, [])
    stack.approve(proposal, comment="Photos are clear")
    done = stack.reaches(proposal, "succeeded")
    assert order.paid == [48_700]
    assert "Photos are clear" in done.explanation
    assert len(stack.finished_history(proposal).events) <= 30


def test_one_key_is_one_proposal_at_every_stage_and_after_temporal_forgets(stack, order, refused):
    key = uuid.uuid4().hex
    proposal = stack.propose(order, key=key)
    repeats = [stack.propose(order, key=key)]
    stack.approve(proposal)
    repeats.append(stack.propose(order, key=key))
    stack.finished_history(proposal)
    repeats.append(stack.propose(order, key=key))

    async def forgotten(client):
        execution = WorkflowExecution(workflow_id=proposal.id)
        try:
            await client.workflow_service.delete_workflow_execution(
                DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
            )
        except RPCError as error:
            return error.status.name == "NOT_FOUND"

    until(lambda: stack.temporal(forgotten), 180)
    repeats.append(stack.propose(order, key=key))
    with refused("key_reused"):
        stack.propose(order, 84_700, key=key)
    assert {repeat.id for repeat in repeats} == {proposal.id}
    assert (repeats[-1].status, order.paid) == ("succeeded", [48_700])


def test_simultaneous_sends_of_one_key_make_one_proposal(stack, order):
    key = uuid.uuid4().hex
    with ThreadPoolExecutor(10) as pool:
        ids = set(pool.map(lambda _: stack.propose(order, 100, key=key).id, range(10)))
    assert len(ids) == 1
    stack.reaches(ids.pop(), "succeeded")
    assert order.paid == [100]


def test_policy_card_digest_provider_and_audit_hold_the_same_normalised_values(stack, order):
    proposal = stack.propose(order, 48_700.0, note={"share": 0.5, "é": 1.0})
    normal = stack.args(order, 48_700, plan="standard", note={"share": 0.5, "é": 1})
    stack.approve(proposal)
    stack.reaches(proposal, "succeeded")
    seen = [proposal.args, order.calls["inspect"][0]["args"], order.payments[0]["args"]]
    for args in [*seen, stack.events(proposal, "received")[0].data["args"]]:
        assert (args, type(args["amount_minor"])) == (normal, int)
    fields = ("action", "args", "requester", "on_behalf_of", "reason", "evidence", "inspection")
    covered = {"proposal_id": proposal.id} | {name: getattr(proposal, name) for name in fields}
    assert proposal.digest == "sha256:" + hashlib.sha256(rfc8785.dumps(covered)).hexdigest()


@pytest.mark.parametrize("answer", [(500, {}), (200, b"<html>"), (200, {"verison": 7}), (302, {}), "lose"])
def test_an_outage_of_inspect_holds_a_new_proposal_until_it_answers(dev, order, answer):
    order.always["inspect"] = answer
    held = dev.propose(order, 100)
    assert (held.status, held.digest, order.paid) == ("received", None, [])
    order.always.clear()
    dev.reaches(held, "succeeded")
    assert len(dev.events(held, "held")) == 1


def test_a_slow_inspect_is_waited_for(dev, order):
    order.always["inspect"] = "hang"
    sent = dev.gate("agent").propose("refund", dev.args(order), key=order.id, reason="Arrived broken")
    assert sent.status == "received"
    order.release.set()
    dev.reaches(sent, "pending")


def test_fifty_at_once_under_a_limit_of_three_allow_exactly_three(stack, order):
    with ThreadPoolExecutor(50) as pool:
        made = list(
            pool.map(lambda n: stack.propose(order, 100 + n, action="credit", plan="limited"), range(50))
        )
    allowed = [proposal for proposal in made if proposal.effect == "allow"]
    assert len(allowed) == 3
    # The used-up limit also shuts the broad `allow` below it, so the rest go to people.
    assert {proposal.status for proposal in made if proposal not in allowed} == {"pending"}
    for proposal in allowed:
        stack.reaches(proposal, "succeeded")
    assert len(order.paid) == 3


def test_a_share_of_a_limit_is_held_through_unknown_and_released_without_effect(stack, order):
    def attempt(amount):
        return stack.propose(order, amount, action="credit", plan="limited")

    order.script["execute"] = [(402, {}), (500, {})]
    stack.reaches(attempt(1), "failed")
    unknown = stack.reaches(attempt(2), "unknown")
    assert [attempt(amount).effect for amount in (3, 4, 5)] == ["allow", "allow", "require_approval"]
    stack.settle(unknown, applied=False)
    assert [attempt(amount).effect for amount in (6, 7)] == ["allow", "require_approval"]
