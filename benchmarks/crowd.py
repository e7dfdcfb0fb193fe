"""What 5,000 approvers and 200 open inbox tabs cost, on SQLite."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from html import unescape
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import httpx
from support.inbox import browser_of

from benchmarks.figures import Figure, at_most
from benchmarks.gate import ALLOWED, Dev
from benchmarks.timing import medians_ms

FEW, MANY, TURNS, TABS = 50, 5_000, 30, 200


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    few, many = gates = [_gate(folder, people) for people in (FEW, MANY)]
    with few.process, browser_of(few.url, few.lead) as browser:
        with many.process, browser_of(many.url, many.lead) as other:
            names, browsers = count(), {few: browser, many: other}
            waiting: dict[Dev, list[dict[str, str]]] = {dev: [] for dev in gates}
            calls = {
                "a proposal": lambda dev: waiting[dev].append(dev.propose(str(next(names)))),
                "its card": lambda dev: (
                    browsers[dev].get(f"/proposals/{waiting[dev][0]['id']}").raise_for_status()
                ),
                "the queue": lambda dev: browsers[dev].get("/").raise_for_status(),
                "one vote of two": lambda dev: dev.approve(waiting[dev].pop()),
            }
            for name, call in calls.items():
                small, large = medians_ms([partial(call, dev) for dev in gates], TURNS, rest_seconds=0.1)
                yield Figure(f"{FEW} people: {name}, ms", small)
                label = f"{MANY:,} people: {name}, ms"
                # A proposal records everyone whom it asks, so it has no target.
                yield Figure(label, large) if name == "a proposal" else at_most(label, large, 50)
        yield from _tabs(few, browser)


def _gate(folder: Path, people: int) -> Dev:
    names = ["lead", *(f"lead{number}" for number in range(1, people))]
    dev = Dev(folder / str(people), people={name: {"roles": ["support_lead"]} for name in names})
    dev.write_policy(
        {
            "when": "amount_minor > 5000",
            "effect": "require_approval",
            "approver_role": "support_lead",
            "quorum": 2,
        }
    )
    return dev


def _tabs(dev: Dev, browser: httpx.Client) -> Iterator[Figure]:
    names = count()

    def agents_call() -> None:
        dev.wait(dev.propose(f"allowed-{next(names)}", ALLOWED))

    for number in range(100):
        dev.propose(f"waiting-{number}")
    (alone,) = medians_ms([agents_call], 100, rest_seconds=0.03)
    path = unescape(re.findall(r'hx-get="(.+?)"', browser.get("/").text)[0])
    cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    tabs = multiprocessing.get_context("fork").Process(target=_poll, args=(dev.port, path, cookie))
    tabs.start()
    try:
        time.sleep(3)
        (beside,) = medians_ms([agents_call], 100, rest_seconds=0.03)
    finally:
        tabs.kill()
    yield Figure("an allowed call, ms", alone)
    yield Figure(f"beside {TABS} tabs, ms", beside)
    yield at_most("beside them over alone", beside / alone, 1.5)


def _poll(port: int, path: str, cookie: str) -> None:
    def tab(number: int) -> None:
        time.sleep(2 * number / TABS)
        while True:
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", path, headers={"Cookie": cookie, "HX-Request": "true"})
            connection.getresponse().read()
            connection.close()
            time.sleep(2)

    with ThreadPoolExecutor(TABS) as pool:
        list(pool.map(tab, range(TABS)))
