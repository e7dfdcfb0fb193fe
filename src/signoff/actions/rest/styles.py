"""Write a value into a URL or a form in one of OpenAPI's styles.

A value that the provider could not read back as it is, such as an item that holds the separator, is refused.
"""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from urllib.parse import quote

from signoff.actions.rest.settings import Style
from signoff.model.values import MAX_NUMBER, Json, canonical
from signoff.policy.shapes import Shape

_SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_DIGITS = re.compile("0|-?[1-9][0-9]{0,19}")


class Unusable(Exception):
    """The values don't fit where the settings put them. The message never contains a value."""


def spelt(value: Json) -> str:
    return value if isinstance(value, str) else canonical(value).decode()


def nested_fields(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """Flatten nested values to `metadata[order]` and `items[0][price]`. A null becomes empty text."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not key or re.search(r"[\[\]]", key):
                raise Unusable("a key that is empty or holds a bracket would name another field of the form")
            yield from nested_fields(item, f"{name}[{key}]" if name else key)
    elif not name:
        raise Unusable("a form must be made of a mapping")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from nested_fields(item, f"{name}[{index}]")
    else:
        yield name, "" if value is None else spelt(value)


def styled_fields(name: str, value: Json, style: Style) -> list[tuple[str, str]]:
    """The fields of a query string or a form."""
    if style.style == "json":
        return [(name, canonical(value).decode())]
    if style.style == "deepObject":
        _refuse_blanks(name, value)
        return list(nested_fields(value, name))
    if value in (None, [], {}):
        _refuse_blanks(name, value)
    if isinstance(value, list) and style.explodes:  # OpenAPI writes an object among them as JSON
        return [(name, _plain(name, item) if item is None else spelt(item)) for item in value]
    if isinstance(value, dict) and style.explodes:
        return [(key, _plain(name, item)) for key, item in value.items()]
    separator = _SEPARATORS[style.style]
    return [(name, separator.join(_parts(name, value, separator)))]


def in_a_path(name: str, value: Json, style: Style | None) -> str:
    if style is None and not isinstance(value, str | int | float):
        raise Unusable(f"{name} goes into a URL, so it must be given, as text or a number")
    kind, explodes = (style.style, style.explodes) if style else ("simple", False)
    start = {"label": ".", "matrix": ";"}.get(kind, "")
    between = start if explodes and start else ","
    has_pairs = explodes and isinstance(value, dict)
    parts = [quote(part, safe="") for part in _parts(name, value, between + "=" * has_pairs)]
    if has_pairs:
        parts = [f"{key}={item}" for key, item in zip(parts[::2], parts[1::2], strict=True)]
    elif kind == "matrix":
        parts = [f"{quote(name)}={part}" for part in (parts if explodes else [",".join(parts)])]
    text = start + between.join(parts)
    # Many servers decode %2F before they route, so escaping a slash would not be enough.
    segments = text.split("%2F")
    if "%5C" in text or any(not each.partition("%3B")[0].strip(".") for each in segments):
        raise Unusable(
            f"{name} goes into a URL's path, so no part of it can be empty, only dots, or hold a backslash"
        )
    if len(segments) > 1 and kind not in ("slashes", "escapedSlashes"):
        how = "unless the action's `styles.path` gives it `slashes` or `escapedSlashes`"
        raise Unusable(f"{name} goes into a URL's path, so it can't hold a slash, {how}")
    return "/".join(segments) if kind == "slashes" else text


def _parts(name: str, value: Json, separators: str) -> list[str]:
    if not isinstance(value, list | dict):
        return [_plain(name, value)]
    parts = [_plain(name, each) for each in (chain(*value.items()) if isinstance(value, dict) else value)]
    if not parts or any(not part or set(part) & set(separators) for part in parts):
        raise Unusable(
            f"{name} is joined by {separators[0]!r}, so its items can't be missing, empty or hold that"
        )
    return parts


def _plain(name: str, value: Json) -> str:
    if value is None or isinstance(value, list | dict):
        raise Unusable(f"{name} holds a null or a nested value, which its style can't write")
    return spelt(value)


def _refuse_blanks(name: str, value: Json) -> None:
    if value in (None, [], {}):
        raise Unusable(f"{name} holds a null, or an empty list or object, which its style can't write")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _refuse_blanks(name, item)


def with_small_integers(shape: Shape, value: Json) -> Json:
    """An id has one spelling, so that a rule can't be passed with the other: a number if that is exact."""
    return _integers([shape], value, lambda number: abs(number) <= MAX_NUMBER)


def with_all_integers(shape: Shape, value: Json) -> Json:
    return _integers([shape], value, lambda _: True)


def _integers(given: list[Shape], value: Json, is_wanted: Callable[[int], bool]) -> Json:
    """A schema with `x-integer` also takes digits as text, since a proposal holds no number past 2⁵³."""
    shapes = [each for shape in given if shape.schema for each in (shape, *shape.choices)]
    if isinstance(value, dict):
        return {
            name: _integers([it.field(name) for it in shapes], item, is_wanted)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_integers([it.item for it in shapes], item, is_wanted) for item in value]
    may_be = any(it.schema.get("x-integer") for it in shapes) and all(it.type != "string" for it in shapes)
    is_one = may_be and isinstance(value, str) and _DIGITS.fullmatch(value)
    return int(value) if is_one and is_wanted(int(value)) else value
