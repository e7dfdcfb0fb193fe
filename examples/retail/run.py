"""Put every write call of τ²-bench's retail tasks through the gate, twice, and check the store's books.

    python examples/retail/run.py FOLDER

FOLDER holds db.json and tasks.json: data/tau2/domains/retail of github.com/sierra-research/tau2-bench,
by Sierra Research, MIT licence.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from rules import TOOLS, Record
from store import Store, create_app

from signoff import AsyncGate, Proposal

SIGNOFF = [sys.executable, "-m", "signoff"]
TASKS_AT_ONCE = 6
LEADS_CEILING_MINOR = 250_000


def read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        sys.exit(f"Can't read {path}: {getattr(error, 'strerror', error)}. See --help.")


def write_calls(path: Path) -> dict[str, list[Record]]:
    try:
        calls = {str(task["id"]): task["evaluation_criteria"]["actions"] or [] for task in read(path)}
        return {task: [call for call in made if call["name"] in TOOLS] for task, made in calls.items()}
    except (KeyError, TypeError) as error:
        sys.exit(f"{path} does not hold τ²-bench tasks: {error!r}")


@contextmanager
def serving(store: Store) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(create_app(store), log_level="warning", timeout_keep_alive=60))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def gate(store_url: str, config: str = "signoff.yaml") -> Iterator[tuple[str, str, str]]:
    """Run `signoff dev`, and give its URL and the tokens of the agent and the lead."""
    with tempfile.TemporaryDirectory() as state:
        where = ["--config", str(Path(__file__).with_name(config)), "--state", state]
        agent, lead = (
            subprocess.check_output([*SIGNOFF, "token", "create", name, *where], text=True)
            for name in ("agent", "lead")
        )
        env = os.environ | {"RETAIL_STORE_URL": store_url, "SIGNOFF_LOG_LEVEL": "error"}
        with subprocess.Popen(
            [*SIGNOFF, "dev", "--port", "0", *where], env=env, stdout=subprocess.PIPE, text=True
        ) as dev:
            try:
                ready = next((line for line in dev.stdout or () if "is ready at" in line), None)
                yield (ready or sys.exit("The gate did not start.")).split()[-1], agent, lead
            finally:
                dev.terminate()
                dev.communicate()


async def decide(lead: AsyncGate, proposal_id: str) -> None:
    """The scripted approver looks only at what Signoff fetched."""
    card = await lead.get(proposal_id)
    if (card.inspection or {})["facts"]["refund_minor"] > LEADS_CEILING_MINOR:
        await lead.reject(card.id, digest=card.digest, comment="Call the customer first")
    else:
        await lead.approve(card.id, digest=card.digest)


async def replay(
    tasks: dict[str, list[Record]], url: str, agent_token: str, lead_token: str
) -> list[Proposal]:
    ended, slots = [], asyncio.Semaphore(TASKS_AT_ONCE)

    async def run(task: str, agent: AsyncGate, lead: AsyncGate) -> None:
        async with slots:
            for number, call in enumerate(tasks[task]):
                args = call["arguments"] | {"task": task}
                proposal = await agent.propose(
                    call["name"], args, key=f"{task}/{number}", reason=f"Task {task}"
                )
                while proposal.status == "received":
                    proposal = await agent.wait(proposal.id, timeout=0.5)
                if proposal.status == "pending":
                    await decide(lead, proposal.id)
                ended.append(await agent.wait(proposal.id, timeout=120))

    async with AsyncGate(url, token=agent_token) as agent, AsyncGate(url, token=lead_token) as lead:
        await asyncio.gather(*(run(task, agent, lead) for task in tasks))
    return ended


def how(proposal: Proposal) -> str:
    if proposal.status == "succeeded":
        return "approved by the lead" if proposal.votes else "allowed by policy"
    if proposal.status == "denied":
        return "by policy" if proposal.rule else "by inspect, as the store would refuse it"
    return "by the lead" if proposal.votes else ""


def matches(proposals: list[Proposal], effects: list[Record]) -> bool:
    cleared = [
        (p.id, p.action, p.args, (p.inspection or {})["facts"]["refund_minor"])
        for p in proposals
        if p.status == "succeeded"
    ]
    done = [(e["key"], e["tool"], e["args"] | {"task": e["task"]}, e["refund_minor"]) for e in effects]
    return sorted(cleared, key=lambda row: row[0]) == sorted(done, key=lambda row: row[0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--rest", action="store_true", help="use rest.yaml, in place of the Python actions")
    given = parser.parse_args()
    folder, config = given.folder, "rest.yaml" if given.rest else "signoff.yaml"
    tasks, store = write_calls(folder / "tasks.json"), Store(read(folder / "db.json"))
    print(f"{sum(map(len, tasks.values()))} write calls in {len(tasks)} tasks", flush=True)
    with serving(store) as store_url, gate(store_url, config) as access:
        first = asyncio.run(replay(tasks, *access))
        effects = list(store.effects)
        second = asyncio.run(replay(tasks, *access))

    for (status, way), count in sorted(Counter((p.status, how(p)) for p in first).items(), reverse=True):
        print(f"{count:5}  {status:10} {way}")
    succeeded, added = sum(p.status == "succeeded" for p in first), len(store.effects) - len(effects)
    checks = {
        "Every proposal is final": all(p.final for p in first),
        f"The store's {len(effects)} effects equal the {succeeded} succeeded proposals, one for one": matches(
            first, effects
        ),
        f"A second run with the same keys gave the same proposals and added {added} effects": added == 0
        and {(p.id, p.status) for p in first} == {(p.id, p.status) for p in second},
    }
    for claim, holds in checks.items():
        print(f"{claim}: {'yes' if holds else 'NO'}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
