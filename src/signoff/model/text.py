"""Other people's text, shown so that it can't move a cursor, hide itself or forge a line."""

import json
import re
import unicodedata

_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"
_TRUTH_OR_DATE = re.compile(
    r"(?i)(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d"
)


def visible(text: str) -> str:
    return "".join(ascii(char)[1:-1] if hides(char) else char for char in text)


def readable(text: str) -> str:
    """Like `visible`, but for text to be read: what is harmless stays, such as a tab."""
    deceptive = deceptions(text)
    return (
        "".join(visible(char) if at in deceptive else char for at, char in enumerate(text))
        if deceptive
        else text
    )


def deceptions(text: str) -> set[int]:
    """The positions of the characters that can hide something, or change how the rest reads."""
    suspects = "".join(char for char in set(text) if char != "\t" and hides(char) and not is_a_space(char))
    found = re.finditer(f"[{re.escape(suspects)}]", text) if suspects else ()
    return {match.start() for match in found if not _is_spelling(text, match.start())}


def is_a_space(char: str) -> bool:
    return unicodedata.category(char) == "Zs"


def _is_spelling(text: str, at: int) -> bool:
    """Emoji, and scripts such as Persian and Hindi, need a joiner or a selector between their characters."""
    char, before, after = text[at], text[at - 1 : at], text[at + 1 : at + 2]
    if char in "\ufe0e\ufe0f":
        return bool(before) and (unicodedata.category(before) == "So" or after == "\u20e3")
    if char == "\u200d" and before and after and unicodedata.category(after) == "So":
        return before == "\ufe0f" or unicodedata.category(before) in ("So", "Sk")
    return char in "\u200c\u200d" and all("\u0600" <= each <= "\u0dff" for each in (before, after))


def hides(char: str) -> bool:
    return (
        not char.isprintable() or char in _BLANK_LETTERS or "VARIATION SELECTOR" in unicodedata.name(char, "")
    )


def searchable(text: str) -> str:
    """Russian is written both with and without the dots of its letter yo."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\u0451", "\u0435")


def as_json(value: object) -> str:
    return visible(json.dumps(value, ensure_ascii=False))


def spreadsheet_cell(value: object) -> str:
    """An apostrophe goes before whatever a spreadsheet might take for a formula, a number or a date."""
    plain = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    text = "" if value is None else visible(plain)
    is_safe = not text or text[0] in "{[" or (text[0].isalpha() and not _TRUTH_OR_DATE.match(text))
    return text if is_safe else f"'{text}"
