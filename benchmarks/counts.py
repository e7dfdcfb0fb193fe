"""What one proposal costs, counted. Flushes to disk are counted only where `strace` is installed."""

import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from support.counting import cost, counted
from support.provider import Provider
from support.stack import Stack

from benchmarks.figures import Figure
from benchmarks.gate import ALLOWED, ASKED, Dev

_TRACED = 30


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    with Provider() as provider, (stack := counted(Stack(folder, provider))).dev:
        for kind, amount in (("approved", ASKED), ("allowed", ALLOWED)):
            yield from (Figure(f"{kind}: {name}", count) for name, count in cost(stack, amount).items())
    if shutil.which("strace"):
        yield from _flushes(Dev(folder / "traced"))


def _flushes(dev: Dev) -> Iterator[Figure]:
    with dev.process:
        gate, log = psutil.Process(dev.process.popen.pid), dev.folder / "flushes"
        watched = [word for one in (gate, *gate.children(True)) for word in ("-p", str(one.pid))]
        with subprocess.Popen(
            ["strace", "-qfy", "-e", "trace=fsync,fdatasync", "-o", log, *watched]
        ) as strace:
            time.sleep(1)
            for number in range(_TRACED):
                dev.approve(proposal := dev.propose(f"order-{number}"))
                dev.wait(proposal)
            strace.send_signal(signal.SIGINT)
    for name in ("ledger", "temporal"):
        yield Figure(
            f"approved, one at a time: flushes of {name}.db", log.read_text().count(f"/{name}.db") / _TRACED
        )
