"""An event loop on a simulated clock, whose tasks belong to processes that can freeze or die."""

import asyncio
import contextvars
import heapq
import itertools
from datetime import UTC, datetime, timedelta

START = datetime(2030, 1, 7, 9, tzinfo=UTC)
OWNER = contextvars.ContextVar("owner", default=None)


def moment(seconds):
    return START + timedelta(seconds=seconds)


class Process:
    """Nothing of a dead process runs again, not even a `finally`. A frozen one goes on where it stopped."""

    def __init__(self, loop, name):
        self.loop, self.name = loop, name
        self.died_at, self.frozen_until = None, 0.0

    @property
    def is_running(self):
        return self.died_at is None and self.frozen_until <= self.loop.time()

    def context(self):
        context = contextvars.Context()
        context.run(OWNER.set, self)
        return context

    def spawn(self, coroutine):
        return self.loop.create_task(coroutine, context=self.context())

    def later(self, seconds, function, *args):
        self.loop.call_later(seconds, function, *args, context=self.context())

    def freeze(self, seconds):
        self.frozen_until = max(self.frozen_until, self.loop.time() + seconds)

    def kill(self):
        if self.died_at is None:
            self.died_at = self.loop.time()

    def after_a_step(self):
        """Called whenever some of its code has run."""


class Loop(asyncio.AbstractEventLoop):
    """It has no threads and no I/O. What would wait for either takes a time that the dice choose."""

    def __init__(self, dice):
        self.dice, self.errors = dice, []
        self._now, self._queue, self._order = 0.0, [], itertools.count()
        self._tasks, self._never_run = [], []

    def latency(self):
        """Mostly a millisecond or two, and now and then long enough for others to overtake."""
        return 0.0005 / (self.dice.random() + 0.002)

    def time(self):
        return self._now

    def call_at(self, when, callback, *args, context=None):
        context = contextvars.copy_context() if context is None else context
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._queue, (max(when, self._now), next(self._order), handle, context.get(OWNER)))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self._now + delay, callback, *args, context=context)

    def call_soon(self, callback, *args, context=None):
        return self.call_at(self._now, callback, *args, context=context)

    call_soon_threadsafe = call_soon

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        self._tasks.append(task := asyncio.Task(coro, loop=self, **options))
        return task

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()

        def run():
            if not future.cancelled():
                try:
                    future.set_result(func(*args))
                except Exception as error:
                    future.set_exception(error)

        self.call_later(self.latency(), run)
        return future

    def run_until_complete(self, future):
        task = self.create_task(future, context=contextvars.Context())
        self._run(task.done)
        return task.result()

    def exceptions(self):
        ended = (task for task in self._tasks if task.done() and not task.cancelled())
        return [*self.errors, *filter(None, (task.exception() for task in ended))]

    def close(self):
        """Let every task unwind now. Otherwise the garbage collector would do that during another run."""
        for handle in self._never_run:
            heapq.heappush(self._queue, (self._now, next(self._order), handle, None))
        while open_tasks := [task for task in self._tasks if not task.done()]:
            for task in open_tasks:
                task.cancel()
            self._run(lambda: not self._queue or self._queue[0][0] > self._now, everyone=True)
            self._now += 60
        self.exceptions()

    def _run(self, is_done, everyone=False):
        asyncio._set_running_loop(self)
        try:
            while not is_done():
                when, _, handle, owner = heapq.heappop(self._queue)
                if handle.cancelled():
                    continue
                self._now = max(self._now, when)
                if owner is None or everyone:
                    handle._run()
                elif owner.died_at is not None:
                    self._never_run.append(handle)
                elif owner.frozen_until > self._now:
                    heapq.heappush(self._queue, (owner.frozen_until, next(self._order), handle, owner))
                else:
                    handle._run()
                    owner.after_a_step()
        finally:
            asyncio._set_running_loop(None)

    def call_exception_handler(self, context):
        self.errors.append(context.get("exception") or RuntimeError(context["message"]))

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def _timer_handle_cancelled(self, handle):
        pass
