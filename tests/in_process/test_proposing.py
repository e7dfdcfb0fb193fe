"""Arrival: keys, validation and policy's ruling."""

import pytest


def test_a_denial_carries_the_rules_message(shared, order):
    proposal = shared.propose(order, 500_000)
    assert (proposal.status, proposal.final) == ("denied", True)
    assert "Larger refunds go through finance." in proposal.explanation


def test_keys_belong_to_their_requester(shared, order):
    assert shared.propose(order, key=order.id).id != shared.propose(order, key=order.id, by="other_agent").id


@pytest.mark.parametrize(
    "change",
    [{"reason": "Another reason"}, {"evidence": ["photo"]}, {"on_behalf_of": "lead"}, {"confidence": 0.5}],
)
def test_a_key_compares_the_whole_request(shared, order, refused, change):
    shared.propose(order, key=order.id)
    with refused("key_reused"):
        shared.gate("agent").propose(
            "refund", shared.args(order), key=order.id, **{"reason": "Arrived broken"} | change
        )


def test_a_repeat_may_spell_out_a_default_or_get_a_new_random_one(shared, order):
    assert shared.propose(order, key=order.id).id == shared.propose(order, key=order.id, plan="standard").id
    first, again = (shared.propose(order, key=order.id + "py", action="in_python") for _ in range(2))
    assert (first.id, first.args) == (again.id, again.args)


@pytest.mark.parametrize("action", ["refund", "in_python"])
@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"currency": ...}, "args.currency"),
        ({"amount_minor": -5}, "args.amount_minor"),
        ({"amount_minor": "5000"}, "args.amount_minor"),
        ({"amount_minor": True}, "args.amount_minor"),
        ({"amout": 1}, "args.amout"),
    ],
)
def test_bad_arguments_name_their_field_and_nobody_is_asked(shared, order, refused, action, change, field):
    args = {name: value for name, value in (shared.args(order) | change).items() if value is not ...}
    with refused("invalid_arguments") as caught:
        shared.gate("agent").propose(action, args, key=order.id, reason="Arrived broken")
    assert list(caught.value.errors) == [field]
    assert not order.calls
    assert shared.propose(order, key=order.id).status == "pending"  # the key was not spent


def test_a_rule_that_errors_denies_by_name_ahead_of_a_broad_allow(shared, order):
    proposal = shared.propose(order, 100, plan="erring")
    assert proposal.status == "denied"
    number = next(n for n, rule in enumerate(shared.rules, 1) if "erring" in rule["when"])
    assert f"rule {number}:" in proposal.explanation
    assert "missing" in proposal.explanation


def test_on_behalf_of_must_be_a_person_and_can_be_required(shared, order, refused):
    for by, person in (("assistant", None), ("agent", "nobody"), ("agent", "other_agent")):
        with refused("invalid_arguments") as caught:
            shared.propose(order, by=by, on_behalf_of=person)
        assert list(caught.value.errors) == ["on_behalf_of"]
    assert shared.propose(order, by="assistant", on_behalf_of="outsider").on_behalf_of == "outsider"


@pytest.mark.parametrize(("plan", "by"), [("sole", "everything"), ("many", "agent")])
def test_what_nobody_could_ever_approve_is_denied_at_once(shared, order, plan, by):
    proposal = shared.propose(order, plan=plan, by=by)
    assert proposal.status == "denied"
    assert "nobody could ever approve it" in proposal.explanation


def test_inspect_can_refuse_so_that_nobody_is_asked(shared, order):
    order.always["inspect"] = (200, {"refuse": "the order was charged back"})
    refusal, missing = shared.propose(order), shared.propose("no-such-order")
    assert (refusal.status, refusal.explanation) == ("denied", "Denied: the order was charged back.")
    assert (missing.status, missing.explanation) == ("denied", "Denied: its target was not found.")
