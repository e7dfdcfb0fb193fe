"""Run each proposal to its end in the background, even if its client has disconnected."""

import asyncio
import logging
from collections import OrderedDict
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

from mcp import MCPError, types

from signoff.client import AsyncGate
from signoff.client.calls import has_outcome
from signoff.client.running import CallResult, Errored, TargetChanged
from signoff.client.scripts import HttpRequest, Run, Script
from signoff.integrations._arguments import check
from signoff.integrations._tools import ToolReply, arun, complete
from signoff.integrations.mcp import _inspecting, _keys, _results, _schemas
from signoff.integrations.mcp._catalog import Catalog
from signoff.integrations.mcp._presence import Presence
from signoff.integrations.mcp._upstream import NotReached, Upstream, cause_of
from signoff.model.errors import NotDone, SignoffError
from signoff.model.values import JsonObject
from signoff.model.views import Permit, Proposal

log = logging.getLogger("signoff")

_CHECK_SECONDS = 30
_QUICK_CHECK_SECONDS = 1
_OUTAGE_PAUSE_SECONDS = 2
_WHOLE_RESULTS = 32
_LAST_REPORT_SECONDS = 2


class ToolJob:
    task: asyncio.Task[ToolReply]

    def __init__(self, first: Proposal, last: Proposal, permit: Permit | None) -> None:
        self.first, self.last, self.permit = first, last, permit
        self.committed = permit is not None  # a claim is on its way, or its permit is in use


