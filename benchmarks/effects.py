"""The one effect of every contender: a line in a file, by which the benchmark counts and times effects."""

import os
import time
from pathlib import Path

FILE = "BENCH_EFFECTS"  # the variable that names it


def pay(name: str) -> dict[str, str]:
    with open(os.environ[FILE], "a") as file:
        file.write(f"{name} {time.time()}\n")
    return {"paid": name}


def take(path: Path) -> dict[str, float]:
    """When each effect happened, since this was last called."""
    lines = [line.split() for line in path.read_text().splitlines()]
    path.write_text("")
    if len(dict(lines)) != len(lines):
        raise SystemExit("An effect ran twice.")
    return {name: float(at) for name, at in lines}
