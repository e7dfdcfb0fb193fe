"""Rules with `passkey: required`, also against someone who holds the database and the API's key."""

from dataclasses import replace

import pytest
from support.authenticator import Authenticator

from signoff.audit import receipts
from signoff.audit.documents import Unproven
from signoff.ledger import passkeys as stored
from signoff.ledger.writer import Signed
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Transition
from signoff.model.state import AuditEvent, Claim, Sender, Status
from signoff.service import commands
from signoff.service.evaluate import judge

RULE = {
    "action": "*",
    "when": 'plan == "device"',
    "effect": "require_approval",
    "approver_role": "support_lead",
}
STRICT = RULE | {"passkey": "required", "grant": {"by": "currency", "at_most": "1h", "count": 5}}
LEAD, LEAD2, OPERATOR, THIEF = map(Authenticator, ("lead", "lead2", "operator", "thief"))
PEOPLE = {"lead": {"passkeys": LEAD.listed}, "operator": {"passkeys": OPERATOR.listed}}


@pytest.fixture
def gate(make_local):
    made = make_local(STRICT, people=PEOPLE)
    made.door, made.now = replace(made.local._open.door, name="inbox"), made.service.ledger.now
    return made


def in_the_inbox(gate, name, proposal, body):
    gate.local._do(commands.send(gate.door, "decide", name, proposal.id, body))
    return gate.get(proposal)


def enrolled(gate, name, device, vouched):
    with gate.service.ledger.writing() as writer:
        stored.keep(writer, found := stored.Enrolled(name, device.passkey, writer.now, vouched), Sender())
    return found


def test_other_doors_link_to_the_card_and_can_still_reject(gate, order, refused):
    proposal = gate.propose(order, plan="device")
    with refused("passkey_required") as refusal:
        gate.approve(proposal)
    assert (proposal.passkey_required, f"/proposals/{proposal.id}" in refusal.value.detail) == (True, True)
    genuine = LEAD.approval("lead", proposal, gate.now())
    assert (
        gate.http("POST", f"/v1/proposals/{proposal.id}/decisions", by="lead", json=genuine).status_code
        == 422
    )
    assert gate.reject(proposal, comment="No").status == "rejected"


def test_a_plan_needs_passkeys_if_a_step_does(gate, provider, refused):
    orders = [provider.order(), provider.order()]
    plan = gate.plan(("refund", gate.args(orders[0])), ("refund", gate.args(orders[1], plan="device")))
    with refused("passkey_required"):
        gate.approve(plan)
    assert in_the_inbox(gate, "lead", plan, LEAD.approval("lead", plan, gate.now())).status == "succeeded"


def test_an_approval_that_was_taken_back_cannot_be_sent_again(gate, order, refused):
    proposal = gate.propose(order, plan="device")
    with gate.paused():
        in_the_inbox(gate, "lead", proposal, first := LEAD.approval("lead", proposal, gate.now()))
        gate.retract(proposal)
    with refused("passkey_required"):
        in_the_inbox(gate, "lead", proposal, first)
    again = LEAD.approval("lead", proposal, gate.now(), retractions=1)
    assert in_the_inbox(gate, "lead", proposal, again).status == "succeeded"


def test_a_countersigned_passkey_counts_until_it_is_removed(gate, provider):
    vouched = OPERATOR.countersign("operator", "lead2", LEAD2.passkey, gate.now())
    row = enrolled(gate, "lead2", LEAD2, vouched)
    first, second = (gate.propose(provider.order(), plan="device") for _ in range(2))
    assert (
        in_the_inbox(gate, "lead2", first, LEAD2.approval("lead2", first, gate.now(), vouched=vouched)).status
        == "succeeded"
    )
    with gate.paused():
        in_the_inbox(gate, "lead2", second, LEAD2.approval("lead2", second, gate.now(), vouched=vouched))
        with gate.service.ledger.writing() as writer:
            stored.remove(writer, row, Sender())
    assert gate.get(second).status == "stale"


def test_a_rule_that_comes_to_need_passkeys_voids_approvals_without_one(make_local, order):
    gate = make_local(RULE)
    with gate.paused():
        proposal = gate.approve(gate.propose(order, plan="device"))
        gate.rules[0] = STRICT
        gate._reload()
    assert (gate.get(proposal).status, order.paid) == ("stale", [])


def forgeries(gate, proposal, other):
    now = gate.now()
    by_a_thief = THIEF.countersign("operator", "lead", THIEF.passkey, now)
    by_no_operator = LEAD.countersign("lead", "lead", THIEF.passkey, now)
    for_another = OPERATOR.countersign("operator", "outsider", THIEF.passkey, now)
    return {
        "no passkey": {"decision": "approve"},
        "its own passkey": THIEF.approval("lead", proposal, now),
        "its own countersignature": THIEF.approval("lead", proposal, now, vouched=by_a_thief),
        "no operator's countersignature": THIEF.approval("lead", proposal, now, vouched=by_no_operator),
        "someone else's countersignature": THIEF.approval("lead", proposal, now, vouched=for_another),
        "another proposal's": LEAD.approval("lead", other, now),
        "another site's": LEAD.approval(
            "lead", proposal, now, host="example.com", origin="https://example.com"
        ),
        "an unverified user's": LEAD.approval("lead", proposal, now, verified=False),
        "a grant that was not signed": LEAD.approval("lead", proposal, now) | {"grant_for": "1h"},
        "genuine": LEAD.approval("lead", proposal, now),
    }


