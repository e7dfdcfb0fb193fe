"""A file of JSON, JSON Lines or a table as a stream of records, each with its place."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from signoff.model.errors import SetupError
from signoff.policy_tools.columns import heads_a_table
from signoff.policy_tools.json_stream import JsonStream, Record
from signoff.policy_tools.spellings import Unreadable

_TITLE_LINES = 50
_LONGEST_CELL_CHARS = 16 * 2**20


class Cell(str):
    """Text from a table, whose type is for the schema to say."""


def read_records(path: Path, encoding: str | None) -> Iterator[Record]:
    with path.open("rb") as raw:
        start = raw.peek(4096)[:4096]
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise SetupError(f"{path}: is a workbook or an archive; unpack it, or save it as CSV")
        encoding = encoding or json.detect_encoding(start[:4])
        try:
            first = start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")[:1]
        except LookupError:
            raise SetupError(f"There is no encoding {encoding!r}.") from None
        suffix = path.suffix.lower()
        is_json = suffix in (".json", ".jsonl", ".ndjson") or (
            first in "[{" and suffix not in (".csv", ".tsv")
        )
        with io.TextIOWrapper(raw, encoding) as text:
            try:
                yield from JsonStream(text).records() if is_json else _rows(text)
            except UnicodeError:
                problem = f"is not {encoding} text; save it as UTF-8, or give --encoding, such as cp1252"
                raise SetupError(f"{path}: line {_undecodable_line(path, encoding)}: {problem}") from None
            except Unreadable as error:
                raise SetupError(f"{path}: {error}") from None


def _undecodable_line(path: Path, encoding: str) -> int:
    decoder, number = codecs.getincrementaldecoder(encoding)(), 1
    with path.open("rb") as raw:
        try:
            for line in iter(lambda: raw.readline(2**16), b""):
                number += decoder.decode(line).count("\n")
        except UnicodeError:
            pass
    return number


def _rows(text: TextIO) -> Iterator[Record]:
    csv.field_size_limit(_LONGEST_CELL_CHARS)
    lines = (line.lstrip("\ufeff").rstrip("\x1a") for line in text if line.strip() != "```")
    top = list(islice(lines, _TITLE_LINES))
    skipped, separator, header = _header(top)
    for name in {name for name in header if name and header.count(name) > 1}:
        raise Unreadable(f"row {skipped}: there are two columns {name!r}")
    reader = csv.reader(chain(top[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    for number in range(skipped + 1, 2**62):
        try:
            cells = list(map(_bare, next(reader)))
        except StopIteration:
            return
        except csv.Error as error:
            raise Unreadable(f"row {number}: its quotes don't pair up ({error})") from None
        if any(cells[len(header) :]):
            yield (
                f"row {number}",
                Unreadable(f"has more cells than the header; quote any that holds {separator!r}"),
            )
        elif any(cells) and cells != header:
            yield (
                f"row {number}",
                {name: Cell(c) for name, c in zip(header, cells, strict=False) if name and c},
            )


def _bare(cell: str) -> str:
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell  # how Excel keeps zeros


def _header(top: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(top, 1):
        ways = [
            (mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])) for mark in ",;\t|"
        ]
        separator, cells = max(ways, key=lambda way: len(way[1]))
        if heads_a_table(names := [re.sub(r"^# ?", "", _bare(cell)) for cell in cells]):
            return number, separator, names
    raise Unreadable(
        f"none of the first {_TITLE_LINES} rows is a header with `action`, `tool` or `tool_calls`"
    )
