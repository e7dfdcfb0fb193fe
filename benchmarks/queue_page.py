"""The inbox's lists over HTTP, with 100,000 proposals in the ledger, of which 10,000 wait for the viewer.

They are copies of a real one, written straight into the tables without events, which the lists don't read.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from support.inbox import browser_of
from support.provider import Provider
from support.stack import Process, Stack

from benchmarks.figures import Figure, at_most
from benchmarks.timing import medians_ms
from signoff.ledger import tables
from signoff.ledger.store import Ledger
from signoff.ledger.tags import tags_of
from signoff.ledger.unsent import columns, search_text
from signoff.model.state import Status

PROPOSALS, PENDING, REQUESTS = 100_000, 10_000, 20
PAGES = {
    "My queue": "/",
    "Its last page": "/?page=200",
    "A search in it": "/?q=p_0999",
    "History": "/?view=history",
    "Its last page, the 2,000th, by its link": "/?view=history&page=2000&before=1050",
    "The same by its number alone": "/?view=history&page=2000",
    "A search in it for one": "/?view=history&q=p_000123",
}


def fill(url: str, model_id: str) -> None:
    with closing(Ledger(url)) as ledger:
        with ledger.reading() as reader:
            model = reader.get(model_id)
        for start in range(1, PROPOSALS, 2_000):
            rows, grants, texts = [], [], []
            for number in range(start, min(start + 2_000, PROPOSALS)):
                status = Status.SUCCEEDED if number % (PROPOSALS // PENDING) else Status.PENDING
                deadline = model.expires_at + timedelta(seconds=number * 7919 % PROPOSALS)
                state = model.model_copy(
                    update={"id": f"p_{number:06}", "status": status, "expires_at": deadline}
                )
                stored = {"head": "", "state": state.model_dump_json()}
                rows.append({"id": state.id, "seq": 1000 + number, **columns(state), **stored})
                texts.append({"seq": 1000 + number, "text": search_text(state)})
                grants += [{"tag": tag, "seq": 1000 + number} for tag in tags_of(state)]
            with ledger.writing() as writer:
                writer.connection.execute(tables.proposals.insert(), rows)
                writer.connection.execute(tables.search_texts.insert(), texts)
                writer.connection.execute(tables.tags.insert(), grants)
        if url.startswith("postgres"):  # as its autovacuum soon would
            with ledger.reading() as reader:
                reader.connection.exec_driver_sql("VACUUM ANALYZE")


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
        with api, browser_of(stack.url, stack.tokens["lead"]) as browser:
            if f'id="queue-count">{PENDING}<' not in browser.get("/").text:
                sys.exit("The queue does not hold what was put into it.")
            for name, path in PAGES.items():
                (took,) = medians_ms([lambda path=path: browser.get(path).raise_for_status()], REQUESTS)
                label = f"{kind}: {name}, ms"
                yield Figure(label, took) if path.endswith("page=2000") else at_most(label, took, 100)
