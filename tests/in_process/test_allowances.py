"""Whatever one sender can make the gate do or store is bounded, and others are still served."""

import json
import re
from collections import Counter

import pytest
import sqlalchemy as sa

from signoff.ledger import tables
from signoff.service.allowances import MOST_AUDITED_REFUSALS


def post(gate, order, key, amount=48_700, by="agent", path="/v1/proposals", **more):
    body = {"action": "credit", "args": gate.args(order, amount, **more), "reason": "Broken"}
    return gate.http("POST", path, by, json=body, headers={"Idempotency-Key": key})


def stored_bytes(gate):
    with gate.service.ledger.reading() as reader:
        return reader.connection.scalar(sa.select(sa.func.sum(sa.func.length(tables.messages.c.envelope))))


def test_large_requests_under_a_used_key_stop_being_stored(make_local, order):
    gate = make_local(limits={"proposals_per_minute": 10})
    first = post(gate, order, "key").json()
    answers = [post(gate, order, "key", 100 + each, note="x" * 250_000) for each in range(30)]
    assert Counter(each.json()["code"] for each in answers) == {"key_reused": 10, "rate_limited": 20}
    assert (answers[-1].status_code, answers[-1].headers["Retry-After"]) == (429, "6")
    assert len(gate.refusals(first["id"])) == 10
    assert stored_bytes(gate) < 11 * 250_000
    assert post(gate, order, "key").json()["id"] == first["id"]
    assert post(gate, order, "key", by="other_agent").status_code == 201


def test_only_a_senders_first_refusals_on_a_proposal_are_audited(local, order, refused):
    proposal = local.propose(order)
    for _ in range(MOST_AUDITED_REFUSALS + 5):
        with refused("not_eligible"):
            local.withdraw(proposal, "other_agent")
    with refused("not_eligible"):
        local.approve(proposal, "outsider")
    assert Counter(actor for actor, _ in local.refusals(proposal)) == {"other_agent": 20, "outsider": 1}


def test_checks_are_limited_until_time_has_passed(make_local, order):
    gate = make_local(limits={"checks_per_minute": 3})

    def check(by="agent"):
        return post(gate, order, "key", by=by, path="/v1/check").status_code

    assert [check() for _ in range(4)] == [200, 200, 200, 429]
    assert check("other_agent") == 200
    gate.advance("20s")
    assert [check(), check()] == [200, 429]


def test_stored_bytes_are_limited(make_local, order):
    gate = make_local(limits={"megabytes_per_minute": 1})
    answers = [post(gate, order, str(each), note="x" * 220_000) for each in range(7)]
    assert [answer.status_code for answer in answers] == [201] * 5 + [429] * 2
    assert "1 megabytes a minute" in answers[-1].json()["detail"]


@pytest.mark.parametrize("stop", ["reject", "retract"])
def test_messages_are_limited_but_nobody_is_kept_from_stopping_an_effect(make_local, provider, stop):
    gate = make_local(limits={"messages_per_minute": 2})
    first, second, third = (gate.propose(provider.order(), plan="two") for _ in range(3))
    gate.approve(first)
    gate.approve(second)
    vote = {"decision": "approve", "digest": third.digest, "comment": "x" * 4000}
    assert gate.http("POST", f"/v1/proposals/{third.id}/decisions", "lead", json=vote).status_code == 429
    assert gate.get(third).votes == []
    assert getattr(gate, stop)(third if stop == "reject" else first).counted


def test_revisions_count_as_messages(make_local, order):
    gate = make_local(limits={"messages_per_minute": 1})
    revised = gate.revise(gate.propose(order), amount_minor=40_000)
    body = {"args": gate.args(order, 30_000), "digest": revised.digest}
    assert gate.http("POST", f"/v1/proposals/{revised.id}/revisions", json=body).status_code == 429
    assert not re.search(r"\b30000\b", json.dumps([event.data for event in gate.events(revised)]))
