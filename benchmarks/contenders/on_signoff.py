"""Signoff through its HTTP API: `signoff dev` as it comes, with its logs and metrics on."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from benchmarks.contenders import Contender
from benchmarks.gate import ALLOWED, Dev, Proposal


def sqlite(folder: Path, database: str) -> AbstractAsyncContextManager[Contender]:
    return postgres(folder, None)


@asynccontextmanager
async def postgres(folder: Path, database: str | None) -> AsyncIterator[Contender]:
    dev = Dev(folder, database)

    def approve(proposal: Proposal) -> None:
        dev.approve(proposal)
        dev.wait(proposal)

    with dev.process:
        yield Contender(dev.propose, approve, lambda name: dev.wait(dev.propose(name, ALLOWED)))
