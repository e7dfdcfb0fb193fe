"""Run a script over HTTP, either blocking or with asyncio."""

import asyncio
import inspect
import logging
import os
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack
from typing import Any, NoReturn, TypeVar

import httpx

from signoff.client.scripts import HttpRequest, Ran, Run, Script
from signoff.model.address import DEFAULT_URL
from signoff.model.errors import SignoffError
from signoff.model.views import Permit
from signoff.tls import default_ssl_context, http_url

log = logging.getLogger("signoff")
T = TypeVar("T")
GuardedFunction = Callable[[Permit], Any]

_GRACE_SECONDS = 10  # A cancellation waits this long for a running tool or a report.


def _options(url: str | None, token: str | None) -> dict[str, Any]:
    token = (os.environ.get("SIGNOFF_TOKEN", "") if token is None else token).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SignoffError(
            "unauthenticated", "Pass a token or set SIGNOFF_TOKEN; `signoff token create` makes one."
        )
    url = url or os.environ.get("SIGNOFF_URL") or DEFAULT_URL
    if (base := http_url(url)) is None:
        raise SignoffError("invalid_arguments", f"{url!r} is not a URL such as {DEFAULT_URL}.")
    return {
        "base_url": base,
        "headers": {"Authorization": f"Bearer {token}"},
        "mounts": {"all://127.0.0.1": None, "all://localhost": None},  # Loopback never goes through a proxy.
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4),
        "verify": default_ssl_context(),
    }


def _trace_headers() -> dict[str, str]:
    """A program that has not loaded OpenTelemetry has no trace, and needn't have it installed."""
    if "opentelemetry.trace" not in sys.modules:
        return {}
    from signoff import tracing

    return tracing.headers()


def no_function(permit: Permit) -> NoReturn:
    raise TypeError("there is no function to run")


class Transport:
    """Keeps one HTTP client, blocking or async. A script run the other way gets a temporary client."""

    def __init__(self, url: str | None, token: str | None, timeout: float, *, blocking: bool) -> None:
        self._options, self._timeout = _options(url, token), timeout
        self._blocking = httpx.Client(**self._options) if blocking else None
        self._awaiting = None if blocking else httpx.AsyncClient(**self._options)

    def close(self) -> None:
        if self._blocking:
            self._blocking.close()

    async def aclose(self) -> None:
        if self._awaiting:
            await self._awaiting.aclose()

    def run(self, script: Script[T], body: GuardedFunction = no_function) -> T:
        with ExitStack() as stack:
            http, answer = self._blocking or stack.enter_context(httpx.Client(**self._options)), None
            while True:
                try:
                    step = script.send(answer)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                answer = self._perform(http, step, body)

    async def arun(self, script: Script[T], body: GuardedFunction = no_function) -> T:
        """`body` runs in this task and may be async. Its report is sent even if the task is cancelled."""
        async with AsyncExitStack() as stack:
            http = self._awaiting or await stack.enter_async_context(httpx.AsyncClient(**self._options))
            return await self._continue(http, script, None, body)

    async def _continue(
        self, http: httpx.AsyncClient, script: Script[T], answer: Any, body: GuardedFunction
    ) -> T:
        while True:
            try:
                step = script.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, Run):
                break
            answer = await self._aperform(http, step, body)
        try:
            ran = await self._aperform(http, step, body)
        except asyncio.CancelledError:
            cut = Ran(error=RuntimeError("the call was cancelled while its function ran"))
            try:
                await defer_cancellation(self._continue(http, script, cut, body))
                await asyncio.sleep(0)  # This absorbs a second cancellation, as the first is raised below.
            except (Exception, asyncio.CancelledError):
                log.warning("%s was cancelled, and its report may be lost", step.permit.proposal_id)
            raise
        try:
            return await defer_cancellation(self._continue(http, script, ran, body))
        finally:
            await asyncio.sleep(0)  # A deferred cancellation is raised here.

    def _perform(self, http: httpx.Client, step: HttpRequest | Run | float, body: GuardedFunction) -> Any:
        if isinstance(step, Run):
            try:
                value = body(step.permit)
                if inspect.iscoroutine(value):
                    # The coroutine has not run, and must not be reported as a result.
                    value.close()
                    raise TypeError("the function returned a coroutine; make it `async def`")
            except Exception as error:
                return Ran(error=error)
            return Ran(value)
        if not isinstance(step, HttpRequest):
            return time.sleep(step)
        try:
            return http.send(self._build(http, step))
        except httpx.RequestError as error:
            return _unreachable(error)

    async def _aperform(
        self, http: httpx.AsyncClient, step: HttpRequest | Run | float, body: GuardedFunction
    ) -> Any:
        if isinstance(step, Run):
            try:
                value = body(step.permit)
                return Ran(await value if inspect.isawaitable(value) else value)
            except Exception as error:
                return Ran(error=error)
        if not isinstance(step, HttpRequest):
            return await asyncio.sleep(step)
        try:
            return await http.send(self._build(http, step))
        except httpx.RequestError as error:
            return _unreachable(error)

    def _build(self, http: httpx.Client | httpx.AsyncClient, request: HttpRequest) -> httpx.Request:
        return http.build_request(
            request.method,
            request.path,
            json=request.body,
            params=request.params,
            headers=request.headers | _trace_headers(),
            timeout=self._timeout + request.slow_seconds,
        )


async def defer_cancellation(work: Coroutine[Any, Any, T]) -> T:
    """Let `work` finish, within a grace period, if cancelled. The next `await` raises the cancellation."""
    task, caller = asyncio.create_task(work), asyncio.current_task()
    deadline: float | None = None
    deferred: list[asyncio.CancelledError] = []
    while not task.done() and (deadline is None or time.monotonic() < deadline):
        try:
            await asyncio.wait([task], timeout=deadline and deadline - time.monotonic())
        except asyncio.CancelledError as cancellation:
            deadline = deadline or time.monotonic() + _GRACE_SECONDS
            deferred.append(cancellation)
    if deferred and (task.cancel() or task.cancelled()):
        raise deferred[0]
    if deferred and caller:
        caller.uncancel()  # `asyncio.timeout` counts cancellations, so this one must not count twice.
        caller.cancel(*deferred[0].args[:1])
    return task.result()


def _unreachable(error: httpx.RequestError) -> SignoffError:
    where = f"{error.request.url.scheme}://{error.request.url.netloc.decode()}"
    return SignoffError(
        "unavailable", f"Signoff at {where} did not answer: {str(error) or type(error).__name__}."
    )
