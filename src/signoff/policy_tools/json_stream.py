"""Read JSON and JSON Lines a record at a time, also where the whole file is one array or object."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from signoff.model.values import MAX_DEPTH, Json, JsonObject
from signoff.policy_tools.spellings import Unreadable

Record = tuple[str, Json]  # its place, and its value or an `Unreadable`

_CHUNK_CHARS = 2**16
_WHOLE_OBJECT_CHARS = 2**20  # a larger one at the top is read member by member
_RECORD_CHARS = 2**25
_SPACE = re.compile(r"[\s\ufeff\x1a\x1e]*")


class _TooLarge(Unreadable):
    pass


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    if len(found := dict(pairs)) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise Unreadable(f"the key {name!r} is given twice")
            seen.add(name)
    return found


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


class JsonStream:
    def __init__(self, text: TextIO) -> None:
        self._text, self._buffer, self._at, self._line = text, "", 0, 1

    def records(self) -> Iterator[Record]:
        while first := self._peek():
            where = f"line {self._line}"
            if first == "[":
                yield from self._items({})
                continue
            if first in "#/`":  # a comment, or a Markdown fence
                self._skip_line()
                continue
            try:
                value = self._value(_WHOLE_OBJECT_CHARS)
            except _TooLarge:
                yield from self._members(where)
                continue
            except Unreadable as error:
                value = error
                self._skip_line()
            yield where, value

    def _items(self, around: JsonObject) -> Iterator[Record]:
        self._take("[")
        number = 0
        while self._peek() != "]":
            number += 1
            where = f"item {number} (line {self._line})"
            value = self._needed(where)
            yield where, (around | {"items": [value]}) if around else value
            if self._peek() != "]":
                self._take(",")
        self._take("]")

    def _members(self, where: str, depth: int = 0) -> Iterator[Record]:
        if depth > MAX_DEPTH:
            raise Unreadable(f"{where}: is nested too deeply")
        self._take("{")
        around: JsonObject = {}
        while self._peek() != "}":
            name = str(self._needed(where))
            self._take(":")
            if self._peek() == "[" and name not in ("tools", "functions", "evidence"):
                yield from self._items({k: v for k, v in around.items() if not isinstance(v, dict | list)})
            elif self._peek() == "{":
                try:
                    around[name] = self._value(_WHOLE_OBJECT_CHARS)
                except _TooLarge:
                    yield from self._members(where, depth + 1)
            else:
                around[name] = self._needed(where)
            if self._peek() != "}":
                self._take(",")
        self._take("}")
        if any(isinstance(value, dict) for value in around.values()):
            yield where, around

    def _needed(self, where: str) -> Json:
        """Inside an array or an object, nothing after a mistake can be trusted."""
        self._peek()
        try:
            return self._value(_RECORD_CHARS)
        except Unreadable as error:
            raise Unreadable(f"{where}: {error}") from None

    def _value(self, most_chars: int) -> Json:
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_certain = self._buffer.find("\n", error.pos) >= 0  # no token runs over a line's end
                if not is_certain and len(self._buffer) - self._at > most_chars:
                    raise _TooLarge(
                        f"is not valid JSON, or is larger than {most_chars // 2**20} MiB"
                    ) from None
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                if is_certain or not self._fill():
                    raise Unreadable(
                        f"is not valid JSON: {error.msg.removesuffix(' at')}, on line {line}"
                    ) from None
            except (RecursionError, ValueError) as error:
                raise Unreadable(
                    "is nested too deeply" if isinstance(error, RecursionError) else str(error)
                ) from None
            else:
                # A number may go on in the next chunk.
                if type(value) not in (int, float) or end + 2 < len(self._buffer) or not self._fill():
                    self._move(end)
                    return value

    def _fill(self) -> bool:
        if more := self._text.read(max(_CHUNK_CHARS, len(self._buffer) - self._at)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _peek(self) -> str:
        if (next_char := self._buffer[self._at : self._at + 1]) in ("{", ","):
            return next_char
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def _take(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            problem = f"expected {mark!r}, found {repr(found) if found else 'the end of the file'}"
            raise Unreadable(f"line {self._line}: is not valid JSON: {problem}")
        self._at += 1

    def _skip_line(self) -> None:
        while (end := self._buffer.find("\n", self._at)) < 0:
            self._at = len(self._buffer)
            if not self._fill():
                return
        self._move(end)
