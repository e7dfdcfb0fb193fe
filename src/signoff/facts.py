"""A proposal's values laid out for a card: flat, with money as money, and claims set against the records."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from itertools import islice

from babel import numbers

from signoff.model.masking import BLANK
from signoff.model.values import Json, JsonObject, canonical
from signoff.model.views import Proposal


def literal(value: Json) -> str:
    """Text as it is, unless it could be taken for something else: "5", "" or "null" keep their quotes."""
    if isinstance(value, str) and value and value == value.strip():
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Row:
    path: str
    name: str
    value: Json
    money: str | None = None
    fetched: tuple[str, ...] = ()  # what Signoff found under this name instead


@dataclass(frozen=True)
class Exhibit:
    rows: list[Row]
    observed_at: datetime | None


@dataclass(frozen=True)
class Facts:
    """A proposal's values, laid out flat."""

    proposal: Proposal
    money_fields: Mapping[str, str]

    @property
    def inspection(self) -> JsonObject:
        return self.proposal.inspection or {}

    @property
    def title(self) -> str:
        return str(self.inspection.get("summary") or self.proposal.action)

    def money(self, name: str, minor: Json, within: tuple[JsonObject, ...] = ()) -> str | None:
        """`within` holds the objects around the value, nearest first. Their own currency goes first."""
        if (source := self.money_fields.get(name)) is None or type(minor) is not int:
            return None
        named = next((each[source] for each in (*within, self.proposal.args) if source in each), source)
        currency = named.upper() if isinstance(named, str) else ""
        stated = within[0].get("currency", currency) if within else currency
        if not numbers.is_currency(currency) or str(stated).upper() != currency:
            return None  # a bare number is better than a wrong currency
        amount = Decimal(minor).scaleb(-numbers.get_currency_precision(currency))
        return numbers.format_currency(amount, currency, "#,##0.00 ¤¤", locale="en")

    @property
    def amounts(self) -> list[str]:
        return [row.money for row in self.rows(self.proposal.args) if row.money]

    def rows(self, value: Json) -> list[Row]:
        return [
            Row(path, name, leaf, self.money(name, leaf, within))
            for path, name, leaf, within in _leaves(value)
        ]

    @property
    def records(self) -> list[list[Row]]:
        found = self.inspection.get("records")
        return (
            []
            if found is None
            else [self.rows(record) for record in (found if isinstance(found, list) else [found])]
        )

    @property
    def evidence(self) -> list[Exhibit]:
        """A claim conflicts if Signoff fetched a field of that name, and never with that value."""
        fetched: dict[str, dict[bytes, str]] = {}
        for row in self.rows([self.inspection.get("facts"), self.inspection.get("records")]):
            if row.name:
                fetched.setdefault(row.name, {})[canonical(row.value)] = row.money or literal(row.value)

        def checked(row: Row) -> Row:
            others = fetched.get(row.name, {})
            return (
                row
                if canonical(row.value) in others
                else replace(row, fetched=tuple(islice(others.values(), 4)))
            )

        return [
            Exhibit(list(map(checked, self.rows(item))), _observed(item)) for item in self.proposal.evidence
        ]

    @property
    def has_masked_facts(self) -> bool:
        return BLANK in json.dumps(self.inspection)


def _leaves(
    value: Json, path: str = "", name: str = "", within: tuple[JsonObject, ...] = ()
) -> Iterator[tuple[str, str, Json, tuple[JsonObject, ...]]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            spelt = key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
            yield from _leaves(item, f"{path}.{spelt}" if path else spelt, key, (value, *within))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]", name, within)
    else:
        yield path, name, value, within


def _observed(item: Json) -> datetime | None:
    try:
        moment = datetime.fromisoformat(item["observed_at"])
    except (TypeError, LookupError, ValueError):
        return None
    return moment if moment.tzinfo else None
