"""Who may revise a proposal, and how the revision is judged."""


def test_a_revision_to_500000_is_judged_afresh_and_voids_the_original(shared, order, refused):
    first = shared.propose(order, plan="standard")
    second = shared.revise(first, amount_minor=500_000)
    assert (second.status, shared.get(first).status) == ("denied", "superseded")
    with refused("already_decided"):
        shared.approve(first)
    assert order.paid == []


def test_a_requesters_revision_may_be_allowed(shared, order):
    shared.reaches(shared.revise(shared.propose(order), amount_minor=100), "succeeded")
    assert order.paid == [100]


def test_an_approvers_revision_is_never_allowed_and_bars_its_editor_down_the_line(shared, order, refused):
    second = shared.revise(shared.propose(order, on_behalf_of="outsider"), "lead", amount_minor=100)
    assert (second.status, second.editors) == ("pending", ["lead"])
    third = shared.revise(second, amount_minor=9_000)
    assert (third.requester, third.on_behalf_of, third.editors) == ("agent", "outsider", ["lead"])
    with refused("self_approval"):
        shared.approve(third)
    shared.approve(third, "lead2")
    shared.reaches(third, "succeeded")
    assert order.paid == [9_000]


def test_three_revisions_are_the_most(shared, order, refused):
    proposal = shared.propose(order)
    for amount in (40_000, 30_000, 20_000):
        proposal = shared.revise(proposal, amount_minor=amount)
    with refused("revision_limit"):
        shared.revise(proposal, amount_minor=10_000)


def test_what_was_rejected_or_has_run_cannot_be_revised(shared, order, refused):
    for ended in (
        shared.reject(shared.propose(order)),
        shared.reaches(shared.propose(order, 100), "succeeded"),
    ):
        with refused("already_decided"):
            shared.revise(ended, amount_minor=200)
