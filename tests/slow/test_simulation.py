"""Fixed seeds pass, each guard that is taken out is noticed, and a run repeats. See docs/simulation.md."""

import os
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
from simulation import runs
from simulation.faults import PLACES, WEATHER
from simulation.guards import GUARDS

# For each guard: what the checker must say without it, and a seed that shows it.
# A change to the code shifts what a seed does, so the test goes on to the following seeds if need be.
WITHOUT = {
    "idempotent-only": ("P5", "the provider paid 2 times", 0),
    "one-permit": ("P5", "it had two permits", 0),
    "late-step": ("P9", "took effect twice", 10),
    "current-files": ("P4", "while no process could read", 9),
    "present-policy": ("P4", "the policy at the last check did not let it run", 2),
    "precondition": ("P4", "since it was shown", 1),
    "pause": ("P4", "during a pause", 0),
    "resource": ("P4", "held its order", 0),
    "stalled-worker": ("P4", "no last check just before", 3),
    "request-ids": ("P7", "undid what had been acknowledged", 22),
    "quorum": ("P1", "did not let it run", 0),
    "limit": ("P1", "past its customer's limit", 2),
    "grant-count": ("P1", "more often than the rule lets it", 1),
    "grant-check": ("P4", "grant", 2),
    "digest": ("P2", "for another digest", 0),
    "separation": ("P3", "had a hand in it", 0),
    "confidence": ("P8", "did not let it run", 0),
    "lost-signals": ("P6", "still unsent", 0),
    "waking": ("P6", "did not succeed", 0),
}


@pytest.fixture(scope="module")
def pool():
    with runs.processes(1) as running:
        yield running


@pytest.mark.parametrize("guard", [name for name in GUARDS if name not in ("claim-numbers", "sweep")])
def test_the_checker_notices_a_missing_guard(pool, guard):
    promise, words, seed = WITHOUT[guard]
    found = (each for summary in islice(runs.seeds(pool, seed, guard), 40) for each in summary.findings)
    assert any(each.promise == promise and words in each.detail for each in found)


def test_the_checker_notices_replies_that_name_no_claim(pool):
    """Few seeds have the two faults that this needs, so they are placed."""

    def run(placement):
        return pool.submit(runs.one_placement, "blind", placement, "claim-numbers").result()

    call = run({})[1].index("execute")
    write = run({call: "unreachable"})[1].index("write", call)
    summary, _ = run({call: "unreachable", write: "repeated later"})
    assert ("P5", "the provider paid 2 times") in [(each.promise, each.detail) for each in summary.findings]


def test_only_the_sweep_gets_a_retry_made_after_its_workflow_is_lost(pool):
    """Without it an operator must settle the proposal, which breaks no promise that the checker knows."""

    def run(placement, guard_off=None):
        return pool.submit(runs.one_placement, "retried", placement, guard_off).result()

    call = run({})[1].index("execute")
    placement = {call: "drops the request", call + 1: "workflow lost"}
    endings = [run(placement, guard_off)[0].endings for guard_off in (None, "sweep")]
    assert endings == [{"succeeded": 1}, {"failed": 1}]


def simulate(*words, **env):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "simulation", "--jobs", "1", *words]
    return subprocess.run(
        command, env=os.environ | env | {"PYTHONPATH": path}, capture_output=True, text=True
    )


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


def test_the_promises_hold_through_every_kind_of_fault(pool):
    """A change to the code shifts what a seed does, so it goes on past the eighth if a fault is missing."""
    every_fault = {*WEATHER, *(f"{place}: {fault}" for place, faults in PLACES.items() for fault in faults)}
    done = []
    for summary in islice(runs.seeds(pool, 21), 20):
        done.append(summary)
        if len(done) >= 8 and every_fault <= {fault for each in done for fault in each.struck}:
            break
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    assert every_fault - sum((each.struck for each in done), Counter()).keys() == set()
    rare = {"not_sent", "retried", "late_success", "reopened", "step_stuck", "superseded", "stage_opened"}
    rare |= {"grant_ended", "errored"}
    assert rare - sum((each.events for each in done), Counter()).keys() == set()


def test_the_promises_hold_wherever_one_fault_is_placed(pool):
    done = list(runs.placements(pool, "blind", most_faults=1))
    assert [f"{each.report}\n{each.replay}" for each in done if each.findings] == []
    assert [each.struck.total() for each in done] == [0] + [1] * (len(done) - 1)
    assert {name.partition(":")[0] for each in done for name in each.struck} == set(PLACES)
