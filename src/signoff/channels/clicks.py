"""Turn a verified click on a chat card into a decision."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import structlog

from signoff.channels.sample import SAMPLE
from signoff.lifecycle.questions import option_for
from signoff.model.envelope import MessageKind
from signoff.model.errors import LedgerDown, SignoffError
from signoff.model.text import visible
from signoff.model.values import Json, exact
from signoff.service import commands, queries
from signoff.service.door import Door

T = TypeVar("T")
log = structlog.get_logger()

_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Click:
    account: str
    proposal_id: str
    digest: Json
    decision: Json
    comment: str
    id: str | None  # the chat service's id, which stays the same if it delivers the click again


@dataclass(frozen=True)
class Clicks:
    door: Door
    _running: set[asyncio.Task[object]] = field(default_factory=set)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        yield self
        if self._running:
            await asyncio.wait(self._running, timeout=5)

    def in_background(self, work: Coroutine[None, None, T]) -> asyncio.Task[T]:
        """Chat services need an answer within 3 s, so the decision continues after the answer."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def decide(self, click: Click) -> str | None:
        """Return a message for the person, or None if their decision was counted."""
        structlog.contextvars.bind_contextvars(proposal_id=click.proposal_id)
        try:
            name = await self._person(click)
            if click.proposal_id.startswith(SAMPLE):
                return f"Clicks work, and you are {name}. This was only a sample."
            if click.decision == "reject" and not click.comment.strip():
                return "To reject, type a reason first; the requester will read it."
            if click.decision in ("text", "ask") and not click.comment.strip():
                return f"Type your {'question' if click.decision == 'ask' else 'answer'} first."
            kind, body = await self._message(click)
            door = replace(self.door, request_id=click.id and str(click.id))
            acknowledgement = await commands.send(
                door, kind, name, click.proposal_id, exact(body), _TIMEOUT_SECONDS
            )
        except SignoffError as refusal:
            return f"Not counted. {refusal.detail}"
        except LedgerDown as error:
            log.error("ledger.down", cause=str(error))
            return "The ledger did not answer. Click again; it can't count twice."
        return (
            None
            if acknowledgement.counted
            else "Stored, but not counted yet. The card will change when it is."
        )

    async def _message(self, click: Click) -> tuple[MessageKind, Json]:
        state = await queries.proposal_unchecked(self.door, click.proposal_id)
        typed = click.comment.strip() or None
        if click.decision == "ask":
            return "comment", {"text": typed, "needs_reply": True}
        if not state.takes_answers:
            return "decide", {"decision": click.decision, "digest": click.digest, "comment": typed}
        option = option_for(state, str(click.decision))
        return "answer", {"option": option, "text": typed, "digest": click.digest}

    async def _person(self, click: Click) -> str:
        channel = self.door.name
        for name, person in self.door.current_directory().people.items():
            if person.account_on(channel) == click.account:
                return name
        refusal = SignoffError("not_eligible", "Your account is not in Signoff's directory.")
        try:
            await commands.audit_refusal(
                self.door, "decide", visible(f"{channel}:{click.account[:64]}"), click.proposal_id, refusal
            )
        except SignoffError as error:
            log.warning("click.refusal_not_audited", channel=channel, code=error.code)
        raise refusal


def not_signed() -> SignoffError:
    return SignoffError("unverified", "The request's signature is missing, wrong or too old.")
