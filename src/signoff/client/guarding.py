"""`@gate.guard`: a function that runs only with Signoff's permit."""

from __future__ import annotations

import inspect
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from signoff.client import calls
from signoff.client.binding import KEY, Binding
from signoff.client.model_messages import result_message
from signoff.client.running import CallResult, run_to_outcome
from signoff.client.scripts import Script
from signoff.model.errors import SignoffError
from signoff.model.views import Permit, Proposal

if TYPE_CHECKING:
    from signoff.client.transport import GuardedFunction, Transport

F = TypeVar("F", bound=Callable[..., Any])


class GuardError(SignoffError):
    """A guarded call has no result. `code` is its proposal's status, and the text is fit for a model."""

    def __init__(self, detail: str, proposal: Proposal, key: str) -> None:
        super().__init__(proposal.status, detail)
        self.args = (detail, proposal, key)
        self.proposal, self.key = proposal, key

    def __str__(self) -> str:
        return self.detail


@dataclass(frozen=True)
class Guard:
    _transport: Transport
    _action: str
    _key: Callable[..., str] | None
    _reason: str | Callable[..., str] | None
    _on_behalf_of: str | Callable[..., str | None] | None
    _confidence: float | Callable[..., float | None] | None
    _timeout: float | timedelta | None
    _ignore: frozenset[str]

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} must return its result, not yield it")

        @wraps(function)
        def blocking(*given: Any, **named: Any) -> Any:
            return _result(*self._transport.run(*self._script(function, given, named)))

        @wraps(function)
        async def awaiting(*given: Any, **named: Any) -> Any:
            return _result(*await self._transport.arun(*self._script(function, given, named)))

        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        return cast(F, awaiting if is_async else blocking)

    def _script(
        self, function: Callable[..., Any], given: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Script[tuple[CallResult, str]], GuardedFunction]:
        def resolve(option: Any) -> Any:
            return option(*given, **named) if callable(option) else option

        key = named.pop(KEY, None)
        binding = Binding(function, given, named, self._ignore)
        key = binding.key if key is None else key
        key = (resolve(self._key) if self._key else secrets.token_hex(16)) if key is None else key
        reason = resolve(self._reason) or f"A call of {self._action}; no reason was given."
        seconds = self._timeout.total_seconds() if isinstance(self._timeout, timedelta) else self._timeout
        proposing = calls.propose_and_claim(
            self._action,
            binding.args,
            key=key,
            reason=reason,
            on_behalf_of=resolve(self._on_behalf_of),
            confidence=resolve(self._confidence),
        )
        proposed: list[Proposal] = []

        def script() -> Script[tuple[CallResult, str]]:
            first, permit = yield from proposing
            proposed.append(first)
            return (yield from run_to_outcome(first, seconds, permit)), key

        def body(permit: Permit) -> Any:
            added = {name: value for name, value in proposed[0].args.items() if name not in binding.args}
            defaults = [name for name, value in added.items() if permit.args.get(name) == value]
            return binding.call(permit.args, defaults, permit.idempotency_key)

        return script(), body


def _result(call: CallResult, key: str) -> Any:
    ran = call.ran
    if ran and ran.error:
        raise ran.error
    if call.last.status == "succeeded" or (ran and not call.recorded):
        return ran.value if ran else call.last.result
    raise GuardError(result_message(call), call.last, key)
