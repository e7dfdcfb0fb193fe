"""A text as its lines, and a change of text as a line diff. Every kind of card shows these."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from time import time
from typing import Literal, NamedTuple

from diff_match_patch import diff_match_patch

from signoff.model.text import readable

Sign = Literal[" ", "-", "+"]

_CONTEXT_LINES = 3
_SECONDS = 0.15  # for lines, and again for words; after that a diff is coarser, and still true
_WORDS = re.compile(r"\w+|.", re.DOTALL)
_SIGNS: dict[int, Sign] = {0: " ", -1: "-", 1: "+"}
_ENDINGS = {"\r\n": "CRLF", "\n": "LF", "": "no line break"}


class Line(NamedTuple):
    sign: Sign
    number: int  # in the old text if the line is removed, and otherwise in the new one
    text: str
    marks: tuple[tuple[int, int], ...] = ()  # where its changed words start and end
    ending: str = ""  # named only where the change may lie in it

    @property
    def in_plain_text(self) -> str:
        return readable(self.text) + (f"  [{self.ending}]" if self.ending else "")

    @property
    def gutter(self) -> str:
        return f"{self.sign}{self.number:>4} │ "


@dataclass(frozen=True)
class Stretch:
    lines: list[Line]
    is_folded: bool = False

    @property
    def caption(self) -> str:
        return f"{counted(len(self.lines), 'unchanged line')} folded"


@dataclass(frozen=True)
class Text:
    value: str
    before: str | None = None  # with this, it is a diff
    language: str | None = None  # a name, or a media type
    file_name: str | None = None
    is_claimed: bool = False  # the requester wrote both sides, and so chooses what is unchanged

    @cached_property
    def stretches(self) -> list[Stretch]:
        if self.before is None:
            return [Stretch([_line(" ", *each) for each in enumerate(lines_of(self.value), 1)])]
        runs = [list(run) for _, run in groupby(_diff(self.before, self.value), lambda it: it.sign == " ")]
        found = []
        for index, run in enumerate(runs):
            start = _CONTEXT_LINES if index > 0 else 0
            end = len(run) - (_CONTEXT_LINES if index < len(runs) - 1 else 0)
            if run[0].sign == " " and end - start > 1 and len(run) > 2 * _CONTEXT_LINES:
                found += [Stretch(run[:start]), Stretch(run[start:end], True), Stretch(run[end:])]
            else:
                found.append(Stretch(run))
        return [stretch for stretch in found if stretch.lines]

    @property
    def caption(self) -> str:
        signs = [line.sign for stretch in self.stretches for line in stretch.lines]
        if self.before is None:
            return counted(len(signs), "line") + ", with CRLF line breaks" * ("\r\n" in self.value)
        if self.before == self.value:
            return "nothing changes"
        return f"{counted(signs.count('-'), 'line')} removed, {signs.count('+'):,} added"

    @property
    def fixed_stretches(self) -> list[Stretch]:
        """For a card whose folds can't be opened."""
        return [Stretch(each.lines) for each in self.stretches] if self.is_claimed else self.stretches

    def in_plain_text(self) -> Iterator[str]:
        """Every line starts with a gutter, so that none can pass for a part of the card."""
        for stretch in self.fixed_stretches:
            if stretch.is_folded:
                yield f"      ⋯ {stretch.caption}"
            else:
                yield from (line.gutter + line.in_plain_text for line in stretch.lines)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def lines_of(text: str) -> list[str]:
    """Each with its line break. Only a line feed ends a line; `splitlines` would hide other characters."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def matching(old: Sequence[str], new: Sequence[str], deadline: float = 0) -> list[tuple[Sign, int]]:
    """How many items are kept, removed and added, in turn."""
    codes: dict[str, str] = {}
    spelt = ("".join([codes.setdefault(item, chr(len(codes))) for item in items]) for items in (old, new))
    found = diff_match_patch().diff_main(*spelt, False, deadline or time() + _SECONDS)
    return [(_SIGNS[kind], len(run)) for kind, run in found]


def _line(sign: Sign, number: int, whole: str) -> Line:
    return Line(sign, number, whole[: len(whole) - len(_ending(whole))])


def _ending(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n" if line.endswith("\n") else ""


def _diff(before: str, after: str) -> Iterator[Line]:
    old, new = lines_of(before), lines_of(after)
    steps, old_at, new_at = matching(old, new), 0, 0
    breaks, deadline = {*map(_ending, old), *map(_ending, new)} - {""}, time() + _SECONDS
    last_differs = bool(before and after) and before.endswith("\n") != after.endswith("\n")

    def changed(sign: Sign, at: int, wholes: list[str], marks: list[tuple[int, int]]) -> Iterator[Line]:
        for number, (whole, own) in enumerate(zip(wholes, _by_line(wholes, marks), strict=True), at + 1):
            line, ending = _line(sign, number, whole), _ending(whole)
            is_told = len(breaks) > 1 if ending else last_differs
            yield Line(sign, number, line.text, own, _ENDINGS[ending] if is_told else "")

    for is_kept, run in groupby(steps, lambda step: step[0] == " "):
        counts = [(count * (sign != "+"), count * (sign != "-")) for sign, count in run]
        old_end, new_end = old_at + sum(it for it, _ in counts), new_at + sum(it for _, it in counts)
        removed, added = old[old_at:old_end], new[new_at:new_end]
        if is_kept:
            yield from (_line(" ", *each) for each in enumerate(added, new_at + 1))
        else:
            marks = _changed_words("".join(removed), "".join(added), deadline)
            yield from changed("-", old_at, removed, marks["-"])
            yield from changed("+", new_at, added, marks["+"])
        old_at, new_at = old_end, new_end


def _changed_words(old: str, new: str, deadline: float) -> dict[Sign, list[tuple[int, int]]]:
    """It marks none if the two have little in common, since the whole lines are marked anyway."""
    marks: dict[Sign, list[tuple[int, int]]] = {"-": [], "+": []}
    if not (old and new) or time() > deadline:
        return marks
    words = {"-": _WORDS.findall(old), "+": _WORDS.findall(new)}
    starts = {sign: [0, *accumulate(map(len, each))] for sign, each in words.items()}
    at = {"-": 0, "+": 0}
    for step, count in matching(words["-"], words["+"], deadline):
        for sign in ("-", "+") if step == " " else (step,):
            if step != " ":
                marks[step].append((starts[sign][at[sign]], starts[sign][at[sign] + count]))
            at[sign] += count
    kept = len(old) - sum(end - start for start, end in marks["-"])
    return marks if 3 * kept > min(len(old), len(new)) else {"-": [], "+": []}


def _by_line(lines: list[str], marks: list[tuple[int, int]]) -> Iterator[tuple[tuple[int, int], ...]]:
    """Turn positions in the joined lines into positions in each."""
    offset, left = 0, marks[::-1]
    for line in lines:
        own, end = [], offset + len(line)
        while left and left[-1][0] < end:
            start, stop = left.pop()
            own.append((start - offset, min(stop, end) - offset))
            left += [(end, stop)] if stop > end else []
        yield tuple(own)
        offset = end
