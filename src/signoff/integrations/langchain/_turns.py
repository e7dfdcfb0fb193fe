"""Whose turn it is to run a paused thread, so that two resumers don't both carry it on.

LangGraph has no lock, but a checkpointer keeps the first write of a task and ignores later ones. A turn is
such a write on the checkpoint, under a task that the graph doesn't have, and so never applies.
"""

import asyncio
import secrets
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

T = TypeVar("T")

_CHANNEL = "signoff_turn"


@dataclass(frozen=True)
class Manner:
    """The resumer is written once, for asyncio. A blocking graph and its checkpointer are used on threads."""

    blocking: bool

    async def do(
        self, plain: Callable[..., T], awaited: Callable[..., Awaitable[T]], /, *args: Any, **named: Any
    ) -> T:
        return await (asyncio.to_thread(plain, *args, **named) if self.blocking else awaited(*args, **named))


@dataclass(frozen=True)
class Turn:
    number: int
    holder: str
    began: float
    ended: bool
    failed: bool


@dataclass(frozen=True)
class Turns:
    saver: BaseCheckpointSaver[Any]
    manner: Manner
    thread: str
    checkpoint: str

    async def last(self) -> Turn | None:
        saved = await self.manner.do(self.saver.get_tuple, self.saver.aget_tuple, self._config)
        writes = (saved and saved.pending_writes) or []
        turns = [Turn(**value) for _, channel, value in writes if channel == _CHANNEL]
        return max(turns, key=lambda turn: (turn.number, turn.ended), default=None)

    async def take(self, after: Turn | None) -> Turn | None:
        """None if another resumer was first."""
        turn = Turn(after.number + 1 if after else 0, secrets.token_hex(8), time.time(), False, False)
        await self._write(turn)
        return turn if await self.last() == turn else None

    async def end(self, turn: Turn, *, failed: bool) -> None:
        await self._write(Turn(turn.number, turn.holder, turn.began, True, failed))

    async def _write(self, turn: Turn) -> None:
        task = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{_CHANNEL}:{turn.number}:{turn.ended}"))
        writes = [(_CHANNEL, dict(vars(turn)))]
        await self.manner.do(self.saver.put_writes, self.saver.aput_writes, self._config, writes, task)

    @property
    def _config(self) -> RunnableConfig:
        where = {"thread_id": self.thread, "checkpoint_ns": "", "checkpoint_id": self.checkpoint}
        return {"configurable": where}
