"""Run users' hooks away from the worker's event loop, which they could otherwise block."""

import asyncio
import contextvars
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from signoff.model.errors import Unreachable

T = TypeVar("T")
log = logging.getLogger("signoff")

_START_SECONDS = 2  # an effect must not begin long after its last check
_BLOCKED_SECONDS = 1


class HookRunner:
    def __init__(self, name: str, concurrency: int) -> None:
        self._name = name
        # A thread can't be stopped, so one that is given up on keeps running beside its successor.
        self._most_threads = 2 * concurrency
        self._threads = threading.Semaphore(self._most_threads)

    async def on_a_thread(self, function: Callable[[], T]) -> T:
        if not self._threads.acquire(blocking=False):
            raise Unreachable(f"{self._most_threads} calls of {self._name} have not returned")

        def run() -> T:
            try:
                return function()
            finally:
                self._threads.release()

        return await on_a_daemon_thread(run)

    async def on_the_hooks_loop(self, function: Callable[[], Awaitable[T]], *, has_begun: bool = False) -> T:
        """If the loop is blocked, the hook is never called. `has_begun` says that a part of it has run."""
        turn: Future[None] = Future()  # either the loop starts it, or we cancel it

        async def run() -> Any:
            task = asyncio.current_task()
            if task is None or not turn.set_running_or_notify_cancel():
                return None
            task.set_name(self._name)
            try:
                return await function()
            except (asyncio.CancelledError, SystemExit, KeyboardInterrupt) as error:
                if task.cancelling():
                    raise
                raise RuntimeError(repr(error)) from error  # the hook itself raised it

        running = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), _hooks_loop()))
        try:
            await asyncio.wait([running], timeout=_START_SECONDS)
            if turn.cancel():
                raise (RuntimeError if has_begun else Unreachable)(f"{_blocker()} blocks the async hooks")
            answer: T = await running
            return answer
        finally:
            turn.cancel()
            running.cancel()


async def on_a_daemon_thread(function: Callable[[], T]) -> T:
    """A call that hangs there fills no pool, and doesn't delay shutdown."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            # An asyncio future can't carry StopIteration or a BaseException.
            passes = isinstance(error, Exception) and not isinstance(error, StopIteration)
            future.set_exception(error if passes else RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


@cache
def _hooks_loop() -> asyncio.AbstractEventLoop:
    """There is one for all, since hooks may share a client or a pool that is bound to its loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async-hooks", daemon=True).start()
    threading.Thread(target=_watch, args=(loop,), name="async-hooks-watch", daemon=True).start()
    return loop


def _watch(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        time.sleep(_BLOCKED_SECONDS)
        loop.call_soon_threadsafe((is_free := threading.Event()).set)
        if not is_free.wait(_BLOCKED_SECONDS):
            log.error("Async hooks are blocked by %s. Make it a plain `def`, or await its I/O.", _blocker())
            is_free.wait()


def _blocker() -> str:
    task = asyncio.current_task(_hooks_loop())
    return task.get_name() if task else "a callback"
