"""Leases on a paused thread, so that two resumers don't both run it.

LangGraph has no lock, but a checkpointer keeps the first write of a task and ignores later ones. A lease is
such a write on the checkpoint, under a task that the graph doesn't have, and so never applies.
"""

import asyncio
import secrets
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

T = TypeVar("T")

_CHANNEL = "signoff_turn"


@dataclass(frozen=True)
class IoMode:
    """The resumer is written once, for asyncio. A blocking graph and its checkpointer are used on threads."""

    blocking: bool

    async def call(
        self, plain: Callable[..., T], awaited: Callable[..., Awaitable[T]], /, *args: Any, **named: Any
    ) -> T:
        return await (asyncio.to_thread(plain, *args, **named) if self.blocking else awaited(*args, **named))


@dataclass(frozen=True)
class Lease:
    number: int
    holder: str
    began: float
    ended: bool
    failed: bool


@dataclass(frozen=True)
class Leases:
    saver: BaseCheckpointSaver[Any]
    io_mode: IoMode
    thread: str
    checkpoint: str

    async def last(self) -> Lease | None:
        saved = await self.io_mode.call(self.saver.get_tuple, self.saver.aget_tuple, self._config)
        writes = (saved and saved.pending_writes) or []
        leases = [Lease(**value) for _, channel, value in writes if channel == _CHANNEL]
        return max(leases, key=lambda lease: (lease.number, lease.ended), default=None)

    async def acquire(self, after: Lease | None) -> Lease | None:
        """Return None if another resumer got the lease first."""
        lease = Lease(after.number + 1 if after else 0, secrets.token_hex(8), time.time(), False, False)
        await self._write(lease)
        return lease if await self.last() == lease else None

    async def end(self, lease: Lease, *, failed: bool) -> None:
        await self._write(replace(lease, ended=True, failed=failed))

    async def _write(self, lease: Lease) -> None:
        task = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{_CHANNEL}:{lease.number}:{lease.ended}"))
        writes = [(_CHANNEL, dict(vars(lease)))]
        await self.io_mode.call(self.saver.put_writes, self.saver.aput_writes, self._config, writes, task)

    @property
    def _config(self) -> RunnableConfig:
        where = {"thread_id": self.thread, "checkpoint_ns": "", "checkpoint_id": self.checkpoint}
        return {"configurable": where}
