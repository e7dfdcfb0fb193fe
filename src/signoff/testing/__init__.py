"""A gate in a test's own process: the real policy, lifecycle and ledger, and a clock that you move."""

import asyncio
import tempfile
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from signoff.client import Gate
from signoff.model.durations import parse_duration
from signoff.model.errors import SignoffError, suggest
from signoff.model.views import Proposal
from signoff.testing._running import Running

__all__ = ["LocalGate"]

T = TypeVar("T")


class LocalGate:
    """Use it in a `with`. It needs no Temporal, keeps nothing, and sends no mail, card or webhook.

    The clock stands still at `now` until `advance`. A call returns once all that it sets off is done.
    """

    def __init__(self, config: str | Path = "signoff.yaml", *, now: datetime | None = None) -> None:
        if now is not None and now.tzinfo is None:
            raise ValueError("`now` needs a time zone")
        self._config, self._start = Path(config), (now or datetime.now(UTC)).astimezone(UTC)
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, name="signoff-testing", daemon=True)
        self._running: Running | None = None
        self._clients: dict[str, Gate] = {}

    def __enter__(self) -> Self:
        self._thread.start()
        try:
            state = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="signoff-")))
            self._running = self._do(Running.start(self._config, state, self._start, self._stack))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients.values():
            client.close()
        try:
            self._do(self._stack.aclose())
            self._do(self._loop.shutdown_default_executor())
        finally:
            self._running = None
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @property
    def url(self) -> str:
        """On loopback, for code that makes its own `Gate` or `AsyncGate`."""
        return self._open.url

    @property
    def now(self) -> datetime:
        return self._open.now

    def token(self, name: str) -> str:
        directory = self._open.service.live.directory
        if name not in directory:
            near = suggest(name, [*directory.people, *directory.services])
            raise SignoffError("unauthenticated", f"{name!r} is not in the directory{near}")
        return self._open.token(name)

    def client(self, name: str) -> Gate:
        """The API as a person or a service of the config."""
        if name not in self._clients:
            self._clients[name] = Gate(self.url, token=self.token(name))
        return self._clients[name]

    def advance(self, by: str | timedelta) -> None:
        """Move the clock on, as by "31m". Each timer fires at its own time, and held work is tried again."""
        if (length := timedelta(0) if by == "0s" else parse_duration(by)) < timedelta(0):
            raise ValueError("the clock only moves forward")
        self._do(self._open.advance(length))

    def pending(self, *, at_least: int = 0, timeout: float = 10) -> list[Proposal]:
        """What waits for people, oldest first. `at_least` waits for another thread's calls."""
        return self._do(self._open.pending(at_least, timeout))

    def approve(self, proposal: Proposal | str, *, by: str, comment: str | None = None) -> Proposal:
        found = self._do(self._open.get(proposal if isinstance(proposal, str) else proposal.id))
        return self.client(by).approve(found.id, digest=found.digest, comment=comment)

    def reject(self, proposal: Proposal | str, *, by: str, comment: str | None = None) -> Proposal:
        found = self._do(self._open.get(proposal if isinstance(proposal, str) else proposal.id))
        return self.client(by).reject(found.id, digest=found.digest, comment=comment)

    @property
    def _open(self) -> Running:
        if self._running is None:
            raise RuntimeError("Use it as `with LocalGate(…) as gate:`.")
        return self._running

    def _do(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
