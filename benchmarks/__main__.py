"""Run the benchmarks, or the parts that are named. Print their figures, and keep them in build/bench."""

import json
import os
import platform
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from support.postgres import postgres_server

PARTS = (
    "race",
    "distance",
    "stages",
    "counts",
    "rules",
    "pending",
    "history",
    "deadlines",
    "starting",
    "backtest",
    "queue_page",
    "large_cards",
    "bad_day",
    "waiting",
    "crowd",
    "directory",
    "hooks",
)
KEPT = Path(__file__).parents[1] / "build" / "bench"


def main(parts: list[str]) -> None:
    for part in set(parts) - set(PARTS):
        sys.exit(f"There is no benchmark {part!r}; choose from {', '.join(PARTS)}.")
    KEPT.mkdir(parents=True, exist_ok=True)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
    missed = 0
    for part in parts:
        module = import_module(f"benchmarks.{part}")
        print(f"\n{part}: {str(module.__doc__).splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory() as folder, postgres_server() as new_database:
            figures = []
            for figure in module.measure(Path(folder), new_database):
                print(f"  {figure}", flush=True)
                figures.append(asdict(figure))
                missed += figure.met is False
        (KEPT / f"{part}.json").write_text(json.dumps(figures, indent=1))
    print(f"\nTargets missed: {missed}.")


main(sys.argv[1:] or list(PARTS))
