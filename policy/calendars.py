"""Working hours: as a policy file writes them, and the deadlines that count only them."""

import re
from collections.abc import Container, Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from signoff.model.directory import TimeZone
from signoff.model.errors import ConfigError
from signoff.model.ruling import Calendar, Ruling
from signoff.policy.written import Written, as_list

_HORIZON_DAYS = 3660  # so that even a calendar with no working day left gives a deadline


def after(start: datetime, length: timedelta, calendar: Calendar | None) -> datetime:
    """The moment at which that much working time has passed."""
    if calendar is None:
        return start + length
    counted_to = start
    for opens, closes in _shifts(calendar, start):
        opens = max(opens, counted_to)
        if closes - opens >= length:
            return opens + length
        if closes > opens:
            length, counted_to = length - (closes - opens), closes
    return start + timedelta(days=_HORIZON_DAYS)


def deadline(ruling: Ruling, received_at: datetime) -> datetime:
    return after(received_at, ruling.expires_in, ruling.expiry_calendar)


def _shifts(calendar: Calendar, start: datetime) -> Iterator[tuple[datetime, datetime]]:
    """The shifts are given in UTC, so that one across a change of the clocks has its true length."""
    zone, first = ZoneInfo(calendar.time_zone), start.astimezone(ZoneInfo(calendar.time_zone)).date()
    for offset in range(-1, _HORIZON_DAYS):  # yesterday's night shift may still be on
        day = first + timedelta(days=offset)
        free, made_up = days_of(calendar.holidays, day.year)
        if day in free or day in calendar.closed:
            continue
        weekdays = {weekday for weekday, _, _ in calendar.shifts}
        like = min(weekdays) if day in made_up and day.weekday() not in weekdays else day.weekday()
        for weekday, *minutes in calendar.shifts:
            if weekday == like:
                local = (datetime.combine(day, time(), zone) + timedelta(minutes=each) for each in minutes)
                opens, closes = (moment.astimezone(UTC) for moment in local)
                yield opens, closes


@cache
def days_of(region: str | None, year: int) -> tuple[Container[date], Container[date]]:
    """A region's public holidays, and the weekend days that are worked to make up for them."""
    if region is None:
        return (), ()
    import holidays  # slow to load, and most policies don't need it

    country, _, part = region.partition("-")
    try:
        found = holidays.country_holidays(country, subdiv=part or None, years=year)
    except NotImplementedError:
        raise ValueError(f"no holidays are known for {region!r}; write a code such as DE or US-CA") from None
    return frozenset(found), frozenset(found.weekend_workdays)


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
