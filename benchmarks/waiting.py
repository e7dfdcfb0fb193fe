"""What a pause, a busy resource and a webhook cost, on SQLite."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil
from support import until

from benchmarks import effects
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.gate import ALLOWED, Dev
from benchmarks.receivers import Receiver

PAUSED, IDLE_SECONDS, ON_A_RESOURCE, APPROVALS, ROUNDS = 400, 30, 30, 100, 3


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    webhook = Receiver()
    plain, hooked = Dev(folder / "plain"), Dev(folder / "hooked", webhooks={"all": webhook.settings})
    with plain.process:
        with hooked.process:
            rates = [[_approvals(dev, str(turn)) for dev in (plain, hooked)] for turn in range(ROUNDS)]
        if webhook.count != 6 * APPROVALS * ROUNDS:
            raise SystemExit(f"The webhook got {webhook.count} events.")
        without, with_one = map(median, zip(*rates, strict=True))
        yield Figure("approvals a second with no webhook", without)
        yield Figure("approvals a second with one for all events", with_one)
        yield at_least("with it over without", with_one / without, 0.7)
        yield from _resource(plain)
        yield from _pause(plain)


def _approvals(dev: Dev, turn: str) -> float:
    """The time runs until the last delivery is made."""

    def one(number: int) -> None:
        dev.approve(proposal := dev.propose(f"{turn}-{number}"))
        dev.wait(proposal)

    began = time.perf_counter()
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(one, range(APPROVALS)))
    while dev.metric("signoff_queued_deliveries"):
        time.sleep(0.05)
    rate = APPROVALS / (time.perf_counter() - began)
    time.sleep(5)  # until Temporal has cleared its timers
    return rate


def _resource(dev: Dev) -> Iterator[Figure]:
    def rate(action: str) -> float:
        began = time.perf_counter()
        for proposal in dev.send_many(action, ALLOWED, ON_A_RESOURCE):
            dev.wait(proposal)
        return ON_A_RESOURCE / (time.perf_counter() - began)

    shared, distinct = rate("on_one_account"), rate("on_its_order")
    yield Figure("allowed calls a second on one resource", shared)
    yield Figure("on distinct resources", distinct)
    yield at_least("one over distinct", shared / distinct, 1 / 3)


def _pause(dev: Dev) -> Iterator[Figure]:
    dev.http("/v1/pauses", dev.lead, {"action": "credit"})
    proposals = dev.send_many("credit", ALLOWED, PAUSED)
    until(lambda: dev.metric("signoff_held_proposals") == PAUSED, 300)
    time.sleep(8)
    gate = psutil.Process(dev.process.popen.pid)
    (temporal,) = (child for child in gate.children(True) if child.name() == "temporal")
    parts = {"API and worker": gate, "Temporal": temporal}
    for process in parts.values():
        process.cpu_percent()
    time.sleep(IDLE_SECONDS)
    for name, process in parts.items():
        yield at_most(f"{PAUSED} paused: {name}, % of a core", process.cpu_percent(), 5)
    effects.take(dev.effects)
    resumed = time.time()
    dev.http("/v1/pauses?action=credit", dev.lead, method="DELETE")
    for proposal in reversed(proposals):
        dev.wait(proposal)
    starts = effects.take(dev.effects).values()
    yield Figure("from the resume to the first effect, s", min(starts) - resumed)
    yield at_most("from the resume to the last effect, s", max(starts) - resumed, 10)
