"""Where the time of one unloaded approval goes, by the ledger's times and the effect's own."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import effects
from benchmarks.figures import Figure
from benchmarks.gate import Dev

TURNS = 60
STAGES = (
    "until the vote's transaction begins",
    "until the claim's begins",
    "until the effect",
    "until the result's transaction begins",
    "until the requester knows",
)


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    gates = {"SQLite": Dev(folder / "sqlite"), "PostgreSQL": Dev(folder / "postgres", new_database())}
    with gates["SQLite"].process, gates["PostgreSQL"].process:
        turns = [[_one(dev, f"order-{number}") for dev in gates.values()] for number in range(TURNS)]
    for kind, own in zip(gates, zip(*turns, strict=True), strict=True):
        for stage, times in zip(STAGES, zip(*own, strict=True), strict=True):
            yield Figure(f"{kind}: {stage}, ms", median(times))


def _one(dev: Dev, name: str) -> list[float]:
    proposal = dev.propose(name)
    time.sleep(0.1)
    sent = time.time()
    dev.approve(proposal)
    dev.wait(proposal)
    known, events = time.time(), dev.http(f"/v1/proposals/{proposal['id']}/events", dev.agent)["items"]
    at = {event["type"]: datetime.fromisoformat(event["at"]).timestamp() for event in events}
    moments = (sent, at["voted"], at["claimed"], effects.take(dev.effects)[name], at["succeeded"], known)
    return [1000 * (later - earlier) for earlier, later in pairwise(moments)]
