"""The Python clients. Both run the same calls; they differ only in how they wait."""

from collections.abc import Callable, Collection, Coroutine
from datetime import timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from signoff.client import admin_calls, calls
from signoff.client.guarding import Guard
from signoff.client.scripts import Script

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(call: Callable[P, Script[T]]) -> Callable[Concatenate["Gate", P], T]:
    @wraps(call)
    def method(self: "Gate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(call(*args, **kwargs))

    return method


def _awaiting(
    call: Callable[P, Script[T]],
) -> Callable[Concatenate["AsyncGate", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: "AsyncGate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.arun(call(*args, **kwargs))

    return method


class _Client:
    _blocks: bool

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout: float = 15) -> None:
        # The import is late because httpx would double the time of `import signoff`.
        from signoff.client.transport import Transport

        self._transport = Transport(url, token, timeout, blocking=self._blocks)

    def guard(
        self,
        action: str,
        *,
        key: Callable[..., str] | None = None,
        reason: str | Callable[..., str] | None = None,
        on_behalf_of: str | Callable[..., str | None] | None = None,
        confidence: float | Callable[..., float | None] | None = None,
        timeout: float | timedelta | None = None,
        ignore: Collection[str] = (),
    ) -> Guard:
        """Make a sync or async function run only once Signoff has allowed its arguments, and once for a key.

        A call waits for the decision, and raises `GuardError` unless it has a result. The key is the call's
        `idempotency_key=`, else what `key` makes of the function's arguments, else a new one for each call.
        """
        if not isinstance(action, str):
            raise TypeError('Name the action: @gate.guard("refund").')
        return Guard(
            self._transport, action, key, reason, on_behalf_of, confidence, timeout, frozenset(ignore)
        )


class Gate(_Client):
    """Signoff's HTTP API, as one identity. `url` and `token` default to SIGNOFF_URL and SIGNOFF_TOKEN.

    A refusal raises `SignoffError`. A denial doesn't: it is a proposal whose status is `denied`.
    """

    _blocks = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    propose = _blocking(calls.propose)
    plan = _blocking(calls.plan)
    ask = _blocking(calls.ask)
    question = _blocking(calls.question)
    answer = _blocking(calls.answer)
    notify = _blocking(calls.notify)
    get = _blocking(calls.get)
    find = _blocking(calls.find)
    wait = _blocking(calls.wait)
    list = _blocking(calls.list_proposals)
    events = _blocking(calls.events)
    feed = _blocking(calls.feed)
    approve = _blocking(calls.approve)
    reject = _blocking(calls.reject)
    comment = _blocking(calls.comment)
    retract = _blocking(calls.retract)
    revise = _blocking(calls.revise)
    withdraw = _blocking(calls.withdraw)
    settle = _blocking(calls.settle)
    claim = _blocking(calls.claim)
    report = _blocking(calls.report)
    pauses = _blocking(admin_calls.pauses)
    pause = _blocking(admin_calls.pause)
    resume = _blocking(admin_calls.resume)
    check = _blocking(admin_calls.check)
    shadow = _blocking(admin_calls.shadow)
    away = _blocking(admin_calls.away)
    absences = _blocking(admin_calls.absences)
    end_absence = _blocking(admin_calls.end_absence)
    grants = _blocking(admin_calls.grants)
    end_grant = _blocking(admin_calls.end_grant)
    feedback = _blocking(admin_calls.feedback)
    reviews = _blocking(admin_calls.reviews)
    precedents = _blocking(admin_calls.precedents)
    thresholds = _blocking(admin_calls.thresholds)
    reset_thresholds = _blocking(admin_calls.reset_thresholds)


class AsyncGate(_Client):
    """`Gate` for asyncio, with the same methods."""

    _blocks = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.aclose()

    propose = _awaiting(calls.propose)
    plan = _awaiting(calls.plan)
    ask = _awaiting(calls.ask)
    question = _awaiting(calls.question)
    answer = _awaiting(calls.answer)
    notify = _awaiting(calls.notify)
    get = _awaiting(calls.get)
    find = _awaiting(calls.find)
    wait = _awaiting(calls.wait)
    list = _awaiting(calls.list_proposals)
    events = _awaiting(calls.events)
    feed = _awaiting(calls.feed)
    approve = _awaiting(calls.approve)
    reject = _awaiting(calls.reject)
    comment = _awaiting(calls.comment)
    retract = _awaiting(calls.retract)
    revise = _awaiting(calls.revise)
    withdraw = _awaiting(calls.withdraw)
    settle = _awaiting(calls.settle)
    claim = _awaiting(calls.claim)
    report = _awaiting(calls.report)
    pauses = _awaiting(admin_calls.pauses)
    pause = _awaiting(admin_calls.pause)
    resume = _awaiting(admin_calls.resume)
    check = _awaiting(admin_calls.check)
    shadow = _awaiting(admin_calls.shadow)
    away = _awaiting(admin_calls.away)
    absences = _awaiting(admin_calls.absences)
    end_absence = _awaiting(admin_calls.end_absence)
    grants = _awaiting(admin_calls.grants)
    end_grant = _awaiting(admin_calls.end_grant)
    feedback = _awaiting(admin_calls.feedback)
    reviews = _awaiting(admin_calls.reviews)
    precedents = _awaiting(admin_calls.precedents)
    thresholds = _awaiting(admin_calls.thresholds)
    reset_thresholds = _awaiting(admin_calls.reset_thresholds)
