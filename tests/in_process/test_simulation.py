"""Short simulations, as `make simulate` makes them. See docs/simulation.md."""

import os
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
from simulation import runs
from simulation.faults import PLACES, WEATHER


@pytest.fixture(scope="module")
def pool():
    with runs.processes(1) as running:
        yield running


def simulate(*words, **env):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "simulation", "--jobs", "1", *words]
    return subprocess.run(
        command, env=os.environ | env | {"PYTHONPATH": path}, capture_output=True, text=True
    )


def test_the_promises_hold_through_every_kind_of_fault(pool):
    done = list(islice(runs.seeds(pool, 1), 8))
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    every_fault = {*WEATHER, *(f"{place}: {fault}" for place, faults in PLACES.items() for fault in faults)}
    assert every_fault - sum((each.struck for each in done), Counter()).keys() == set()
    rare = {"not_sent", "retried", "late_success", "reopened", "step_stuck", "superseded", "stage_opened"}
    assert rare - sum((each.events for each in done), Counter()).keys() == set()


def test_the_promises_hold_wherever_one_fault_is_placed(pool):
    done = list(runs.placements(pool, "blind", most_faults=1))
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    assert [each.struck.total() for each in done] == [0] + [1] * (len(done) - 1)
    assert {name.partition(":")[0] for each in done for name in each.struck} == set(PLACES)


def test_a_failure_prints_a_trace_and_a_command_that_repeats_it_exactly():
    first = simulate("--seed", "0", "--guard-off", "idempotent-only", PYTHONHASHSEED="1")
    assert first.returncode == 1, first.stdout + first.stderr
    assert "PAYS" in first.stdout
    assert first.stdout.endswith("make simulate SEED=0 PROPOSALS=1 GUARD_OFF=idempotent-only\n")
    again = simulate("--seed", "0", "--proposals", "1", "--guard-off", "idempotent-only", PYTHONHASHSEED="2")
    assert again.stdout.splitlines()[1:] == first.stdout.splitlines()[1:]


def test_a_run_does_not_depend_on_the_runs_before_it(pool):
    after_others = next(runs.seeds(pool, 3, whole_trace=True))
    alone = simulate("--seed", "3", "--proposals", "1", "--trace")
    assert (alone.returncode, after_others.report in alone.stdout) == (0, True)