def test_the_database_and_the_apis_key_together_cannot_have_the_effect_run(gate, provider):
    """Each vote is signed with the API's key and written straight into the ledger, past every door."""
    other, paid = gate.propose(provider.order(), plan="device"), {}
    for way in forgeries(gate, other, other):
        proposal = gate.propose(order := provider.order(), plan="device")
        body = forgeries(gate, proposal, other)[way] | {"retractions": 0}
        body.pop("digest", None)
        envelope = gate.door.seal("decide", "lead", proposal.id, proposal.digest, body)
        if vouched := body.get("passkey", {}).get("countersignature"):
            enrolled(gate, "lead", THIEF, stored.Countersignature.model_validate(vouched))
        with gate.service.ledger.writing() as writer:
            vote = m.Decide(envelope.sender, "approve", proposal.digest, passkey={})
            step = gate.service.apply(
                writer, writer.get(proposal.id), vote, Signed(envelope, gate.door.key.public)
            )
        assert step.state.status == "approved"
        gate.advance("1s")
        paid[way] = (gate.get(proposal).status, order.paid)
    assert paid.pop("genuine") == ("succeeded", [48_700])
    assert paid == dict.fromkeys(paid, ("stale", []))


def test_false_facts_cannot_get_past_the_rule_by_way_of_a_retry(make_local, order):
    gate = make_local(
        {"action": "*", "when": "facts.paid_minor < 0", "effect": "allow"}, STRICT, people=PEOPLE
    )
    proposal = gate.propose(order, plan="device")
    with gate.service.ledger.writing() as writer:
        state = writer.get(proposal.id)
        inspection = state.inspection.model_copy(update={"facts": {"paid_minor": -1}})
        claim = Claim(number=1, at=writer.now, report_by=state.expires_at, unclear=True, answered=(1,))
        changes = {"inspection": inspection, "ruling": judge(gate.service, writer, state, inspection)}
        changes |= {"progress": (), "status": Status.EXECUTING, "version": state.version + 1, "claim": claim}
        forged = state.model_copy(update=changes)
        forged = forged.model_copy(update={"digest": forged.compute_digest()})
        writer.save(state, Transition(forged, (AuditEvent("unclear"),)))
        writer.wake(proposal.id)
    gate.advance("40s")
    assert (gate.get(proposal).status, order.paid) == ("unknown", [])
    assert "now needs approval" in str(gate.events(proposal, "unknown")[0].data)
    gate.expected_findings = [f"{proposal.id}: its stored inspection disagrees with its events"]


def test_an_honest_retry_goes_on_beside_such_a_rule(make_local, provider):
    gate = make_local(
        {"action": "*", "when": "facts.paid_minor >= 0", "effect": "allow"}, STRICT, people=PEOPLE
    )
    proposal = gate.propose(order := provider.order(always={"execute": (503, {})}), plan="device")
    gate.advance("10s")
    assert (gate.get(proposal).status, len(order.calls["execute"]) > 1) == ("executing", True)


def test_a_grant_under_such_a_rule_is_signed_too(gate, provider):
    first = gate.propose(provider.order(), plan="device")
    in_the_inbox(gate, "lead", first, LEAD.approval("lead", first, gate.now(), grant_for="30m"))
    assert gate.propose(provider.order(), plan="device").status == "succeeded"
    gate.settings["people"]["lead"]["passkeys"] = []
    gate._reload()
    assert gate.propose(provider.order(), plan="device").status == "stale"


def test_a_receipt_proves_the_passkey_with_no_ledger(gate, order):
    vouched = OPERATOR.countersign("operator", "lead2", LEAD2.passkey, gate.now())
    enrolled(gate, "lead2", LEAD2, vouched)
    proposal = gate.propose(order, plan="device")
    in_the_inbox(gate, "lead2", proposal, LEAD2.approval("lead2", proposal, gate.now(), vouched=vouched))
    with gate.service.ledger.reading() as reader:
        made = receipts.make(reader, proposal.id, gate.door.key, gate.now()).encode()

    def checked(*trusted):
        return receipts.check(made, receipts.Trust([gate.door.key.public.public_key], {}, trusted))

    assert (
        "countersigned by operator"
        in receipts.summary(checked(("operator", OPERATOR.passkey.public_key)))[-1]
    )
    with pytest.raises(Unproven, match="not trusted"):
        checked(("operator", THIEF.passkey.public_key))


def test_a_receipt_of_an_approval_that_only_the_api_signed_is_not_valid(gate, order):
    proposal = gate.propose(order, plan="device")
    envelope = gate.door.seal("decide", "lead", proposal.id, proposal.digest, {"decision": "approve"})
    with gate.service.ledger.writing() as writer:
        vote = m.Decide(envelope.sender, "approve", proposal.digest, passkey={})
        gate.service.apply(writer, writer.get(proposal.id), vote, Signed(envelope, gate.door.key.public))
    with gate.service.ledger.reading() as reader:
        made = receipts.make(reader, proposal.id, gate.door.key, gate.now()).encode()
    with pytest.raises(Unproven, match="has no passkey"):
        receipts.check(made, receipts.Trust([gate.door.key.public.public_key], {}))
