"""Time the inbox's lists over HTTP, with 100,000 proposals in the ledger.

    python benchmarks/queue_page.py [POSTGRESQL_URL]

The proposals are copies of a real one, written straight into the ledger's tables without their events, which
the lists don't read. The URL must name an empty database; without one, SQLite is used.
"""

import re
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.provider import Provider
from support.stack import Process, Stack

from signoff.ledger import tables
from signoff.ledger.store import Ledger
from signoff.ledger.tags import tags_of
from signoff.ledger.writer import columns, search_text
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


def main(ledger_url: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        stack = Stack(Path(folder), provider, ledger_url)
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
                times = []
                for _ in range(REQUESTS):
                    began = time.perf_counter()
                    browser.get(path).raise_for_status()
                    times.append(1000 * (time.perf_counter() - began))
                print(f"{name:15} median {statistics.median(times):5.0f} ms, slowest {max(times):5.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
