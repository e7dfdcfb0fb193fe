"""How an activity shows that it is alive, and tells Temporal whether to run it again."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from signoff.config.live import OutOfDate
from signoff.model.errors import SignoffError


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(1)
            activity.heartbeat()

    task = asyncio.create_task(beat())
    try:
        yield
    except asyncio.CancelledError:
        # Its workflow has ended, or has given the work to another attempt. That is no fault to be logged.
        if (why := activity.cancellation_details()) and (why.not_found or why.timed_out):
            raise later("no longer awaited") from None
        raise
    finally:
        task.cancel()


def refusal(error: SignoffError) -> ApplicationError:
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(error.detail, type=error.code, non_retryable=True, category=benign)


def later(why: str, *, soon: bool = False) -> ApplicationError:
    """Quickly at first, and less often after some minutes. `soon` is for waits that trouble no provider."""
    attempt = activity.info().attempt
    early, late = (2, 5) if soon else (5, 60)
    longest = early if attempt < 40 else late
    delay = timedelta(seconds=min(0.125 * 2 ** min(attempt, 10), longest))
    return ApplicationError(
        why, type="waiting", next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )


@contextmanager
def later_if_out_of_date() -> Iterator[None]:
    """Leave the work for a retry, which another worker may take."""
    try:
        yield
    except OutOfDate as error:
        raise later(str(error), soon=True) from None
