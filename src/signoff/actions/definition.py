"""An action as the gate sees it, however it was declared."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

from signoff.model.durations import spell_duration
from signoff.model.errors import ConfigError, SignoffError, suggest
from signoff.model.hooks import Call, Inspection, Lookup, Reply
from signoff.model.values import (
    MAX_BYTES,
    Duration,
    Frozen,
    Json,
    JsonObject,
    canonical,
    coerce_json,
    coerce_result,
    field_errors,
)
from signoff.policy.shapes import Shape

M = TypeVar("M", bound=BaseModel)

ActionName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,127}$")]

_GRACE = timedelta(seconds=60)


class Outage(Exception):
    """An `inspect` or `lookup` hook gave no usable answer."""


class Options(Frozen):
    description: Annotated[str, Field(max_length=1000)] | None = None
    languages: dict[str, str] = Field(default_factory=dict)
    idempotent: bool = False
    exclusive: bool = True
    errors_are_unknown: bool = False
    retry_for: Duration = timedelta(hours=1)
    concurrency: Annotated[int, Field(strict=True, ge=1, le=1000)] = 50
    report_within: Duration = timedelta(minutes=5)
    failed_when: Annotated[str, Field(min_length=1, max_length=10_000)] | None = None
    money: dict[str, str] = Field(default_factory=dict)
    currency_exponents: dict[str, Annotated[int, Field(strict=True, ge=0, le=12)]] = Field(
        default_factory=dict
    )
    sensitive: tuple[str, ...] = ()
    task_queue: Annotated[str, Field(min_length=1, max_length=200)] | None = None


@dataclass(frozen=True)
class Definition:
    """`inspect` and `lookup` return JSON or raise `Outage`. `execute` never raises."""

    name: str
    options: Options
    timeout: timedelta
    args_schema: JsonObject
    facts_schema: JsonObject | None
    normalise_args: Callable[[JsonObject], JsonObject]
    normalise_facts: Callable[[JsonObject], JsonObject]
    inspect: Callable[[Call], Awaitable[Json]] | None
    execute: Callable[[Call], Awaitable[Reply]] | None
    lookup: Callable[[Call], Awaitable[Json]] | None

    def __post_init__(self) -> None:
        known = Shape.of(self.args_schema).properties
        for name in self.options.sensitive:
            if name not in known:  # A misspelt name would mask nothing.
                raise ConfigError(f"{self.name} has no argument {name!r}{suggest(name, known)}", "sensitive")
        for field, currency in self.options.money.items():
            if currency not in known and not re.fullmatch("[A-Z]{3}", currency):
                raise ConfigError(
                    f"must be a currency's code, or an argument of {self.name} that holds one", "money", field
                )
        for field, language in self.options.languages.items():
            if language not in (languages := _languages()):
                raise ConfigError(
                    f"is no language that Pygments knows{suggest(language, languages)}", "languages", field
                )
        sources = self.options.money.values()
        for code in self.options.currency_exponents:
            if not re.fullmatch("[A-Z]{3}", code):
                raise ConfigError(
                    "must be a currency's code in capitals, such as ISK", "currency_exponents", code
                )
            if not any(source == code or source in known for source in sources):
                raise ConfigError(
                    f"no `money` field of {self.name} can be in {code}", "currency_exponents", code
                )

    @property
    def longest_run(self) -> timedelta:
        """A claim with no outcome becomes `unknown` after this long, even if its worker has died."""
        retries = self.options.retry_for if self.options.idempotent else timedelta(0)
        return retries + 2 * self.timeout + _GRACE

    async def inspection(self, call: Call) -> Inspection | None:
        if self.inspect is None:
            return None
        answer = coerce_json(await self._answer("inspect", self.inspect(call)))
        if len(canonical(answer)) > MAX_BYTES:
            return Inspection(
                refuse=f"its inspection is larger than {MAX_BYTES // 1024} KiB, too much to show"
            )
        found = _as(Inspection, "inspect", answer)
        if found.refuse is not None:
            return found
        try:
            return found.model_copy(update={"facts": self.normalise_facts(found.facts)})
        except SignoffError as error:
            return found.model_copy(
                update={"refuse": f"its facts don't fit the action's schema: {error.detail}"}
            )

    async def finding(self, call: Call) -> Lookup | None:
        if self.lookup is None:
            return None
        found = _as(Lookup, "lookup", await self._answer("lookup", self.lookup(call)))
        return found.model_copy(update={"result": coerce_result(found.result)})

    async def _answer(self, hook: str, pending: Awaitable[Json]) -> Json:
        try:
            return await asyncio.wait_for(pending, self.timeout.total_seconds())
        except TimeoutError:
            raise Outage(f"{hook} gave no answer in {spell_duration(self.timeout)}") from None


def _languages() -> set[str]:
    from pygments.lexers import get_all_lexers  # most configs name none

    return {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}


def _as(model: type[M], hook: str, answer: Json) -> M:
    if isinstance(answer, dict):
        answer = {name: value for name, value in answer.items() if value is not None}
    try:
        return model.model_validate(answer)
    except ValidationError as error:
        raise Outage(f"the answer of {hook} is not valid: {field_errors(error).detail}") from None
