"""Working hours, as a policy file writes them."""

import re
from datetime import date
from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from signoff.model.directory import TimeZone
from signoff.model.ruling import Calendar
from signoff.policy.calendars import days_of
from signoff.policy.written import ConfigError, Written, as_list

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY_MINUTES = 24 * 60
_OFFICE: dict[str, tuple[str, ...]] = {"mon-fri": ("09:00-17:00",)}


def _known_region(code: str) -> str:
    days_of(code, 2030)
    return code


def _as_date(text: object) -> date:
    try:
        return date.fromisoformat(text)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        raise ValueError(f"{text!r} is not a date such as 2030-12-24") from None


class CalendarSpec(Written):
    time_zone: TimeZone
    week: dict[
        str, Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
    ] = Field(default_factory=_OFFICE.copy)
    holidays: Annotated[str, AfterValidator(_known_region)] | None = None
    closed: tuple[Annotated[date, BeforeValidator(_as_date)], ...] = ()

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.calendar()
        return self

    def calendar(self) -> Calendar:
        shifts = sorted(
            (day, *_minutes(hours, days))
            for days, given in self.week.items()
            for day in _days(days)
            for hours in given
        )
        if not shifts:
            raise ConfigError("has no working hours", "week")
        for (day, _, closes), (next_day, opens, _) in pairwise(shifts):
            if day * _DAY_MINUTES + closes > next_day * _DAY_MINUTES + opens:
                raise ConfigError(f"its hours overlap on {_DAYS[next_day]}", "week")
        return Calendar(
            time_zone=self.time_zone, shifts=tuple(shifts), holidays=self.holidays, closed=self.closed
        )


def _days(text: str) -> list[int]:
    ends = [word.strip().lower() for word in re.split("[-\u2013]", text)]
    if len(ends) > 2 or not set(ends) <= set(_DAYS):
        raise ConfigError(
            f"must be a day or a range such as mon-fri; the days are {', '.join(_DAYS)}", "week", text
        )
    first, last = _DAYS.index(ends[0]), _DAYS.index(ends[-1])
    return [(first + offset) % 7 for offset in range((last - first) % 7 + 1)]


def _minutes(text: str, days: str) -> tuple[int, int]:
    """Hours that end before they begin run into the next day."""
    found = re.fullmatch(
        r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*[-\u2013]\s*([012]?[0-9]):([0-5][0-9])\s*", text
    )
    opens, closes = (
        (int(found[1]) * 60 + int(found[2]), int(found[3]) * 60 + int(found[4])) if found else (0, 0)
    )
    if opens == closes or closes > _DAY_MINUTES:
        raise ConfigError(f"{text!r} is not a span of hours such as 09:00-17:00", "week", days)
    return opens, closes + _DAY_MINUTES * (closes < opens)
