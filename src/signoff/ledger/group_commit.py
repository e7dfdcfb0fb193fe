"""SQLite has one writer. Changes that wait for it at the same time share a transaction and a disk flush."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from signoff.ledger.engines import run_together
from signoff.ledger.locks import NOTHING, Needs
from signoff.ledger.signals import Signal
from signoff.ledger.writer import Writer

_MOST_CHANGES = 16

LedgerChange = Callable[[Writer], Any]
Committed = tuple[Any, list[Signal]]  # the change's answer, and the signals that are now to be sent
Transaction = Callable[[Needs], AbstractContextManager[Callable[[], Writer]]]
_Waiting = tuple[LedgerChange, Future[Committed]]


class _OneByOne(Exception):
    pass


class GroupCommit:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._waiting: deque[_Waiting] = deque()
        self._thread = ThreadPoolExecutor(1, "ledger-writer")

    def submit(self, change: LedgerChange, needs: Needs) -> Future[Committed]:
        """Its future is done only after the commit."""
        future: Future[Committed] = Future()
        self._waiting.append((change, future))
        self._thread.submit(self._take_a_group)
        return future

    def shutdown(self) -> None:
        self._thread.shutdown()

    def _take_a_group(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_CHANGES))]
        if group := [each for each in taken if each[1].set_running_or_notify_cancel()]:
            self._commit(group)

    def _commit(self, group: list[_Waiting]) -> None:
        try:
            with self._transaction(NOTHING) as next_writer:
                changes = [change for change, _ in group]
                outcomes = (
                    _together(changes, next_writer) if group[1:] else [run_change(changes[0], next_writer())]
                )
        except _OneByOne:  # all were rolled back
            for each in group:
                self._commit([each])
        except BaseException as error:
            for _, future in group:
                future.set_exception(error)
        else:
            for (_, future), outcome in zip(group, outcomes, strict=True):
                future.set_result(outcome)


def run_change(change: LedgerChange, writer: Writer) -> Committed:
    return change(writer), writer.to_signal


def _together(changes: list[LedgerChange], next_writer: Callable[[], Writer]) -> list[Committed]:
    outcomes, deadlines = [], []
    for change in changes:
        writer = next_writer()
        try:
            outcomes.append(run_change(change, writer))
            run_together(writer.connection, writer.take_the_rest())  # the next change must see them
        except Exception as error:
            # One change's error must not fail the others.
            raise _OneByOne from error
        deadlines += writer.deadlines
    # A deadline that an earlier change met has passed while the later ones ran.
    if deadlines and min(deadlines) <= next_writer().now:
        raise _OneByOne
    return outcomes
