"""What differs between SQLite and PostgreSQL: connecting, sending statements, the clock and snapshots.

Neither begins a transaction of its own accord, so a read is one round trip.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from signoff.model.errors import SetupError

Statement = tuple[sa.Executable, dict[str, Any]]  # with the values of its parameters
ResultRow = Sequence[Any]

_LOCK_WAIT_SECONDS = 15
_TRUSTED_IDLE_SECONDS = 1  # a connection that has stood for longer is tried before it is used
WRITERS, READERS = 8, 4  # a process's connections to PostgreSQL, besides the one that listens


def create_engine(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError("`ledger` is not a URL such as postgresql://user:password@host/database.") from None
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        options = {"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS, "check_same_thread": False}
        engine = sa.create_engine(url, hide_parameters=True, connect_args=options)
        sa.event.listen(engine, "connect", _make_durable)
        return engine
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return _postgresql(url.set(drivername="postgresql+psycopg"))
    raise SetupError("`ledger` must be a postgresql:// URL, or sqlite:/// with a file's path.")


def _postgresql(url: sa.URL) -> sa.Engine:
    # A frozen process must not keep its locks, and nobody waits for one without end.
    limits = f"-c idle_in_transaction_session_timeout=10s -c lock_timeout={_LOCK_WAIT_SECONDS}s"
    options = {"options": f"{limits} {url.query.get('options', '')}", "connect_timeout": 5}
    try:
        engine = sa.create_engine(
            url,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT",
            pool_size=WRITERS + READERS,
            pool_use_lifo=True,
            connect_args=options,
        )
    except ImportError:
        raise SetupError("PostgreSQL needs a driver: install Signoff with its `postgres` extra.") from None

    @sa.event.listens_for(engine, "do_execute")
    def add_to_the_batch(cursor: Any, statement: str, values: Any, context: Any) -> bool:
        if (batch := context.execution_options.get("batch")) is not None:
            batch.append((statement, values))
        return batch is not None

    @sa.event.listens_for(engine, "checkin")
    def note_the_time(_: Any, record: Any) -> None:
        record.info["used_at"] = time.monotonic()

    @sa.event.listens_for(engine, "checkout")
    def try_if_idle(connection: Any, record: Any, _: object) -> None:
        if time.monotonic() - record.info.get("used_at", time.monotonic()) > _TRUSTED_IDLE_SECONDS:
            try:
                connection.execute(";")
            except engine.dialect.loaded_dbapi.Error as error:
                raise sa.exc.InvalidatePoolError from error

    return engine


def _make_durable(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:  # two first openers collide, and SQLite doesn't wait here
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def run_together(connection: sa.Connection, statements: Sequence[Statement | str]) -> list[list[ResultRow]]:
    """With PostgreSQL they go in one message, and it returns the rows of each. With SQLite it returns none.

    A pipeline won't do: no timeout ends a client that freezes in the middle of one, with its locks held.
    """
    batch: list[tuple[str, Any]] = []
    for statement in statements:
        if isinstance(statement, str):
            batch.append((statement, None))
        else:
            connection.execute(*statement, execution_options={"batch": batch})
    if not batch:
        return []
    with _driver_of(connection) as driver:
        cursor = connection.dialect.loaded_dbapi.ClientCursor(driver)
        results = cursor.execute("; ".join(cursor.mogrify(*each) for each in batch)).results()
        return [[tuple(map(_in_utc, row)) for row in each] if each.description else [] for each in results]


def _in_utc(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return value


@contextmanager
def _driver_of(connection: sa.Connection) -> Iterator[Any]:
    """psycopg's own connection. Its errors are raised as SQLAlchemy would raise them."""
    driver: Any = connection.connection.driver_connection
    kind = connection.dialect.loaded_dbapi.Error
    try:
        yield driver
    except kind as error:
        if driver.closed:
            connection.invalidate(error)
        raise sa.exc.DBAPIError.instance(None, None, error, kind, dialect=connection.dialect) from error


def begin_snapshot(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")


def clock_of(connection: sa.Connection) -> datetime:
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
    return now


def waits_for_the_disk(connection: sa.Connection) -> bool:
    is_sqlite = connection.dialect.name == "sqlite"
    return is_sqlite or connection.exec_driver_sql("SHOW synchronous_commit").scalar() != "off"
