"""Compile a schema's patterns as ECMA 262 defines them. Python's common spellings are understood too."""

import re
from functools import lru_cache

from regress import Regex, RegressError

_LEADING_FLAGS = re.compile(r"\(\?([ims]+)\)")
_ESCAPED_CHARACTER = re.compile(r"\\U([0-9a-fA-F]{8})|\\([^0-9A-Za-z])")
# Properties, classes and counts are matched whole, so that the brackets in them are left alone.
_PIECE = re.compile(r"\\[pPu]\{.*?\}|\[\^?\]?[^\]]*\]|\{[0-9,]+\}|\(\?P<|\(\?P=(\w+)\)|\\?.")
_IN_ECMA = {r"\A": "(?<![^])", r"\Z": "(?![^])", "(?P<": "(?<", "{": r"\{", "}": r"\}", "]": r"\]"}
# Spelt by their codes, so that the key `\d` doesn't come to replace a key `[0-9]` beside it.
_ASCII = {
    r"\d": r"\x30-\x39",
    r"\D": r"\x00-\x2f\x3a-\u{10ffff}",
    r"\w": r"_\x30-\x39A-Za-z",
    r"\W": r"`\x00-\x2f\x3a-\x40\x5b-\x5e\x7b-\u{10ffff}",
}


@lru_cache(1024)
def compiled(pattern: str) -> Regex:
    """Raises ValueError. The flag `u` makes the engine refuse a spelling that it would otherwise misread."""
    flags = "u"
    if leading := _LEADING_FLAGS.match(pattern):
        flags, pattern = flags + leading[1], pattern[leading.end() :]
    try:
        return Regex(_PIECE.sub(_in_ecma, _ESCAPED_CHARACTER.sub(_by_code, pattern)), flags)
    except RegressError as error:
        raise ValueError(f"is not a regular expression of ECMA 262: {error}") from None


def _by_code(found: re.Match[str]) -> str:
    return f"\\u{{{found[1] or format(ord(found[2]), 'x')}}}"


def _in_ecma(found: re.Match[str]) -> str:
    return f"\\k<{found[1]}>" if found[1] else _IN_ECMA.get(found[0], found[0])


def for_field_names(pattern: str) -> str:
    r"""The validator matches `patternProperties` itself, and beside a lookaround its `\d` isn't ASCII."""
    return _PIECE.sub(_in_rust, _ESCAPED_CHARACTER.sub(_by_code, pattern))


def _in_rust(found: re.Match[str]) -> str:
    piece = f"[{found[0]}]" if found[0] in _ASCII else found[0].replace(r"\Z", r"\z")
    return re.sub(r"\\[dDwW]", lambda shorthand: _ASCII[shorthand[0]], piece)
