"""Hear of other processes' commits, through PostgreSQL's LISTEN and NOTIFY."""

import threading
from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa

_CHANNEL = "signoff"
_NOTIFY = sa.text(f"SELECT pg_notify('{_CHANNEL}', :ids)")
_MOST_IDS = 200  # a payload holds 8,000 bytes; an empty one stands for all


def announce(connection: sa.Connection, ids: Collection[str]) -> None:
    """It is sent on commit."""
    if ids and connection.dialect.name == "postgresql":
        connection.execute(_NOTIFY, {"ids": " ".join(ids) if len(ids) <= _MOST_IDS else ""})


class Listener:
    """`heard` gets the proposals' ids, or None if any may have changed."""

    def __init__(self, engine: sa.Engine, heard: Callable[[Collection[str] | None], None]) -> None:
        self._engine, self._heard = engine, heard
        self._stopping = threading.Event()
        self.is_connected = False
        threading.Thread(target=self._keep_listening, name="ledger-listener", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _keep_listening(self) -> None:
        import psycopg

        while not self._stopping.is_set():
            try:
                pooled = self._engine.raw_connection()
                connection: Any = pooled.driver_connection
                pooled.detach()
                with connection:
                    self._listen(connection)
            except (psycopg.Error, sa.exc.DBAPIError):
                self._stopping.wait(1)

    def _listen(self, connection: Any) -> None:
        try:
            connection.rollback()
            connection.autocommit = True
            connection.execute(f"LISTEN {_CHANNEL}")
            self.is_connected = True
            self._heard(None)
            while not self._stopping.is_set():
                for notice in connection.notifies(timeout=1):
                    self._heard(notice.payload.split() or None)
        finally:
            self.is_connected = False
            self._heard(None)  # so that waiters go back to polling
