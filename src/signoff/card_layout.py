"""Lay out a proposal's values as the rows of a card, for the inbox, chat and the terminal."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from signoff.model.errors import field_path
from signoff.model.kinds import MOVES
from signoff.model.masking import BLANK, MASK
from signoff.model.money import Amount, Money
from signoff.model.values import Json, JsonObject, canonical
from signoff.model.views import Proposal


def literal(value: Json) -> str:
    """Return text unquoted, unless it looks like JSON: "5", "" and "null" keep their quotes."""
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
    fetched: tuple[str, ...] = ()  # the conflicting values that Signoff fetched under this name


@dataclass(frozen=True)
class EvidenceItem:
    rows: list[Row]
    observed_at: datetime | None


@dataclass(frozen=True)
class CardLayout:
    """A proposal's values, laid out flat."""

    proposal: Proposal
    money_by_action: Mapping[str, Money]

    @property
    def _money(self) -> Money:
        return self.money_by_action.get(self.proposal.action) or Money()

    @property
    def what(self) -> str:
        return self.proposal.action if self.proposal.kind == "action" else self.proposal.kind

    @property
    def inspection(self) -> JsonObject:
        return self.proposal.inspection or {}

    @property
    def title(self) -> str:
        proposal = self.proposal
        if proposal.kind == "plan":
            count = len(proposal.steps)
            return f"Plan of {count} step{'s' * (count > 1)}: {', '.join(s.action for s in proposal.steps)}"
        if proposal.kind != "action":
            return str(proposal.args.get("question") or proposal.args.get("message"))
        return str(self.inspection.get("summary") or proposal.action)

    @property
    def steps(self) -> "list[CardLayout]":
        found = self.inspection.get("records") or [None] * len(self.proposal.steps)
        return [
            self.of_call(dict(step), seen) for step, seen in zip(self.proposal.steps, found, strict=False)
        ]

    def of_call(self, call: JsonObject, inspection: JsonObject | None = None) -> "CardLayout":
        """Lay out a plan's step or a question's option as if it were a proposal."""
        own = {"kind": "action", "action": call["action"], "args": call["args"], "inspection": inspection}
        return replace(self, proposal=self.proposal.model_copy(update={**own, "steps": []}))

    @property
    def is_about_a_step(self) -> bool:
        return self.proposal.kind == "question" and self.proposal.parent is not None

    @property
    def moves(self) -> list[str]:
        """The built-in answers (retry, skip, cancel) that aren't already among the question's options."""
        return [move for move in MOVES if all(move != each["id"] for each in self.proposal.choices or ())]

    def money(self, name: str, minor: Json, within: tuple[JsonObject, ...] = ()) -> str | None:
        """`within` holds the objects around the value, nearest first."""
        return Amount((name,), minor, self._money.currency(name, self.proposal.args, within)).shown

    @property
    def amount(self) -> str:
        """The only amount, or the number of amounts. A sum could count the same money twice."""
        args = self.proposal.args
        amounts = self._money.amounts(args)
        if len(amounts) != 1:
            return f"{len(amounts)} amounts" if amounts else ""
        (only,) = amounts
        if only.shown and any(str(value).startswith(MASK) for value in args.values()):
            # The field is named because a masked argument may hold other amounts.
            return f"{field_path(*only.at)}: {only.shown}"
        return only.shown or ""

    def rows(self, value: Json) -> list[Row]:
        return [
            Row(path, name, leaf, self.money(name, leaf, within))
            for path, name, leaf, within in _leaves(value)
        ]

    @property
    def records(self) -> list[list[Row]]:
        found = self.inspection.get("records")
        if found is None:
            return []
        return [self.rows(record) for record in (found if isinstance(found, list) else [found])]

    @property
    def evidence(self) -> list[EvidenceItem]:
        """Evidence conflicts if Signoff fetched fields of the same name and none has the same value."""
        fetched: dict[str, dict[bytes, str]] = {}
        for part in self.steps or [self]:
            for row in part.rows([part.inspection.get("facts"), part.inspection.get("records")]):
                if row.name:
                    fetched.setdefault(row.name, {})[canonical(row.value)] = row.money or literal(row.value)

        def checked(row: Row) -> Row:
            others = fetched.get(row.name, {})
            if canonical(row.value) in others:
                return row
            return replace(row, fetched=tuple(islice(others.values(), 4)))

        return [
            EvidenceItem(list(map(checked, self.rows(item))), _observed(item))
            for item in self.proposal.evidence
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
