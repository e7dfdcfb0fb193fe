"""The simulation must notice each guard that is taken out. See docs/simulation.md."""

from itertools import islice

import pytest
from simulation import runs
from simulation.guards import GUARDS

# For each guard: what the checker must say without it, and a seed that shows it.
# A change to the code shifts what a seed does, so the test goes on to the following seeds if need be.
WITHOUT = {
    "claim-numbers": ("P5", "the provider paid 2 times", 2),
    "idempotent-only": ("P5", "the provider paid 2 times", 0),
    "one-permit": ("P5", "it had two permits", 1),
    "late-step": ("P9", "which its tries contradict", 4),
    "current-files": ("P4", "while no process could read", 0),
    "present-policy": ("P4", "the policy at the last check did not let it run", 0),
    "precondition": ("P4", "since it was shown", 1),
    "pause": ("P4", "during a pause", 1),
    "resource": ("P4", "held its order", 0),
    "stalled-worker": ("P4", "no last check just before", 3),
    "request-ids": ("P7", "undid what had been acknowledged", 2),
    "retraction": ("P7", "after they had taken it back", 34),
    "quorum": ("P1", "did not let it run", 0),
    "limit": ("P1", "past its customer's limit", 0),
    "digest": ("P2", "for another digest", 1),
    "separation": ("P3", "had a hand in it", 0),
    "confidence": ("P8", "did not let it run", 0),
    "sweep": ("P6", "it is still", 3),
}


@pytest.fixture(scope="module")
def pool():
    with runs.processes(1) as running:
        yield running


@pytest.mark.parametrize("guard", GUARDS)
def test_the_checker_notices_a_missing_guard(pool, guard):
    promise, words, seed = WITHOUT[guard]
    found = (each for summary in islice(runs.seeds(pool, seed, guard), 40) for each in summary.findings)
    assert any(each.promise == promise and words in each.detail for each in found)
