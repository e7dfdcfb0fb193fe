"""On PostgreSQL each change has a transaction of its own, and unrelated ones run side by side."""

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic

import sqlalchemy as sa

from signoff.ledger.engines import WRITERS, refuse_if_stale
from signoff.ledger.group_commit import Committed, LedgerChange, Transaction, run_change
from signoff.ledger.locks import MissingLocks, Needs
from signoff.model.errors import LedgerDown

_MOST_TRIES = 200  # a plan may need a lock for the limit of each step, and learns of them one by one
_NULL_REFUSED = "23502"  # which is how a conditional write says that its row has changed

_Waiting = tuple[LedgerChange, Needs, Future[Committed], float]


class ParallelCommits:
    """Changes to one proposal take turns here, so that one that is stuck can't use up every connection."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._threads = ThreadPoolExecutor(WRITERS, "ledger-writer")
        self._queues: dict[object, deque[_Waiting]] = {}
        self._lock = threading.Lock()

    def submit(self, change: LedgerChange, needs: Needs) -> Future[Committed]:
        """Its future is done only after the commit."""
        future: Future[Committed] = Future()
        key = needs.locks[0] if needs.locks else future
        with self._lock:
            if key not in self._queues:
                self._threads.submit(self._work_through, key)
            self._queues.setdefault(key, deque()).append((change, needs, future, monotonic()))
        return future

    def shutdown(self) -> None:
        self._threads.shutdown()

    def _work_through(self, key: object) -> None:
        while True:
            with self._lock:
                if not self._queues[key]:
                    del self._queues[key]
                    return
                change, needs, future, asked_at = self._queues[key].popleft()
            if future.set_running_or_notify_cancel():
                try:
                    refuse_if_stale(asked_at)
                    future.set_result(self._commit(change, needs))
                except BaseException as error:
                    future.set_exception(error)

    def _commit(self, change: LedgerChange, needs: Needs) -> Committed:
        for _ in range(_MOST_TRIES):
            try:
                with self._transaction(needs) as next_writer:
                    return run_change(change, next_writer())
            except MissingLocks as missing:
                needs += Needs(missing.names)
            except sa.exc.IntegrityError as error:
                if getattr(error.orig, "sqlstate", None) != _NULL_REFUSED:
                    raise
        raise LedgerDown(f"Other changes overtook this one {_MOST_TRIES} times.")
