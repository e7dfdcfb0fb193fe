"""What earlier releases stored must replay, open, verify and finish. `tests/saved/record.py` made it."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.provider import Order
from support.stack import Stack
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from signoff.model.state import Status
from signoff.worker.workers import WORKFLOWS, sandbox

SAVED = sorted(path.parent for path in (Path(__file__).parents[1] / "saved").glob("*/ledger.sql"))
pytestmark = pytest.mark.parametrize("saved", SAVED, ids=lambda folder: folder.name)


def test_the_histories_replay(saved):
    assert {path.stem for path in (SAVED[-1] / "histories").iterdir()} == set(Status)

    async def replay():
        replayer = Replayer(workflows=WORKFLOWS, workflow_runner=sandbox())
        for status, proposal in json.loads((saved / "proposals.json").read_text()).items():
            text = (saved / "histories" / f"{status}.json").read_text()
            history = WorkflowHistory.from_json(proposal["id"], text)
            result = await replayer.replay_workflow(history, raise_on_replay_failure=False)
            assert result.replay_failure is None, status

    asyncio.run(replay())


def test_the_ledger_opens_whole_and_its_open_proposals_finish(saved, tmp_path, provider):
    def read(name):
        return json.loads((saved / name).read_text().replace("${PROVIDER_URL}", provider.url))

    (tmp_path / ".signoff").mkdir()
    with closing(sqlite3.connect(tmp_path / ".signoff" / "ledger.db")) as ledger:
        ledger.executescript((saved / "ledger.sql").read_text("utf-8"))
    stack, proposals = Stack(tmp_path, provider), read("proposals.json")
    stack.settings, stack.rules = read("signoff.yaml"), read("policy.yaml")
    stack.save()
    actions = {status: each for status, each in proposals.items() if "order_id" in each["args"]}
    orders = {status: Order(proposal["args"]["order_id"]) for status, proposal in actions.items()}
    provider.orders.update({order.id: order for order in orders.values()})
    for status in ("executing", "unknown"):
        orders[status].payments.append({"key": proposals[status]["id"], "args": proposals[status]["args"]})

    with stack.dev:
        for status, old in proposals.items():
            new = stack.get(old["id"]).model_dump(mode="json")
            kept = old.keys() if old["final"] else {"args", "votes", "received_at", "expires_at"}
            assert {name: new[name] for name in kept} == {name: old[name] for name in kept}, status
            assert old["digest"] in (None, new["digest"])
        for old in actions.values():
            key = old["args"]["order_id"]
            again = stack.gate("agent").propose(old["action"], old["args"], key=key, reason=old["reason"])
            assert again.id == old["id"]
        stack.gate("operator").resume(action="credit")
        stack.approve(stack.get(proposals["pending"]["id"]), "lead2")
        for status in ("received", "pending", "approved", "executing", "unknown"):
            stack.reaches(proposals[status]["id"], "succeeded")
            assert len(orders[status].paid) == 1
        stack.answer(proposals["running"]["children"][-1], "cancel")
        stack.reaches(proposals["running"]["id"], "partial")
    stack.check_clean_ending(stack.dev)
