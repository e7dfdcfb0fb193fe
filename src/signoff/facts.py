"""A proposal's values laid out for a card: flat, with money as money, and claims set against the records."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from babel import numbers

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

    def money(self, name: str, minor: Json) -> str | None:
        source = self.money_fields.get(name)
        currency = self.proposal.args.get(source, source) if source else None
        if (
            type(minor) is not int
            or not isinstance(currency, str)
            or not numbers.is_currency(currency.upper())
        ):
            return None
        code = currency.upper()
        amount = Decimal(minor).scaleb(-numbers.get_currency_precision(code))
        return numbers.format_currency(amount, code, "#,##0.00 ¤¤", locale="en")

    @property
    def amounts(self) -> list[str]:
        return [row.money for row in self.rows(self.proposal.args) if row.money]

    def rows(self, value: Json) -> list[Row]:
        return [Row(path, leaf, self.money(name, leaf)) for path, name, leaf in _leaves(value, "", "")]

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
        fetched: dict[str, dict[bytes, Json]] = {}
        for _, name, leaf in _leaves({key: self.inspection.get(key) for key in ("facts", "records")}, "", ""):
            fetched.setdefault(name, {})[canonical(leaf)] = leaf

        def row(path: str, name: str, leaf: Json) -> Row:
            others = fetched.get(name, {}) if name else {}
            conflict = () if canonical(leaf) in others else tuple(others.values())
            return Row(
                path,
                leaf,
                self.money(name, leaf),
                tuple(self.money(name, it) or literal(it) for it in conflict),
            )

        return [
            Exhibit([row(*found) for found in _leaves(item, "", "")], _observed(item))
            for item in self.proposal.evidence
        ]


def _leaves(value: Json, path: str, name: str) -> Iterator[tuple[str, str, Json]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            spelt = key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
            yield from _leaves(item, f"{path}.{spelt}" if path else spelt, key)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]", name)
    else:
        yield path, name, value


def _observed(item: Json) -> datetime | None:
    try:
        moment = datetime.fromisoformat(item["observed_at"])
    except (TypeError, LookupError, ValueError):
        return None
    return moment if moment.tzinfo else None
