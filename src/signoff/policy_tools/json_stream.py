"""Read JSON and JSON Lines a record at a time, also where the whole file is one array or object."""

import json
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from decimal import Decimal
from itertools import chain, takewhile
from typing import NamedTuple

import ijson

from signoff.model.values import Json, JsonObject
from signoff.policy_tools.spellings import Unreadable

Record = tuple[str, Json]  # its place, and its value or an `Unreadable`
NumberedLine = tuple[int, str]  # a long line comes in several pieces

PIECE_CHARS = 2**18
_WHOLE_OBJECT_CHARS = 2**20  # a larger object is read member by member
_RECORD_CHARS = 2**25
_PADDING = " \t\n\ufeff\x1a\x1e"
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
# ijson refuses the NaN that Python writes, and the comma that people leave after a list's last item.
_NOT_FINITE = re.compile(r'(?<=\w":) ?(NaN|-?Infinity)')
_LAST_COMMA = re.compile(r",(?=\s*\n\s*\]|\]\s*\Z)")
_UNFINISHED = re.compile(r",(\s*|[^,\]}\n]{0,200})\Z")  # the next piece may complete one of the two


class _Event(NamedTuple):
    kind: str
    value: Json
    line: int
    offset: int  # in characters, to the nearest piece


def _without_repeats(pairs: list[tuple[str, Json]], where: str = "") -> JsonObject:
    if len(found := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise Unreadable(f"{where}the key {name!r} is given twice")
    return found


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def json_records(lines: Iterator[NumberedLine]) -> Iterator[Record]:
    """A line of JSON Lines is decoded by itself, so that a bad one can be skipped. ijson reads the rest."""
    is_json_lines = False
    for number, piece in lines:
        text = piece.strip(_PADDING)
        if not text or text[0] in "#/`":  # a comment, or a Markdown fence
            continue
        goes_on = len(piece) == PIECE_CHARS or text == "{" or (text[-1] in "{[,:" and not is_json_lines)
        if text[0] == "[" or (text[0] == "{" and goes_on):
            yield from _document(_events(chain([(number, piece.lstrip(_PADDING))], lines)))
        else:
            is_json_lines = True
            yield from ((f"line {number}", value) for value in _values_on(number, text))


def _values_on(number: int, text: str) -> Iterator[Json]:
    try:
        while text:
            value, end = DECODER.raw_decode(text)
            yield value
            text = text[end:].lstrip(_PADDING)
    except json.JSONDecodeError as error:
        yield Unreadable(f"is not valid JSON: {error.msg.removesuffix(' at')}, on line {number}")
    except (RecursionError, ValueError) as error:
        yield Unreadable("is nested too deeply" if isinstance(error, RecursionError) else str(error))


def _events(lines: Iterable[NumberedLine]) -> Iterator[_Event]:
    """ijson counts no lines, so it is given one at a time, until every bracket is closed."""
    parsed = ijson.sendable_list()
    parser = ijson.basic_parse_coro(parsed, multiple_values=True)
    depth, offset, held_back = 0, 0, ""
    for number, piece in lines:
        text, offset = held_back + piece.rstrip("\x1a"), offset + len(piece)
        held_back = found[0] if (found := _UNFINISHED.search(text)) else ""
        text = _NOT_FINITE.sub("1e999", _LAST_COMMA.sub("", text.removesuffix(held_back)))
        try:
            parser.send(text.encode() or b" ")  # to ijson, no bytes mean the end of the file
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            raise Unreadable(f"line {number}: is not valid JSON: {str(error).splitlines()[0]}") from None
        for kind, value in parsed:
            depth += _NESTING.get(kind, 0)
            yield _Event(kind, value, number, offset)
        parsed.clear()
        if depth == 0 and piece.endswith("\n"):
            return
    if depth:
        raise Unreadable(f"line {number}: is not valid JSON: expected more, found the end of the file")


def _document(events: Iterator[_Event]) -> Iterator[Record]:
    for first in events:
        try:
            if first.kind == "start_array":
                yield from _items(events, {})
            elif (value := (yield from _value_or_members(first, events))) is not None:
                yield f"line {first.line}", value
        except RecursionError:
            raise Unreadable(f"line {first.line}: is nested too deeply") from None


def _items(events: Iterator[_Event], around: JsonObject) -> Iterator[Record]:
    for number, first in enumerate(_until("end_array", events), 1):
        value = _value(first, events, first)
        yield f"item {number} (line {first.line})", (around | {"items": [value]}) if around else value


def _value_or_members(first: _Event, events: Iterator[_Event]) -> Generator[Record, None, Json]:
    """Return a small value whole. Of a large object, yield the records inside it and return None."""
    ahead, depth = [first], _NESTING.get(first.kind, 0)
    while depth and ahead[-1].offset - first.offset <= _WHOLE_OBJECT_CHARS:
        ahead.append(next(events))
        depth += _NESTING.get(ahead[-1].kind, 0)
    events = chain(ahead[1:], events)
    if depth == 0 or first.kind != "start_map":
        return _value(first, events, first)
    around: JsonObject = {}
    for key in _until("end_map", events):
        start = next(events)
        if start.kind == "start_array" and key.value not in ("tools", "functions", "evidence"):
            yield from _items(events, {k: v for k, v in around.items() if not isinstance(v, dict | list)})
        else:
            around[key.value] = yield from _value_or_members(start, events)
    if any(isinstance(value, dict) for value in around.values()):
        yield f"line {first.line}", around
    return None


def _value(first: _Event, events: Iterator[_Event], record: _Event) -> Json:
    """ijson's own builder has no size limit, and lets a repeated key replace the earlier one."""
    if first.offset - record.offset > _RECORD_CHARS:
        raise Unreadable(f"line {record.line}: is larger than {_RECORD_CHARS // 2**20} MiB")
    if first.kind == "start_array":
        return [_value(item, events, record) for item in _until("end_array", events)]
    if first.kind == "start_map":
        pairs = [(key.value, _value(next(events), events, record)) for key in _until("end_map", events)]
        return _without_repeats(pairs, f"line {first.line}: ")
    return float(first.value) if isinstance(first.value, Decimal) else first.value


def _until(kind: str, events: Iterator[_Event]) -> Iterator[_Event]:
    return takewhile(lambda event: event.kind != kind, events)
