"""A sensitive argument reaches policy and the provider, and no reader."""

import hashlib
import re
import uuid

import pytest
import rfc8785
from support import until


@pytest.fixture
def secret():
    return f"IBAN-{uuid.uuid4().hex}"


def everything_readable(stack, *proposals):
    paths = ["/v1/proposals", "/metrics"]
    paths += [f"/v1/proposals/{proposal.id}{tail}" for proposal in proposals for tail in ("", "/events")]
    texts = [stack.http("GET", path, "auditor").raise_for_status().text for path in paths]
    cursor = None
    while (page := stack.gate("auditor").feed(cursor=cursor, limit=500)).items:
        texts.append(page.model_dump_json())
        cursor = page.next_cursor
    return "\n".join(
        [*texts, stack.cli("show", proposals[-1].id, "--as", "auditor").stdout, stack.dev.output]
    )


def test_it_is_masked_wherever_it_is_repeated_and_the_provider_gets_it(stack, order, secret):
    order.note = f"pay to {secret}"
    args = stack.args(order, note={"account": secret})
    sent = stack.gate("agent").propose(
        "discreet", args, key=order.id, reason=f"Wants it on {secret}", evidence=[{"said": secret, secret: 1}]
    )
    proposal = stack.reaches(sent, "pending")
    assert (proposal.args["note"][:8], proposal.reason[:-6]) == ("[masked:", "Wants it on [masked ")
    stack.approve(proposal, comment=f"{secret} is theirs")
    stack.reaches(proposal, "succeeded")
    assert order.payments[0]["args"]["note"] == {"account": secret}

    outcome = stack.temporal(lambda client: client.get_workflow_handle(proposal.id).result())
    readable = everything_readable(stack, proposal) + str(outcome)
    assert (secret in readable, f"pay to {proposal.reason[-14:]}" in readable) == (False, True)
    fields = ("action", "args", "requester", "on_behalf_of", "reason", "evidence", "inspection")
    covered = {"proposal_id": proposal.id} | {name: getattr(proposal, name) for name in fields}
    assert proposal.digest == "sha256:" + hashlib.sha256(rfc8785.dumps(covered)).hexdigest()


def test_a_revision_keeps_what_is_behind_the_mask_and_hides_what_it_replaced(stack, order, secret):
    order.note, replacement = secret, secret.replace("IBAN", "NEW")
    first = stack.propose(order, action="discreet", note=secret)
    args = first.args | {"note": replacement}
    stack.gate("agent").revise(first.id, args, digest=first.digest, comment=f"use {replacement}")
    second = stack.get(stack.reaches(first, "superseded").superseded_by)
    third = stack.revise(second, "lead", amount_minor=40_000)
    assert third.args["note"] == second.args["note"]
    stack.approve(third, "lead2")
    stack.reaches(third, "succeeded")
    assert order.payments[0]["args"]["note"] == replacement
    assert secret.removeprefix("IBAN") not in everything_readable(stack, first, second, third)


def test_errors_and_tracebacks_do_not_repeat_it(dev, order, secret, refused):
    with refused("invalid_arguments") as caught:
        dev.propose(order, action="indiscreet", note=f"{secret}?")
    assert re.fullmatch(r"\[masked \w{5}] is not an account", caught.value.errors["args.note"])
    proposal = dev.reaches(dev.propose(order, 100, action="indiscreet", note=f"{secret}\n'\""), "unknown")
    until(lambda: "KeyError: '[masked " in dev.dev.output)
    assert secret not in everything_readable(dev, proposal)
