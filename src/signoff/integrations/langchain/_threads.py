"""Resume one thread if its proposals no longer wait. Events only say which thread to check."""

import asyncio
import inspect
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphRecursionError
from langgraph.pregel import Pregel
from langgraph.types import PregelTask, StateSnapshot

from signoff.client import calls
from signoff.client.scripts import Script
from signoff.integrations import _tools
from signoff.integrations.langchain._leases import IoMode, Lease, Leases
from signoff.integrations.langchain._pausing import log, signoff_interrupts
from signoff.model.errors import SignoffError
from signoff.model.views import Event

RESUMED_FROM = "signoff_resumed_from"


@dataclass(frozen=True)
class ThreadState:
    checkpoint: str | None  # None if the checkpointer has no such thread
    resumed_from: str | None  # the checkpoint that a resumer started from, if a resumer saved this one
    saved_at: float  # the time of the latest checkpoint, including those of subgraphs
    awaited: frozenset[str]  # the proposals that it is paused for
    takes_questions: frozenset[str]  # those of them about which its model can be asked
    is_interrupted: bool  # also by the developer's own `interrupt()`, but not by a breakpoint
    has_work: bool
    may_be_running: bool  # a task has neither ended nor paused

    @classmethod
    def of(cls, state: StateSnapshot) -> Self:
        levels = list(_levels(state))
        tasks = [task for level in levels for task in level.tasks if not _inner(task)]
        times = [datetime.fromisoformat(level.created_at).timestamp() for level in levels if level.created_at]
        pauses = [one.value for task in tasks for one in signoff_interrupts(task.interrupts)]
        return cls(
            checkpoint=state.config["configurable"]["checkpoint_id"] if state.created_at else None,
            resumed_from=str((state.metadata or {}).get(RESUMED_FROM) or "") or None,
            saved_at=max(times, default=0),
            awaited=frozenset(one["proposal_id"] for one in pauses),
            takes_questions=frozenset(one["proposal_id"] for one in pauses if one.get("takes_questions")),
            is_interrupted=any(task.interrupts for task in tasks),
            has_work=bool(state.tasks),
            may_be_running=any(not (task.interrupts or task.error) and task.result is None for task in tasks),
        )


def _levels(state: StateSnapshot) -> Iterator[StateSnapshot]:
    yield state
    for inner in filter(None, map(_inner, state.tasks)):
        yield from _levels(inner)


def _inner(task: PregelTask) -> StateSnapshot | None:
    """Return the task's running subgraph, if any. The task's own interrupts are then out of date."""
    inner = task.state
    return inner if isinstance(inner, StateSnapshot) and inner.tasks and task.result is None else None


T = TypeVar("T")
ResumeResult = Literal["done", "later", "failed"]

_APPROVING_EVENTS = {"allowed", "approved", "covered"}
_ENDING_EVENTS = {
    "succeeded",
    "failed",
    "unknown",
    "stale",
    "denied",
    "rejected",
    "expired",
    "withdrawn",
    "answered",
}


@dataclass(frozen=True)
class WakeUp:
    thread: str
    proposed_at: float
    event_at: float
    claimable: frozenset[str]  # the approved proposals that this thread must claim and run


