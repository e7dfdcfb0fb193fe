"""Times, numbers and truth values as people and spreadsheets write them. What is ambiguous is refused."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from signoff.model.values import Json

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CLOCK = re.compile(
    r"(?:t|\b)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?$"
)
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "on", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "off", "falsch", "faux"), False),
}


class Unreadable(ValueError):
    """What is wrong with one row, and how to mend it."""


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
        if _INTEGER.fullmatch(given):
            return int(given)
        text = unicodedata.normalize("NFKC", given).replace("\u2212", "-").strip()
        text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)
        text = re.sub(r"(?<=\d)[ '\u2019_](?=\d{3}(\D|$))", "", text)
        mark = self.decimal or _decimal_mark(text, given)
        group = re.escape("," if mark == "." else ".")
        whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}"
        if re.fullmatch(rf"[+-]?({whole})({re.escape(mark)}\d*)?([eE][+-]?\d+)?", text):
            with suppress(ValueError):
                value = float(re.sub(group, "", text).replace(",", "."))
                return int(value) if value.is_integer() else value
        raise Unreadable(f"{given[:60]!r} is not a plain number")

    def time(self, given: Json) -> datetime:
        """Without a zone if none was written; see `placed`."""
        if isinstance(given, str) and given[10:11] == "T" and given[:2] == "20":  # the usual spelling
            with suppress(ValueError):
                return datetime.fromisoformat(given)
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
        if found := re.fullmatch(
            r"(\d{9,10})(\.\d+|(?:\d{3}){0,3})(?:\.0)?", text
        ):  # since 1970: s, ms, µs or ns
            return datetime.fromtimestamp(float(f"{found[1]}.{found[2].lstrip('.')}"), UTC)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        try:
            return self._spelt(text.lower())
        except Unreadable:
            raise
        except ValueError:
            raise Unreadable(f"{text[:60]!r} is not a time; write it as 2030-01-31T09:30:00Z") from None

    def _spelt(self, text: str) -> datetime:
        clock = _CLOCK.search(text)
        hour, minute, second, fraction, half, utc, sign, hours, minutes = (
            clock.groups("") if clock else [""] * 9
        )
        if half and not 1 <= int(hour) <= 12:
            raise ValueError(text)
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        return datetime(
            *self._day(_WEEKDAY.sub("", text[: clock.start()] if clock else text)),
            int(hour) % 12 + 12 * (half == "p") if half else int(hour or 0),
            int(minute or 0),
            int(second or 0),
            int(fraction[:6].ljust(6, "0")),
            tzinfo=timezone(-offset if sign == "-" else offset) if utc or sign else None,
        )

    def _day(self, text: str) -> tuple[int, int, int]:
        parts = [
            part
            for part in re.findall(r"\d+|[a-z]+", text)
            if part not in ("st", "nd", "rd", "th", "at", "of")
        ]
        named = [
            n for part in parts for n, name in enumerate(_MONTHS, 1) if part[2:] and name.startswith(part)
        ]
        digits = [part for part in parts if part.isdigit()]
        if len(parts) != 3 or len(named) + len(digits) != 3 or len(named) > 1:
            raise ValueError(text)
        first, year = int(digits[0]), int(digits[-1])
        if len(digits[0]) == 4:
            return first, named[0] if named else int(digits[1]), int(digits[-1])
        if len(digits[-1]) != 4:
            if not self.dates:
                raise Unreadable(
                    f"{text.strip()!r} has a short year; if it comes last, give --dates dmy or mdy"
                )
            year += 2000
        if named:
            return year, named[0], first
        second = int(digits[1])
        if not self.dates and first != second and max(first, second) <= 12:
            raise Unreadable(f"{text.strip()!r} may have the day or the month first; give --dates dmy or mdy")
        return (
            (year, second, first)
            if self.dates == "dmy" or (not self.dates and first > 12)
            else (year, first, second)
        )


def _decimal_mark(text: str, given: str) -> str:
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text) and len(given.strip("()+-\u2212")) <= 7:
        raise Unreadable(f"{given!r} may have decimals or thousands; give --decimal . or --decimal ,")
    marks = re.findall(r"[.,]", text) or ["."]
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]
