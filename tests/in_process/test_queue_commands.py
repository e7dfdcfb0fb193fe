"""The commands for cover, reviews, retractions, precedents and thresholds."""

import json


def test_the_commands(shared, order):
    def run(name, *words):
        ran = shared.cli(*words, by=name)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    ends = shared.propose(order, 1).expires_at.isoformat()
    (absence,) = json.loads(run("auditor", "away", "--until", ends, "--delegate", "outsider", "--json"))[
        "items"
    ]
    assert run("auditor", "away", "--end", absence["id"]) == "Nobody is away.\n"
    sampled = shared.when(shared.propose(order, plan="sampled"), lambda now: now.review_by)
    assert sampled.id in run("lead", "review")
    run("lead", "review", sampled.id, "--wrong")
    assert shared.when(sampled, lambda now: now.feedback).feedback.right is False
    voted = shared.approve(shared.propose(order, plan="two"))
    assert "0 of 2" in run("lead", "retract", voted.id)
    shared.reject(voted, comment="No receipt")
    assert "No receipt" in run("lead", "precedents", "refund", "--limit", "1")
    shared.grade(shared.reaches(shared.unsure(order, 1, action="credit"), "succeeded"), True)
    assert "silent 0.9, notify 0.7" in run("lead", "thresholds", "--action", "credit")
