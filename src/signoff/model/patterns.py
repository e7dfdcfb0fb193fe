r"""Match a schema's patterns as ECMA 262 defines them, with a bound on the work.

The validator's engines differ from ECMA 262 on `.` and `\b`, and on `\d` and `\w` beside a lookaround.
So each pattern is first spelt in terms that they read alike. Python's own spellings are understood too.
"""

import re
import sys
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from jsonschema_rs import (
    Draft202012Validator,
    FancyRegexOptions,
    RegexOptions,
    ValidationError,
    ValidationErrorKind,
    Validator,
)

MAX_COMPILED_BYTES = 2**27
_SETS = {
    "d": [(0x30, 0x39)],
    "w": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
    "s": [
        *((9, 13), (0x20, 0x20), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029)),
        *((0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000), (0xFEFF, 0xFEFF)),
    ],
}
_CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_WORD = "[0-9A-Za-z_]"
_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_ESCAPE = r"""
    \\(?: u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2} | [pPNux]\{[^}]*\}
        | x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | U[0-9a-fA-F]{8} | c[A-Za-z] | 0[0-7]{0,2} | [0-3][0-7]{2} | . )
"""
_MEMBER = re.compile(rf"{_ESCAPE} | .", re.VERBOSE | re.DOTALL)
_PIECE = re.compile(
    rf"""
      (?P<any> \[\^\](?=[*+?{{]|[^\]]*$) )
    | \[ (?P<negated>\^?) (?P<members> \]?(?:\\.|[^\]\\])* ) \]
    | (?P<comment> \(\?\#[^)]*\) )
    | \(\?P?<(?P<name>\w+)> | \(\?P=(?P<python_use>\w+)\) | \\k<(?P<use>\w+)>
    | \\(?![0-3][0-7]{{2}})(?P<number>[1-9][0-9]?)
    | \(\? | \{{ (?:[0-9]+|(?P<least>[0-9]*),(?P<most>[0-9]*)) \}}
    | {_ESCAPE} | .
    """,
    re.VERBOSE | re.DOTALL,
)
_LAYOUT = re.compile(r"(\\.|\[\^?\]?(?:\\.|[^\]\\])*\])|\s+|#[^\n]*", re.DOTALL)


class TooCostly(Exception):
    """The engine gave up, so nobody knows whether the text matches."""


