"""Changes that wait for the writer at the same time share a transaction, and so a lock and a disk flush."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa

from signoff.ledger.writer import Writer

_MOST_CHANGES = 16

_Change = Callable[[Writer], Any]
_Outcome = tuple[Any, list[str]]  # its answer, and the proposals that it stirred
_Waiting = tuple[_Change, Future[_Outcome]]


class _OneFailed(Exception):
    pass


class GroupCommit:
    def __init__(self, transaction: Callable[[], AbstractContextManager[Callable[[], Writer]]]) -> None:
        self._transaction = transaction
        self._waiting: deque[_Waiting] = deque()
        self._thread = ThreadPoolExecutor(1, "ledger-writer")

    def submit(self, change: _Change) -> Future[_Outcome]:
        """Its future is done only after the commit."""
        future: Future[_Outcome] = Future()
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
            with self._transaction() as next_writer:
                outcomes = [_run(change, next_writer(), alone=len(group) == 1) for change, _ in group]
        except _OneFailed:  # all were rolled back, and one's refusal must not be the others'
            for each in group:
                self._commit([each])
        except BaseException as error:
            for _, future in group:
                future.set_exception(error)
        else:
            for (_, future), outcome in zip(group, outcomes, strict=True):
                future.set_result(outcome)


def _run(change: _Change, writer: Writer, *, alone: bool) -> _Outcome:
    try:
        return change(writer), writer.stirred
    except Exception as error:
        if alone or isinstance(error, sa.exc.OperationalError):  # the database's trouble is everyone's
            raise
        raise _OneFailed from error
