"""One contender in a process of its own. Each line of input asks for a round, and gets a line of JSON."""

import asyncio
import inspect
import json
import secrets
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.contenders import Contender

_SETTLE_SECONDS = 0.1  # between unloaded calls, so that one's aftermath isn't counted in the next


async def _call(function: Callable[..., Any], given: object) -> Any:
    return await (
        function(given) if inspect.iscoroutinefunction(function) else asyncio.to_thread(function, given)
    )


async def _round(contender: Contender, kind: str, seconds: float, at_once: int) -> dict[str, list[float]]:
    """For each name: when the last call was sent, when it ended, and when its vote was acknowledged."""
    end, times = time.monotonic() + seconds, {}

    async def work() -> None:
        while time.monotonic() < end:
            name = secrets.token_hex(8)
            last = contender.approve if kind == "asked" else getattr(contender, kind)
            given = await _call(contender.propose, name) if kind == "asked" else name
            if at_once == 1 and kind in ("asked", "allowed"):
                await asyncio.sleep(_SETTLE_SECONDS)
            sent = time.time()
            answer = await _call(last, given)
            times[name] = [sent, time.time(), answer if isinstance(answer, float) else None]

    await asyncio.gather(
        *(work() for _ in range(at_once if kind == "asked" or getattr(contender, kind) else 0))
    )
    return times


async def main(which: str, folder: str, database: str) -> None:
    module, name = which.split(":")
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    answers, sys.stdout = sys.stdout, sys.stderr
    async with getattr(import_module(f"benchmarks.contenders.{module}"), name)(Path(folder), database) as one:
        print("{}", file=answers, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await _round(one, *json.loads(line))), file=answers, flush=True)


uvloop.run(main(*sys.argv[1:]))
