"""Connect to PostgreSQL: directly or through a pooler, to one host or several, and never without a deadline.

A pooler may hand each transaction to another connection, so nothing here is set for a whole session.
"""

import re
import time
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

_TRUSTED_IDLE_SECONDS = 1  # a connection that has stood for longer is tried before it is used
_TRY_SECONDS = 3
_READ_ONLY = "25006"
_SEVERAL_HOSTS = re.compile(r"[\w+]+://(?:[^/]*@)?[^/?@]*,[^/?@]*(?:[/?]|$)")


class Connection(psycopg.Connection[Any]):
    """TCP's own timeouts don't notice a proxy that still acknowledges packets, but passes none on."""

    call_seconds: float = _TRY_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.call_seconds)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError(f"it gave no answer in {self.call_seconds:g} s") from None


def create_engine(address: str, connections: int, call_seconds: float) -> sa.Engine:
    engine = sa.create_engine(
        "postgresql+psycopg://"
        if _SEVERAL_HOSTS.match(address)
        else sa.make_url(address).set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        isolation_level="AUTOCOMMIT",
        pool_size=connections,
        pool_use_lifo=True,
    )
    given = _libpq_options(address) if _SEVERAL_HOSTS.match(address) else {}

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: object, record: object, arguments: list[Any], options: dict[str, Any]) -> Connection:
        options = {"connect_timeout": 5, **options, **given}
        if "," in options.get("host", ""):
            options.setdefault("target_session_attrs", "primary")
        connection = Connection.connect(*arguments, prepare_threshold=None, **options)
        connection.call_seconds = call_seconds
        return connection

    @sa.event.listens_for(engine, "do_execute")
    def add_to_the_batch(cursor: Any, statement: str, values: Any, context: Any) -> bool:
        if (batch := context.execution_options.get("batch")) is not None:
            batch.append((statement, values))
        return batch is not None

    @sa.event.listens_for(engine, "checkin")
    def note_the_time(connection: Connection | None, record: Any) -> None:
        record.info["used_at"] = time.monotonic()
        if (
            connection and connection._notifies_backlog
        ):  # a pooler may pass on what another client listens for
            connection._notifies_backlog.clear()

    @sa.event.listens_for(engine, "checkout")
    def try_if_idle(connection: Connection, record: Any, _: object) -> None:
        if time.monotonic() - record.info.get("used_at", time.monotonic()) > _TRUSTED_IDLE_SECONDS:
            try:
                connection.call_seconds = _TRY_SECONDS
                connection.execute(";")
                connection.call_seconds = call_seconds
            except psycopg.Error as error:
                raise sa.exc.InvalidatePoolError from error

    return engine


def calls_for_new_connections(error: BaseException | None) -> bool:
    """After a failover, the name that we connect to leads elsewhere, and the old server may be a standby."""
    return isinstance(error, psycopg.Error) and error.sqlstate in (None, _READ_ONLY)


def _libpq_options(address: str) -> dict[str, Any]:
    try:
        return dict(conninfo_to_dict("postgresql://" + address.partition("://")[2]))
    except psycopg.Error:
        raise ValueError from None  # its text would quote the password
