"""The way into the ledger: reads and transactions on their own threads, and waiting for a change."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic
from typing import TypeVar

import sqlalchemy as sa

from signoff.ledger import engines, listening, migrations, unsent
from signoff.ledger.engines import Statement
from signoff.ledger.group_commit import GroupCommit
from signoff.ledger.locks import EVERYTHING, NOTHING, Needs, statements_to_take
from signoff.ledger.parallel_commits import ParallelCommits
from signoff.ledger.reader import Reader
from signoff.ledger.signals import Signal
from signoff.ledger.writer import Writer
from signoff.model.errors import LedgerDown, SetupError
from signoff.model.state import AuditEvent, State

T = TypeVar("T")
Observer = Callable[[State | None, AuditEvent], None]

_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.5
_BACKSTOP_SECONDS = 2  # while listening: a connection pooler in between may swallow notifications


class Ledger:
    """After our own commits, `observer` hears of each event, and `send_signals` gets what they owe."""

    def __init__(
        self,
        url: str,
        observer: Observer = lambda state, event: None,
        clock: Callable[[], datetime] | None = None,
        call_seconds: float | None = None,
    ) -> None:
        self._engine, self._limits = engines.create_engine(url, call_seconds), engines.transaction_limits(url)
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self._name, self._first_poll = secrets.token_hex(8), _FIRST_POLL_SECONDS
        self._observer, self._clock, self._skew = observer, clock, timedelta(0)
        self.send_signals: Callable[[Sequence[Signal]], Awaitable[None]] | None = None
        self._writing = (GroupCommit if self._is_sqlite else ParallelCommits)(self._transaction)
        self._reading = ThreadPoolExecutor(engines.READERS, "ledger-reader")
        self._waiters: dict[str, list[Callable[[], object]]] = defaultdict(list)
        self._listener: listening.Listener | None = None

    def listen(self, *, alone: bool = False) -> None:
        """Hear of other processes' commits. `alone` says that there are hardly any, so it may poll less."""
        self._first_poll = _LONGEST_POLL_SECONDS if alone else _FIRST_POLL_SECONDS
        if not self._is_sqlite:
            self._listener = listening.Listener(self._engine, self._name, self._wake)

    def prepare(self, deployment: str, *, migrate: bool = True) -> None:
        """Create or migrate the tables, and make sure that they are this deployment's."""
        with self.reading() as reader:
            owner = reader.setting("deployment") if migrations.is_current(reader.connection) else None
            is_ready = owner == deployment and not self._numbers_are_behind(reader)
        if is_ready:
            return
        with self._transaction(Needs((EVERYTHING,)), any_format=True) as next_writer:
            writer = next_writer()
            if not migrations.is_current(writer.connection):
                if not migrate and (found := migrations.revision_of(writer.connection)):
                    raise SetupError(
                        f"The ledger has the older format {found}: back it up, then run `signoff migrate`."
                    )
                migrations.upgrade(writer.connection)
            self._catch_up_numbers(writer)
            writer.set_once("deployment", deployment)
            if (owner := writer.setting("deployment")) != deployment:
                raise SetupError(
                    f"This ledger belongs to deployment {owner!r}, not {deployment!r}. Proposal ids"
                    " derive from that name, so under another one a repeated request would run again."
                )

    def now(self) -> datetime:
        """The database's clock, as nearly as this process knows it. Decisions go by a writer's `now`."""
        return self._clock() if self._clock else datetime.now(UTC) + self._skew

    async def set_the_clock(self) -> None:
        """Move our clock just far enough that the database's reading falls between question and answer."""

        def compare(reader: Reader) -> None:
            asked, told, heard = datetime.now(UTC), engines.clock_of(reader.connection), datetime.now(UTC)
            self._skew = min(max(self._skew, told - heard), told - asked)

        if not self._is_sqlite:
            await self.read(compare)

    async def is_read_only(self) -> bool:
        """If it is, we connect anew, since the address may lead to a new primary by now."""
        if found := await self.read(lambda reader: engines.is_read_only(reader.connection)):
            await asyncio.to_thread(self._engine.dispose)
        return found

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
            engines.renew_if_need_be(self._engine, error)
            raise LedgerDown(
                f"The ledger can't be used: {str(error.orig).strip().splitlines()[0]}"
            ) from error

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """A transaction that holds every lock, for commands that run by themselves."""
        with self._transaction(Needs((EVERYTHING,))) as next_writer:
            self._catch_up_numbers(writer := next_writer())
            yield writer

    def _numbers_are_behind(self, reader: Reader) -> bool:
        return not self._is_sqlite and bool(reader.connection.scalar(unsent.NUMBERS_ARE_BEHIND))

    def _catch_up_numbers(self, writer: Writer) -> None:
        if self._numbers_are_behind(writer):
            writer.connection.execute(unsent.CATCH_UP_NUMBERS)

    @contextmanager
    def _transaction(self, needs: Needs, *, any_format: bool = False) -> Iterator[Callable[[], Writer]]:
        """Each change in it has a writer, and so a time, of its own."""
        writers: list[Writer] = []
        held = frozenset([EVERYTHING] if self._is_sqlite else needs.locks)

        def next_writer() -> Writer:
            now = self._clock() if self._clock else locked_at + timedelta(seconds=monotonic() - since)
            writers.append(Writer(reader, now, held))
            return writers[-1]

        with self.reading() as reader, reader.connection.begin():
            reads = needs.reads if any_format else ((migrations.REVISION, {}), *needs.reads)
            locked_at, since = self._begin(reader, held, reads), monotonic()
            if not any_format:
                migrations.require_unchanged(reader.rows(migrations.REVISION)[0][0])
            yield next_writer
            answered = {proposal_id for writer in writers for proposal_id in writer.answered}
            self._commit(reader, [each for writer in writers for each in writer.take_the_rest()], answered)
        for writer in writers:
            for state, event in writer.written:
                self._observer(state, event)
        if answered:
            self._wake(answered)

    def _begin(self, reader: Reader, held: Collection[str], reads: Sequence[Statement]) -> datetime:
        """Take the locks, and then read the clock. With PostgreSQL that is the database's clock."""
        if self._is_sqlite:
            reader.connection.exec_driver_sql("BEGIN IMMEDIATE")
            return datetime.now(UTC)
        first = [
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            *self._limits,
            *statements_to_take(held),
            "SELECT clock_timestamp()",
        ]
        now: datetime = reader.fetch(reads, first)[-1][0][0]
        return now

    def _commit(self, reader: Reader, statements: Sequence[Statement], news: Collection[str]) -> None:
        """With SQLite, the commit itself is left to the caller."""
        ending = [] if self._is_sqlite else ["COMMIT"]
        ending += [listening.announcement(self._name, news)] if ending and news else []
        engines.run_together(reader.connection, [*statements, *ending])

    def _wake(self, ids: Collection[str] | None) -> None:
        for proposal_id in tuple(self._waiters) if ids is None else (*sorted(ids), ""):
            for wake in tuple(self._waiters.get(proposal_id, ())):
                with suppress(RuntimeError):  # its loop has closed
                    wake()

    async def read(self, question: Callable[[Reader], T], needs: Needs = NOTHING) -> T:
        asked_at = time.monotonic()

        def run() -> T:
            engines.refuse_if_stale(asked_at)
            with self.reading() as reader:
                if needs.reads and not self._is_sqlite:
                    reader.fetch(needs.reads)
                return question(reader)

        return await asyncio.get_running_loop().run_in_executor(self._reading, run)

    async def read_by_key(self, question: Callable[[Reader], T], needs: Needs = NOTHING) -> T:
        """Read a few rows by their keys. On SQLite that is quicker than waking a thread, so it uses none."""
        if not self._is_sqlite:
            return await self.read(question, needs)
        with self.reading() as reader:
            return question(reader)

    async def write(self, change: Callable[[Writer], T], needs: Needs = NOTHING) -> T:
        """Commit a change. It may be rolled back and run again, so it must touch only its writer."""
        answer: T
        answer, signals = await asyncio.wrap_future(self._writing.submit(change, needs))
        if signals and self.send_signals:  # should this not happen, they fall due and any process sends them
            await self.send_signals(signals)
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
