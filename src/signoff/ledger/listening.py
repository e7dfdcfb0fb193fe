"""Hear of other processes' commits, through PostgreSQL's LISTEN and NOTIFY."""

import threading
from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa
import structlog

log = structlog.get_logger()

_CHANNEL = "signoff"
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
                with connection:
                    self._listen(connection)
            except (psycopg.Error, sa.exc.DBAPIError) as error:
                log.warning("ledger.not_listening", cause=type(error).__name__, advice="polling meanwhile")
                self._stopping.wait(1)

    def _listen(self, connection: Any) -> None:
        try:
            connection.execute(f"LISTEN {_CHANNEL}")
            self.is_connected = True
            self._heard(None)
            while not self._stopping.is_set():
                for notice in connection.notifies(timeout=1):
                    sender, _, ids = notice.payload.partition(" ")
                    if sender != self._own:
                        self._heard(ids.split() or None)
        finally:
            self.is_connected = False
            self._heard(None)  # so that waiters go back to polling
