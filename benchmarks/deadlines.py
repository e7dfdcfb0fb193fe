"""1,000 deadlines that fall within 10 s, with an approval for every fifth sent within 0.3 s of its own."""

import math
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path
from statistics import median

from support import until

from benchmarks import effects
from benchmarks.client import Refused
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.gate import Dev, Proposal
from signoff.ledger.reader import Reader
from signoff.ledger.store import Ledger

COUNT, LEAD_SECONDS, BASE = 1_000, 70, 100_000  # an amount of BASE + n expires in n seconds


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    dev, draw, refusals = Dev(folder), random.Random(1), []
    ask = {"effect": "require_approval", "approver_role": "support_lead"}
    dev.write_policy(
        *(
            ask | {"when": f"amount_minor == {BASE + n}", "expires_in": f"{n}s"}
            for n in range(1, LEAD_SECONDS + 11)
        )
    )

    def propose(number: int) -> Proposal:
        return dev.propose(f"order-{number}", BASE + math.floor(first + 8.5 * number / COUNT - time.time()))

    def approve(proposal: Proposal, offset: float) -> None:
        time.sleep(max(_due(proposal) + offset - time.time(), 0))
        try:
            dev.approve(proposal)
        except Refused as refusal:
            refusals.append(refusal.args[0]["code"])

    with dev.process, closing(Ledger(dev.ledger_url)) as ledger:
        first = time.time() + LEAD_SECONDS
        with ThreadPoolExecutor(16) as pool:
            proposals = sorted(pool.map(propose, range(COUNT)), key=_due)
        with ThreadPoolExecutor(COUNT // 5) as pool:
            list(pool.map(approve, proposals[::5], [draw.uniform(-0.3, 0.3) for _ in proposals]))
        with ledger.reading() as reader:
            until(lambda: time.sleep(0.5) or not reader.open_ids(), 200)
            yield from _figures(reader, proposals, effects.take(dev.effects))
    yield Figure("refused as expired", refusals.count("expired"))
    yield at_most("refused for another cause", len(refusals) - refusals.count("expired"), 0)


def _due(proposal: Proposal) -> float:
    return datetime.fromisoformat(proposal["expires_at"]).timestamp()


def _figures(reader: Reader, proposals: list[Proposal], paid: dict[str, float]) -> Iterator[Figure]:
    after_due: dict[str, list[float]] = {"approved": [], "claimed": [], "expired": []}
    for proposal in proposals:
        for link in reader.links(proposal["id"]):
            after_due.get(link.type, []).append(datetime.fromisoformat(link.at).timestamp() - _due(proposal))
    if len(paid) != len(after_due["claimed"]) or len(paid) + len(after_due["expired"]) != COUNT:
        raise SystemExit("The effects and the expiries don't add up.")
    yield at_most("from the first deadline to the last, s", _due(proposals[-1]) - _due(proposals[0]), 10)
    yield Figure("approved in time", len(after_due["approved"]))
    yield at_least("of those, claimed in time", len(paid), 1)
    began = (paid[name] - _due(each) for each in proposals if (name := each["args"]["order_id"]) in paid)
    yield Figure("the latest effect, by its own clock, after its deadline, s", max(began, default=math.nan))
    yield at_most(
        "approved or claimed late, by the ledger",
        sum(late >= 0 for late in after_due["approved"] + after_due["claimed"]),
        0,
    )
    yield Figure("marked expired after its deadline: median, s", median(after_due["expired"]))
    yield at_most("marked expired after its deadline: latest, s", max(after_due["expired"]), 2)