def matches(pattern: str, text: str) -> bool:
    """Raises ValueError if the pattern can't be read, and `TooCostly`."""
    if linear := _linear(pattern):
        return linear.is_valid(text)
    # One step back can cost a pass over the text, so the longest texts get fewer steps.
    size = 2 ** max(len(text).bit_length(), 6)
    try:
        _backtracking(pattern, min(2**8 * size, 2**27 // size + 1)).validate(text)
    except ValidationError as error:
        if not isinstance(error.kind, ValidationErrorKind.Pattern):
            raise TooCostly(pattern) from None
        return False
    return True


def backtracks(pattern: str) -> bool:
    """True of a pattern with a lookaround or a backreference. The others match in linear time."""
    return _linear(pattern) is None


@lru_cache(1024)
def _linear(pattern: str) -> Validator | None:
    options = RegexOptions(size_limit=MAX_COMPILED_BYTES)
    try:
        return Draft202012Validator({"pattern": respelt(pattern, linear=True)}, pattern_options=options)
    except ValidationError:
        return None


@lru_cache(1024)
def _backtracking(pattern: str, steps: int) -> Validator:
    options = FancyRegexOptions(backtrack_limit=steps, size_limit=MAX_COMPILED_BYTES)
    try:
        return Draft202012Validator({"pattern": respelt(pattern)}, pattern_options=options)
    except ValidationError:
        raise ValueError("is not a regular expression of ECMA 262, or is too large") from None


def respelt(pattern: str, *, linear: bool = False) -> str:
    """The pattern for the validator's backtracking engine, or for its linear one."""
    flags = ""
    while leading := re.match(r"\(\?([aimsux]+)\)", pattern):
        flags, pattern = flags + leading[1], pattern[leading.end() :]
    if "x" in flags:
        pattern = _LAYOUT.sub(lambda found: found[1] or "", pattern)
    dot_is_any = "s" in flags or re.search(r"\(\?[a-z]*s[a-z-]*:", pattern)
    fixed = {".": "." if dot_is_any else r"[^\n\r\u2028\u2029]", r"\A": r"\A", r"\Z": r"\z", r"\z": r"\z"}
    fixed |= {word: f"(?-u:{word})" for word in _BOUNDARIES} if linear else _BOUNDARIES
    pieces, groups = [f"(?{flag})" for flag in "ims" if flag in flags], list[str | None]()
    for found in _PIECE.finditer(pattern):
        if found[0] == "(" or found["name"]:
            groups.append(found["name"])
        pieces.append(fixed.get(found[0]) or _piece(found, groups))
    return "".join(pieces)


def _piece(found: re.Match[str], groups: list[str | None]) -> str:
    text, used = found[0], found["use"] or found["python_use"]
    if found["members"] is not None:
        return f"[{found['negated']}{''.join(_members(found['members']))}]"
    if found["any"]:
        return f"[{_range(0, sys.maxunicode)}]"
    if found["comment"] or found["name"]:
        return "(" if found["name"] else ""
    if used and used not in groups:
        raise ValueError(f"refers to the group {used!r}, which doesn't come before it")
    if used or found["number"]:
        return f"(?:\\{found['number'] or groups.index(used) + 1})"
    if found["least"] == "":
        return f"{{0,{found['most']}}}"
    if text.startswith("\\") or text in ("{", "}", "]"):
        return f"[{''.join(_members(text))}]"
    return text


def _members(text: str) -> Iterator[str]:
    """Spelt by their codes, because the engines read `&&`, `--` and `[` in a class as operators."""
    words, at = _MEMBER.findall(text), 0
    while at < len(words):
        first = _member(words[at])
        last = _member(words[at + 2]) if words[at + 1 : -1][:1] == ["-"] else ""
        if isinstance(first, int) and isinstance(last, int):
            yield _range(first, last)
            at += 3
        else:
            yield _range(first, first) if isinstance(first, int) else first
            at += 1


def _member(word: str) -> int | str:
    """The code of one character, or the members of a set."""
    kind, rest = word[1:2], word[2:].strip("{}")
    if len(word) == 1 or not (kind.isascii() and kind.isalnum()):
        return ord(word[-1])
    if ranges := _SETS.get(kind.lower()):
        if kind.isupper():
            edges = [-1, *(edge for pair in ranges for edge in pair), sys.maxunicode + 1]
            ranges = [(low + 1, high - 1) for low, high in zip(edges[::2], edges[1::2], strict=True)]
        return "".join(_range(*pair) for pair in ranges)
    if kind in "pP" and rest:
        return word
    if kind == "u" and "\\" in rest:  # a surrogate pair
        return ord(bytes.fromhex(rest.replace("\\u", "")).decode("utf-16-be"))
    try:
        if kind in "xuU01234567":
            return int(rest, 16) if kind.isalpha() else int(word[1:], 8)
        if kind == "c" and rest:
            return ord(rest) % 32
        return ord(unicodedata.lookup(rest)) if kind == "N" else _CONTROLS[kind]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"has the escape {word}, which ECMA 262 doesn't know") from None


def _range(low: int, high: int) -> str:
    """The engines refuse surrogates. No value holds one or a NUL, so a NUL stands in for them."""
    low, high = 0xE000 if 0xD800 <= low <= 0xDFFF else low, 0xD7FF if 0xD800 <= high <= 0xDFFF else high
    return r"\x00" if (low, high) == (0xE000, 0xD7FF) else f"\\u{{{low:x}}}-\\u{{{high:x}}}"
