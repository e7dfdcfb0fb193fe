"""Lengths of time as people write them, such as 90s, 1h30m or 7d, and times with their zone."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

_UNIT_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"([0-9]{1,12}(?:\.[0-9]+)?) *(ms|[wdhms]) *"
_LONGEST = timedelta(days=3660)


def parse_duration(text: object) -> timedelta:
    if isinstance(text, timedelta):
        return text
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_PART})+", text.strip()):
        raise ValueError(f"{text!r} is not a duration; write a number with a unit, such as 30s, 5m, 24h, 7d")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_PART, text))
    if not 0.001 <= seconds <= _LONGEST.total_seconds():
        raise ValueError(f"{text!r} must be between 1ms and {_LONGEST.days}d")
    return timedelta(seconds=seconds)


def parse_moment(text: object) -> datetime:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(str(text).upper())).tzinfo and 1900 < moment.year < 9000:
            return moment
    raise ValueError("must be a time with its zone, such as 2030-01-07T12:00:00Z")


def spell_duration(length: timedelta) -> str:
    """The largest unit and the next, such as `1h 30m`."""
    left = round(length.total_seconds())
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, int(_UNIT_SECONDS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"
