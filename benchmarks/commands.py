"""Run a `signoff` command in a fresh process, for its time and its peak memory."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

# A child's peak starts from the size of the process that forked it, so a small one does that.
_REPORTER = """
import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, *sys.argv[2:]]), 0)
open(sys.argv[1], "w").write(str(used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    output: bytes


def run(*words: object, stdout: int = subprocess.PIPE, **options: Any) -> Run:
    with tempfile.NamedTemporaryFile("r") as peak:
        command = [sys.executable, "-S", "-c", _REPORTER, peak.name, "-m", "signoff", *map(str, words)]
        began = time.perf_counter()
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, **options)
        if done.returncode:
            sys.exit(f"signoff {' '.join(map(str, words))} failed: {done.stderr.decode()[-2000:]}")
        return Run(time.perf_counter() - began, int(peak.read()) / 1e6, done.stdout)
