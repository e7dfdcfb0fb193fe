"""How long commands take to start, each time in a new process."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, at_most
from benchmarks.timing import medians_ms

SIGNOFF = Path(sys.executable).with_name("signoff")


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    (helped,) = medians_ms([lambda: subprocess.check_output([SIGNOFF, "--help"])], 15)
    yield at_most("signoff --help, s", helped / 1000, 0.3)
    program = "import time; t = time.perf_counter(); from signoff import Gate; print(time.perf_counter() - t)"
    imported = median(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(15))
    yield at_most("from signoff import Gate, s", imported, 0.3)
    first, again = [], []
    for number in range(5):
        (empty := folder / str(number)).mkdir()
        first.append(_until_ready(empty))
        again.append(_until_ready(empty))
    yield at_most("signoff dev, in an empty folder, s", median(first), 5)
    yield at_most("signoff dev, again, s", median(again), 5)


def _until_ready(folder: Path) -> float:
    began, command = time.perf_counter(), [SIGNOFF, "dev", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as dev:
        if not any("is ready at" in line for line in dev.stdout):
            raise SystemExit("signoff dev did not start.")
        seconds = time.perf_counter() - began
        dev.terminate()
        dev.communicate()
    return seconds
