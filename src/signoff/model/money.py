"""Amounts of money: stored as integers of minor units, and shown and typed in major units."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from iso4217 import Currency as IsoCurrency
from pydantic import Field

from signoff.model.errors import field_path, invalid
from signoff.model.values import MAX_DEPTH, MAX_NUMBER, Json, JsonObject, Location
from signoff.model.views import View

# ISO's table has only today's currencies. Records still hold recently withdrawn ones, and the offshore yuan.
_UNLISTED = {"BYR": 0} | dict.fromkeys(
    ("ANG", "BGN", "CNH", "CUC", "EEK", "HRK", "LTL", "LVL", "MRO", "SLL", "STD", "VEF", "ZMK", "ZWL"), 2
)
_EXPONENTS = _UNLISTED | {each.code: each.exponent for each in IsoCurrency if each.exponent is not None}

_TYPED = re.compile(
    r"(?:(?P<before>[A-Z]{3}) ?)?(?P<sign>-?)"
    r"(?P<whole>[0-9]{1,20}|[1-9][0-9]{0,2}(?P<mark>[, ])[0-9]{3}(?:(?P=mark)[0-9]{3}){0,5})"
    r"(?:\.(?P<fraction>[0-9]+))?(?: ?(?P<after>[A-Z]{3}))?(?: \((?P<minor>-?[0-9]+)\))?"
)


class MajorUnits(str):
    """Text from a box that is labelled with its currency, so it needs no currency code of its own."""


@dataclass(frozen=True)
class Currency:
    code: str
    exponent: int

    def number(self, minor: int) -> str:
        whole, fraction = divmod(abs(minor), 10**self.exponent)
        return f"{'-' * (minor < 0)}{whole:,}" + (f".{fraction:0{self.exponent}}" if self.exponent else "")

    def show(self, minor: int) -> str:
        return f"{self.number(minor)} {self.code}"

    @property
    def example(self) -> int:
        return int(12_345 * 10**self.exponent // 10)

    def read(self, typed: str) -> int:
        """The minor units of an amount in major units. A `ValueError` never repeats it: it may be secret."""
        found = _TYPED.fullmatch(" ".join(typed.upper().replace("\u2212", "-").split()))
        if found is None:
            raise ValueError("has a comma that may mark decimals" if "," in typed else "is not an amount")
        codes, fraction = {found["before"], found["after"]} - {None}, found["fraction"] or ""
        if codes - {self.code}:
            raise ValueError(f"names a currency other than {self.code}")
        if len(fraction) > self.exponent:
            raise ValueError(f"has too many decimals, as {self.code} has {self.exponent or 'none'}")
        if self.exponent and not fraction and found["whole"].count(",") == 1:
            raise ValueError("has a comma that may mark decimals or thousands")
        if not (codes or isinstance(typed, MajorUnits)):
            raise ValueError("may be in major or minor units")
        minor = int(found["sign"] + re.sub("[, ]", "", found["whole"]) + fraction.ljust(self.exponent, "0"))
        if abs(minor) > MAX_NUMBER:
            raise ValueError("is too large")
        if found["minor"] not in (None, str(minor)):
            raise ValueError("disagrees with the minor units in brackets after it")
        return minor


@dataclass(frozen=True)
class Amount:
    """The value of a money field. It may be anything: masked, not yet validated, or in no known currency."""

    at: Location
    value: Json
    currency: Currency | None

    @property
    def shown(self) -> str | None:
        return self.currency.show(self.value) if self.currency and type(self.value) is int else None


class Money(View):
    """Which of an action's fields hold minor units, and of which currency."""

    fields: dict[str, str] = Field(
        default_factory=dict, description="By field name, a currency's code or the argument that holds one."
    )
    currency_exponents: dict[str, int] = Field(
        default_factory=dict, description="By currency, where the provider departs from ISO 4217."
    )

    def currency(self, name: str, args: JsonObject, within: Sequence[JsonObject] = ()) -> Currency | None:
        """`within` holds the objects around the value, nearest first. Their own currency goes first."""
        if (source := self.fields.get(name)) is None:
            return None
        named = next((each[source] for each in (*within, args) if source in each), source)
        code = named.upper() if isinstance(named, str) else ""
        stated = within[0].get("currency", code) if within else code
        exponent = self.currency_exponents.get(code, _EXPONENTS.get(code))
        if exponent is None or str(stated).upper() != code:
            return None  # a bare number is better than a wrong currency
        return Currency(code, exponent)

    def amounts(self, args: JsonObject) -> list[Amount]:
        found: list[Amount] = []
        self._replace(args, found.append)
        return found

    def as_shown(self, args: JsonObject) -> JsonObject:
        return self._replace(args, lambda amount: amount.shown or amount.value)

    def as_stored(
        self, typed: JsonObject, old: JsonObject, *root: str | int
    ) -> tuple[JsonObject, dict[Location, str]]:
        """Turn amounts such as "300.00 RUB" into minor units. Integers stay, and so does what `old` had.

        JSON must have been parsed with `Decimal`, because 300.00 is refused: it would pass for the integer
        300. Whatever else is no amount stays, since a schema may allow it, and is returned with advice.
        """
        kept = {each.at: each.value for each in self.amounts(old) if type(each.value) is not int}
        advice: dict[Location, str] = {}

        def stored(amount: Amount) -> Json:
            value = amount.value
            plain = float(value) if isinstance(value, Decimal) else value
            if not isinstance(value, str | Decimal) or kept.get(amount.at) == plain:
                return plain
            try:
                return _read(amount)
            except ValueError as error:
                if isinstance(value, MajorUnits) or (isinstance(plain, float) and plain.is_integer()):
                    raise invalid({field_path(*root, *amount.at): str(error)}) from None
                advice[amount.at] = str(error)
                return plain

        return self._replace(typed, stored), advice

    def _replace(self, args: JsonObject, change: Callable[[Amount], Json]) -> JsonObject:
        """A copy with each amount changed, and with any other `Decimal` as the float that JSON gives."""

        def visit(value: Json, at: Location, name: str, within: tuple[JsonObject, ...]) -> Json:
            if len(at) > MAX_DEPTH:
                raise invalid({field_path(*at[:3]): f"is nested more than {MAX_DEPTH} levels deep"})
            if isinstance(value, dict):
                return {key: visit(item, (*at, key), key, (value, *within)) for key, item in value.items()}
            if isinstance(value, list):
                return [visit(item, (*at, index), name, within) for index, item in enumerate(value)]
            if name in self.fields and value is not None:
                return change(Amount(at, value, self.currency(name, args, within)))
            return float(value) if isinstance(value, Decimal) else value

        return dict(visit(args, (), "", ()))


class MoneyList(View):
    actions: dict[str, Money]


def _read(amount: Amount) -> int:
    currency, in_a_box = amount.currency, isinstance(amount.value, MajorUnits)
    if currency is None:
        other_way = "" if in_a_box else ", or give a whole number of minor units"
        raise ValueError(f"has no known currency; give its currency's ISO 4217 code{other_way}")
    try:
        return currency.read(amount.value if isinstance(amount.value, str) else str(amount.value))
    except ValueError as error:
        like = currency.number(currency.example) if in_a_box else f'"{currency.show(currency.example)}"'
        raise ValueError(f"{error}; write it like {like}") from None
