"""The Python clients. Both run the same calls; they differ only in how they wait."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from signoff.client import calls
from signoff.model.errors import SignoffError

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8400"


def _options(url: str | None, token: str | None) -> dict[str, Any]:
    token = (os.environ.get("SIGNOFF_TOKEN", "") if token is None else token).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SignoffError(
            "unauthenticated", "Pass a token or set SIGNOFF_TOKEN; `signoff token create` makes one."
        )
    url = url or os.environ.get("SIGNOFF_URL") or DEFAULT_URL
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise SignoffError("invalid_arguments", f"{url!r} is not a URL such as {DEFAULT_URL}.")
    return {
        "base_url": base,
        "headers": {"Authorization": f"Bearer {token}"},
        "mounts": {"all://127.0.0.1": None, "all://localhost": None},  # never through a proxy
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4),
    }


def _build(client: httpx.Client | httpx.AsyncClient, request: calls.Request, timeout: float) -> httpx.Request:
    return client.build_request(
        request.method,
        request.path,
        json=request.body,
        params=request.params,
        headers=request.headers,
        timeout=timeout + request.slow_seconds,
    )


def _unreachable(error: httpx.RequestError) -> SignoffError:
    where = f"{error.request.url.scheme}://{error.request.url.netloc.decode()}"
    return SignoffError(
        "unavailable", f"Signoff at {where} did not answer: {str(error) or type(error).__name__}."
    )


def _blocking(call: Callable[P, calls.Plan[T]]) -> Callable[Concatenate["Gate", P], T]:
    @wraps(call)
    def method(self: "Gate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        plan, answer = call(*args, **kwargs), None
        while True:
            try:
                step = plan.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            answer = self._do(step)

    return method


def _awaiting(
    call: Callable[P, calls.Plan[T]],
) -> Callable[Concatenate["AsyncGate", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: "AsyncGate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        plan, answer = call(*args, **kwargs), None
        while True:
            try:
                step = plan.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            answer = await self._do(step)

    return method


class Gate:
    """Signoff's HTTP API, as one identity. `url` and `token` default to SIGNOFF_URL and SIGNOFF_TOKEN.

    A refusal raises `SignoffError`. A denial doesn't: it is a proposal whose status is `denied`.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout: float = 15) -> None:
        self._http, self._timeout = httpx.Client(**_options(url, token)), timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _do(self, step: calls.Request | float) -> httpx.Response | SignoffError | None:
        if not isinstance(step, calls.Request):
            time.sleep(step)
            return None
        try:
            return self._http.send(_build(self._http, step, self._timeout))
        except httpx.RequestError as error:
            return _unreachable(error)

    propose = _blocking(calls.propose)
    get = _blocking(calls.get)
    wait = _blocking(calls.wait)
    list = _blocking(calls.list_proposals)
    events = _blocking(calls.events)
    feed = _blocking(calls.feed)
    approve = _blocking(calls.approve)
    reject = _blocking(calls.reject)
    revise = _blocking(calls.revise)
    withdraw = _blocking(calls.withdraw)
    settle = _blocking(calls.settle)
    claim = _blocking(calls.claim)
    report = _blocking(calls.report)
    pauses = _blocking(calls.pauses)
    pause = _blocking(calls.pause)
    resume = _blocking(calls.resume)


class AsyncGate:
    """`Gate` for asyncio, with the same methods."""

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout: float = 15) -> None:
        self._http, self._timeout = httpx.AsyncClient(**_options(url, token)), timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def _do(self, step: calls.Request | float) -> httpx.Response | SignoffError | None:
        if not isinstance(step, calls.Request):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.send(_build(self._http, step, self._timeout))
        except httpx.RequestError as error:
            return _unreachable(error)

    propose = _awaiting(calls.propose)
    get = _awaiting(calls.get)
    wait = _awaiting(calls.wait)
    list = _awaiting(calls.list_proposals)
    events = _awaiting(calls.events)
    feed = _awaiting(calls.feed)
    approve = _awaiting(calls.approve)
    reject = _awaiting(calls.reject)
    revise = _awaiting(calls.revise)
    withdraw = _awaiting(calls.withdraw)
    settle = _awaiting(calls.settle)
    claim = _awaiting(calls.claim)
    report = _awaiting(calls.report)
    pauses = _awaiting(calls.pauses)
    pause = _awaiting(calls.pause)
    resume = _awaiting(calls.resume)
