"""Answer a gated call before the client times out, while its work continues in the background."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from datetime import timedelta
from time import monotonic
from typing import Any, NamedTuple

from mcp import types

from signoff.client import AsyncGate
from signoff.client.calls import has_outcome
from signoff.client.model_messages import error_message, question_message
from signoff.client.running import CallResult
from signoff.integrations import _tools
from signoff.integrations._replying import send_reply
from signoff.integrations._tools import ToolCall, arun
from signoff.integrations.mcp import _keys, _results, _schemas
from signoff.integrations.mcp._catalog import Catalog
from signoff.integrations.mcp._jobs import Jobs, ToolJob
from signoff.integrations.mcp._keys import CallId
from signoff.integrations.mcp._upstream import cause_of
from signoff.model.errors import SignoffError
from signoff.model.values import JsonObject, coerce_json, fingerprint
from signoff.model.views import Proposal

log = logging.getLogger("signoff")
_MAX_OPEN = 1000  # each holds a connection to Signoff
_REFRESH_SECONDS = 0.5
_OVERTAKEN = (
    "REPEAT: This call did not run now. An identical one ran earlier, and you were not told. Other calls have"
    " run since, and may have undone it. If you mean to do it a second time, send it again."
)


class Joined(NamedTuple):
    job: ToolJob
    is_repeat: bool = False
    note: str = ""  # for the model


Opened = Joined | str  # or else the text of a refusal


@dataclass(frozen=True, kw_only=True)
class ProxyOptions:
    answer_within: timedelta
    join_for: timedelta
    ask: str | None
    on_behalf_of: str | None


class Gating:
    def __init__(self, gate: AsyncGate, catalog: Catalog, jobs: Jobs, options: ProxyOptions) -> None:
        self._gate, self._catalog, self._jobs, self._options = gate, catalog, jobs, options
        self._opening: dict[str, asyncio.Task[Opened]] = {}  # by a call's content, or by a proposal's id

    async def call(self, tool: str, args: JsonObject, deadline: float) -> types.CallToolResult:
        call = self._as_call(tool, args)
        try:
            call_id = CallId.of(call)
        except SignoffError as error:
            return _results.plain(error_message(error))
        name = f"call {call_id.content}"
        is_repeat = name in self._opening
        opening = self._open(name, lambda: self._propose(call, call_id))
        return await self._answer(opening, str(call_id), deadline, is_repeat)

    async def wait(self, args: JsonObject, deadline: float) -> types.CallToolResult:
        if not isinstance(id := args.get("id"), str) or not 0 < len(id) <= 100:
            return _results.plain(_refusal("Give the `id` from the PENDING answer"))
        if args.get("reply") or args.get("arguments"):
            name = f"reply {fingerprint(coerce_json(args))}"
            return await self._answer(self._open(name, lambda: self._reply(id, args)), id, deadline, False)
        for job in self._jobs.open.values():
            if id in (job.first.id, job.last.id):
                return await self._outcome(job, deadline)
        return await self._answer(self._open(f"wait {id}", lambda: self._look_up(id)), id, deadline, False)

    async def _reply(self, id: str, args: JsonObject) -> Opened:
        if isinstance(opened := await self._look_up(id), str):
            return opened
        job, asked = opened.job, await self._gate.get(id if id.startswith("p_") else opened.job.last.id)
        note = await arun(self._gate, send_reply(asked, args, secrets.token_hex(16)))
        job.last = await self._gate.wait(asked.id, timeout=0)
        return Joined(job, note=note)

    async def until_idle(self) -> None:
        """Wait until this process has nothing left to run. Open questions don't count."""
        self._jobs.wind_down()
        while tasks := [
            *self._opening.values(),
            *(job.task for job in self._jobs.open.values() if job.first.kind == "action"),
        ]:
            await asyncio.wait(tasks)

    async def stop(self) -> None:
        for task in self._opening.values():
            if task not in self._jobs.claiming:
                task.cancel()
        await self._jobs.stop()

    def _as_call(self, tool: str, args: JsonObject) -> ToolCall:
        role, person = self._options.ask, self._options.on_behalf_of
        place = ["mcp", person]
        if role and tool in self._catalog.own:
            make = _tools.question if tool == _tools.ASK_HUMAN else _tools.notice
            return make(args, role, place, on_behalf_of=person)
        reason = "An agent called this tool over MCP, which carries no reason."
        args = _schemas.filled(self._catalog.tools[tool].input_schema, args)
        return ToolCall(self._catalog.action_of(tool), args, place, reason, person)

    def _open(self, name: str, work: Callable[[], Coroutine[Any, Any, Opened]]) -> asyncio.Task[Opened]:
        async def opened() -> Opened:
            try:
                return await work()
            except SignoffError as error:
                return error_message(error)

        if name not in self._opening:
            self._opening[name] = asyncio.create_task(opened())
            self._opening[name].add_done_callback(lambda _: self._opening.pop(name))
        return self._opening[name]

    async def _propose(self, call: ToolCall, call_id: CallId) -> Opened:
        joining = _keys.joinable(call_id, self._options.join_for, self._jobs.presence.known)
        if not isinstance(found := await arun(self._gate, joining), int):
            return Joined(self._jobs.take(*found), True)
        if len(self._jobs.open) >= _MAX_OPEN:
            return _refusal(f"{_MAX_OPEN} calls are waiting already; send it again later")
        if tool := self._catalog.gated.get(call.action):
            try:
                call = replace(call, evidence=await self._catalog.readings(tool.name, dict(call.args)))
            except Exception as error:
                return _refusal(f"Its target could not be read for the approver: {cause_of(error)}")
        # As before any claim, so that a server that is down doesn't use up the permit.
        claim = call.action in self._catalog.gated and await self._jobs.upstream_answers()
        if claim and (task := asyncio.current_task()):
            self._jobs.claiming.add(task)
            task.add_done_callback(self._jobs.claiming.discard)
        reply = await arun(self._gate, _tools.submit(_keys.numbered(call, call_id, found), claim=claim))
        if reply.error and reply.error.code == "key_reused" and call.evidence:  # another proxy was quicker
            return await self._look_up(str(call_id))
        if reply.call_result is None:
            return reply.text
        return Joined(self._jobs.take(reply.call_result.first, reply.call_result.last, reply.permit))

    async def _look_up(self, id: str) -> Opened:
        if call_id := CallId.read(id):
            if proposing := self._opening.get(f"call {call_id.content}"):
                await asyncio.wait([proposing])
            found = await arun(self._gate, _keys.joinable(call_id, self._options.join_for))
            if isinstance(found, int):
                return _refusal("Signoff has not received that call; send it again")
            first: Proposal | None = found[0]
            is_repeat = found[1].ended_at is not None and found[1].ended_at < call_id.at
        else:
            first, is_repeat = await arun(self._gate, _keys.own_first_revision(id)), False
        if first is None or not await self._is_ours(first):
            return (
                f"ERROR: No call of this server's tools has the id {id!r}. That is not a yes. "
                "Check the id, and use the wait tool of the server that gave it."
            )
        return Joined(self._jobs.take(first, await arun(self._gate, _tools.last_revision(first))), is_repeat)

    async def _is_ours(self, proposal: Proposal) -> bool:
        if proposal.on_behalf_of != self._options.on_behalf_of:
            return False
        if proposal.kind != "action":
            return proposal.args.get("role") == self._options.ask
        if proposal.action not in self._catalog.gated and (failure := await self._catalog.try_refresh(None)):
            log.warning("Can't list the upstream's tools, so the last list is used: %s", failure)
        return proposal.action in self._catalog.gated

    async def _answer(
        self, opening: asyncio.Task[Opened], id: str, deadline: float, is_repeat: bool
    ) -> types.CallToolResult:
        if not await _is_done_by(opening, deadline):
            words = "PENDING: Signoff has not answered yet. Don't act as if it were done."
            return _results.plain(f"{words} {self._how_to_wait(id)}", "pending", id)
        if isinstance(opened := opening.result(), str):
            return _results.plain(opened)
        return await self._outcome(opened.job, deadline, is_repeat or opened.is_repeat, opened.note)

    async def _outcome(
        self, job: ToolJob, deadline: float, is_repeat: bool = False, note: str = ""
    ) -> types.CallToolResult:
        refresh_seconds = min(_REFRESH_SECONDS, self._options.answer_within.total_seconds() / 2)
        if not await _is_done_by(job.task, deadline - refresh_seconds):
            try:
                refreshing = self._gate.wait(job.last.id, timeout=0)
                job.last = await asyncio.wait_for(refreshing, deadline - monotonic())
            except (SignoffError, TimeoutError) as error:
                log.debug("Answering with the last known status of %s: %s", job.last.id, type(error).__name__)
        call_result = CallResult(job.first, job.last)
        if job.task.done() and not job.task.cancelled():
            if (reply := job.task.result()).call_result is None:
                return _results.plain(reply.text, id=job.last.id)
            call_result = reply.call_result
        last = call_result.last
        if last.needs_reply:
            return _results.plain(question_message(call_result, self._catalog.wait_tool), "pending", last.id)
        if (
            is_repeat
            and last.status == "succeeded"
            and next(reversed(self._jobs.results), last.id) != last.id
        ):
            return _results.plain(f"{_OVERTAKEN} [Signoff id {last.id}]", "repeat", last.id)
        is_over = has_outcome(last) or not call_result.recorded
        notes = [self._as_repeat(last, is_over)] if is_repeat else []
        notes += [] if is_over else [self._how_to_wait(last.id)]
        whole = self._jobs.results.get(last.id) if is_over else None
        return _results.answer(call_result, whole, " ".join([*notes, note]).strip())

    def _as_repeat(self, last: Proposal, is_over: bool) -> str:
        if not is_over:
            return "This call has joined an earlier identical one."
        again = (
            "To do it anew, send the call again."
            if last.final
            else "The same call gets this answer while the outcome is unknown."
        )
        return (
            "This is the outcome of an earlier identical call, and nothing was done a second time. "
            f"So whatever has changed since that call still stands. {again}"
        )

    def _how_to_wait(self, id: str) -> str:
        return f'For the outcome, call {self._catalog.wait_tool} with the id "{id}".'


def _refusal(why: str) -> str:
    return error_message(SignoffError("invalid_arguments", why))


async def _is_done_by(task: asyncio.Task[Any], deadline: float) -> bool:
    """Unlike `wait_for`, this leaves the task alone if time runs out or the caller is cancelled."""
    await asyncio.wait([task], timeout=max(deadline - monotonic(), 0))
    return task.done() and not task.cancelled()
