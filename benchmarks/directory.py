"""What it takes to sync 5,000 people over SCIM, and what a vote costs afterwards, on SQLite."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx
from support.scim import GROUP, SETTINGS, USER

from benchmarks.figures import Figure, at_most
from benchmarks.gate import Dev
from benchmarks.timing import medians_ms

PEOPLE, TURNS = 5_000, 30
RULE = {"effect": "require_approval", "approver_role": "support_lead", "quorum": 2}


def measure(folder: Path, new_database: Callable[[], str]) -> Iterator[Figure]:
    services = {"agent": {}, SETTINGS["service"]: {}}
    few, many = gates = [Dev(folder / name, scim=SETTINGS, services=services) for name in ("few", "many")]
    for dev in gates:
        dev.write_policy(RULE)
    with few.process, many.process:
        _sync(few, 50)
        began = time.monotonic()
        _sync(many, PEOPLE)
        yield Figure(f"{PEOPLE:,} people, one at a time, and their group: s", time.monotonic() - began)
        waiting = {dev: [dev.propose(str(number)) for number in range(TURNS + 10)] for dev in gates}
        votes = [partial(lambda dev: dev.approve(waiting[dev].pop()), dev) for dev in gates]
        small, large = medians_ms(votes, TURNS, rest_seconds=0.1)
    yield Figure("50 people: one vote of two, ms", small)
    yield at_most(f"{PEOPLE:,} people: one vote of two, ms", large, 50)


def _sync(dev: Dev, people: int) -> None:
    """As identity providers do, it looks for each user before it creates them."""
    headers = {"Authorization": f"Bearer {dev.tokens[SETTINGS['service']]}"}
    with httpx.Client(base_url=f"{dev.url}/scim/v2", headers=headers, trust_env=False, timeout=60) as http:
        members = []
        for name in (f"staff{number}@example.com" for number in range(people)):
            http.get("Users", params={"filter": f'userName eq "{name}"'}).raise_for_status()
            made = http.post("Users", json={"schemas": [USER], "userName": name}).raise_for_status()
            members.append({"value": made.json()["id"]})
        group = {"schemas": [GROUP], "displayName": "Support Leads", "members": members}
        http.post("Groups", json=group).raise_for_status()
