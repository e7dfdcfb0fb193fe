"""Run each task that changes an order's address and then its items as one plan.

    python examples/retail/plans.py FOLDER

FOLDER is as for run.py.
"""

import argparse
import sys
from itertools import combinations
from pathlib import Path

from rules import Record
from run import gate, matches, read, serving, write_calls
from store import Store

from signoff import Gate


def changes_address_then_items(calls: list[Record]) -> bool:
    return any(
        (first["name"], second["name"]) == ("modify_pending_order_address", "modify_pending_order_items")
        and first["arguments"]["order_id"] == second["arguments"]["order_id"]
        for first, second in combinations(calls, 2)
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder
    tasks, store = write_calls(folder / "tasks.json"), Store(read(folder / "db.json"))
    plans, steps = [], []
    with serving(store) as store_url, gate(store_url) as (url, agent_token, lead_token):
        agent, lead = Gate(url, token=agent_token), Gate(url, token=lead_token)
        for task, calls in tasks.items():
            if not changes_address_then_items(calls):
                continue
            wanted = [(call["name"], call["arguments"] | {"task": task}) for call in calls]
            plan = agent.plan(wanted, key=task, reason=f"Task {task}")
            while plan.status == "received":
                plan = agent.wait(plan.id, timeout=0.5)
            if plan.status == "pending":
                lead.approve(plan.id, digest=plan.digest)
            plans.append(agent.wait(plan.id, timeout=120))
            steps += [agent.get(step.proposal_id) for step in plans[-1].steps if step.proposal_id]

    done = [plan for plan in plans if plan.status == "succeeded"]
    in_order = [step.id for step in steps] == [effect["key"] for effect in store.effects]
    holds = bool(plans) and done == plans and in_order and matches(steps, store.effects)
    print(f"{len(done)} of {len(plans)} plans succeeded, on {sum(len(p.votes) for p in plans)} approvals")
    print(f"The store's {len(store.effects)} effects are their steps, in order: {'yes' if holds else 'NO'}")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
