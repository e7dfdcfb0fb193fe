"""Short chaos runs, as `make chaos` makes them."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from chaos.script import FEWEST_PROPOSALS, LOST_ANSWERS, PROVIDER_FAULTS, STRIKES, lost_answer_to
from support import until
from support.postgres import postgres_programs
from support.stack import environment

pytestmark = pytest.mark.timeout(600)


@contextmanager
def chaos(folder, *words):
    postgres_programs()  # skips without PostgreSQL
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "chaos", "--seed", "1", "--logs", folder, *words]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment(PYTHONPATH=path), **output) as run:
        try:
            yield run
        finally:
            run.terminate()


def processes():
    """The parent of each that is alive."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, table) if state[0] != "Z"}


def descendants(pid, parents):
    children = {child for child, parent in parents.items() if parent == pid}
    return children.union(*(descendants(child, parents) for child in children))


def test_the_promises_hold_through_every_kind_of_fault(tmp_path):
    with chaos(tmp_path, "--proposals", "60") as run:
        said, _ = run.communicate()
    assert (run.returncode, "\nPASSED\n" in said) == (0, True), said
    faults = (*STRIKES, *PROVIDER_FAULTS, *map(lost_answer_to, LOST_ANSWERS))
    for counted in (*faults, "succeeded", "rejected", "withdrawn", "expired"):
        assert re.search(rf"(  |; ){counted}: [1-9]", said), said
    assert re.search(r"Proposals +60 in .*Recovery +median .*The ledger is intact", said, re.DOTALL), said


def test_the_checker_fails_workers_that_lack_a_guard(tmp_path):
    with chaos(tmp_path, "--proposals", str(FEWEST_PROPOSALS), "--guard-off", "once", "--no-strikes") as run:
        said, _ = run.communicate()
    assert (run.returncode, "FAILED: duplicate effect" in said) == (1, True), said
    assert "the provider paid 2 times" in (tmp_path / "findings.jsonl").read_text()


def test_ctrl_c_leaves_no_process_behind(tmp_path):
    with chaos(tmp_path) as run:
        until(lambda: (tmp_path / "worker-1.log").exists() or run.poll() is not None, 200)
        started = descendants(run.pid, processes())
        run.send_signal(signal.SIGINT)
        said, _ = run.communicate()
    assert (run.returncode, "STOPPED" in said, len(started) >= 6) == (2, True, True), said
    until(lambda: not started & set(processes()), what="its processes to end")
