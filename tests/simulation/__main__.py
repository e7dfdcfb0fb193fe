"""`make simulate`. It exits with 0 only if no run has a finding."""

import argparse
import hashlib
import secrets
import sys
import time
from collections import Counter
from itertools import chain

from simulation import runs
from simulation.guards import GUARDS
from simulation.provider import ACTIONS

_PROGRESS_SECONDS = 30


def options():
    parser = argparse.ArgumentParser(prog="python -m simulation", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="of the first run")
    parser.add_argument("--proposals", type=int, default=2000, help="go on with the next seed until so many")
    parser.add_argument(
        "--placement", help="'all' for every placement of up to two faults, or one that a failure printed"
    )
    parser.add_argument("--guard-off", choices=GUARDS, help="run without this guard, which must fail")
    parser.add_argument("--trace", action="store_true", help="print all that happens in each run")
    parser.add_argument("--jobs", type=int, help="how many runs at a time; by default, one for each core")
    return parser.parse_args()


def chosen_runs(pool, given):
    if given.placement == "all":
        print("Every placement of up to two faults on one proposal", flush=True)
        yield from chain.from_iterable(runs.placements(pool, each, 2, given.guard_off) for each in ACTIONS)
    elif given.placement:
        action, *faults = given.placement.split(",")
        placement = {int(at): fault for at, _, fault in (each.partition("=") for each in faults)}
        yield pool.submit(runs.one_placement, action, placement, given.guard_off, given.trace).result()[0]
    else:
        print(f"Seeds from {given.seed}, until {given.proposals:,} proposals", flush=True)
        proposals = 0
        for summary in runs.seeds(pool, given.seed, given.guard_off, given.trace):
            yield summary
            if (proposals := proposals + summary.endings.total()) >= given.proposals:
                return


def main():
    given, began = options(), time.monotonic()
    done, told_at = [], began
    with runs.processes(given.jobs) as pool:
        for summary in chosen_runs(pool, given):
            done.append(summary)
            if summary.report:
                print(summary.report)
            if broken := sorted({finding.promise for finding in summary.findings}):
                print(f"\nThe runs before it, with no finding: {len(done) - 1:,}")
                print(f"FAILED: {', '.join(broken)}. To see it again: {summary.replay}")
                return 1
            if time.monotonic() - told_at > _PROGRESS_SECONDS:
                print(f"{len(done):,} runs so far, with no finding", flush=True)
                told_at = time.monotonic()
    print(totals(done, time.monotonic() - began), "PASSED", sep="\n\n")
    return 0


def totals(done, seconds):
    def summed(name):
        total = Counter()
        for summary in done:
            total.update(getattr(summary, name))
        return total

    def listed(counts):
        return f"{counts.total():,}: " + "; ".join(
            f"{name} {number:,}" for name, number in sorted(counts.items())
        )

    hours = sum(summary.seconds for summary in done) / 3600
    rows = {
        "Runs": f"{len(done):,}, of {hours:.1f} simulated hours, in {seconds:.0f} s",
        "Proposals": listed(summed("endings")),
        "Events": listed(summed("events")),
        "Faults": listed(summed("struck")),
        "Fingerprint": hashlib.sha256("".join(each.fingerprint for each in done).encode()).hexdigest()[:16],
    }
    return "\n" + "\n".join(f"{name:12}{value}" for name, value in rows.items())


if __name__ == "__main__":
    sys.exit(main())
