"""How long the client takes to load, each time in a new process: python benchmarks/imports.py"""

import statistics
import subprocess
import sys

ROUNDS = 15
STATEMENTS = ("from signoff import Gate", "from signoff import Gate; Gate(token='any')")


def seconds(statement: str) -> float:
    program = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


for statement in STATEMENTS:
    print(f"{statistics.median(seconds(statement) for _ in range(ROUNDS)):.2f} s  {statement}")
