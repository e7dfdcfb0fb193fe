"""A healthy action's allowed call, as usual and while everything around it goes wrong."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import quantiles

from support import until
from support.mail import mail_server
from support.provider import SECRET
from support.proxy import TcpProxy

from benchmarks.client import Http, Refused
from benchmarks.figures import Figure, at_most
from benchmarks.gate import ALLOWED, ASKED, Dev
from benchmarks.receivers import Receiver

HUNG, PAUSED, MAILED, FLOODERS = 1_200, 1_000, 50, 8
SECONDS = 40  # longer than a hook's timeout and than the time between sweeps


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    yield from _day("SQLite", folder / "sqlite", None)
    yield from _day("PostgreSQL", folder / "postgres", new_database())


def _day(kind: str, folder: Path, ledger: str | None) -> Iterator[Figure]:
    webhook, provider = Receiver(), Receiver()
    provider.is_silent = True
    hooks = {"inspect": provider.settings["url"], "execute": provider.settings["url"], "secret": SECRET}
    with mail_server() as box, TcpProxy(box.port) as mail:
        dev = Dev(
            folder,
            ledger,
            actions={"hung": {"args": {"properties": {"order_id": {}, "amount_minor": {}}}, "http": hooks}},
            webhooks={"all": webhook.settings},
            mail=box.settings | {"port": mail.port},
            public_url="http://localhost",
            services={"agent": {}, "flooder": {"limits": {"proposals_per_minute": 10}}},
        )
        with dev.process:
            _calls(dev, "warm", 2)
            usual = _calls(dev, "usual", SECONDS)
            webhook.is_silent, mail.target_port = True, provider.port
            dev.http("/v1/pauses", dev.lead, {"action": "credit"})
            for action, amount, many in (
                ("hung", ALLOWED, HUNG),
                ("credit", ALLOWED, PAUSED),
                ("refund", ASKED, MAILED),
            ):
                dev.send_many(action, amount, many)
            until(lambda: dev.metric("signoff_held_proposals", reason="paused") == PAUSED, 300)
            until(lambda: dev.metric("signoff_held_proposals", action="hung") >= HUNG - 50, 300)
            flood = multiprocessing.get_context("fork").Process(
                target=_flood, args=(dev.port, dev.tokens["flooder"])
            )
            flood.start()
            try:
                bad = _calls(dev, "bad", SECONDS)
            finally:
                flood.kill()
            yield Figure(
                f"{kind}: the flooder's requests past its limit", dev.metric("signoff_rate_limited_total")
            )
            yield Figure(
                f"{kind}: queued for the webhook",
                dev.metric("signoff_queued_deliveries", queue="webhook all"),
            )
            yield Figure(f"{kind}: queued mails", dev.metric("signoff_queued_deliveries", queue="mail"))
    for name, index in (("median", 49), ("99th percentile", 98)):
        before, after = (quantiles(times, n=100)[index] for times in (usual, bad))
        yield Figure(f"{kind}: usual {name}, ms", before, f"of {len(usual)}")
        yield Figure(f"{kind}: bad day's {name}, ms", after, f"of {len(bad)}")
        yield at_most(f"{kind}: {name}, bad over usual", after / before, 2)


def _calls(dev: Dev, name: str, seconds: float) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        dev.wait(dev.propose(f"{name}-{len(times)}", ALLOWED))
        times.append(1000 * (time.perf_counter() - began))
        time.sleep(0.03)
    return times


def _flood(port: int, token: str) -> None:
    """New proposals, and 250 KB under a used key, as fast as the answers come."""
    http, numbers = Http(port), count()

    def keep_sending() -> None:
        for number in numbers:
            args = {"order_id": str(number), "amount_minor": ASKED}
            body = {
                "action": "refund",
                "args": args,
                "reason": "Broken",
                "evidence": ["x" * 250_000] * (number % 2),
            }
            with suppress(Refused):
                http("/v1/proposals", token, body, **{"Idempotency-Key": "0" if number % 2 else str(number)})

    with ThreadPoolExecutor(FLOODERS) as pool:
        for _ in range(FLOODERS):
            pool.submit(keep_sending)
