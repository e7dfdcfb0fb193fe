"""Read times, numbers and truth values as people and spreadsheets write them, refusing ambiguous ones."""

import calendar
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from babel.numbers import parse_decimal

from signoff.model.values import Json

_LOCALES = {".": ("en", "en_IN"), ",": ("de",)}  # by decimal mark; India groups digits as 12,34,567
_DAY_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y")
_DAY_ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y"}
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<![a-z])(st|nd|rd|th|at|of)(?![a-z])")
_SINCE_1970 = re.compile(r"(\d{9,10})(\.\d+|(?:\d{3}){0,3})(?:\.0)?")  # in s, ms, µs or ns
_CLOCK = re.compile(
    r"(?:t|\b)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?$"
)
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "on", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "off", "falsch", "faux"), False),
}


class Unreadable(ValueError):
    """What is wrong with one row, and how to fix it."""


def truth(text: str) -> bool:
    if text.casefold() not in _TRUTHS:
        raise Unreadable(f"{text[:60]!r} is neither true nor false")
    return _TRUTHS[text.casefold()]


@dataclass(frozen=True)
class Spellings:
    dates: str | None = None  # "dmy" or "mdy"
    decimal: str | None = None
    zone: tzinfo = UTC

    def number(self, given: str) -> float:
        if re.fullmatch(r"-?[0-9]{1,18}", given):
            return int(given)
        text = unicodedata.normalize("NFKC", given).replace("\u2212", "-").strip().removeprefix("+")
        text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)  # accountants write (5) or 5- for -5
        text = re.sub(r"(?<=\d)[ '\u2019_](?=\d{3}(\D|$))", "", text)
        readings = set()
        for locale in (locale for mark in self.decimal or ".," for locale in _LOCALES[mark]):
            with suppress(ValueError, ArithmeticError):  # this locale doesn't write numbers so
                readings.add(float(parse_decimal(text, locale, strict=True)))
        if len(readings) > 1:
            raise Unreadable(f"{given!r} may have decimals or thousands; give --decimal . or --decimal ,")
        if not readings or re.search(r"[^-+.,\deE]", text):  # Babel would also take "inf" and "1_0"
            raise Unreadable(f"{given[:60]!r} is not a plain number")
        value = readings.pop()
        return int(value) if value.is_integer() else value

    def time(self, given: Json) -> datetime:
        """The result has no zone if none was written. `placed` adds one."""
        text = " ".join(unicodedata.normalize("NFKC", str(given)).split())
        with suppress(OverflowError):
            if 1900 < (found := self._time(text)).year < 9000:
                return found
        raise Unreadable(f"{text[:60]!r} is not a likely time")

    def placed(self, time: datetime) -> datetime:
        if time.tzinfo:
            return time
        found = time.replace(tzinfo=self.zone)
        if found.utcoffset() != found.replace(fold=1).utcoffset():
            raise Unreadable(f"the clocks change at {time} in {self.zone}; write the time with its offset")
        return found

    def _time(self, text: str) -> datetime:
        if found := _SINCE_1970.fullmatch(text):
            return datetime.fromtimestamp(float(f"{found[1]}.{found[2].lstrip('.')}"), UTC)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        try:
            return self._written_out(text.lower())
        except Unreadable:
            raise
        except ValueError:
            raise Unreadable(f"{text[:60]!r} is not a time; write it as 2030-01-31T09:30:00Z") from None

    def _written_out(self, text: str) -> datetime:
        clock = _CLOCK.search(text)
        parts = clock.groups("") if clock else [""] * 9
        hour, minute, second, fraction, half, utc, sign, hours, minutes = parts
        if half and not 1 <= int(hour) <= 12:
            raise ValueError(text)
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        return self._day(text[: clock.start()] if clock else text).replace(
            hour=int(hour) % 12 + 12 * (half == "p") if half else int(hour or 0),
            minute=int(minute or 0),
            second=int(second or 0),
            microsecond=int(fraction[:6].ljust(6, "0")),
            tzinfo=timezone(-offset if sign == "-" else offset) if utc or sign else None,
        )

    def _day(self, text: str) -> datetime:
        words = " ".join(map(_short_month, re.findall(r"\d+|[a-z]+", _FILLER.sub(" ", text))))
        with_century = words if re.search(r"\d{4}", words) else re.sub(r"\d\d$", r"20\g<0>", words)
        orders = [_DAY_ORDERS[self.dates]] if self.dates else _DAY_ORDERS.values()
        readings = set()
        for day_format in (*_DAY_FORMATS, *orders):
            with suppress(ValueError):  # the answer that this isn't the format
                readings.add(datetime.strptime(with_century, day_format))  # noqa: DTZ007
        if not readings:
            raise ValueError(text)
        if with_century != words and not self.dates:
            raise Unreadable(f"{text.strip()!r} has a short year; if it comes last, give --dates dmy or mdy")
        if len(readings) > 1:
            raise Unreadable(f"{text.strip()!r} may have the day or the month first; give --dates dmy or mdy")
        return readings.pop()


def _short_month(word: str) -> str:
    return word[:3] if any(name.lower().startswith(word) for name in calendar.month_name) else word
