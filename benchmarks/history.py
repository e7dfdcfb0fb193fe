"""Two ledgers side by side, of 100,000 and of 1,000,000 events: reads, `audit verify` and `audit export`.

They hold copies of one real approval under other ids, with sound hash chains but no signed messages.
"""

import random
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.commands import Run, run
from benchmarks.figures import Figure, at_most
from benchmarks.gate import Dev
from benchmarks.timing import medians_ms
from signoff.ledger.chain import Link
from signoff.ledger.store import Ledger
from signoff.lifecycle.draft import Transition
from signoff.model.state import AuditEvent, Sender, State, proposal_id

FEW, MANY, TURNS = 100_000, 1_000_000, 200


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    few, many, draw = Dev(folder / "few"), Dev(folder / "many"), random.Random(1)
    ids, sizes = {few: _fill(few, FEW), many: _fill(many, MANY)}, {few: FEW, many: MANY}
    reads = {
        "a proposal": lambda dev: f"/v1/proposals/{draw.choice(ids[dev])}",
        "its events": lambda dev: f"/v1/proposals/{draw.choice(ids[dev])}/events",
        "a page of the list": lambda dev: f"/v1/proposals?cursor={draw.randrange(1000, sizes[dev])}",
        "a page of the feed": lambda dev: f"/v1/events?cursor={draw.randrange(sizes[dev] - 1000)}",
    }
    with few.process, many.process:
        for name, path in reads.items():
            calls = [
                partial(lambda dev, path: dev.http(path(dev), dev.lead), dev, path) for dev in (few, many)
            ]
            small, large = medians_ms(calls, TURNS)
            yield Figure(f"1,000,000 events: {name}, ms", large)
            yield at_most(f"{name}: 1,000,000 over 100,000", large / small, 1.5)

    def audit(command: str) -> list[Run]:
        return [run("audit", command, cwd=dev.folder, stdout=subprocess.DEVNULL) for dev in (few, many)]

    with ThreadPoolExecutor() as pool:
        for command, (short, long) in zip(
            ("verify", "export"), pool.map(audit, ("verify", "export")), strict=True
        ):
            yield Figure(f"1,000,000 events: {command}, on one core and with no signatures, s", long.seconds)
            yield Figure(f"1,000,000 events: {command}, peak MB", long.peak_mb)
            yield at_most(f"{command}'s memory: 1,000,000 over 100,000", long.peak_mb / short.peak_mb, 1.1)


def _fill(dev: Dev, events: int) -> list[str]:
    with dev.process:
        dev.approve(real := dev.propose("model"))
        dev.wait(real)
    with closing(Ledger(dev.ledger_url)) as ledger:
        with ledger.reading() as reader:
            model, links = reader.get(real["id"]), reader.links(real["id"])
        when = model.received_at  # all of a copy's events are written at once
        votes = tuple(vote.model_copy(update={"at": when}) for vote in model.votes)
        model = model.model_copy(update={"votes": votes, "ended_at": when})
        ids = [proposal_id("default", "agent", str(number)) for number in range(events // len(links))]
        for start in range(0, len(ids), 2_000):
            with ledger.writing() as writer:
                writer.now = when
                for each in ids[start : start + 2_000]:
                    writer.save(None, _copy(model, links, each))
    return ids


def _copy(model: State, links: list[Link], new_id: str) -> Transition:
    request = model.request.model_copy(update={"args": model.request.args | {"order_id": new_id}})
    state = model.model_copy(update={"id": new_id, "request": request})
    state = state.model_copy(update={"digest": state.compute_digest()})
    own, events = {"digest": state.digest, "args": request.args}, []
    for link in links:
        data, details = (
            {name: own.get(name, value) for name, value in said.items() if name != "signature"}
            for said in (link.data, link.details)
        )
        events.append(
            AuditEvent(
                link.type, Sender(actor=link.actor, door=link.door, message_id=link.message_id), data, details
            )
        )
    return Transition(state, tuple(events))
