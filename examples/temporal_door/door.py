"""A refund through the Temporal door: a service starts it, an approver signals, another workflow waits.

    python door.py TEMPORAL_ADDRESS

It reads agent.key and lead.key from the current folder. docs/guides/temporal.md has the set-up.
"""

import asyncio
import sys
import uuid
from pathlib import Path

from temporalio import workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import Worker

from signoff.temporal import Outcome, Signer, await_outcome


@workflow.defn
class CloseCase:
    """A workflow of another application, on its own task queue."""

    @workflow.run
    async def run(self, proposal_id: str) -> str:
        outcome = await await_outcome(proposal_id)
        return f"case {'closed' if outcome.status == 'succeeded' else 'left open'}: {outcome.explanation}"


async def judged(proposal: WorkflowHandle[object, object]) -> Outcome:
    while True:
        found: Outcome | None = await proposal.query("status", result_type=Outcome | None)
        if found and found.status != "received":
            return found
        if (await proposal.describe()).close_time:
            await proposal.result()  # this raises if Signoff has refused the start, as for a wrong key
        await asyncio.sleep(0.1)


async def main(address: str) -> None:
    client = await Client.connect(address)
    agent, lead = (Signer(name, Path(f"{name}.key").read_bytes()) for name in ("agent", "lead"))

    args = {"order_id": "order-1001", "amount_minor": 48_700}
    start = agent.propose("refund", args, key=f"case-{uuid.uuid4()}", reason="Arrived broken")
    proposal = await client.start_workflow(
        "signoff.proposal", start, id=start["proposal_id"], task_queue="signoff"
    )

    async with Worker(client, task_queue="support", workflows=[CloseCase]):
        case = await client.start_workflow(
            CloseCase.run, proposal.id, id=f"case-{proposal.id}", task_queue="support"
        )
        pending = await judged(proposal)
        print(f"{pending.id} is {pending.status}")
        await proposal.signal(
            "message", lead.approve(pending.id, digest=str(pending.digest), comment="Photos seen")
        )
        print(await case.result())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)))
