"""Time and peak memory of `signoff policy backtest`, on made-up calls to the example shop.

Each run is a fresh process that reads the file and judges every call under two policies.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from signoff.config.places import SHOP_CONFIG

START = datetime(2030, 1, 1, tzinfo=UTC)


def calls(count):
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


def write(path, count):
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


def measure(path, candidate, count):
    words = ["policy", "backtest", path, "--policy", candidate, "--config", SHOP_CONFIG, "--json"]
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "signoff", *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        outcomes = json.load(process.stdout)["outcomes"]
        _, _, usage = os.wait4(process.pid, 0)
    if outcomes["allowed"] + outcomes["asked"] + outcomes["denied"] != count:
        sys.exit(f"Not every call was judged: {outcomes}")
    peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak_mib


def main():
    slowest = 0
    with tempfile.TemporaryDirectory() as folder:
        candidate = Path(folder, "candidate.yaml")
        candidate.write_text(SHOP_CONFIG.with_name("policy.yaml").read_text().replace("<= 5000", "<= 10000"))
        for suffix in sys.argv[1:] or ("jsonl", "json", "csv"):
            for count in (10_000, 100_000):
                write(path := Path(folder, f"calls.{suffix}"), count)
                seconds, cpu_seconds, peak_mib = measure(path, candidate, count)
                figures = f"{seconds:5.1f} s, {cpu_seconds:5.1f} s of CPU, peak {peak_mib:.0f} MiB"
                print(f"{suffix:5} {count:7,} calls: {figures}", flush=True)
                slowest = max(slowest, seconds)
    sys.exit("Slower than 30 s." if slowest >= 30 else 0)


if __name__ == "__main__":
    main()
