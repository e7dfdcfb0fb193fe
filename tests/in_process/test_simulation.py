"""Short simulations, as `make simulate` makes them. See docs/simulation.md."""

import pytest
from simulation import runs
from simulation.faults import PLACES


@pytest.fixture(scope="module")
def pool():
    with runs.processes(1) as running:
        yield running


def test_the_promises_hold_wherever_one_fault_is_placed(pool):
    done = list(runs.placements(pool, "blind", most_faults=1))
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    assert [each.struck.total() for each in done] == [0] + [1] * (len(done) - 1)
    assert {name.partition(":")[0] for each in done for name in each.struck} == set(PLACES)
