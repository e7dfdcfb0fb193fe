"""Propose and run a call inside a graph's task, and interrupt the graph if the call must wait.

`interrupt()` is not used. It hands out resume values by their order in a node, so a signal for one of these
calls could become the answer to the developer's own question. These pauses take no value at all.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from signoff.client import calls
from signoff.client.model_messages import error_message
from signoff.client.scripts import Script
from signoff.integrations import _tools
from signoff.integrations._replying import Replying
from signoff.integrations._tools import AnyGate, ToolCall, ToolReply
from signoff.model.errors import SignoffError
from signoff.model.kinds import NOTICE
from signoff.model.masking import BLANK
from signoff.model.views import Permit, Proposal

log = logging.getLogger("signoff")

DEFAULT_APP = "default"


def reference_prefix(app: str) -> str:
    """A proposal's `reference` is this and its thread's id."""
    if not isinstance(app, str) or not app or ":" in app:
        raise ValueError(f"`app` must be a name without a colon, not {app!r}.")
    return f"langgraph:{app}:"


def signoff_interrupts(interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    return [one for one in interrupts if isinstance(one.value, dict) and one.value.get("type") == "signoff"]


@dataclass(frozen=True)
class Thread:
    id: str
    reference: str
    saver: BaseCheckpointSaver[Any]

    @classmethod
    def current(cls, app: str) -> Self:
        """Call this before proposing, so that a graph that can't pause fails before anybody is asked."""
        try:
            given = get_config().get("configurable", {})
        except RuntimeError:
            raise ValueError("A gated call must be made inside a node of a running graph.") from None
        saver, thread = given.get("__pregel_checkpointer"), given.get("thread_id")
        if not isinstance(saver, BaseCheckpointSaver):
            raise ValueError("Signoff pauses the graph, so it needs a checkpointer: pass `checkpointer=`.")
        if thread is None or thread == "":
            raise ValueError('Signoff needs a thread id: pass `{"configurable": {"thread_id": …}}`.')
        return cls(str(thread), reference_prefix(app) + str(thread), saver)

    @property
    def root(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self.id, "checkpoint_ns": ""}}


class NamedCall(ToolCall):
    """A call that is identified only by the developer's key, and not by its action or arguments."""

    @property
    def key(self) -> str:
        return ToolCall("", {}, self.place).key


@dataclass
class CallAttempt:
    """One attempt at a call. `run` and `arun` raise `GraphInterrupt` if the call has to wait."""

    gate: AnyGate
    thread: Thread
    call: ToolCall
    on_behalf_of: Callable[[], str | None]
    first: Proposal | None = None
    questions: bool = False  # a model is there to answer an approver's question
    replying: Replying | None = None  # if the call is such an answer

    def run(self, body: Callable[[Permit], Any]) -> ToolReply:
        reply = _tools.run(self.gate, self._script(), body)
        saved = self.thread.saver.get_tuple(self.thread.root) if reply.state == "unreachable" else None
        return self._unless_paused(reply, saved)

    async def arun(self, body: Callable[[Permit], Any]) -> ToolReply:
        reply = await _tools.arun(self.gate, self._script(), body)
        saved = await self.thread.saver.aget_tuple(self.thread.root) if reply.state == "unreachable" else None
        return self._unless_paused(reply, saved)

    def _script(self) -> Script[ToolReply]:
        """Look for the proposal first, because a resumed run may lack the context for `on_behalf_of`."""
        if self.replying:
            return (yield from self.replying.send_and_complete(0))
        try:
            key = self.call.key
        except SignoffError as error:
            return ToolReply("over", error_message(error))
        try:
            self.first = yield from calls.find(key)
        except SignoffError as error:
            return ToolReply("unreachable", error_message(error))
        if self.first is None:
            call = replace(self.call, on_behalf_of=self.on_behalf_of(), reference=self.thread.reference)
            reply = yield from _tools.submit(call, claim=True)
            if reply.call_result:
                self.first = reply.call_result.first
                return (yield from _tools.complete(self.first, permit=reply.permit, questions=self.questions))
            if reply.error and reply.error.code == "key_reused":  # Another process proposed it first.
                try:
                    self.first = yield from calls.find(key)
                except SignoffError as error:
                    log.warning("Could not find the proposal of %s: %s", self.call.action, error.code)
            if self.first is None:
                return reply
        if isinstance(self.call, NamedCall) and (outage := (yield from self._confirm(self.first))):
            return outage
        return (yield from _tools.complete(self.first, questions=self.questions))

    def _confirm(self, first: Proposal) -> Script[ToolReply | None]:
        """Submit again so that Signoff compares the arguments. Those in `first` have defaults and masks."""
        reason = self.call.reason if BLANK in first.reason else first.reason
        again = replace(self.call, reason=reason, on_behalf_of=first.on_behalf_of, reference=first.reference)
        reply = yield from _tools.submit(again)
        if reply.error and reply.state == "over":
            # This raises, because the node would take a reply to mean that the first call did nothing.
            raise SignoffError(
                "key_reused",
                f"In this thread the key {self.call.place[-1]!r} names {first.id} ({first.status}), which "
                "had another action or other arguments. Nothing new was proposed. A resumed node runs again "
                "from its start, so make values such as timestamps in an earlier node, or use another key.",
            ) from reply.error
        return reply if reply.error else None

    def _unless_paused(self, reply: ToolReply, saved: CheckpointTuple | None) -> ToolReply:
        if reply.call_result and reply.call_result.ran and (error := reply.call_result.ran.error):
            log.warning("%s did not succeed in thread %s", self.call.action, self.thread.id, exc_info=error)
        if reply.state == "over" or self.call.action == NOTICE:
            return reply
        own_id = self.call.key[-32:]  # the form that `Command(resume={id: …})` takes for an id
        if proposal := reply.proposal or self.first:
            value = {"type": "signoff", "proposal_id": proposal.id, "action": proposal.action}
            replies = {"takes_questions": True} if self.questions else {}
            raise GraphInterrupt([Interrupt({**value, "text": reply.text, **replies}, own_id)])
        # Signoff is down. Any saved pause counts, because a resumed node repeats its finished calls.
        if earlier := _pauses_in(saved):
            raise GraphInterrupt([next((one for one in earlier if one.id == own_id), earlier[0])])
        return reply  # With no proposal, no event would ever resume a paused thread.


def _pauses_in(saved: CheckpointTuple | None) -> list[Interrupt]:
    """Return Signoff's saved interrupts. The root's checkpoint also holds those of subgraphs."""
    writes = (saved and saved.pending_writes) or []
    return [
        one for _, channel, value in writes if channel == "__interrupt__" for one in signoff_interrupts(value)
    ]
