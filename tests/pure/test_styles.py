"""Decoding a request as OpenAPI describes it gives back the approved arguments."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.actions.http import Connections
from signoff.actions.rest.formulas import FormulaInputs, Unusable
from signoff.actions.rest.provider import Provider
from signoff.actions.rest.settings import RestSettings
from signoff.actions.rest.writing import Write

SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
IN_FIELDS = [*((style, False) for style in SEPARATORS), ("form", True), ("deepObject", True), ("json", False)]
IN_PATHS = [(style, explode) for style in ("simple", "label", "matrix") for explode in (False, True)]
PLACES = [(place, *how) for place in ("query", "body") for how in IN_FIELDS] + [
    ("path", *how) for how in IN_PATHS
]

TEXTS = st.text("abé,.;= |\t&+%/[]#?\\", max_size=4) | st.text("abc", min_size=1, max_size=3)
VALUES = TEXTS | st.lists(TEXTS, max_size=3) | st.dictionaries(TEXTS | st.just("other"), TEXTS, max_size=3)


def request(place, style, explode, value):
    rest = {"url": "/a/{v}" if place == "path" else "/a", "encoding": "form", "succeeded": "true"}
    rest |= {"query": {"other": "other"} | ({"v": "v"} if place == "query" else {})}
    rest |= {"body": {"other": "other"} | ({"v": "v"} if place == "body" else {})}
    written = RestSettings(**rest, styles={place: {"v": {"style": style, "explode": explode}}})
    write = Write(
        written, {"properties": {"v": {}, "other": {}}}, Provider(written, Connections(), Path(), ())
    )
    return write.request(FormulaInputs({"v": value, "other": "kept"}, {}))


def rebuilt(kind, parts):
    return parts if kind is list else dict(zip(parts[::2], parts[1::2], strict=True))


def from_fields(text, style, explode, kind):
    fields = parse_qsl(text, keep_blank_values=True)
    assert [value for name, value in fields if name == "other"] == ["kept"]
    fields = [pair for pair in fields if pair[0] != "other"]
    if style == "json":
        return json.loads(fields[0][1])
    if kind is str:
        ((name, value),) = fields
        return value if name == "v" else None
    if style == "deepObject":
        return (
            [value for _, value in fields] if kind is list else {name[2:-1]: value for name, value in fields}
        )
    if explode:
        return [value for name, value in fields if name == "v"] if kind is list else dict(fields)
    return rebuilt(kind, fields[0][1].split(SEPARATORS[style]))


def from_path(path, style, explode, kind):
    """As most servers do, it takes the escapes out first."""
    (text,) = unquote(path).split("/")[2:]
    text = text[style != "simple" :]
    if style == "matrix" and not (explode and kind is dict):
        text = text.removeprefix("v=")
    if kind is str:
        return text
    between = {"label": r"\.", "matrix": ";v=" if kind is list else ";"}.get(style, ",") if explode else ","
    return rebuilt(kind, re.split(between + "|=" * (explode and kind is dict), text))


@pytest.mark.parametrize(("place", "style", "explode"), PLACES)
@settings(max_examples=40)
@given(value=VALUES)
def test_what_is_not_refused_decodes_to_the_arguments(place, style, explode, value):
    try:
        url, body = request(place, style, explode, value)
    except Unusable:
        is_plain = value and all(
            re.fullmatch("[abc]+", each)
            for each in (
                [value]
                if isinstance(value, str)
                else [*value, *value.values()]
                if isinstance(value, dict)
                else value
            )
        )
        assert not is_plain
        return
    text = {"path": urlsplit(url).path, "query": urlsplit(url).query, "body": body.decode()}[place]
    assert (from_path if place == "path" else from_fields)(text, style, explode, type(value)) == value


@pytest.mark.parametrize(
    ("style", "explode", "expected"),
    [
        ("simple", False, "R,1,G,2"),
        ("simple", True, "R=1,G=2"),
        ("label", True, ".R=1.G=2"),
        ("matrix", False, ";v=R,1,G,2"),
        ("matrix", True, ";R=1;G=2"),
    ],
)
def test_a_path_is_written_as_the_specification_shows(style, explode, expected):
    assert request("path", style, explode, {"R": 1, "G": 2})[0] == f"/a/{expected}?other=kept"
