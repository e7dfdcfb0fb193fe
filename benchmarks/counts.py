"""What one proposal costs, counted. Flushes to disk are counted only where `strace` is installed."""

import shutil
import signal
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
from support.counting import cost, counted
from support.provider import Provider
from support.stack import Stack

from benchmarks.figures import Figure
from benchmarks.gate import ALLOWED, ASKED, Dev

_SIZED, _TRACED = 300, 30


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    with Provider() as provider, (stack := counted(Stack(folder, provider))).dev:
        for kind, amount in (("approved", ASKED), ("allowed", ALLOWED)):
            yield from (Figure(f"{kind}: {name}", count) for name, count in cost(stack, amount).items())
    yield from _sizes(Dev(folder / "sized"))
    if shutil.which("strace"):
        yield from _flushes(Dev(folder / "traced"))


def _sizes(dev: Dev) -> Iterator[Figure]:
    def size(name: str) -> int:
        with closing(sqlite3.connect(dev.folder / ".signoff" / f"{name}.db")) as database:
            return database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]

    with dev.process, ThreadPoolExecutor(16) as pool:
        before = {name: size(name) for name in ("ledger", "temporal")}
        list(pool.map(partial(_approval, dev), range(_SIZED)))
    for name, was in before.items():
        yield Figure(f"approved: KB in {name}.db", (size(name) - was) / 1e3 / _SIZED)


def _approval(dev: Dev, number: int) -> None:
    dev.approve(proposal := dev.propose(f"order-{number}"))
    dev.wait(proposal)


def _flushes(dev: Dev) -> Iterator[Figure]:
    with dev.process:
        gate, log = psutil.Process(dev.process.popen.pid), dev.folder / "flushes"
        watched = [word for one in (gate, *gate.children(True)) for word in ("-p", str(one.pid))]
        with subprocess.Popen(
            ["strace", "-qfy", "-e", "trace=fsync,fdatasync", "-o", log, *watched]
        ) as strace:
            time.sleep(1)
            for number in range(_TRACED):
                _approval(dev, number)
            strace.send_signal(signal.SIGINT)
    for name in ("ledger", "temporal"):
        yield Figure(
            f"approved, one at a time: flushes of {name}.db", log.read_text().count(f"/{name}.db") / _TRACED
        )
