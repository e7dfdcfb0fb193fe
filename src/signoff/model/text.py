"""Other people's text, shown so that it can't move a cursor, hide itself or forge a line."""

import json
import unicodedata

_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"


def visible(text: str) -> str:
    return "".join(ascii(char)[1:-1] if hides(char) else char for char in text)


def hides(char: str) -> bool:
    return (
        not char.isprintable() or char in _BLANK_LETTERS or "VARIATION SELECTOR" in unicodedata.name(char, "")
    )


def searchable(text: str) -> str:
    """Russian is written both with and without the dots of its letter yo."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\u0451", "\u0435")


def as_json(value: object) -> str:
    return visible(json.dumps(value, ensure_ascii=False))
