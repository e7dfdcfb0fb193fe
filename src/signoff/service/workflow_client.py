"""All that the service asks of Temporal. `LocalGate` and the simulation implement it in its place."""

from datetime import timedelta
from typing import Protocol

from signoff.model.envelope import Envelope
from signoff.model.views import Check


class WorkflowClient(Protocol):
    """A proposal's workflow has the proposal's id. A call that gets no answer raises `unavailable`."""

    task_queue: str
    works_at_once: bool = False  # true if a start or a signal returns only when all that it leads to is done

    async def start(self, proposal_id: str, envelope: Envelope | None = None) -> bool:
        """False if it was running. With no envelope, the workflow takes up whatever the ledger has."""

    async def signal(self, envelope: Envelope) -> None:
        """It starts a workflow if there is none, so that every message that it accepts gets an answer."""

    async def look_again(self, proposal_id: str) -> None:
        """Have its workflow read the ledger anew. It starts one if there is none."""

    async def dry_run(self, envelope: Envelope, task_queue: str, within: timedelta) -> Check:
        """Have a worker of that queue say what would become of a proposal."""

    async def sweep_now(self) -> None: ...

    async def ping(self) -> None: ...
