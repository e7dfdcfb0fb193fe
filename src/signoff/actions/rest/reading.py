"""Build the `inspect` and `lookup` hooks of a `rest:` action from its GET requests."""

from collections.abc import Awaitable, Callable

from signoff.actions.definition import Outage
from signoff.actions.rest.formulas import ABSENT, FormulaInputs, Formulas, Unusable
from signoff.actions.rest.provider import NoReply, Provider
from signoff.actions.rest.settings import InspectSettings, LookupSettings, Reading
from signoff.model.errors import ConfigError
from signoff.model.hooks import Call
from signoff.model.values import Json, JsonObject, Location
from signoff.policy.expressions import is_free

CALL_NAMES = ("idempotency_key", "expected_version")
MAX_FOR_EACH = 50

ReadHook = Callable[[Call], Awaitable[Json]]


class _NotFound(Exception):
    pass


def values_of(call: Call) -> FormulaInputs:
    return FormulaInputs(call.args, {name: getattr(call, name) for name in CALL_NAMES})


class Reads:
    """Each GET and each `let` can use the names before it. `formulas` can use them all."""

    def __init__(self, settings: Reading, args_schema: JsonObject, provider: Provider, hook: str) -> None:
        formulas, taken = Formulas(args_schema, CALL_NAMES), {*CALL_NAMES, "headers", "each"}
        self._provider, self._gets, self._lets = provider, [], []

        def named(name: str, at: Location) -> Formulas:
            if not is_free(name) or name in taken or (name != "body" and formulas.argument_in(name)):
                raise ConfigError("this name is an argument's, is taken, or is not one word", *at)
            taken.add(name)
            return formulas.plus(name)

        for name, get in settings.get.items():
            at = (hook, "get", name)
            each = formulas.expression(get.for_each, (*at, "for_each")) if get.for_each else None
            self._gets.append((name, (formulas.plus("each") if each else formulas).url(get.url, at), each))
            formulas = named(name, at)
        formulas = formulas.plus("headers")
        for name, source in settings.let.items():
            self._lets.append((name, formulas.expression(source, (hook, "let", name))))
            formulas = named(name, (hook, "let", name))
        self.formulas, self._hook = formulas, hook

    def hook(self, conclude: Callable[[FormulaInputs], JsonObject], if_not_found: JsonObject) -> ReadHook:
        async def run(call: Call) -> Json:
            values, errors = values_of(call), list[Unusable]()
            try:
                await self._get_all(values)
                for name, formula in self._lets:
                    try:
                        values.names[name] = None if (found := formula(values)) is ABSENT else found
                    except Unusable as error:
                        # A failed `let` matters only if it is used, and a refusal may come first.
                        errors.append(error)
                return conclude(values)
            except _NotFound:
                return if_not_found
            except (Unusable, NoReply) as error:
                raise Outage("; ".join(map(str, [*errors, f"{self._hook}: {error}"]))) from None

        return run

    async def _get_all(self, values: FormulaInputs) -> None:
        for name, url, for_each in self._gets:
            if for_each is None:
                values.names[name] = await self._get(name, url(values), values)
                continue
            items = for_each(values)
            if not isinstance(items, list) or len(items) > MAX_FOR_EACH:
                raise Unusable(f"the `for_each` of {name} must give a list of at most {MAX_FOR_EACH}")
            urls = [url(FormulaInputs(values.args, values.names | {"each": item})) for item in items]
            values.names[name] = [await self._get(name, each, values) for each in urls]

    async def _get(self, name: str, url: str, values: FormulaInputs) -> Json:
        reply = await self._provider.send("GET", url, {"Cache-Control": "no-cache"})
        if reply.status == 404:
            raise _NotFound
        if reply.status != 200:
            raise NoReply(f"the GET of {name} was answered with {reply.status}", sent=True)
        # Otherwise `size(body) > 0` would be true for a maintenance page or for truncated JSON.
        if isinstance(reply.body, str) and reply.body.lstrip("\ufeff \t\r\n").startswith(("<", "[", "{")):
            raise NoReply(
                f"the GET of {name} was answered with a page, or with JSON that can't be read", sent=True
            )
        values.names.setdefault("headers", reply.headers)
        return reply.body


def inspect_hook(settings: InspectSettings, args_schema: JsonObject, provider: Provider) -> ReadHook:
    reads = Reads(settings, args_schema, provider, "inspect")
    formulas, given = reads.formulas, settings.model_dump(exclude_unset=True)
    refusals = [
        (formulas.test(one.when, (*at, "when")), formulas.text(one.message, (*at, "message")))
        for index, one in enumerate(settings.refuse)
        for at in [("inspect", "refuse", index)]
    ]
    texts = {
        name: formulas.text(given[name], ("inspect", name))
        for name in ("resource", "summary", "system")
        if name in given
    }
    rest = formulas.value(
        {name: given[name] for name in ("version", "facts", "records", "reversible") if name in given},
        ("inspect",),
    )
    diff = [
        (one.field, formulas.value(one.model_dump(exclude={"field"}), ("inspect", "diff", index)))
        for index, one in enumerate(settings.diff)
    ]

    def conclude(values: FormulaInputs) -> JsonObject:
        for holds, message in refusals:
            if holds(values):
                return {"refuse": message(values)}
        found: JsonObject = rest(values) | {name: text(values) for name, text in texts.items()}
        if settings.version and found.get("version") is None:
            # Without a version, the last check would compare something else.
            raise Unusable("`version` gave nothing")
        return found | {"diff": [{"field": field, **change(values)} for field, change in diff]}

    return reads.hook(conclude, {"refuse": "its target was not found"})


def lookup_hook(settings: LookupSettings, args_schema: JsonObject, provider: Provider) -> ReadHook:
    reads = Reads(settings, args_schema, provider, "lookup")
    applied, final = (
        reads.formulas.test(getattr(settings, name), ("lookup", name)) for name in ("applied", "final")
    )
    result = reads.formulas.value({"result": settings.result or list(settings.get)[-1]}, ("lookup",))

    def conclude(values: FormulaInputs) -> JsonObject:
        if applied(values):
            return {"applied": True, **result(values)}
        return {"applied": False, "final": final(values)}

    return reads.hook(conclude, {"applied": False})
