"""Starts and signals sent straight to Temporal, by those with a key and by those without."""

import asyncio
import base64
import hashlib
import json
import uuid
from datetime import UTC, datetime

import pytest
import rfc8785
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from support import project, until
from support.waiting_workflow import RunsItsOwnAction, Waits
from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.worker import Worker

from signoff.model.envelope import Envelope, SigningKey
from signoff.model.values import canonical
from signoff.temporal import Signer

UNDECODABLE = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"\xff{"))
UNKNOWN_ENCODING = RawValue(Payload(metadata={"encoding": b"made/up"}, data=b"{}"))


def start(stack, workflow_id, *args, **options):
    stack.temporal(
        lambda c: c.start_workflow(
            "signoff.proposal", args=args, id=workflow_id, task_queue="signoff", **options
        )
    )


def result(stack, workflow_id):
    try:
        return stack.temporal(lambda client: client.get_workflow_handle(workflow_id).result())
    except WorkflowFailureError as failure:
        return failure.cause


def proposing(stack, order, amount=48_700, **more):
    return stack.signer("agent").propose(
        "refund", stack.args(order, amount, **more), key=order.id, reason="Arrived broken"
    )


def sealed(stack, name, proposal, body, kind="decide", **changes):
    fields = {"deployment": "default", "proposal_id": proposal.id, "digest": proposal.digest, "actor": name}
    fields |= {"door": "temporal", "now": datetime.now(UTC)}
    return project.KEYS[name].seal(kind, body, **fields | changes).model_dump()


def appeared(stack, proposal_id):
    until(lambda: stack.http("GET", f"/v1/proposals/{proposal_id}").status_code == 200)
    return stack.when(proposal_id, lambda now: now.status != "received")


def test_a_service_starts_and_an_approver_signals_with_the_plain_client(stack, order):
    envelope = proposing(stack, order)
    start(stack, envelope["proposal_id"], envelope)
    proposal = appeared(stack, envelope["proposal_id"])
    asked = stack.temporal(lambda client: client.get_workflow_handle(proposal.id).query("status"))
    assert (asked["status"], asked["digest"]) == ("pending", proposal.digest)
    stack.signal(proposal, stack.signer("lead").approve(proposal.id, digest=proposal.digest))
    outcome = result(stack, proposal.id)
    assert (outcome["status"], outcome["result"], order.paid) == ("succeeded", order.payments[0], [48_700])
    assert [(vote.approver, vote.door) for vote in stack.get(proposal).votes] == [("lead", "temporal")]
    assert stack.propose(order, key=order.id).id == proposal.id  # one key, whichever door


def test_an_envelope_made_from_the_docs_alone_is_accepted(dev, order):
    proposal, key = dev.propose(order), load_pem_private_key(project.KEYS["lead"].pem(), None)
    envelope = {
        "v": 1,
        "deployment": "default",
        "key_id": "k_" + hashlib.sha256(key.public_key().public_bytes_raw()).hexdigest()[:16],
        "message_id": "my-own-id",
        "kind": "decide",
        "proposal_id": proposal.id,
        "digest": proposal.digest,
        "actor": "lead",
        "door": "temporal",
        "issued_at": "2030-01-01T00:00:00Z",
        "body": {"decision": "approve"},
    }
    signed = envelope | {"body": "sha256:" + hashlib.sha256(rfc8785.dumps(envelope["body"])).hexdigest()}
    dev.signal(proposal, envelope | {"signature": base64.b64encode(key.sign(rfc8785.dumps(signed))).decode()})
    dev.reaches(proposal, "succeeded")
    derived = hashlib.sha256(rfc8785.dumps(["default", "agent", order.id])).hexdigest()
    assert proposing(dev, order)["proposal_id"] == "p_" + derived[:24]


