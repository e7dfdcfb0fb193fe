"""The inbox's lists over HTTP, with 100,000 proposals in the ledger, of which 10,000 wait for the viewer.

They are copies of a real one, written straight into the tables without events, which the lists don't read.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import httpx
from support.provider import Provider
from support.stack import Process, Stack

from benchmarks.figures import Figure, at_most
from benchmarks.timing import medians_ms
from signoff.ledger import tables
from signoff.ledger.store import Ledger
from signoff.ledger.tags import tags_of
from signoff.ledger.unsent import columns, search_text
from signoff.model.state import Status

PROPOSALS, PENDING, REQUESTS = 100_000, 10_000, 50
PAGES = {
    "My queue": "/",
    "Its last page": "/?page=200",
    "A search in it": "/?q=p_0999",
    "History": "/?view=history",
}


def fill(url: str, model_id: str) -> None:
    with closing(Ledger(url)) as ledger:
        with ledger.reading() as reader:
            model = reader.get(model_id)
        for start in range(1, PROPOSALS, 2_000):
            rows, grants = [], []
            for number in range(start, min(start + 2_000, PROPOSALS)):
                status = Status.SUCCEEDED if number % (PROPOSALS // PENDING) else Status.PENDING
                deadline = model.expires_at + timedelta(seconds=number * 7919 % PROPOSALS)
                state = model.model_copy(
                    update={"id": f"p_{number:06}", "status": status, "expires_at": deadline}
                )
                stored = {"head": "", "search": search_text(state), "state": state.model_dump_json()}
                rows.append({"id": state.id, "seq": 1000 + number, **columns(state), **stored})
                grants += [{"tag": tag, "seq": 1000 + number} for tag in tags_of(state)]
            with ledger.writing() as writer:
                writer.connection.execute(tables.proposals.insert(), rows)
                writer.connection.execute(tables.tags.insert(), grants)
        if url.startswith("postgres"):  # as its autovacuum soon would
            with ledger.writing() as writer:
                writer.connection.exec_driver_sql("ANALYZE")


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    yield from _pages("SQLite", folder / "sqlite", None)
    yield from _pages("PostgreSQL", folder / "postgres", new_database())


def _pages(kind: str, folder: Path, ledger_url: str | None) -> Iterator[Figure]:
    folder.mkdir()
    with Provider() as provider:
        stack = Stack(folder, provider, ledger_url)
        with stack.dev:
            model = stack.propose(provider.order())
        fill(stack.ledger_url, model.id)
        api = Process(stack.folder, "api", "--port", stack.port, TEMPORAL_ADDRESS=stack.temporal_address)
        with api, httpx.Client(base_url=stack.url, trust_env=False) as browser:
            csrf = re.findall(r'name="csrf" value="(.+?)"', browser.get("/signin").text)[0]
            browser.post("/signin", data={"csrf": csrf, "token": stack.tokens["lead"]})
            if f'id="queue-count">{PENDING}<' not in browser.get("/").text:
                sys.exit("The queue does not hold what was put into it.")
            for name, path in PAGES.items():
                (took,) = medians_ms([lambda path=path: browser.get(path).raise_for_status()], REQUESTS)
                label = f"{kind}: {name}, ms"
                yield at_most(label, took, 100) if path == "/" else Figure(label, took)
