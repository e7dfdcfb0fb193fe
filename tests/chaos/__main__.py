"""`make chaos`. Exits with 0 if all held, 1 on a finding, and 2 if the run could not be made."""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from chaos import report, script
from chaos.run import Run
from chaos.unguarded import GUARDS


def options():
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(1_000_000))
    parser.add_argument("--proposals", type=int, default=2000)
    parser.add_argument("--guard-off", choices=GUARDS, help="start the workers without this guard")
    parser.add_argument("--no-strikes", action="store_true", help="only the provider misbehaves")
    parser.add_argument("--logs", type=Path, help="an empty folder for logs and evidence, which is kept")
    given = parser.parse_args()
    if given.proposals < script.FEWEST_PROPOSALS:
        parser.error(f"it takes {script.FEWEST_PROPOSALS} proposals to have every story and every fault")
    if given.logs and given.logs.exists() and (given.logs.is_file() or any(given.logs.iterdir())):
        parser.error(f"{given.logs} is not an empty folder")
    return given


async def stoppable(run):
    """A signal cancels the run at an `await`, so that none can cut its cleaning up short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    await run.go()


def main():
    given = options()
    folder = Path(given.logs or tempfile.mkdtemp(prefix="signoff-chaos-")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    without = f", without the guard {given.guard_off!r}" if given.guard_off else ""
    print(f"Seed {given.seed}, {given.proposals} proposals{without}. Logs are in {folder}", flush=True)
    plan = script.write(given.seed, given.proposals, strikes=not given.no_strikes)
    run = Run(plan, given.seed, folder, given.guard_off)
    try:
        asyncio.run(stoppable(run))
    except asyncio.CancelledError:
        print(f"STOPPED: seed {given.seed}")
        return 2
    except (Exception, pytest.skip.Exception):  # the latter: PostgreSQL is not installed
        traceback.print_exc()
        print(f"BROKEN: seed {given.seed}; see {folder}")
        return 2
    print(report.summary(run))
    if run.findings or given.logs:
        report.save_evidence(run)
        print(f"The evidence is in {folder}")
    else:
        shutil.rmtree(folder)
    return 1 if run.findings else 0


sys.exit(main())
