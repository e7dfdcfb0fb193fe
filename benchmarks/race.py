"""Signoff beside plain Temporal and its peers. All stay up, and take turns round by round."""

import json
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from statistics import median

import psutil

from benchmarks import effects
from benchmarks.figures import Figure, at_least, at_most

ROUNDS, AT_ONCE, LOADED_SECONDS, UNLOADED_SECONDS = int(os.environ.get("ROUNDS", "5")), 32, 8, 1.5
GUARDED_SECONDS = 3
AFTERMATH_SECONDS = 5  # until Temporal has cleared its timeouts' timers, which would slow the next in turn
SQLITE, POSTGRES, FLOOR, TEXTBOOK = (
    "Signoff, SQLite",
    "Signoff, PostgreSQL",
    "Temporal's floor",
    "Textbook Temporal",
)
CONTENDERS = {
    SQLITE: "on_signoff:sqlite",
    POSTGRES: "on_signoff:postgres",
    FLOOR: "on_temporal:floor",
    TEXTBOOK: "on_temporal:textbook",
    "Signoff's shape, empty": "on_temporal:hollow",
    "LangGraph": "on_langgraph:running",
    "DBOS": "on_dbos:running",
    "AgentBarrier": "on_agentbarrier:running",
}
RATE, TO_EFFECT, TO_OUTCOME, ALLOWED = (
    "approvals a second",
    "approve to effect, ms",
    "approve to outcome, ms",
    "allowed call, ms",
)
TO_COUNTED, GUARDED, GUARDED_RATE, READ = (
    "approve to its acknowledgement, ms",
    "allowed guarded call, ms",
    "allowed guarded calls a second",
    "read of one proposal, ms",
)


class _Runner:
    def __init__(self, name: str, process: subprocess.Popen[str], file: Path) -> None:
        self.name, self._process, self._file = name, process, file
        self.samples: dict[str, list[float]] = defaultdict(list)

    def answer(self) -> dict[str, list[float]]:
        return json.loads(self._process.stdout.readline() or sys.exit(f"{self.name} has stopped."))

    def run(self, kind: str, seconds: float, at_once: int) -> list[list[float]]:
        """When each was sent, when it ended, when its vote was acknowledged, and when its effect ran."""
        print(json.dumps([kind, seconds, at_once]), file=self._process.stdin, flush=True)
        times, paid = self.answer(), effects.take(self._file)
        if paid.keys() != (set() if self.name == FLOOR or kind == "read" else times.keys()):
            sys.exit(f"{self.name} did not make one effect for each approval.")
        return [[*moments, paid.get(name)] for name, moments in times.items()]

    def unloaded(self) -> None:
        for sent, *later in self.run("asked", UNLOADED_SECONDS, 1):
            for what, moment in zip((TO_OUTCOME, TO_COUNTED, TO_EFFECT), later, strict=True):
                self.samples[what] += [1000 * (moment - sent)] if moment else []
        for kind, what, seconds in (
            ("allowed", ALLOWED, UNLOADED_SECONDS),
            ("guarded", GUARDED, 0.5),
            ("read", READ, 0.3),
        ):
            self.samples[what] += [1000 * (done - sent) for sent, done, *_ in self.run(kind, seconds, 1)]

    def guarded(self) -> None:
        began = time.perf_counter()
        if count := len(self.run("guarded", GUARDED_SECONDS, AT_ONCE)):
            self.samples[GUARDED_RATE].append(count / (time.perf_counter() - began))

    def loaded(self) -> None:
        used, began = self._cpu_seconds(), time.perf_counter()
        count = len(self.run("asked", LOADED_SECONDS, AT_ONCE))
        self.samples[RATE].append(count / (time.perf_counter() - began))
        if used["Temporal"]:
            time.sleep(AFTERMATH_SECONDS)
        for part, seconds in self._cpu_seconds().items():
            self.samples[f"CPU of {part}, ms"].append(1000 * (seconds - used[part]) / count)

    def _cpu_seconds(self) -> Counter[str]:
        own, used = psutil.Process(self._process.pid), Counter[str]()
        parts = {own: "its caller"}
        parts |= {
            one: "Temporal" if one.name() == "temporal" else "its service" for one in own.children(True)
        }
        if self.name in (POSTGRES, "LangGraph", "DBOS"):  # they share one server, and the others stand idle
            parts |= {
                one: "PostgreSQL" for one in psutil.Process().children(True) if one.name() == "postgres"
            }
        for process, part in parts.items():
            with suppress(psutil.NoSuchProcess):
                used[part] += sum(process.cpu_times()[:4])
        return used


@contextmanager
def _started(name: str, folder: Path, database: str) -> Iterator[_Runner]:
    folder.mkdir()
    (file := folder / "effects").touch()
    command = [sys.executable, "-m", "benchmarks.contenders", CONTENDERS[name], str(folder), database]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {effects.FILE: str(file)}, **pipes) as process:
        yield _Runner(name, process, file)


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    only = os.environ.get("ONLY", "").split(",")
    with ExitStack() as started:
        runners = [
            started.enter_context(_started(name, folder / str(number), new_database()))
            for number, name in enumerate(CONTENDERS)
            if any(word in CONTENDERS[name] for word in only)
        ]
        for runner in runners:
            runner.answer()
        for runner in runners:
            runner.run("asked", 0.5, AT_ONCE)  # to warm it up
        time.sleep(AFTERMATH_SECONDS)
        turns = [runners[n % len(runners) :] + runners[: n % len(runners)] for n in range(ROUNDS)]
        for measured in (_Runner.unloaded, _Runner.guarded, _Runner.loaded):
            for runner in chain(*turns):
                measured(runner)
    for runner in runners:
        for what, samples in runner.samples.items():
            spread = (
                f"{min(samples):.1f} to {max(samples):.1f}"
                if samples and what in (RATE, GUARDED_RATE)
                else ""
            )
            if any(samples):
                yield Figure(f"{runner.name}: {what}", median(samples), spread)
    yield from _ratios({runner.name: runner.samples for runner in runners})


def _ratios(samples: dict[str, dict[str, list[float]]]) -> Iterator[Figure]:
    def ratio(name: str, what: str, other: str, its: str) -> float:
        return median(samples[name][what]) / median(samples[other][its])

    for name in (name for name in (SQLITE, POSTGRES) if name in samples):
        yield at_most(f"{name}: allowed guarded call, in reads", ratio(name, GUARDED, name, READ), 6)
        for peer in (peer for peer in ("LangGraph", "DBOS") if peer in samples):
            yield at_least(
                f"{name}: guarded calls over {peer}'s", ratio(name, GUARDED_RATE, peer, GUARDED_RATE), 1
            )
        if TEXTBOOK in samples:
            yield at_least(f"{name}: approvals over the textbook's", ratio(name, RATE, TEXTBOOK, RATE), 2)
        if FLOOR in samples:
            yield at_least(f"{name}: approvals over the floor's", ratio(name, RATE, FLOOR, RATE), 0.6)
            yield at_most(
                f"{name}: a vote over the floor's time", ratio(name, TO_COUNTED, FLOOR, TO_OUTCOME), 0.6
            )
            yield at_most(
                f"{name}: approve to effect over the floor's time",
                ratio(name, TO_EFFECT, FLOOR, TO_OUTCOME),
                2.5,
            )
            yield at_most(
                f"{name}: allowed call over the floor's time", ratio(name, ALLOWED, FLOOR, TO_OUTCOME), 3
            )