class Jobs:
    def __init__(self, gate: AsyncGate, upstream: Upstream, catalog: Catalog) -> None:
        self._gate, self._upstream, self._catalog = gate, upstream, catalog
        self._stopping = self._winding_down = self._abandoned = False
        self._limits: dict[asyncio.Timeout, datetime] = {}  # of each call under way, with its `report_by`
        self.open: dict[str, ToolJob] = {}  # by the id of the first revision
        self.presence = Presence(gate, lambda: self.open)
        self._turn = asyncio.Lock()  # so that no other inspected call changes what this one has just read
        self.claiming: set[asyncio.Task[Any]] = set()  # proposals on their way that may bring a permit
        # Signoff keeps no large result, and masks sensitive text in the others.
        self.results: OrderedDict[str, types.CallToolResult] = OrderedDict()

    def take(self, first: Proposal, last: Proposal, permit: Permit | None = None) -> ToolJob:
        if permit or first.id not in self.open:
            job = self.open[first.id] = ToolJob(first, last, permit)
            job.task = asyncio.create_task(self._run_to_end(job))
            job.task.add_done_callback(lambda _: self.open.get(first.id) is job and self.open.pop(first.id))
            self.presence.hurry()
        return self.open[first.id]

    async def upstream_answers(self) -> bool:
        """It waits only briefly, since people needn't wait for the server before they are asked."""
        if failure := await self._catalog.try_refresh(_QUICK_CHECK_SECONDS):
            log.debug("Proposing without a claim: %s", failure)
        return failure is None

    def wind_down(self) -> None:
        """The process is stopping, so each running tool gets only until its permit's `report_by`."""
        self._winding_down = True
        for limit, report_by in self._limits.items():
            seconds = 0 if self._abandoned else (report_by - datetime.now(UTC)).total_seconds()
            if not limit.expired():
                limit.reschedule(asyncio.get_running_loop().time() + seconds)

    def abandon(self) -> None:
        """Cut off running tools, and wait only briefly for the reports of that."""
        self._stopping = self._abandoned = True
        self.wind_down()
        for task in self.claiming:
            task.cancel()
        for job in self.open.values():
            asyncio.get_running_loop().call_later(_LAST_REPORT_SECONDS, job.task.cancel)

    async def stop(self) -> None:
        """Finish and report claimed calls. The others stay in Signoff, where a later proxy finds them."""
        self._stopping = True
        self.wind_down()
        if self.claiming:
            await asyncio.wait(self.claiming)
        if claimed := sum(job.committed for job in self.open.values()):
            log.warning(
                "Finishing %d claimed call(s) before stopping. Another signal cuts them off.", claimed
            )
        left = [job for job in self.open.values() if not job.committed]
        for job in left:
            job.task.cancel()
        tasks = [job.task for job in self.open.values()]
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                log.error("A call failed while the proxy was stopping: %s", type(result).__name__)
        await self.presence.leave(job.first.id for job in left if not job.last.final)

    async def _run_to_end(self, job: ToolJob) -> ToolReply:
        if has_outcome(job.last):
            return ToolReply("over", "", CallResult(job.first, job.last))
        while True:
            reply = await self._step_through(job)
            if reply.state == "over" or (
                reply.call_result is None and datetime.now(UTC) > job.last.expires_at
            ):
                return reply
            log.warning("Still waiting for %s. %s", job.last.id, reply.text)
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    async def _step_through(self, job: ToolJob) -> ToolReply:
        """Run the script one step at a time, to check the upstream before a claim and to track the permit."""
        script, answer, has_permit = complete(job.first, None, job.permit), None, False
        job.permit = None
        while True:
            try:
                step = script.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            has_permit = job.committed = has_permit or isinstance(step, Run)
            if self._stopping and not has_permit:
                raise asyncio.CancelledError
            if isinstance(step, HttpRequest) and step.path.endswith("/claim"):
                if answer := await self._upstream_error(job):
                    continue
                job.committed = True
            answer = await arun(self._gate, _single_step(step), lambda permit: self._run(job, permit))

    async def _upstream_error(self, job: ToolJob) -> SignoffError | None:
        """If the upstream is down, delay the claim as if it were held, so that the approval isn't wasted."""
        if failure := await self._catalog.try_refresh(_CHECK_SECONDS):
            log.warning("%s is approved, and waits for the MCP server: %s", job.last.id, failure)
            return SignoffError("held", "The MCP server does not answer.")
        return None

    async def _run(self, job: ToolJob, permit: Permit) -> JsonObject:
        tool = self._catalog.gated.get(permit.action)
        if tool is None:
            raise NotDone("the MCP server no longer has this tool")
        args = _for_tool(tool, job.first, permit.args)
        if problem := _schemas.first_problem(tool.input_schema, args):
            raise NotDone(f"the tool's own schema refuses the approved arguments: {problem}")
        # An editor may have removed an argument that has a default.
        check(_schemas.filled(tool.input_schema, args), args)
        try:
            async with self._turn if tool.name in self._catalog.inspect else nullcontext():
                await self._check_its_target(tool.name, job.first, args, permit.proposal_id != job.first.id)
                result = await self._call(tool.name, args, permit.report_by)
        except NotReached as error:
            raise NotDone(error.message) from None
        except MCPError as error:
            # It is never `failed`: servers send even "invalid params" after a tool has run.
            if self._upstream.has_answered_with(error):
                raise Errored({"exception": error.message[:1000]}) from None
            raise
        self.results[permit.proposal_id] = result
        if len(self.results) > _WHOLE_RESULTS:
            self.results.popitem(last=False)
        kept = _results.to_keep(result)
        if result.is_error:
            raise Errored(kept)
        return kept

    async def _check_its_target(self, tool: str, first: Proposal, args: JsonObject, is_revised: bool) -> None:
        try:
            now = await self._catalog.readings(tool, args)
        except Exception as error:
            raise NotDone(f"its target could not be read again: {cause_of(error)}") from None
        if why := _inspecting.what_changed(first.evidence, now):
            revised = "what was shown may be for the first arguments; send the call again with the final ones"
            raise TargetChanged(f"{why}, and {revised}" if is_revised else why)

    async def _call(self, tool: str, args: JsonObject, report_by: datetime) -> types.CallToolResult:
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._limits[limit] = report_by
                if self._winding_down:
                    self.wind_down()
                return await self._upstream.send(lambda client: client.call_tool(tool, args))
        except TimeoutError:
            if limit.expired():
                raise TimeoutError("the proxy stopped before the tool had answered") from None
            raise
        finally:
            del self._limits[limit]


def _single_step(step: HttpRequest | Run | float) -> Script[Any]:
    return (yield step)


def _for_tool(tool: types.Tool, first: Proposal, approved: JsonObject) -> JsonObject:
    """Drop the defaults that only the action's schema has. Keep all that a model or a person gave."""
    schema = tool.input_schema
    if "properties" not in schema or schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        return approved
    added = first.args.keys() - {*_keys.names_sent(first), *(schema["properties"] or ())}
    return {name: value for name, value in approved.items() if name not in added or value != first.args[name]}
