"""Python actions whose `inspect` doesn't return until a file named `go` exists."""

import asyncio
import time
from pathlib import Path

from pydantic import BaseModel

from signoff import Inspection, action

HERE = Path(__file__).parent


class Args(BaseModel):
    order_id: str
    amount_minor: int
    currency: str
    plan: str = "standard"


def _wait(args):
    while not (HERE / f"{args.order_id}.go").exists():
        time.sleep(0.1)
    return Inspection()


@action(concurrency=2, timeout="300ms")
def stuck(args: Args):
    return "done"


@stuck.inspect
def _(args: Args):
    with (HERE / "threads").open("a") as file:
        file.write("x")
    return _wait(args)


@action
def blocking(args: Args):
    return "done"


@blocking.inspect
async def _(args: Args):
    return _wait(args)


@action(concurrency=1, timeout="300ms")
async def overdue(args: Args):
    while not (HERE / "overdue.go").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.1)
