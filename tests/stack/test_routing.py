"""Stages, cover and graded autonomy on the real stack. Their finer rules are in tests/in_process."""

from concurrent.futures import ThreadPoolExecutor

from support import until


def test_stages_an_adjustment_and_a_vote_taken_back(dev, order):
    proposal = dev.revise(dev.propose(order, plan="staged"), "lead", amount_minor=40_000)
    with dev.paused():
        dev.approve(dev.approve(proposal), "manager")
        dev.held(proposal, "paused")
        dev.signal(proposal, dev.signer("lead").retract(proposal.id))
        dev.reaches(proposal, "pending")
    assert order.paid == []
    dev.approve(proposal, "lead2")
    assert (dev.reaches(proposal, "succeeded").adjusters, order.paid) == (["lead"], [40_000])


def test_a_pending_proposal_follows_a_delegation(stack, order):
    proposal = stack.propose(order, plan="managed")
    with stack.away("manager", "outsider"):
        assert until(lambda: stack.events(proposal, "reassigned"))[0].data["to"] == ["outsider"]
        assert proposal.id in [each.id for each in stack.gate("outsider").list(status="pending").items]
        stack.approve(proposal, "outsider")
        assert stack.reaches(proposal, "succeeded").votes[0].acting_for == "manager"


def test_simultaneous_feedback_is_each_counted_once_and_moves_the_thresholds_once(stack, provider):
    orders = [provider.order() for _ in range(10)]
    made = [stack.reaches(stack.unsure(order, 0.8, by="other_agent"), "succeeded") for order in orders]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda proposal: stack.grade(proposal, False), made * 2))
    (learned,) = stack.gate("other_agent").thresholds()
    assert (learned.present["notify"], learned.samples, len(learned.moves)) == (0.75, 0, 1)
    assert stack.metric("signoff_alerts_total", severity="info") >= 10


def test_an_answer_to_doubt_runs_the_action_or_its_alternative(dev, provider):
    first, second = provider.order(), provider.order()
    less = {"label": "Less", "args": dev.args(second, 60, plan="graded")}
    held = [dev.unsure(first, 0.1), dev.unsure(second, None, alternatives=[less])]
    for proposal, option in zip(held, ("proceed", "alternative-1"), strict=True):
        dev.answer(proposal, option)
        assert dev.gate("agent").wait(proposal.id).status == "succeeded"
    assert (first.paid, second.paid) == ([100], [60])


def test_a_check_is_made_by_a_worker_of_the_actions_queue(dev, order, refused):
    found = dev.gate("agent").check("own_queue", dev.args(order))
    assert (found.effect, found.inspection["version"], order.paid) == ("require_approval", 7, [])
    order.always["inspect"] = (503, {})
    with refused("unavailable") as caught:
        dev.gate("agent").check("own_queue", dev.args(order))
    assert "could not be inspected" in caught.value.detail
