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


def test_a_revision_that_is_refused_changes_nothing(dev, order, refused):
    proposal = dev.propose(order, plan="sole")
    with refused("invalid_arguments"):
        dev.revise(proposal, amount_minor=-1)
    with refused("no_approver"):
        dev.revise(proposal, "everything", amount_minor=40_000)
    with refused("not_eligible"):
        dev.revise(proposal, "outsider", amount_minor=40_000)
    with refused("digest_mismatch"):
        dev.gate("agent").revise(proposal.id, proposal.args, digest="sha256:0")
    order.always["inspect"] = (503, {})
    with refused("unavailable"):
        dev.revise(proposal, amount_minor=40_000)
    order.always.clear()
    assert (dev.get(proposal).status, dev.get(proposal).superseded_by) == ("pending", None)
    dev.approve(proposal, "everything")
    dev.reaches(proposal, "succeeded")


def test_a_repeated_revision_gives_the_same_successor_and_another_is_too_late(stack, order, refused):
    proposal = stack.propose(order)
    with ThreadPoolExecutor(5) as pool:
        ids = set(pool.map(lambda _: stack.revise(proposal, amount_minor=40_000).id, range(5)))
    assert ids == {stack.revise(proposal, amount_minor=40_000).id} == {stack.get(proposal).superseded_by}
    with refused("already_decided"):
        stack.revise(proposal, amount_minor=30_000)


def test_a_stale_or_expired_proposal_can_be_proposed_again_and_keeps_its_status(dev, order):
    stale, expired = dev.propose(order), dev.propose(order, plan="brief")
    order.version = 8
    dev.approve(stale)
    for old, status in ((stale, "stale"), (expired, "expired")):
        dev.reaches(old, status)
        dev.finished_history(old)
        new = dev.revise(old, plan="standard")
        assert (dev.get(old).status, dev.get(old).superseded_by) == (status, new.id)
        assert (new.status, new.inspection["version"]) == ("pending", 8)
    dev.approve(new)
    dev.reaches(new, "succeeded")
    assert order.paid == [48_700]


def test_a_revision_takes_over_its_predecessors_share_of_a_limit(stack, order):
    with stack.paused(action="credit"):
        made = [stack.propose(order, amount, action="credit", plan="limited") for amount in (1, 2, 3)]
        revised = stack.revise(made[0], amount_minor=4)
        assert revised.effect == "allow"
        assert stack.propose(order, 5, action="credit", plan="limited").status == "pending"
    for proposal in (*made[1:], revised):
        stack.reaches(proposal, "succeeded")
    assert sorted(order.paid) == [2, 3, 4]
