"""Find mistakes in a JSON Schema that would silently weaken its checks."""

from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from signoff.model.errors import ConfigError, suggest
from signoff.model.json_schema import Checker
from signoff.model.schema_keywords import KEYWORDS, draft_of, parts
from signoff.model.values import JsonObject, Location
from signoff.policy.shapes import Shape

_ANNOTATIONS = {
    *("$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "default"),
    *("examples", "example", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("then", "else", "minContains", "maxContains", "contentSchema", "$dynamicAnchor"),
}
_FORMATS = (
    *("date-time", "date", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4"),
    *("ipv6", "uri", "uri-reference", "uri-template", "iri", "iri-reference", "uuid", "json-pointer"),
    *("relative-json-pointer", "regex"),
)


def checker_for(schema: JsonObject) -> Checker:
    """Raises `ConfigError`, located within the schema."""
    for at, part in parts(schema):
        _check_keywords(schema, at, part)
    checker = Checker(schema)
    _refuse_loops(schema)
    if Shape.of(schema).type not in (None, "object"):
        raise ConfigError("must describe an object", "type")
    for at, part in parts(schema):
        if "default" in part and not checker.fits_part(
            at, Shape(part, schema).with_defaults(part["default"])
        ):
            raise ConfigError("does not fit its own schema", *at, "default")
    return checker


def misspelt_formats(schema: JsonObject) -> Iterator[tuple[Location, str]]:
    """A name that extends a known format, such as `uuid4`, is assumed to be deliberate."""
    for at, part in parts(schema):
        name = str(part.get("format", ""))
        for near in get_close_matches(name.lower(), _FORMATS, n=1, cutoff=0.8):
            if near not in name:
                yield (*at, "format"), f"{name!r} is not checked, so any value passes; did you mean {near!r}?"


def _check_keywords(schema: JsonObject, at: Location, part: JsonObject) -> None:
    """JSON Schema ignores a misspelt keyword, which would silently drop a check."""
    known = KEYWORDS[draft_of(schema)] | _ANNOTATIONS
    for word in part:
        if word not in known and not word.startswith("x-"):
            problem = f"is not a JSON Schema keyword (start your own with x-){suggest(word, known)}"
            raise ConfigError(problem, *at, word)
    if "$dynamicRef" in part or ("$id" in part and at):
        raise ConfigError("$dynamicRef, and $id below the top, are not supported; use $ref", *at)
    if "$ref" in part and not isinstance(Shape({}, schema).target(str(part["$ref"])), dict | bool):
        raise ConfigError("must point to a part of this schema, such as #/$defs/item", *at, "$ref")


def _refuse_loops(schema: JsonObject) -> None:
    """The validator accepts every value if a $ref loops without descending into the value."""
    places, graph = dict[int, Location](), TopologicalSorter[int]()
    for at, part in parts(schema):
        places[id(part)] = at
        inner = [*part.get("allOf", ()), *part.get("anyOf", ()), *part.get("oneOf", ()), part.get("not")]
        inner += [Shape({}, schema).target(part["$ref"])] if "$ref" in part else []
        graph.add(id(part), *(id(each) for each in inner if isinstance(each, dict)))
    try:
        graph.prepare()
    except CycleError as error:
        raise ConfigError("its $ref leads back to itself", *places[error.args[1][0]]) from None
