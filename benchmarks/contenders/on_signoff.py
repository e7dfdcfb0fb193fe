"""Signoff through its HTTP API: `signoff dev` as it comes, with its logs and metrics on."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from benchmarks.contenders import Contender
from benchmarks.effects import pay
from benchmarks.gate import ALLOWED, Dev, Proposal
from signoff import Gate


def sqlite(folder: Path, database: str) -> AbstractAsyncContextManager[Contender]:
    return postgres(folder, None)


@asynccontextmanager
async def postgres(folder: Path, database: str | None) -> AsyncIterator[Contender]:
    dev = Dev(folder, database)

    def approve(proposal: Proposal) -> float:
        dev.approve(proposal)
        acknowledged = time.time()
        dev.wait(proposal)
        return acknowledged

    with dev.process, Gate(f"http://127.0.0.1:{dev.port}", token=dev.agent) as gate:

        @gate.guard("own_refund")
        def refund(order_id: str, amount_minor: int) -> dict[str, str]:
            return pay(order_id)

        pending = dev.propose("to-be-read")["id"]
        yield Contender(
            dev.propose,
            approve,
            allowed=lambda name: dev.wait(dev.propose(name, ALLOWED)),
            guarded=lambda name: refund(name, ALLOWED),
            read=lambda _: gate.get(pending),
        )
