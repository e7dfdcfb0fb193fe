"""Find what a JSON Schema says but would not check: some of it is refused, and the rest is warned of."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from signoff.model.errors import suggest
from signoff.model.json_schema import FORMATS, KEYWORDS, Checker, draft_of, parts
from signoff.model.values import Json, JsonObject
from signoff.policy.shapes import Shape
from signoff.policy.written import Location, Misfit

_ANNOTATIONS = {
    *("$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "default"),
    *("examples", "example", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("then", "else", "minContains", "maxContains", "contentSchema", "$dynamicAnchor"),
}
# Configs have always loaded with a mistake below these keywords, so there it is only a warning.
_LENIENT = {"additionalItems", "unevaluatedItems", "unevaluatedProperties", "dependencies"}
# OpenAPI's formats that leave nothing to check. Every number that a proposal can hold is an int64.
_EMPTY_FORMATS = {"int64", "float", "double", "password", "binary"}


def checker_for(schema: JsonObject) -> Checker:
    """Raises `Misfit` or `BadSchema`, located within the schema."""
    for at, part in parts(schema):
        for misfit in _mistakes(schema, at, part) if not _is_lenient(schema, at) else ():
            raise misfit
    checker = Checker(schema)
    _refuse_loops(schema)
    if Shape.of(schema).type not in (None, "object"):
        raise Misfit("must describe an object", "type")
    misfits = list(_misfit_defaults(schema, checker))
    for at, default in misfits:
        if not checker.fits_part(at, default, formats=False):
            raise Misfit("does not fit its own schema", *at, "default")
    for at, default in misfits:  # such as "" for a uri, which is the owner's own value
        checker.accept_in_part(at, default)
    return checker


def warnings(schema: JsonObject) -> Iterator[tuple[str, Location, str]]:
    """The kind, the place and the text of each, for a schema that loads."""
    seen, draft = FORMATS | _EMPTY_FORMATS, draft_of(schema)
    for at, part in parts(schema):
        if (name := part.get("format")) is not None and name not in seen:
            seen |= {name}
            problem = f"{name!r} is not a format that Signoff checks, so any value passes"
            yield "unknown_format", (*at, "format"), problem + suggest(name, FORMATS)
        for misfit in _mistakes(schema, at, part):
            yield "unchecked_keyword", misfit.at, str(misfit)
        for word in (
            sorted(part.keys() & KEYWORDS[draft] - {"$ref"}) if "$ref" in part and draft < 2019 else ()
        ):
            yield "unchecked_keyword", (*at, word), f"is ignored beside a $ref in draft {draft}; use allOf"
    for at, _ in _misfit_defaults(schema, Checker(schema)):
        yield "default_format", (*at, "default"), "does not have its own format, and is accepted all the same"


def _is_lenient(schema: JsonObject, at: Location) -> bool:
    holders = dict(parts(schema)) if _LENIENT & set(at) or "items" in at else {}
    return any(
        at[:index] in holders and (word in _LENIENT or isinstance(holders[at[:index]].get("items"), list))
        for index, word in enumerate(at)
        if word in _LENIENT or word == "items"
    )


def _mistakes(schema: JsonObject, at: Location, part: JsonObject) -> Iterator[Misfit]:
    """JSON Schema ignores a misspelt keyword, which here would drop a guard without a word."""
    known = KEYWORDS[draft_of(schema)] | _ANNOTATIONS
    for word in part:
        if word not in known and not word.startswith("x-"):
            problem = f"is not a JSON Schema keyword (start your own with x-){suggest(word, known)}"
            yield Misfit(problem, *at, word)
    if "$dynamicRef" in part or ("$id" in part and at):
        yield Misfit("$dynamicRef, and $id below the top, are not supported; use $ref", *at)
    if "$ref" in part and not isinstance(Shape({}, schema).target(str(part["$ref"])), dict | bool):
        yield Misfit("must point to a part of this schema, such as #/$defs/item", *at, "$ref")


def _refuse_loops(schema: JsonObject) -> None:
    """The validator passes every value where a $ref comes back to itself without entering the value."""
    places, graph = dict[int, Location](), TopologicalSorter[int]()
    for at, part in parts(schema):
        places[id(part)] = at
        inner = [*part.get("allOf", ()), *part.get("anyOf", ()), *part.get("oneOf", ()), part.get("not")]
        inner += [Shape({}, schema).target(part["$ref"])] if "$ref" in part else []
        graph.add(id(part), *(id(each) for each in inner if isinstance(each, dict)))
    try:
        graph.prepare()
    except CycleError as error:
        raise Misfit("its $ref leads back to itself", *places[error.args[1][0]]) from None


def _misfit_defaults(schema: JsonObject, checker: Checker) -> Iterator[tuple[Location, Json]]:
    for at, part in parts(schema):
        if "default" in part and not _is_lenient(schema, at):
            default = Shape(part, schema).with_defaults(part["default"])
            if not checker.fits_part(at, default, formats=True):
                yield at, default
