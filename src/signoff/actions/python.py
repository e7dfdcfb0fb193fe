"""Actions written as Python functions."""

import inspect
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar, get_type_hints, overload

from pydantic import BaseModel, TypeAdapter, ValidationError

from signoff.actions import schemas
from signoff.actions.definition import ActionName, Definition, Options, Outage
from signoff.actions.threads import HookRunner
from signoff.model.durations import parse_duration
from signoff.model.errors import NotDone, Stale, Unreachable
from signoff.model.hooks import Call, Ending, Reply
from signoff.model.values import Json, coerce_json, coerce_result, field_errors, jsonable

Hook = Callable[..., Any]
H = TypeVar("H", bound=Hook)


class Action:
    """An action and its hooks. Make one with `@action`, or directly if its requester runs it."""

    def __init__(
        self,
        name: str,
        *,
        args: type[BaseModel],
        facts: type[BaseModel] | None = None,
        idempotent: bool = False,
        timeout: str | timedelta = "30s",
        retry_for: str | timedelta = "1h",
        report_within: str | timedelta = "5m",
        failed_when: str | None = None,
        money: Mapping[str, str] | None = None,
        currency_exponents: Mapping[str, int] | None = None,
        sensitive: Sequence[str] = (),
        task_queue: str | None = None,
        concurrency: int = 50,
        exclusive: bool = True,
        errors_are_unknown: bool = False,
        description: str | None = None,
        languages: Mapping[str, str] | None = None,
    ) -> None:
        options = {
            "idempotent": idempotent,
            "retry_for": retry_for,
            "report_within": report_within,
            "failed_when": failed_when,
            "money": money or {},
            "currency_exponents": currency_exponents or {},
            "sensitive": sensitive,
            "task_queue": task_queue,
            "concurrency": concurrency,
            "exclusive": exclusive,
            "errors_are_unknown": errors_are_unknown,
            "description": description,
            "languages": languages or {},
        }
        try:
            self.name = TypeAdapter(ActionName).validate_python(name)
            self._options = Options.model_validate(options)
        except ValidationError as error:
            raise ValueError(f"action {name!r}: {field_errors(error).detail}") from None
        self._args, self._facts, self._timeout = args, facts, parse_duration(timeout)
        self._hooks: dict[str, Callable[[Call], Awaitable[Any]]] = {}

    def inspect(self, function: H) -> H:
        """Register the hook that returns an `Inspection`. It must only read."""
        return self._register("inspect", function)

    def lookup(self, function: H) -> H:
        """Register the hook that returns a `Lookup`: did `call.idempotency_key` take effect?"""
        return self._register("lookup", function)

    def _register(self, hook: str, function: H) -> H:
        if hook in self._hooks:
            raise ValueError(f"action {self.name!r} has a {hook} hook already")
        count = len(inspect.signature(function).parameters)
        if count not in (1, 2):
            raise TypeError(f"the {hook} hook of {self.name!r} must take (args) or (args, call)")

        runner = HookRunner(f"the {hook} hook of {self.name}", self._options.concurrency)

        async def run(call: Call) -> Any:
            def bound() -> Any:
                return function(*(schemas.load(self._args, call.args), call)[:count])

            if inspect.iscoroutinefunction(function):
                return await runner.on_the_hooks_loop(bound)
            answer = await runner.on_a_thread(bound)
            if inspect.isawaitable(answer):
                return await runner.on_the_hooks_loop(lambda: answer, has_begun=True)
            return answer

        self._hooks[hook] = run
        return function

    def _definition(self) -> Definition:
        hooks, facts = self._hooks, self._facts
        return Definition(
            name=self.name,
            options=self._options,
            timeout=self._timeout,
            args_schema=self._args.model_json_schema(mode="serialization"),
            facts_schema=facts.model_json_schema(mode="serialization") if facts else None,
            normalise_args=schemas.by_model(self._args, "args"),
            normalise_facts=schemas.by_model(facts, "facts") if facts else dict,
            inspect=partial(_read, hooks["inspect"]) if "inspect" in hooks else None,
            execute=partial(_attempt, hooks["execute"]) if "execute" in hooks else None,
            lookup=partial(_read, hooks["lookup"]) if "lookup" in hooks else None,
        )


@overload
def action(function: Hook, /) -> Action: ...
@overload
def action(
    *,
    name: str | None = ...,
    facts: type[BaseModel] | None = ...,
    idempotent: bool = ...,
    timeout: str | timedelta = ...,
    retry_for: str | timedelta = ...,
    failed_when: str | None = ...,
    money: Mapping[str, str] | None = ...,
    currency_exponents: Mapping[str, int] | None = ...,
    sensitive: Sequence[str] = ...,
    task_queue: str | None = ...,
    concurrency: int = ...,
    exclusive: bool = ...,
    description: str | None = ...,
    languages: Mapping[str, str] | None = ...,
) -> Callable[[Hook], Action]: ...
def action(function: Hook | None = None, /, *, name: str | None = None, **options: Any) -> Any:
    """Make a function an action's `execute` hook. Its first parameter's pydantic model is the schema."""

    def decorate(function: Hook) -> Action:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} must return its result, not yield it")
        model = get_type_hints(function).get(next(iter(inspect.signature(function).parameters), ""))
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise TypeError(f"annotate the first parameter of {function.__name__} with a pydantic model")
        summary = (inspect.getdoc(function) or "").partition("\n\n")[0][:1000] or None
        options.setdefault("description", summary)
        made = Action(name or function.__name__, args=model, **options)
        made._register("execute", function)
        return made

    if isinstance(function, str):
        raise TypeError(f"write @action(name={function!r})")
    return decorate if function is None else decorate(function)


def _describe(error: BaseException) -> str:
    return str(coerce_json(f"{type(error).__name__}: {error}"[:1000]))


async def _read(hook: Callable[[Call], Awaitable[Any]], call: Call) -> Json:
    try:
        return jsonable(await hook(call))
    except Exception as error:
        raise Outage(_describe(error)) from error


async def _attempt(hook: Callable[[Call], Awaitable[Any]], call: Call) -> Reply:
    try:
        result = await hook(call)
    except NotDone as error:
        certain = Ending.STALE if isinstance(error, Stale) else Ending.FAILED
        ending = Ending.NOT_SENT if isinstance(error, Unreachable) else certain
        return Reply(ending=ending, cause=coerce_json(str(error)[:1000]) or type(error).__name__)
    except Exception as error:
        return Reply(
            ending=Ending.UNCLEAR, cause=_describe(error), traceback=coerce_json(traceback.format_exc())
        )
    return Reply(ending=Ending.SUCCEEDED, result=coerce_result(jsonable(result)))
