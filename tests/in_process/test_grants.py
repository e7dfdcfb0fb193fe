"""An approval that also approves similar proposals for a while."""

import pytest

from signoff.ledger import grants

GRANT = {"by": "currency", "at_most": "1h", "count": 3}
ASKS = {"action": "*", "effect": "require_approval", "approver_role": "support_lead", "grant": GRANT}


@pytest.fixture
def gate(make_local):
    return make_local(ASKS | {"when": 'plan == "standard"'}, ASKS | {"when": 'plan == "two"', "quorum": 2})


@pytest.fixture
def propose(gate, provider):
    return lambda **more: gate.propose(provider.order(), **more)


def test_it_covers_the_same_requester_rule_and_value_within_its_count(gate, propose):
    first = propose()
    assert first.grant_offer.covers == 'what agent proposes under rule 1, where currency is "RUB"'
    gate.approve(first, grant_for="30m")
    others = [propose(by="other_agent"), propose(currency="USD"), propose(plan="two")]
    assert [each.status for each in others] == ["pending"] * 3
    covered = [propose() for _ in range(4)]
    assert [each.status for each in covered] == ["succeeded"] * 3 + ["pending"]
    assert covered[0].explanation == f"Done, as covered by the grant that lead gave on {first.id}."
    assert gate.events(covered[0], "covered")[0].data["granted_by"] == ["lead"]


def test_a_plain_approval_covers_nothing(gate, propose):
    gate.approve(propose())
    assert (propose().status, gate.gate("lead").grants()) == ("pending", [])


def test_it_is_refused_past_the_rules_terms_and_the_vote_is_not_counted(gate, propose, refused):
    for plan, length, code in (
        ("standard", "2h", "invalid_arguments"),
        ("standard", "soon", "invalid_arguments"),
        ("backup", "1m", "no_grant"),
    ):
        with refused(code):
            gate.approve(proposal := propose(plan=plan), grant_for=length)
        assert gate.get(proposal).votes == []


def test_sending_it_again_renews_nothing(gate, propose):
    gate.approve(first := propose(), grant_for="30m")
    propose()
    gate.gate("lead").end_grant(gate.gate("lead").grants()[0].id)
    gate.approve(first, grant_for="30m")
    assert propose().status == "pending"


@pytest.mark.parametrize(("second", "status"), [(None, "pending"), ("10m", "succeeded")])
def test_it_needs_the_full_quorum_and_lasts_as_long_as_the_shortest(gate, propose, second, status):
    gate.approve(first := propose(plan="two"), grant_for="1h")
    assert propose(plan="two").status == "pending"
    gate.approve(first, "lead2", grant_for=second)
    assert propose(plan="two").status == status
    gate.advance("11m")
    assert propose(plan="two").status == "pending"


def test_it_covers_nothing_that_is_done_for_its_giver(gate, propose):
    gate.approve(propose(), grant_for="1h")
    assert propose(on_behalf_of="lead").status == "pending"


def _edit(gate, change):
    change(gate)
    gate._reload()


ENDINGS = {
    "time": lambda gate, _: gate.advance("11m"),
    "ended": lambda gate, _: gate.gate("lead2").end_grant(gate.gate("lead").grants()[0].id),
    "retracted": lambda gate, first: gate.retract(first),
    "demoted": lambda gate, _: _edit(gate, lambda it: it.settings["people"]["lead"].update(roles=[])),
    "rule": lambda gate, _: _edit(gate, lambda it: it.rules[0].pop("grant")),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_is_checked_again_at_the_claim(gate, propose, refused, ending):
    gate.approve(first := propose(action="self_run"), grant_for="10m")
    covered = propose(action="self_run")
    assert covered.status == "approved"
    ENDINGS[ending](gate, first)
    with refused("stale"):
        gate.gate("agent").claim(covered.id)
    assert "grant" in gate.get(covered).explanation
    assert (propose().status, gate.gate("auditor").grants()) == ("pending", [])


def test_a_row_in_the_ledger_confers_nothing(gate, propose):
    gate.approve(first := propose())
    with gate.service.ledger.writing() as writer:
        grants.keep(writer, first.id, writer.get(first.id).grant_scope, first.expires_at)
    assert propose().status == "pending"


def test_it_is_listed_for_its_readers_and_its_end_is_audited(gate, propose, refused):
    gate.approve(first := propose(), grant_for="30m")
    propose()
    (grant,) = gate.gate("agent").grants()
    assert (grant.given_by, grant.used, grant.count, grant.proposal_id) == (["lead"], 1, 3, first.id)
    assert gate.gate("other_agent").grants() == []
    for name, code in (("other_agent", "not_found"), ("auditor", "not_eligible")):
        with refused(code):
            gate.gate(name).end_grant(grant.id)
    assert gate.gate("operator").end_grant(grant.id) == []
    assert [each.actor for each in gate.events(first, "grant_ended")] == ["operator"]


def test_an_offer_does_not_show_a_sensitive_argument(make_local, order):
    gate = make_local(ASKS | {"action": "discreet", "grant": GRANT | {"by": "note"}})
    proposal = gate.propose(order, action="discreet", note="swordfish")
    gate.approve(proposal, grant_for="1m")
    assert "swordfish" not in f"{gate.get(proposal)} {gate.events(proposal)} {gate.gate('lead').grants()}"
