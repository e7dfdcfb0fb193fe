"""Many runs, on all cores: a series of seeds, or every placement of a few faults."""

import gc
import logging
import os
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from multiprocessing import get_context

import structlog

from simulation import checker, world
from simulation.faults import PLACES
from simulation.guards import without

_AHEAD = 2  # runs for each process, so that a long one leaves no core idle
_FINDINGS_SHOWN = 10


@dataclass(frozen=True)
class Summary:
    """What one run has shown. `report` is empty unless it has a finding."""

    replay: str
    fingerprint: str
    seconds: float
    endings: Counter
    events: Counter
    struck: Counter
    findings: list[checker.Finding]
    report: str


@contextmanager
def processes(jobs=None):
    with ProcessPoolExecutor(jobs or os.cpu_count(), get_context("spawn"), _set_up_a_process) as pool:
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def _set_up_a_process():
    gc.set_threshold(50_000, 10, 10)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))


def seeds(pool, first, guard_off=None, whole_trace=False):
    """Without end, and in order, so that what is run doesn't depend on the number of cores."""
    return _in_order(pool, _one_seed, ((seed, guard_off, whole_trace) for seed in count(first)))


def placements(pool, action, most_faults, guard_off=None):
    """No fault, then each fault at each place, then each further one at each later place of those runs."""
    level = [{}]
    for faults in range(most_faults + 1):
        deeper = []
        runs = _in_order(pool, one_placement, ((action, each, guard_off) for each in level))
        for placement, (summary, passed) in zip(level, runs, strict=True):
            yield summary
            later = range(max(placement, default=-1) + 1, len(passed)) if faults < most_faults else ()
            deeper += [placement | {at: fault} for at in later for fault in PLACES[passed[at]]]
        level = deeper


def _in_order(pool, function, arguments):
    ahead = _AHEAD * pool._max_workers - 1  # so a single process begins no run that may not be wanted
    running = deque(pool.submit(function, *each) for each in islice(arguments, ahead))
    while running:
        result = running.popleft().result()
        yield result
        running.extend(pool.submit(function, *each) for each in islice(arguments, 1))


def _one_seed(seed, guard_off, whole_trace):
    with without(guard_off):
        return _summary(world.by_seed(seed), f"SEED={seed} PROPOSALS=1", guard_off, whole_trace)


def one_placement(action, placement, guard_off, whole_trace=False):
    with without(guard_off):
        result, passed = world.by_placement(action, placement)
    spelt = ",".join([action, *(f"{at}={fault}" for at, fault in placement.items())])
    return _summary(result, f"PLACEMENT='{spelt}'", guard_off, whole_trace), passed


def _summary(result, replay, guard_off, whole_trace):
    ledger, findings, lines = result.evidence.ledger.values(), result.findings, []
    if findings or whole_trace:
        about = None if whole_trace else checker.family(result.evidence, findings[0].proposal)
        lines = [result.trace.about(about), "", *map(str, findings[:_FINDINGS_SHOWN])]
    return Summary(
        replay="make simulate " + replay + (f" GUARD_OFF={guard_off}" if guard_off else ""),
        fingerprint=result.fingerprint,
        seconds=result.seconds,
        endings=Counter(entry.status for entry in ledger),
        events=Counter(event.type for entry in ledger for event in entry.events),
        struck=result.struck,
        findings=findings,
        report="\n".join(lines),
    )
