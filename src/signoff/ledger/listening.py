"""Hear of other processes' commits, through PostgreSQL's LISTEN and NOTIFY."""

import threading
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any

import sqlalchemy as sa
import structlog

log = structlog.get_logger()

_CHANNEL = "signoff"
_TEST, _TEST_EVERY_SECONDS = "test", 5
_MOST_IDS = 200  # a payload holds 8,000 bytes; one with no ids stands for all


def announcement(sender: str, ids: Collection[str]) -> str:
    """It must follow the COMMIT. Transactions that notify commit one at a time, disk flush included."""
    from psycopg.sql import quote

    # These are ids that Signoff made, never a user's text.
    news = " ".join([sender, *(ids if len(ids) <= _MOST_IDS else ())])
    return f"NOTIFY {_CHANNEL}, {quote(news)}"


class Listener:
    """`heard` gets the proposals' ids, or None if any may have changed. It skips what `own` sent."""

    def __init__(self, engine: sa.Engine, own: str, heard: Callable[[Collection[str] | None], None]) -> None:
        self._engine, self._own, self._heard = engine, own, heard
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
                with closing(connection):
                    has_heard = self._listen(connection)
                cause, pause = (
                    "it hears nothing, as behind a pooler in transaction mode",
                    1 if has_heard else 300,
                )
            except (psycopg.Error, sa.exc.DBAPIError) as error:
                cause, pause = type(error).__name__, 1
            if not self._stopping.is_set():
                log.warning("ledger.not_listening", cause=cause, advice="polling meanwhile")
            self._stopping.wait(pause)

    def _listen(self, connection: Any) -> bool:
        """Until a test message of our own fails to arrive. Returns whether any ever did."""
        test = f"{self._own} {_TEST}"
        try:
            connection.execute(f"LISTEN {_CHANNEL}")
            while not self._stopping.is_set():
                with self._engine.connect() as other:
                    other.exec_driver_sql(announcement(self._own, [_TEST]))
                has_arrived = False
                for notice in connection.notifies(timeout=_TEST_EVERY_SECONDS):
                    sender, _, ids = notice.payload.partition(" ")
                    if sender != self._own and ids != _TEST:
                        self._heard(ids.split() or None)
                    has_arrived |= notice.payload == test
                    if has_arrived and not self.is_connected:
                        self.is_connected = True
                        self._heard(None)
                if not has_arrived:
                    break
            return self.is_connected
        finally:
            self.is_connected = False
            self._heard(None)  # so that waiters go back to polling
