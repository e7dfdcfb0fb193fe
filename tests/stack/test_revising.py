"""Revisions, and proposing again."""

from concurrent.futures import ThreadPoolExecutor


def test_an_approval_of_48700_never_pays_84700(stack, order, refused):
    with stack.paused(action="refund"):
        first = stack.propose(order, key=order.id)
        stack.approve(first)
        with refused("key_reused"):
            stack.propose(order, 84_700, key=order.id)
        second = stack.revise(first, amount_minor=84_700)
    assert (second.status, second.votes, second.supersedes) == ("pending", [], first.id)
    assert (stack.get(first).status, stack.get(first).superseded_by) == ("superseded", second.id)
    with refused("digest_mismatch"):
        stack.gate("lead").approve(second.id, digest=first.digest)
    stack.finished_history(first)
    assert order.paid == []
    stack.approve(second)
    assert stack.gate("agent").wait(first.id).id == second.id  # the client follows the revision
    assert order.paid == [84_700]


def test_a_revision_to_500000_is_judged_afresh_and_voids_the_original(stack, order, refused):
    first = stack.propose(order, plan="standard")
    second = stack.revise(first, amount_minor=500_000)
    assert (second.status, stack.get(first).status) == ("denied", "superseded")
    with refused("already_decided"):
        stack.approve(first)
    assert order.paid == []


def test_a_requesters_revision_may_be_allowed(dev, order):
    dev.reaches(dev.revise(dev.propose(order), amount_minor=100), "succeeded")
    assert order.paid == [100]


def test_an_approvers_revision_is_never_allowed_and_bars_its_editor_down_the_line(stack, order, refused):
    second = stack.revise(stack.propose(order, on_behalf_of="outsider"), "lead", amount_minor=100)
    assert (second.status, second.editors) == ("pending", ["lead"])
    third = stack.revise(second, amount_minor=9_000)
    assert (third.requester, third.on_behalf_of, third.editors) == ("agent", "outsider", ["lead"])
    with refused("self_approval"):
        stack.approve(third)
    stack.approve(third, "lead2")
    stack.reaches(third, "succeeded")
    assert order.paid == [9_000]


def test_a_revision_that_is_refused_changes_nothing(stack, order, refused):
    proposal = stack.propose(order, plan="sole")
    with refused("invalid_arguments"):
        stack.revise(proposal, amount_minor=-1)
    with refused("no_approver"):
        stack.revise(proposal, "everything", amount_minor=40_000)
    with refused("not_eligible"):
        stack.revise(proposal, "outsider", amount_minor=40_000)
    with refused("digest_mismatch"):
        stack.gate("agent").revise(proposal.id, proposal.args, digest="sha256:0")
    order.always["inspect"] = (503, {})
    with refused("unavailable"):
        stack.revise(proposal, amount_minor=40_000)
    order.always.clear()
    assert (stack.get(proposal).status, stack.get(proposal).superseded_by) == ("pending", None)
    stack.approve(proposal, "everything")
    stack.reaches(proposal, "succeeded")


def test_a_repeated_revision_gives_the_same_successor_and_another_is_too_late(stack, order, refused):
    proposal = stack.propose(order)
    with ThreadPoolExecutor(5) as pool:
        ids = set(pool.map(lambda _: stack.revise(proposal, amount_minor=40_000).id, range(5)))
    assert ids == {stack.revise(proposal, amount_minor=40_000).id} == {stack.get(proposal).superseded_by}
    with refused("already_decided"):
        stack.revise(proposal, amount_minor=30_000)


def test_three_revisions_are_the_most(dev, order, refused):
    proposal = dev.propose(order)
    for amount in (40_000, 30_000, 20_000):
        proposal = dev.revise(proposal, amount_minor=amount)
    with refused("revision_limit"):
        dev.revise(proposal, amount_minor=10_000)


def test_a_stale_or_expired_proposal_can_be_proposed_again_and_keeps_its_status(stack, order):
    stale, expired = stack.propose(order), stack.propose(order, plan="brief")
    order.version = 8
    stack.approve(stale)
    for old, status in ((stale, "stale"), (expired, "expired")):
        stack.reaches(old, status)
        stack.finished_history(old)
        new = stack.revise(old, plan="standard")
        assert (stack.get(old).status, stack.get(old).superseded_by) == (status, new.id)
        assert (new.status, new.inspection["version"]) == ("pending", 8)
    stack.approve(new)
    stack.reaches(new, "succeeded")
    assert order.paid == [48_700]


def test_what_was_rejected_or_has_run_cannot_be_revised(dev, order, refused):
    for ended in (dev.reject(dev.propose(order)), dev.reaches(dev.propose(order, 100), "succeeded")):
        with refused("already_decided"):
            dev.revise(ended, amount_minor=200)


def test_a_revision_takes_over_its_predecessors_share_of_a_limit(stack, order):
    with stack.paused(action="credit"):
        made = [stack.propose(order, amount, action="credit", plan="limited") for amount in (1, 2, 3)]
        revised = stack.revise(made[0], amount_minor=4)
        assert revised.effect == "allow"
        assert stack.propose(order, 5, action="credit", plan="limited").status == "pending"
    for proposal in (*made[1:], revised):
        stack.reaches(proposal, "succeeded")
    assert sorted(order.paid) == [2, 3, 4]
