"""What differs between SQLite and PostgreSQL: connecting, sending statements, the clock and snapshots.

Neither begins a transaction of its own accord, so a read is one round trip.
"""

import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from signoff.model.errors import LedgerDown, SetupError

Statement = tuple[sa.Executable, dict[str, Any]]  # with the values of its parameters
ResultRow = Sequence[Any]

_LOCK_WAIT_SECONDS = 15  # on SQLite
WRITERS, READERS = 8, 4  # a process's connections to PostgreSQL, besides the one that listens
SERVING_SECONDS = 12  # for each call of a process that serves; after that it takes another connection
_COMMAND_SECONDS = 3600  # a migration may be one statement
# A frozen process must not keep its locks. Whoever waits for one of them outlasts that.
_TRANSACTION_LIMITS = {"idle_in_transaction_session_timeout": "10s", "lock_timeout": "11s"}


def create_engine(address: str, call_seconds: float | None = None) -> sa.Engine:
    try:
        if re.match(r"postgres(ql(\+psycopg)?)?://", address):
            from signoff.ledger import postgresql

            return postgresql.create_engine(address, WRITERS + READERS, call_seconds or _COMMAND_SECONDS)
        url = sa.make_url(address)
    except ImportError:
        raise SetupError("PostgreSQL needs a driver: install Signoff with its `postgres` extra.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError("`ledger` is not a URL such as postgresql://user:password@host/database.") from None
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise SetupError("`ledger` must be a postgresql:// URL, or sqlite:/// with a file's path.")
    options = {"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS, "check_same_thread": False}
    engine = sa.create_engine(url, hide_parameters=True, connect_args=options)
    sa.event.listen(engine, "connect", _make_durable)
    return engine


def transaction_limits(address: str) -> list[str]:
    """Those that the URL's `options` don't set."""
    return [
        f"SET LOCAL {name} = '{value}'" for name, value in _TRANSACTION_LIMITS.items() if name not in address
    ]


def renew_if_need_be(engine: sa.Engine, error: sa.exc.DBAPIError) -> None:
    if engine.dialect.name == "postgresql":
        from signoff.ledger import postgresql

        if postgresql.calls_for_new_connections(error.orig):
            engine.dispose()


def is_read_only(connection: sa.Connection) -> bool:
    is_sqlite = connection.dialect.name == "sqlite"
    return not is_sqlite and connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on"


def refuse_if_stale(asked_at: float) -> None:
    """Work that has waited this long for a connection is dropped, so that an outage leaves no long queue."""
    if time.monotonic() - asked_at > 2 * SERVING_SECONDS:
        raise LedgerDown(f"No connection to the ledger came free in {2 * SERVING_SECONDS} s.")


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
