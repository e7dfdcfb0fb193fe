"""Read a file of JSON, JSON Lines or CSV as a stream of records, each with its place."""

import csv
import json
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from signoff.model.errors import SetupError
from signoff.policy_tools.columns import heads_a_table
from signoff.policy_tools.json_stream import PIECE_CHARS, NumberedLine, Record, json_records
from signoff.policy_tools.spellings import Unreadable

_TITLE_LINES = 50
_LONGEST_CELL_CHARS = 16 * 2**20


class Cell(str):
    """Text from a table. The action's schema says which type it has."""


def read_records(path: Path, encoding: str | None) -> Iterator[Record]:
    with path.open("rb") as raw:
        start = raw.peek(4096)[:4096]
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise SetupError(f"{path}: is a workbook or an archive; unpack it, or save it as CSV")
        try:
            text = TextIOWrapper(raw, encoding or json.detect_encoding(start))
        except LookupError:
            raise SetupError(f"There is no encoding {encoding!r}.") from None
        first = start.decode(text.encoding, "ignore").lstrip("\ufeff \t\r\n")[:1]
        suffix = path.suffix.lower()
        try:
            if suffix in (".json", ".jsonl", ".ndjson") or (first in "[{" and suffix not in (".csv", ".tsv")):
                yield from json_records(numbered_lines(text, PIECE_CHARS))
            else:
                yield from _rows(text)
        except Unreadable as error:
            raise SetupError(f"{path}: {error}") from None


def numbered_lines(text: TextIO, most_chars: int = -1) -> Iterator[NumberedLine]:
    number = 1
    try:
        while piece := text.readline(most_chars):
            yield number, piece
            number += piece.endswith("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # the decoder reads some lines ahead
            number += error.object[: error.start].count(b"\n")
        advice = "save it as UTF-8, or give --encoding, such as cp1252"
        raise Unreadable(f"line {number}: is not {text.encoding} text; {advice}") from None


def _rows(text: TextIO) -> Iterator[Record]:
    csv.field_size_limit(_LONGEST_CELL_CHARS)
    lines = (
        line.lstrip("\ufeff").rstrip("\x1a") for _, line in numbered_lines(text) if line.strip() != "```"
    )
    top = list(islice(lines, _TITLE_LINES))
    skipped, separator, header = _header(top)
    for name in {name for name in header if name and header.count(name) > 1}:
        raise Unreadable(f"row {skipped}: there are two columns {name!r}")
    reader = csv.reader(chain(top[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    number = skipped
    try:
        for number, row in enumerate(reader, skipped + 1):
            where, cells = f"row {number}", [_bare(cell) for cell in row]
            if any(cells[len(header) :]):
                yield where, Unreadable(f"has more cells than the header; quote any that holds {separator!r}")
            elif any(cells) and cells != header:
                yield where, {name: Cell(c) for name, c in zip(header, cells, strict=False) if name and c}
    except csv.Error as error:
        raise Unreadable(f"row {number + 1}: its quotes don't pair up ({error})") from None


def _bare(cell: str) -> str:
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell  # Excel writes ="007"


def _header(top: list[str]) -> tuple[int, str, list[str]]:
    """Find the header below any title rows. `csv.Sniffer` would go by the titles and the cells too."""
    for number, line in enumerate(top, 1):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"}
        separator, cells = max(splits.items(), key=lambda split: len(split[1]))
        if heads_a_table(names := [re.sub(r"^# ?", "", _bare(cell)) for cell in cells]):
            return number, separator, names
    raise Unreadable(
        f"none of the first {_TITLE_LINES} rows is a header with `action`, `tool` or `tool_calls`"
    )
