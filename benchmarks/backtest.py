"""Time and peak memory of `signoff policy backtest`, on made-up calls to the example shop.

Each run is a fresh process that reads the file and judges every call under two policies.
"""

import csv
import json
import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.commands import Run, run
from benchmarks.figures import Figure, at_most
from signoff.config.places import SHOP_CONFIG

START = datetime(2030, 1, 1, tzinfo=UTC)


def calls(count: int) -> Iterator[dict[str, Any]]:
    draw = random.Random(1)
    for number in range(count):
        amount = max(1, int(draw.lognormvariate(8.5, 1.5)))
        yield {
            "time": (START + timedelta(seconds=30 * number)).isoformat(),
            "action": "refund",
            "args": {"order_id": f"A-{draw.randrange(5000)}", "amount_minor": amount, "currency": "RUB"},
            "facts": {"refundable_minor": amount, "refunds": 0},
            "decision": draw.choices(["approved", "rejected"], [19, 1])[0] if amount > 5000 else None,
        }


def write(path: Path, count: int) -> None:
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            table = csv.writer(file)
            table.writerow(["time", "action", "order_id", "amount_minor", "currency", "facts", "decision"])
            for call in calls(count):
                facts = json.dumps(call["facts"])
                table.writerow([call["time"], "refund", *call["args"].values(), facts, call["decision"]])
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(call) + "\n" for call in calls(count))
        else:
            file.writelines(("," if n else "[") + json.dumps(call) for n, call in enumerate(calls(count)))
            file.write("]")


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    candidate = folder / "candidate.yaml"
    candidate.write_text(SHOP_CONFIG.with_name("policy.yaml").read_text().replace("<= 5000", "<= 10000"))

    def backtest(suffix: str, count: int) -> Run:
        write(path := folder / f"calls.{suffix}", count)
        done = run("policy", "backtest", path, "--policy", candidate, "--config", SHOP_CONFIG, "--json")
        outcomes = json.loads(done.output)["outcomes"]
        if outcomes["allowed"] + outcomes["asked"] + outcomes["denied"] != count:
            raise SystemExit(f"Not every call was judged: {outcomes}")
        return done

    for suffix in ("jsonl", "json", "csv"):
        few, many = backtest(suffix, 10_000), backtest(suffix, 100_000)
        yield at_most(f"{suffix}: 100,000 calls, s", many.seconds, 30)
        yield Figure(f"{suffix}: 100,000 calls, peak MB", many.peak_mb)
        yield at_most(f"{suffix}: memory, 100,000 over 10,000", many.peak_mb / few.peak_mb, 1.1)
