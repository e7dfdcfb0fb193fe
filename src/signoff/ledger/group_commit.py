"""Changes that wait for the writer at the same time share a transaction, and so a lock and a disk flush."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from signoff.ledger.writer import Writer

_MOST_CHANGES = 16

_Change = Callable[[Writer], Any]
_Outcome = tuple[Any, list[str]]  # the change's answer, and the proposals whose workflows must be woken
_Waiting = tuple[_Change, Future[_Outcome]]


class _OneByOne(Exception):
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
                changes = [change for change, _ in group]
                outcomes = _together(changes, next_writer) if group[1:] else [_run(changes[0], next_writer())]
        except _OneByOne:  # all were rolled back
            for each in group:
                self._commit([each])
        except BaseException as error:
            for _, future in group:
                future.set_exception(error)
        else:
            for (_, future), outcome in zip(group, outcomes, strict=True):
                future.set_result(outcome)


def _run(change: _Change, writer: Writer) -> _Outcome:
    return change(writer), writer.to_wake


def _together(changes: list[_Change], next_writer: Callable[[], Writer]) -> list[_Outcome]:
    outcomes, deadlines = [], []
    for change in changes:
        writer = next_writer()
        try:
            outcomes.append(_run(change, writer))
        except Exception as error:
            if writer.connection.invalidated:  # the database is gone, for all alike
                raise
            # One change's error must not fail the others.
            raise _OneByOne from error
        deadlines += writer.deadlines
    # A deadline that an earlier change met has passed while the later ones ran.
    if deadlines and min(deadlines) <= next_writer().now:
        raise _OneByOne
    return outcomes
