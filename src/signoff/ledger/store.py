"""The way into the ledger: reads and transactions on their own threads, and waiting for a change."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic
from typing import TypeVar

import sqlalchemy as sa

from signoff.ledger import engines, listening, migrations
from signoff.ledger.group_commit import GroupCommit
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.errors import LedgerDown, SetupError
from signoff.model.state import AuditEvent, State

T = TypeVar("T")
Observer = Callable[[State | None, AuditEvent], None]

_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.5
_BACKSTOP_SECONDS = 2  # while listening: a connection pooler in between may swallow notifications


class Ledger:
    """After our own commits, `observer` hears of each event, and `wake_workflow` of each `Writer.to_wake`."""

    def __init__(
        self,
        url: str,
        observer: Observer = lambda state, event: None,
        wake_workflow: Callable[[str], Awaitable[None]] | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self._engine = engines.create_engine(url)
        self._name, self._first_poll = secrets.token_hex(8), _FIRST_POLL_SECONDS
        self._observer, self._wake_workflow, self._clock = observer, wake_workflow, clock
        self._writing = GroupCommit(self._transaction)
        self._reading = ThreadPoolExecutor(4, "ledger-reader")
        self._waiters: dict[str, list[Callable[[], object]]] = defaultdict(list)
        self._listener: listening.Listener | None = None

    def listen(self, *, alone: bool = False) -> None:
        """Hear of other processes' commits. `alone` says that there are hardly any, so it may poll less."""
        self._first_poll = _LONGEST_POLL_SECONDS if alone else _FIRST_POLL_SECONDS
        if self._engine.dialect.name == "postgresql":
            self._listener = listening.Listener(self._engine, self._name, self._wake)

    def prepare(self, deployment: str, *, migrate: bool = True) -> None:
        """Create or migrate the tables, and make sure that they are this deployment's."""
        with self.writing() as writer:
            if not migrations.is_current(writer.connection):
                if not migrate and (found := migrations.revision_of(writer.connection)):
                    raise SetupError(
                        f"The ledger has the older format {found}: back it up, then run `signoff migrate`."
                    )
                migrations.upgrade(writer.connection)
            writer.set_once("deployment", deployment)
            if (found := writer.setting("deployment")) != deployment:
                raise SetupError(
                    f"This ledger belongs to deployment {found!r}, not {deployment!r}. Proposal ids"
                    " derive from that name, so under another one a repeated request would run again."
                )

    def now(self) -> datetime:
        """This process's clock, for previews. Decisions go by a writer's `now`."""
        return self._clock() if self._clock else datetime.now(UTC)

    def close(self) -> None:
        if self._listener:
            self._listener.stop()
        self._writing.shutdown()
        self._reading.shutdown()
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        try:
            with self._engine.connect() as connection:
                yield Reader(connection)
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise  # a fault of ours, which waiting would not mend
        except sa.exc.DBAPIError as error:
            raise LedgerDown(
                f"The ledger can't be used: {str(error.orig).strip().splitlines()[0]}"
            ) from error

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        with self._transaction() as next_writer:
            yield next_writer()

    @contextmanager
    def _transaction(self) -> Iterator[Callable[[], Writer]]:
        """Each change in it has a writer, and so a time, of its own."""
        writers: list[Writer] = []

        def next_writer() -> Writer:
            now = self._clock() if self._clock else locked_at + timedelta(seconds=monotonic() - since)
            writers.append(Writer(reader.connection, now))
            return writers[-1]

        with self.reading() as reader, reader.connection.begin():
            locked_at, since = engines.begin_writing(reader.connection), monotonic()
            yield next_writer
            answered = {proposal_id for writer in writers for proposal_id in writer.answered}
            listening.commit_and_announce(reader.connection, self._name, answered)
        for writer in writers:
            for state, event in writer.written:
                self._observer(state, event)
        if answered:
            self._wake(answered)

    def _wake(self, ids: Collection[str] | None) -> None:
        for proposal_id in tuple(self._waiters) if ids is None else (*sorted(ids), ""):
            for wake in tuple(self._waiters.get(proposal_id, ())):
                with suppress(RuntimeError):  # its loop has closed
                    wake()

    async def read(self, question: Callable[[Reader], T]) -> T:
        def run() -> T:
            with self.reading() as reader:
                return question(reader)

        return await asyncio.get_running_loop().run_in_executor(self._reading, run)

    async def read_by_key(self, question: Callable[[Reader], T]) -> T:
        """Read a few rows by their keys. On SQLite that is quicker than waking a thread, so it uses none."""
        if self._engine.dialect.name != "sqlite":
            return await self.read(question)
        with self.reading() as reader:
            return question(reader)

    async def write(self, change: Callable[[Writer], T]) -> T:
        """Commit a change. It may be rolled back and run again, so it must touch only its writer."""
        answer: T
        answer, to_wake = await asyncio.wrap_future(self._writing.submit(change))
        if to_wake and self._wake_workflow:  # should this not happen, the sweep makes up for it
            await asyncio.gather(*map(self._wake_workflow, to_wake))
        return answer

    async def watch(
        self,
        proposal_id: str,
        question: Callable[[Reader], T],
        done: Callable[[T], object],
        seconds: float,
        after: Callable[[], Awaitable[object]] | None = None,
    ) -> T:
        """Ask until the answer is `done` or time is up. The id "" stands for any proposal.

        Our own commits wake it, and with PostgreSQL so do others'. Otherwise those are polled.
        `after` is what will change the answer, which is then not asked for before there is news.
        """
        loop = asyncio.get_running_loop()
        deadline, pause, changed = loop.time() + seconds, self._first_poll, asyncio.Event()
        wake = partial(loop.call_soon_threadsafe, changed.set)
        self._waiters[proposal_id].append(wake)
        try:
            await after() if after else changed.set()
            while True:
                longest = _BACKSTOP_SECONDS if self._listener and self._listener.is_connected else pause
                timer = loop.call_later(min(longest, deadline - loop.time()), changed.set)
                try:
                    await changed.wait()
                finally:
                    timer.cancel()
                changed.clear()
                answer = await (self.read_by_key if proposal_id else self.read)(question)
                if done(answer) or loop.time() >= deadline:
                    return answer
                if not proposal_id:  # under load, one read then serves many commits
                    await asyncio.sleep(_FIRST_POLL_SECONDS)
                pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        finally:
            self._waiters[proposal_id].remove(wake)
            if not self._waiters[proposal_id]:
                del self._waiters[proposal_id]
