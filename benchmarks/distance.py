"""PostgreSQL 5 ms away: full approvals, their round trips, and the ledger alone with many writers."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import psutil
import psycopg

from benchmarks.far_database import FarDatabase, far_database
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.gate import Dev
from signoff.ledger import needs
from signoff.ledger.store import Ledger
from signoff.ledger.writer import Writer
from signoff.lifecycle.admission import receive
from signoff.model.state import Request, Sender, State

FAR_MS, ROUNDS, SECONDS, AT_ONCE, PROCESSES = 5, 3, 6, 32, 4


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    with far_database(new_database()) as far:
        yield from _approvals(Dev(folder, far.url), far)
    with far_database(new_database()) as far:
        yield from _ledger_alone(far)
    yield from _notifying(new_database())


def _rate(work: Callable[[], object], at_once: int, seconds: float) -> tuple[int, float]:
    """How many were done, and how many a second."""

    def repeat(_: int) -> int:
        done = 0
        while time.perf_counter() < began + seconds:
            work()
            done += 1
        return done

    began = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        done = sum(pool.map(repeat, range(at_once)))
    return done, done / (time.perf_counter() - began)


def _approvals(dev: Dev, far: FarDatabase) -> Iterator[Figure]:
    def approval() -> None:
        dev.approve(proposal := dev.propose(secrets.token_hex(8)))
        dev.wait(proposal)

    rates: dict[int, list[float]] = {0: [], FAR_MS: []}
    with dev.process:
        _rate(approval, AT_ONCE, 1)
        before, done = far.round_trips.value, 0
        for delay in [0, FAR_MS] * ROUNDS:
            far.delay_ms.value = delay
            count, rate = _rate(approval, AT_ONCE, SECONDS)
            rates[delay].append(rate)
            done += count
        trips = (far.round_trips.value - before) / done
    for delay, found in rates.items():
        yield Figure(f"approvals a second, with {delay} ms added", median(found))
    yield at_least("the second over the first", median(rates[FAR_MS]) / median(rates[0]), 0.8)
    yield at_most("round trips for one approval, with all that the process does besides", trips, 25)


def _record(proposal_id: str, writer: Writer) -> None:
    request = Request(action="refund", args={"order_id": proposal_id}, reason="Broken")
    times = {"received_at": writer.now, "expires_at": writer.now + timedelta(hours=8)}
    if writer.find(proposal_id) is None:
        state = State(
            id=proposal_id, requester="agent", request=request, origin=Sender(actor="agent"), **times
        )
        writer.save(None, receive(state))


def _write(url: str, writers: int, begin: float) -> int:
    """Each writer records one new proposal after another, from `begin` on."""

    async def keep_writing(ledger: Ledger) -> int:
        done = 0
        while time.time() < begin + SECONDS:
            new_id = f"p_{secrets.token_hex(12)}"
            await ledger.write(partial(_record, new_id), needs.to_change(new_id))
            done += time.time() > begin
        return done

    async def run() -> int:
        with closing(Ledger(url)) as ledger:
            return sum(await asyncio.gather(*(keep_writing(ledger) for _ in range(writers))))

    return asyncio.run(run())


def _ledger_alone(far: FarDatabase) -> Iterator[Figure]:
    with closing(Ledger(far.url)) as ledger:
        ledger.prepare("default")
    far.delay_ms.value = FAR_MS
    one = _write(far.url, 1, time.time() + 1) / SECONDS
    with ProcessPoolExecutor(PROCESSES, get_context("fork")) as pool:
        begin = time.time() + 2
        writing = [pool.submit(_write, far.url, AT_ONCE // PROCESSES, begin) for _ in range(PROCESSES)]
        time.sleep(2)
        busy = psutil.cpu_percent(SECONDS)
        many = sum(each.result() for each in writing) / SECONDS
    yield Figure("the ledger alone: commits a second of one writer", one)
    yield Figure(f"of {AT_ONCE} writers in {PROCESSES} processes", many)
    yield Figure("how busy the cores were then, %", busy)
    is_met = many / one >= 12 or busy >= 95
    yield Figure("the second over the first", many / one, "at least 12, or full cores", is_met)


def _notifying(url: str) -> Iterator[Figure]:
    """`commit_delay` stands in for a disk that takes 5 ms to flush."""
    endings = {
        "no NOTIFY": "COMMIT",
        "NOTIFY before COMMIT": "NOTIFY news, 'a'; COMMIT",
        "NOTIFY after COMMIT": "COMMIT; NOTIFY news, 'a'",
    }
    slow = f"-c commit_delay={FAR_MS * 1000} -c commit_siblings=0"
    idle = [psycopg.connect(url, autocommit=True, options=slow) for _ in range(AT_ONCE)]
    idle[0].execute("CREATE TABLE notes (n int)")

    def commit(ending: str) -> None:
        connection = idle.pop()
        connection.execute(f"BEGIN; INSERT INTO notes VALUES (1); {ending}", prepare=False)
        idle.append(connection)

    for name, ending in endings.items():
        yield Figure(
            f"bare commits a second on a slow disk, {name}", _rate(partial(commit, ending), AT_ONCE, 2)[1]
        )
    for connection in idle:
        connection.close()
