"""The mask of a sensitive argument, and who gets the real value."""

import uuid

import pytest


@pytest.fixture
def secret():
    return f"IBAN-{uuid.uuid4().hex}"


def test_the_mask_follows_the_value_but_cannot_be_looked_up(shared, order, secret, refused):
    first, other = (shared.propose(order, action="discreet", note=secret, key=order.id + key) for key in "ab")
    assert first.args["note"] != other.args["note"]
    assert shared.revise(first, note=secret + "2").args["note"] != first.args["note"]
    with refused("key_reused"):
        shared.propose(order, action="discreet", note=secret + "2", key=order.id + "b")


def test_a_secret_cannot_be_chosen_to_hide_another_argument(shared, order):
    proposal = shared.propose(order, action="discreet", note=order.id)
    assert proposal.args["order_id"] == shared.events(proposal)[0].data["args"]["order_id"] == order.id


def test_the_permit_carries_the_real_value(shared, order, secret):
    proposal = shared.propose(order, 100, action="secret_by_requester", note=secret)
    assert (secret in proposal.model_dump_json(), shared.gate("agent").claim(proposal.id).args["note"]) == (
        False,
        secret,
    )
