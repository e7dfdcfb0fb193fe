"""The service's `WorkflowClient`, on Temporal's SDK."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

import structlog
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, ListWorkflowExecutionsRequest
from temporalio.client import Client, ScheduleOverlapPolicy, WorkflowFailureError
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from signoff.model.envelope import Envelope
from signoff.model.errors import HTTP_STATUS, SignoffError
from signoff.model.views import Check
from signoff.service.workflow_client import WorkflowClient
from signoff.workflows import wire

log = structlog.get_logger()

_PATIENCE_SECONDS = 3  # our own, because the SDK keeps retrying well past an `rpc_timeout`
_RUNNING = f"WorkflowType = '{wire.PROPOSAL}' AND ExecutionStatus = 'Running'"
_TASK_TIMEOUT = timedelta(seconds=5)


@asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except (TimeoutError, RPCError, RuntimeError) as error:  # RuntimeError: a lazy client's first connect
        raise SignoffError("unavailable", "Temporal did not answer; repeat the request.") from error


@dataclass
class TemporalClient(WorkflowClient):
    client: Client
    task_queue: str
    eager: bool = False  # only where a worker shares the client

    @property
    def address(self) -> str:
        return self.client.service_client.config.target_host

    @property
    def our_runs(self) -> str:
        """A query of Temporal's visibility store."""
        queue = json.dumps(self.task_queue, ensure_ascii=False)
        return f"WorkflowType = '{wire.PROPOSAL}' AND TaskQueue = {queue}"

    async def start(self, proposal_id: str, envelope: Envelope | None = None) -> bool:
        try:
            async with _in_time():
                await self.client.start_workflow(
                    wire.PROPOSAL,
                    args=[envelope.raw()] if envelope else [],
                    id=proposal_id,
                    task_queue=self.task_queue,
                    task_timeout=_TASK_TIMEOUT,
                    request_eager_start=self.eager,
                )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def signal(self, envelope: Envelope) -> None:
        await self._signal(envelope.proposal_id, wire.MESSAGE, envelope.raw())

    async def _signal(self, proposal_id: str, name: str, *args: bytes) -> None:
        async with _in_time():
            await self.client.start_workflow(
                wire.PROPOSAL,
                id=proposal_id,
                task_queue=self.task_queue,
                task_timeout=_TASK_TIMEOUT,
                start_signal=name,
                start_signal_args=args,
            )

    async def look_again(self, proposal_id: str) -> None:
        await self._signal(proposal_id, wire.LOOK_AGAIN)

    async def dry_run(self, envelope: Envelope, task_queue: str, within: timedelta) -> Check:
        async with _in_time():
            run = await self.client.start_workflow(
                wire.CHECK,
                args=[envelope.raw(), task_queue, within.total_seconds()],
                id=f"{wire.CHECK}/{envelope.message_id}",
                task_queue=self.task_queue,
                execution_timeout=within,
                request_eager_start=self.eager,
            )
        try:
            return Check.model_validate_json(await asyncio.wait_for(run.result(), within.total_seconds()))
        except (WorkflowFailureError, TimeoutError, RPCError) as error:
            cause = getattr(getattr(error, "cause", None), "cause", None)
            if isinstance(cause, ApplicationError) and cause.type in HTTP_STATUS:
                raise SignoffError(str(cause.type), cause.message) from None
            raise SignoffError("unavailable", "No worker answered the check in time.") from None

    async def sweep_now(self) -> None:
        async with _in_time():
            schedule = self.client.get_schedule_handle(f"{wire.SWEEP}.{self.task_queue}")
            await schedule.trigger(overlap=ScheduleOverlapPolicy.BUFFER_ONE)

    async def ping(self) -> None:
        await self.retention()

    async def running(self) -> dict[str, str]:
        found: dict[str, str] = {}
        request = ListWorkflowExecutionsRequest(
            namespace=self.client.namespace, query=_RUNNING, page_size=1000
        )
        while True:  # raw, since the SDK's own list decodes each run, which takes far longer than fetching it
            page = await self.client.workflow_service.list_workflow_executions(request, retry=True)
            found |= {run.execution.workflow_id: run.task_queue for run in page.executions}
            if not page.next_page_token:
                return found
            request.next_page_token = page.next_page_token

    async def count_running(self) -> int:
        return (await self.client.count_workflows(f"{self.our_runs} AND ExecutionStatus = 'Running'")).count

    async def move_to_our_queue(self, proposal_id: str) -> bool:
        """Replace a run on a task queue that isn't ours, handing on the messages that it had accepted."""
        found = await self.client.get_workflow_handle(proposal_id).describe()
        if found.task_queue == self.task_queue or found.close_time:
            return False
        old = self.client.get_workflow_handle(proposal_id, run_id=found.run_id)
        await old.terminate(reason=f"Signoff serves the task queue {self.task_queue}")
        async for event in old.fetch_history_events():
            for message in await self.messages_in(event):
                await self._signal(proposal_id, wire.MESSAGE, message)
        await self.start(proposal_id)
        return True

    async def messages_in(self, event: HistoryEvent) -> list[bytes]:
        """Those of a start or a signal."""
        signal = event.workflow_execution_signaled_event_attributes
        signalled = signal.input.payloads if signal.signal_name == wire.MESSAGE else ()
        payloads = [*event.workflow_execution_started_event_attributes.input.payloads, *signalled]
        codec = self.client.data_converter.payload_codec
        return [payload.data for payload in (await codec.decode(payloads) if codec else payloads)]

    async def retention(self) -> timedelta:
        """The namespace's retention. An answer also shows that Temporal is up and has that namespace."""
        async with _in_time():
            found = await self.client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=self.client.namespace)
            )
        return found.config.workflow_execution_retention_ttl.ToTimedelta()
