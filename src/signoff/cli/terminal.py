"""Lay coloured text out in columns. Rich would do it, but is more than a third of the client's size."""

import os
import shutil
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any, Self, TypeAlias

import click

from signoff.model.text import visible

_WIDTH_IN_A_PIPE = 120
_NARROWEST = 20  # of the column that wraps
_ATTRIBUTES = ("bold", "dim", "underline", "reverse")


@dataclass(frozen=True)
class Styled:
    """One line. Its text must be safe to print. A style is words, such as "bold red"."""

    text: str = ""
    style: str = ""
    marks: tuple[tuple[int, int, str], ...] = ()  # further styles, each from one position to another

    @classmethod
    def joined(cls, *parts: "str | Styled") -> Self:
        text, marks = "", list[tuple[int, int, str]]()
        for part in map(_styled, parts):
            own = ((0, len(part.text), part.style), *part.marks)
            marks += [(len(text) + start, len(text) + end, style) for start, end, style in own if style]
            text += part.text
        return cls(text, marks=tuple(marks))

    def part(self, start: int, end: int) -> "Styled":
        marks = ((max(at, start) - start, min(to, end) - start, style) for at, to, style in self.marks)
        return Styled(self.text[start:end], self.style, tuple(mark for mark in marks if mark[0] < mark[1]))

    def coloured(self) -> str:
        styles = [self.style] * len(self.text)
        for start, end, style in self.marks:
            styles[start:end] = [f"{each} {style}" for each in styles[start:end]]
        runs = groupby(zip(self.text, styles, strict=True), lambda pair: pair[1])
        return "".join(_painted("".join(char for char, _ in run), style) for style, run in runs)


@dataclass(frozen=True)
class Columns:
    """The column at `wrapping` takes the room that the others leave. Only it may hold more than a line."""

    rows: Sequence[Sequence["Block"]]
    wrapping: int
    gap: int = 2
    has_headings: bool = False


# A plain `str` may be anyone's text, so its control characters are spelt out.
Block: TypeAlias = "str | Styled | Columns | list[Block]"


def show(*blocks: Block, stderr: bool = False, wrap: bool = True) -> None:
    on_a_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = shutil.get_terminal_size().columns if on_a_terminal else _WIDTH_IN_A_PIPE
    has_colours = on_a_terminal and not os.environ.get("NO_COLOR")
    found = _lines(list(blocks), width if wrap else sys.maxsize)
    click.echo(
        "\n".join((line.coloured() if has_colours else line.text).rstrip(" ") for line in found), err=stderr
    )


def _lines(block: Block, width: int) -> Iterator[Styled]:
    if isinstance(block, list):
        for each in block:
            yield from _lines(each, width)
    elif isinstance(block, Columns):
        yield from _side_by_side(block, width)
    else:
        yield from _wrapped(_styled(block), width)


def _side_by_side(table: Columns, width: int) -> Iterator[Styled]:
    def widest(cells: Sequence[Block], room: int) -> int:
        return max(
            (_width(line.text.rstrip(" ")) for cell in cells for line in _lines(cell, room)), default=0
        )

    columns = list(zip(*table.rows, strict=True))
    widths = [0 if at == table.wrapping else widest(cells, sys.maxsize) for at, cells in enumerate(columns)]
    gaps = table.gap * (len(widths) - 1)
    if columns:
        room = max(width - sum(widths) - gaps, _NARROWEST)
        widths[table.wrapping] = widest(columns[table.wrapping], room) if table.has_headings else room
    for number, row in enumerate(table.rows):
        cells = (_lines(cell, room if at == table.wrapping else sys.maxsize) for at, cell in enumerate(row))
        for parts in zip_longest(*cells, fillvalue=Styled()):
            pads = (
                " " * (own - _width(part.text) + table.gap) for own, part in zip(widths, parts, strict=True)
            )
            yield Styled.joined(
                *[each for pair in zip(parts, map(Styled, pads), strict=True) for each in pair][:-1]
            )
        if table.has_headings and number == 0:
            yield Styled(_rule() * (sum(widths) + gaps), "dim")


def _rule() -> str:
    """A line of escapes would be six times as wide as its table."""
    return "─" if "─".encode(sys.stdout.encoding or "utf-8", "ignore") else "-"


def _wrapped(line: Styled, width: int) -> Iterator[Styled]:
    """It breaks after a space where it can, and drops no other character."""
    start = used = space = 0
    for at, char in enumerate(line.text) if _width(line.text) > width else ():
        used += _width(char)
        if char == " ":
            space = at + 1
        if used > width and at > start:
            end = space if space > start else at
            yield line.part(start, end)
            start, used = end, _width(line.text[end : at + 1])
    if start < len(line.text) or not start:
        yield line.part(start, len(line.text))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def _styled(text: str | Styled) -> Styled:
    return Styled(visible(text)) if isinstance(text, str) else text


def _painted(text: str, style: str) -> str:
    how: dict[str, Any] = {}
    for word in style.split():
        how |= {word: True} if word in _ATTRIBUTES else {"fg": word}
    return click.style(text, **how) if how else text
