"""Build the `inspect` and `lookup` hooks of a `rest:` action from its GET requests."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import cast

from signoff.actions.definition import Outage
from signoff.actions.rest.forms import with_query
from signoff.actions.rest.formulas import ABSENT, Formula, FormulaInputs, Formulas
from signoff.actions.rest.provider import NoReply, Provider
from signoff.actions.rest.settings import (
    GetSettings,
    InspectSettings,
    LookupSettings,
    Reading,
    RestSettings,
    Style,
)
from signoff.actions.rest.styles import Unusable
from signoff.model.errors import ConfigError
from signoff.model.hooks import WHO_ASKS, Call
from signoff.model.values import Json, JsonObject, Location
from signoff.policy.expressions import is_free
from signoff.policy.shapes import Shape

CALL_NAMES = ("idempotency_key", "expected_version")
MAX_FOR_EACH = 50

ReadHook = Callable[[Call], Awaitable[Json]]


class _NotFound(Exception):
    pass


def values_of(call: Call) -> FormulaInputs:
    return FormulaInputs(call.args, {name: getattr(call, name) for name in CALL_NAMES})


def url_of(
    get: GetSettings, formulas: Formulas, styles: Mapping[str, Style], at: Location
) -> Callable[[FormulaInputs], str]:
    url, query = formulas.url(get.url, at, styles), formulas.value(get.query, (*at, "query"))
    return lambda values: with_query(url(values), query(values), {})


class Reads:
    """Each GET and each `let` can use the names before it. `formulas` can use them all."""

    def __init__(self, rest: RestSettings, args_schema: JsonObject, provider: Provider, hook: str) -> None:
        settings: Reading = getattr(rest, hook)
        # These came later, so a name that the action already has keeps its meaning.
        own = {*Shape.of(args_schema).properties, *settings.get, *settings.let}
        self._who_asks = [name for name in WHO_ASKS if name not in own]
        formulas, taken = (
            Formulas(args_schema, [*CALL_NAMES, *self._who_asks]),
            {*CALL_NAMES, "headers", "each"},
        )
        self._provider, self._gets, self._lets = provider, [], []

        def named(name: str, at: Location) -> Formulas:
            if not is_free(name) or name in taken or (name != "body" and formulas.argument_in(name)):
                raise ConfigError("this name is an argument's, is taken, or is not one word", *at)
            taken.add(name)
            return formulas.plus(name)

        for name, get in settings.get.items():
            at = (hook, "get", name)
            each = formulas.expression(get.for_each, (*at, "for_each")) if get.for_each else None
            url = url_of(get, formulas.plus("each") if each else formulas, rest.styles.path, at)
            self._gets.append((name, url, each))
            formulas = named(name, at)
        formulas = formulas.plus("headers")
        for name, source in settings.let.items():
            self._lets.append((name, formulas.expression(source, (hook, "let", name))))
            formulas = named(name, (hook, "let", name))
        self.formulas, self._hook = formulas, hook
        self._optional = {name for name, get in settings.get.items() if get.optional}

    def hook(self, conclude: Callable[[FormulaInputs], JsonObject], if_not_found: JsonObject) -> ReadHook:
        async def run(call: Call) -> Json:
            values, errors = values_of(call), list[Unusable]()
            values.names.update({name: getattr(call, name) for name in self._who_asks})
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
        if reply.status == 404 and name not in self._optional:
            raise _NotFound
        if reply.status == 404 or (reply.status == 204 and self._hook == "inspect"):
            values.names.setdefault("headers", reply.headers)
            return None if reply.status == 404 else {}
        if reply.status != 200:
            raise NoReply(f"the GET of {name} was answered with {reply.status}", sent=True)
        # Otherwise `size(body) > 0` would be true for a maintenance page or for truncated JSON.
        if isinstance(reply.body, str) and reply.body.lstrip("\ufeff \t\r\n").startswith(("<", "[", "{")):
            raise NoReply(
                f"the GET of {name} was answered with a page, or with JSON that can't be read", sent=True
            )
        values.names.setdefault("headers", reply.headers)
        return reply.body


def inspect_hook(
    action: RestSettings, args_schema: JsonObject, provider: Provider, sent: Formula
) -> ReadHook:
    """`sent` gives the body of the request that has the effect."""
    settings = cast(InspectSettings, action.inspect)
    reads = Reads(action, args_schema, provider, "inspect")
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

    name, updated = (
        formulas.expression(source, ("inspect", key)) if source else None
        for key, source in (("named_by", settings.named_by), ("updates", settings.updates))
    )

    def conclude(values: FormulaInputs) -> JsonObject:
        for holds, message in refusals:
            if holds(values):
                return {"refuse": message(values)}
        found: JsonObject = rest(values) | {name: text(values) for name, text in texts.items()}
        if settings.version and found.get("version") is None:
            # Without a version, the last check would compare something else.
            raise Unusable("`version` gave nothing")
        if settings.only:
            found["records"] = _picked(found.get("records"), settings.only)
        if name and isinstance(label := _or_nothing(name, values), str):
            found["summary"] = ": ".join(filter(None, [found.get("summary"), label[:200]]))
        found["diff"] = [{"field": field, **change(values)} for field, change in diff]
        if updated and values.names[next(iter(settings.get))] is not None:
            own = FormulaInputs(
                values.args, values.names | {"expected_version": found.get("version"), "idempotency_key": ""}
            )
            found["diff"] += _changes(updated(values), sent(own), "")
        return found

    return reads.hook(conclude, {"refuse": "its target was not found"})


def _or_nothing(formula: Formula, values: FormulaInputs) -> Json:
    """A record may lack its name, and an approver can decide without it."""
    try:
        return formula(values)
    except Unusable:
        return None


def _picked(record: Json, paths: Sequence[str]) -> Json:
    if not isinstance(record, dict):
        return record
    found: JsonObject = {}
    for path in paths:
        value: Json = record
        for key in path.split("."):
            value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
        found |= {} if value is ABSENT else {path: value}
    return found


def _changes(record: Json, sent: Json, within: str) -> Iterator[JsonObject]:
    """The fields that are sent, and that the record has."""
    for name in (
        [each for each in sent if each in record]
        if isinstance(record, dict) and isinstance(sent, dict)
        else ()
    ):
        if (
            isinstance(record[name], dict)
            and isinstance(sent[name], dict)
            and sent[name].keys() & record[name].keys()
        ):
            yield from _changes(record[name], sent[name], f"{within}{name}.")
        else:
            yield {"field": within + name, "before": record[name], "after": sent[name]}


def lookup_hook(action: RestSettings, args_schema: JsonObject, provider: Provider) -> ReadHook:
    settings = cast(LookupSettings, action.lookup)
    reads = Reads(action, args_schema, provider, "lookup")
    applied, final = (
        reads.formulas.test(getattr(settings, name), ("lookup", name)) for name in ("applied", "final")
    )
    result = reads.formulas.value({"result": settings.result or list(settings.get)[-1]}, ("lookup",))

    def conclude(values: FormulaInputs) -> JsonObject:
        if applied(values):
            return {"applied": True, **result(values)}
        return {"applied": False, "final": final(values)}

    return reads.hook(conclude, {"applied": False})
