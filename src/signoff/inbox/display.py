"""Template filters that escape a requester's text and format times."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import datetime
from itertools import groupby
from typing import Any

from markupsafe import Markup

from signoff.card_layout import literal
from signoff.model.durations import spell_duration
from signoff.model.text import hides

_MOST_NAMES = 20
NOW: ContextVar[datetime] = ContextVar("now")  # by the ledger's clock, while a page is rendered


def plain(words: object) -> Markup:
    """Line breaks stay; any other invisible or direction-changing character shows as its code."""
    parts = []
    for hidden, run in groupby(str(words), lambda char: char != "\n" and hides(char)):
        if hidden:
            parts += [Markup('<mark class="hidden-char">U+{:04X}</mark>').format(ord(char)) for char in run]
        else:
            parts.append(Markup.escape("".join(run)))
    return Markup("<bdi>{}</bdi>").format(Markup().join(parts))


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
    "names": names,
    "since": since,
    "left": left,
    "duration": spell_duration,
}
