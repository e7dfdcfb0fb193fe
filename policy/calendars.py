"""Work out deadlines that count only working hours."""

from collections.abc import Container, Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from signoff.model.ruling import Calendar, Ruling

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
