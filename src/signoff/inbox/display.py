"""Template filters that escape a requester's text and format times."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from datetime import datetime, time, timedelta
from html import escape
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from markupsafe import Markup

from signoff.card_layout import literal, words
from signoff.card_layout.rows import tree
from signoff.model.durations import parse_duration, spell_duration
from signoff.model.text import deceptions, is_a_space
from signoff.model.views import Absence

_MOST_NAMES = 20
NOW: ContextVar[datetime] = ContextVar("now")  # by the ledger's clock, while a page is rendered


def plain(text: object) -> Markup:
    """Line breaks stay. A character that could deceive shows as its code."""
    lines = re.split(r"\r?\n", str(text))
    html = "\n".join(piece for line in lines for piece in marked_up(line, [0, len(line)]))
    return Markup(f"<bdi>{html}</bdi>")


def marked_up(line: str, cuts: Sequence[int]) -> Iterator[str]:
    """The pieces of a line between the cuts, as HTML."""
    deceptive = set[int]() if line.isascii() and line.isprintable() else deceptions(line)
    has_odd_spaces = not line.isascii() and any(is_a_space(char) for char in set(line) - {" "})

    def one(at: int) -> str:
        char = line[at]
        if at in deceptive:
            return f'<mark class="hidden-char">U+{ord(char):04X}</mark>'
        is_odd = char != " " and is_a_space(char)  # harmless in prose, but not in a command
        return f'<span class="odd-space" title="U+{ord(char):04X}">{char}</span>' if is_odd else escape(char)

    for start, end in pairwise(cuts):
        yield "".join(map(one, range(start, end))) if deceptive or has_odd_spaces else escape(line[start:end])


def span_of_days(absence: Absence, zone: ZoneInfo) -> str:
    """Whole days are named as people gave them, so the last one is included."""
    starts, ends = (each.astimezone(zone) for each in (absence.starts_at, absence.ends_at))
    first = f"{starts:%a %d %b %Y}" + f" at {starts:%H:%M}" * (starts.time() != time())
    if ends.time() == time():
        return f"From {first} to the end of {ends - timedelta(days=1):%a %d %b %Y} ({zone.key})"
    return f"From {first} to {ends:%a %d %b %Y at %H:%M} ({zone.key})"


def grant_lengths(at_most: str) -> list[str]:
    shorter = (each for each in ("15m", "1h", "8h") if parse_duration(each) < parse_duration(at_most))
    return [*shorter, at_most]


def names(people: Sequence[str]) -> str:
    more = len(people) - _MOST_NAMES
    return ", ".join(people[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def since(moment: datetime) -> str:
    age = NOW.get() - moment
    if age.total_seconds() < 0:
        return f"{spell_duration(-age)} in the future"
    return f"{spell_duration(age)} ago"


def left(deadline: datetime) -> str:
    remaining = deadline - NOW.get()
    return f"{spell_duration(remaining)} left" if remaining.total_seconds() > 0 else "time is up"


FILTERS: dict[str, Callable[..., Any]] = {
    "plain": plain,
    "literal": literal,
    "tree": tree,
    "outcome": words.outcome,
    "is_paused": words.is_paused,
    "status_words": words.status_words,
    "cause_words": words.CAUSES.get,
    "span_of_days": span_of_days,
    "names": names,
    "grant_lengths": grant_lengths,
    "since": since,
    "left": left,
    "duration": spell_duration,
}