def test_unsigned_forged_malformed_and_replayed_signals_change_nothing(stack, provider, order):
    proposal, other = stack.propose(order), stack.propose(provider.order())
    valid, yes = stack.signer("lead").approve(proposal.id, digest=proposal.digest), {"decision": "approve"}
    elsewhere = stack.signer("lead").approve(other.id, digest=other.digest)
    junk = [
        yes,
        valid | {"signature": ""},
        valid | {"signature": base64.b64encode(bytes(64)).decode()},
        valid | {"body": valid["body"] | {"comment": "added later"}},
        valid | {"v": 2},
        valid | {"actor": "lead\x00"},
        valid | {"body": {"deep": json.loads("[" * 100 + "]" * 100)}},
        Signer("lead", SigningKey().pem()).approve(proposal.id, digest=proposal.digest),
        sealed(stack, "agent", proposal, yes, actor="lead"),
        sealed(stack, "lead", proposal, yes, door="api"),
        sealed(stack, "lead", proposal, yes, deployment="staging"),
        elsewhere,
        elsewhere | {"proposal_id": proposal.id, "digest": proposal.digest},
        *(None, 7, "approve", [], b"\x00\xff", b"[" * 100_000, UNDECODABLE, UNKNOWN_ENCODING),
    ]

    async def send(client):
        handle = client.get_workflow_handle(proposal.id)
        for args in [*([message] for message in junk), [], [valid, valid], [UNDECODABLE, 1]]:
            await handle.signal("message", args=args)
        await handle.signal("approve", valid)
        await handle.signal("message", sealed(stack, "lead2", proposal, {"decision": None}))

    stack.temporal(send)
    until(lambda: ("lead2", "invalid_arguments") in stack.refusals(proposal))
    assert (stack.get(proposal).status, stack.get(proposal).votes, order.paid) == ("pending", [], [])
    assert set(stack.refusals(proposal)[:-1]) == {("system", "unverified")}

    stack.signal(proposal, valid)  # its message id was not used up by the forgeries that bore it
    stack.reaches(proposal, "succeeded")
    assert (order.paid, stack.get(other).status) == ([48_700], "pending")


def test_separation_of_duties_holds_at_this_door_too(dev, order):
    proposal = dev.propose(order, on_behalf_of="lead")
    for name in ("agent", "lead", "operator"):
        dev.signal(proposal, dev.signer(name).approve(proposal.id, digest=proposal.digest))
    until(lambda: len(dev.refusals(proposal)) == 3)
    assert dev.refusals(proposal) == [
        ("agent", "self_approval"),
        ("lead", "self_approval"),
        ("operator", "not_eligible"),
    ]
    assert dev.get(proposal).status == "pending"


def test_a_message_id_counts_once(dev, order):
    proposal = dev.propose(order, plan="two")
    vote, wrong = (
        dev.signer("lead").approve(proposal.id, digest=digest) for digest in (proposal.digest, "no")
    )
    for message in (vote, wrong, vote, wrong, dev.signer("agent").withdraw(proposal.id)):
        dev.signal(proposal, message)
    dev.reaches(proposal, "withdrawn")
    assert [event.type for event in dev.events(proposal)[2:]] == ["voted", "refused", "withdrawn"]


def test_a_junk_start_ends_and_leaves_the_id_usable(dev, order):
    valid = proposing(dev, order, 100)
    forged = Signer("agent", SigningKey().pem()).propose(
        "refund", dev.args(order, 100), key=order.id, reason="x"
    )
    only_after_failure = {"id_reuse_policy": WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY}
    for args in ([], [forged], [valid["body"]], [UNDECODABLE], [UNDECODABLE, 1, 2], [7]):
        start(dev, valid["proposal_id"], *args, **only_after_failure)
        assert result(dev, valid["proposal_id"]).type == ("unverified" if args else "not_found")
    start(dev, "another-id-" + order.id, valid)
    assert (result(dev, "another-id-" + order.id).type, order.paid) == ("unverified", [])
    start(dev, valid["proposal_id"], valid, **only_after_failure)
    assert (result(dev, valid["proposal_id"])["status"], order.paid) == ("succeeded", [100])


def test_a_refused_start_fails_its_run_with_the_code_and_the_field(dev, order):
    bad = proposing(dev, order, -1)
    start(dev, bad["proposal_id"], bad)
    failure = result(dev, bad["proposal_id"])
    assert (failure.type, failure.message) == ("invalid_arguments", "args.amount_minor: must be at least 1")
    outcomes = []
    for amount in (100, 100, 200):
        start(dev, bad["proposal_id"], proposing(dev, order, amount))
        outcomes.append(result(dev, bad["proposal_id"]))
    assert [outcomes[0]["status"], outcomes[1]["status"], outcomes[2].type] == [
        "succeeded",
        "succeeded",
        "key_reused",
    ]
    assert order.paid == [100]


def test_a_flood_of_junk_neither_wedges_the_run_nor_fills_the_ledger(dev, order):
    proposal = dev.propose(order)

    async def flood(client):
        handle = client.get_workflow_handle(proposal.id)
        first_run = (await handle.describe()).run_id
        for number in range(30):
            await handle.signal("message", f"{number}" + "x" * 200_000)
        while (await handle.describe()).run_id == first_run:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    dev.temporal(flood)
    dev.approve(proposal)
    dev.reaches(proposal, "succeeded")
    assert (len(dev.refusals(proposal)), order.paid) == (20, [48_700])


