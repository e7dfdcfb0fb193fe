"""Short simulations, as `make simulate` makes them. See docs/simulation.md."""

from collections import Counter
from itertools import islice

import pytest
from simulation import runs
from simulation.faults import PLACES, WEATHER


@pytest.fixture(scope="module")
def pool():
    with runs.processes(1) as running:
        yield running


def test_the_promises_hold_through_every_kind_of_fault(pool):
    """A change to the code shifts what a seed does, so it goes on past the eighth if a fault is missing."""
    every_fault = {*WEATHER, *(f"{place}: {fault}" for place, faults in PLACES.items() for fault in faults)}
    done = []
    for summary in islice(runs.seeds(pool, 1), 20):
        done.append(summary)
        if len(done) >= 8 and every_fault <= {fault for each in done for fault in each.struck}:
            break
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    assert every_fault - sum((each.struck for each in done), Counter()).keys() == set()
    rare = {"not_sent", "retried", "late_success", "reopened", "step_stuck", "superseded", "stage_opened"}
    assert rare - sum((each.events for each in done), Counter()).keys() == set()


def test_the_promises_hold_wherever_one_fault_is_placed(pool):
    done = list(runs.placements(pool, "blind", most_faults=1))
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    assert [each.struck.total() for each in done] == [0] + [1] * (len(done) - 1)
    assert {name.partition(":")[0] for each in done for name in each.struck} == set(PLACES)