@dataclass(frozen=True)
class Threads:
    gate: _tools.AnyGate
    graph: Pregel[Any, Any, Any, Any]
    saver: BaseCheckpointSaver[Any]
    prefix: str
    config: Callable[[str], RunnableConfig] | None
    context: Callable[[str], Any] | None
    on_result: Callable[[str, Any], Any] | None
    takeover_seconds: float
    io_mode: IoMode
    _in_progress: dict[str, object] = field(default_factory=dict)

    async def call_gate(self, script: Script[T]) -> T:
        answer: T = await self.io_mode.call(_tools.run, _tools.arun, self.gate, script)
        return answer

    async def wake_for(self, event: Event) -> WakeUp | None:
        """A revision has its predecessor's reference, so its events lead to the same thread."""
        is_a_question = event.type == "commented" and event.data["needs_reply"]
        if not (is_a_question or event.type in _APPROVING_EVENTS | _ENDING_EVENTS):
            return None
        try:
            proposal = await self.call_gate(calls.get(event.proposal_id))
        except SignoffError as error:
            if error.code == "not_found":  # a webhook may tell of other requesters' proposals
                return None
            raise
        reference = proposal.reference or ""
        needs_thread = is_a_question or event.type in _ENDING_EVENTS or proposal.run_by == "requester"
        if proposal.kind == "notice" or not needs_thread or not reference.startswith(self.prefix):
            return None
        claimable = frozenset([proposal.id] if calls.is_claimable(proposal) else [])
        times = proposal.received_at.timestamp(), event.at.timestamp()
        return WakeUp(reference.removeprefix(self.prefix), *times, claimable)

    async def resume_if_due(self, wake: WakeUp) -> ResumeResult:
        """This never raises, so that one failing thread doesn't stop the others."""
        mine = object()
        if self._in_progress.setdefault(wake.thread, mine) is not mine:
            return "later"
        try:
            return await self._resume_if_due(wake)
        except SignoffError as error:
            log.warning("Thread %s stays paused for now: %s", wake.thread, error)
        except Exception:
            log.exception("Could not look at thread %s", wake.thread)
        finally:
            del self._in_progress[wake.thread]
        return "later"

    async def _resume_if_due(self, wake: WakeUp) -> ResumeResult:
        now = await self._state(wake.thread)
        if now.checkpoint is None or not now.has_work:
            return self._unless_early(wake, now)
        leases = Leases(self.saver, self.io_mode, wake.thread, now.checkpoint)
        last = here = await leases.last()
        if last is None and now.resumed_from:
            last = await Leases(self.saver, self.io_mode, wake.thread, now.resumed_from).last()
        if last and not last.ended and self._is_recent(max(last.began, now.saved_at)):
            return "later"
        # A run that failed or was cut short is always retried.
        if not (last and (last.failed or not last.ended)):
            if not (await self._is_due(now) or await self._has_unlisted_approval(now, wake)):
                return self._unless_early(wake, now)
            if now.may_be_running and self._is_recent(now.saved_at):
                return "later"
        lease = await leases.acquire(after=here)
        return await self._run(leases, lease, now, wake) if lease else "later"

    async def _run(self, leases: Leases, lease: Lease, seen: ThreadState, wake: WakeUp) -> ResumeResult:
        thread, graph, failed = leases.thread, self.graph, True
        try:
            if await self._state(thread) != seen:  # Another resumer has run the thread since we read it.
                failed = False
                return "later"
            config = self._config(thread)
            config["metadata"] = {**config.get("metadata", {}), RESUMED_FROM: leases.checkpoint}
            context = self.context(thread) if self.context else None
            output = await self.io_mode.call(
                graph.invoke, graph.ainvoke, None, config, context=context, durability="sync"
            )
            failed = False
        except GraphRecursionError:  # Another try would only get around the limit.
            log.exception("Thread %s has reached its recursion limit, and is left as it is", thread)
            failed = False
            return "done"
        except Exception:
            log.exception("Thread %s failed after it was resumed", thread)
            return "failed"
        finally:
            await leases.end(lease, failed=failed)
        now = await self._state(thread)
        # Skip `on_result` if the run was only for an unlisted approval and changed nothing.
        if not (now == seen and await self._is_idle(now, wake)):
            await self._call_on_result(thread, output)
        # If it is still due, it is held or Signoff was down. No event marks the end of either.
        return "later" if await self._is_due(now) or await self._has_unlisted_approval(now, wake) else "done"

    async def _call_on_result(self, thread: str, output: Any) -> None:
        if not (on_result := self.on_result):
            return
        try:
            if self.io_mode.blocking and not inspect.iscoroutinefunction(on_result):
                await asyncio.to_thread(on_result, thread, output)
            elif inspect.isawaitable(called := on_result(thread, output)):
                await called
        except Exception:
            log.exception("`on_result` failed for thread %s", thread)

    async def _is_due(self, now: ThreadState) -> bool:
        for proposal_id in sorted(now.awaited):
            last = await self.call_gate(calls.wait(proposal_id, timeout=0))  # it follows revisions
            is_asked = last.needs_reply and proposal_id in now.takes_questions
            if is_asked or calls.has_outcome(last) or calls.is_claimable(last):
                return True
        return False

    async def _has_unlisted_approval(self, now: ThreadState, wake: WakeUp) -> bool:
        """LangGraph saves only one pause for the parallel calls of a task, so others may be approved."""
        for proposal_id in sorted(wake.claimable - now.awaited) if now.is_interrupted else ():
            if calls.is_claimable(await self.call_gate(calls.get(proposal_id))):
                return True
        return False

    async def _is_idle(self, now: ThreadState, wake: WakeUp) -> bool:
        try:
            return await self._has_unlisted_approval(now, wake) and not await self._is_due(now)
        except SignoffError as error:
            log.warning("Could not read the proposals of thread %s: %s", wake.thread, error.code)
        return False

    def _unless_early(self, wake: WakeUp, now: ThreadState) -> ResumeResult:
        """An outcome can come before the run that proposed has saved its pause, or anything at all."""
        is_unsaved = now.may_be_running or (not now.awaited and now.saved_at <= wake.proposed_at)
        return "later" if is_unsaved and self._is_recent(wake.event_at) else "done"

    def _is_recent(self, moment: float) -> bool:
        return time.time() - moment < self.takeover_seconds

    async def _state(self, thread: str) -> ThreadState:
        graph, config = self.graph, {"configurable": {"thread_id": thread}}
        snapshot = await self.io_mode.call(graph.get_state, graph.aget_state, config, subgraphs=True)
        return ThreadState.of(snapshot)

    def _config(self, thread: str) -> RunnableConfig:
        config = self.config(thread).copy() if self.config else RunnableConfig()
        config["configurable"] = {**config.get("configurable", {}), "thread_id": thread}
        return config