@pytest.mark.parametrize(("status", "ending"), [("retired", "succeeded"), ("revoked", "stale")])
def test_a_retired_key_keeps_its_votes_and_a_revoked_one_voids_them(dev, provider, status, ending):
    voted, later = dev.propose(provider.order()), dev.propose(provider.order())
    dev.gate("operator").pause()
    dev.signal(voted, dev.signer("lead").approve(voted.id, digest=voted.digest))
    dev.reaches(voted, "approved")
    with dev.edited(lambda stack: stack.settings["people"]["lead"]["keys"][0].update(status=status)):
        dev.gate("operator").resume()
        dev.reaches(voted, ending)
        dev.signal(later, dev.signer("lead").approve(later.id, digest=later.digest))
        assert until(lambda: dev.refusals(later)) == [("system", "unverified")]


def waited_for(stack, proposal, meanwhile=lambda: None):
    async def run(client):
        queue = uuid.uuid4().hex
        async with Worker(client, task_queue=queue, workflows=[Waits]):
            handle = await client.start_workflow(Waits.run, proposal, id=queue, task_queue=queue)
            await asyncio.to_thread(meanwhile)
            return await handle.result()

    return stack.temporal(run)


def test_another_workflow_submits_and_awaits_through_a_revision_with_one_call(dev, order):
    envelope = proposing(dev, order)

    def people_act():
        dev.approve(dev.revise(appeared(dev, envelope["proposal_id"]), "lead", amount_minor=40_000), "lead2")

    assert (waited_for(dev, envelope, people_act), order.paid) == ("succeeded", [40_000])
    assert waited_for(dev, envelope["proposal_id"]) == "succeeded"
    assert waited_for(dev, proposing(dev, order, 1)) == "key_reused"


def run_by_its_workflow(dev, order, meanwhile, *, action="self_run", crashes=False):
    agent, paid = dev.signer("agent"), []
    start = agent.propose(action, dev.args(order), key=order.id, reason="Arrived broken")

    @activity.defn
    async def pay(proposal_id: str) -> str:
        permit = await agent.claim(activity.client(), proposal_id)
        paid.append(permit.args["amount_minor"])
        if crashes:
            raise OSError("the worker fell over")
        return (await agent.report(activity.client(), permit, "succeeded", result={"id": 1})).status

    async def run(client):
        queue = uuid.uuid4().hex
        async with Worker(client, task_queue=queue, workflows=[RunsItsOwnAction], activities=[pay]):
            handle = await client.start_workflow(RunsItsOwnAction.run, start, id=queue, task_queue=queue)
            await asyncio.to_thread(lambda: meanwhile(appeared(dev, start["proposal_id"])))
            return await handle.result()

    return dev.temporal(run), paid


def test_a_workflow_awaits_approval_and_runs_the_revised_action_itself(dev, order):
    def people_act(proposal):
        dev.approve(dev.revise(proposal, "lead", amount_minor=40_000), "lead2")

    assert run_by_its_workflow(dev, order, people_act) == ("succeeded", [40_000])


def test_a_workflow_does_not_run_what_was_rejected(dev, order):
    assert run_by_its_workflow(dev, order, dev.reject) == ("rejected", [])


def test_a_retried_activity_gets_no_second_permit(dev, order):
    ran = run_by_its_workflow(dev, order, dev.approve, action="own_words", crashes=True)
    assert ran == ("already_claimed", [48_700])


def test_message_ids_are_each_actors_own_and_a_reused_one_is_audited(dev, order):
    proposal = dev.propose(order, plan="two")

    def deciding(name, decision):
        envelope = Envelope(
            **sealed(dev, name, proposal, {"decision": decision}) | {"message_id": "decision"}
        )
        signature = load_pem_private_key(project.KEYS[name].pem(), None).sign(canonical(envelope.statement()))
        return envelope.model_dump() | {"signature": base64.b64encode(signature).decode()}

    for name, decision in (("lead", "approve"), ("lead", "reject"), ("lead2", "reject")):
        dev.signal(proposal, deciding(name, decision))
    assert [vote.approver for vote in dev.reaches(proposal, "rejected").votes] == ["lead", "lead2"]
    assert dev.refusals(proposal) == [("system", "unverified")]


def test_the_wait_submits_nothing_but_a_proposal(dev, order):
    proposal = dev.propose(order)
    assert (
        waited_for(dev, dev.signer("lead").approve(proposal.id, digest=proposal.digest))
        == "invalid_arguments"
    )
    assert dev.get(proposal).votes == []
