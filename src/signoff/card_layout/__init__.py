"""Lay out a proposal's values as the rows of a card, for the inbox, chat and the terminal."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import islice

from signoff.card_layout.rows import Leaves, Place
from signoff.card_layout.rows import Row as Row
from signoff.card_layout.rows import literal as literal
from signoff.card_layout.texts import Text
from signoff.model.errors import field_path
from signoff.model.kinds import MOVES, PROCEED
from signoff.model.masking import BLANK, MASK
from signoff.model.money import Amount, Money
from signoff.model.values import Json, JsonObject, canonical
from signoff.model.views import Comment, Proposal
from signoff.policy.shapes import Shape

_LONGEST_SIDE_BY_SIDE = 60  # characters; a longer change is a diff
_SHORTEST_REPEAT = 200  # characters; a shorter text is simply shown again
_NO_SHAPE = Shape.of({})


@dataclass(frozen=True)
class Described:
    """What an action's declaration adds to its card."""

    description: str = ""
    args: Shape = _NO_SHAPE
    facts: Shape = _NO_SHAPE
    languages: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Changed:
    """A change, as a diff if it has a `text`. A side is None if the field isn't there."""

    label: str
    before: Row | None
    after: Row | None
    text: Text | None


@dataclass(frozen=True)
class AnswerButton:
    name: str  # `option-` and a position, text, or a built-in move
    label: str
    consequence: str = ""  # said before it is confirmed


@dataclass(frozen=True)
class EvidenceItem:
    rows: list[Row]
    observed_at: datetime | None


@dataclass(frozen=True)
class CardLayout:
    proposal: Proposal
    money_by_action: Mapping[str, Money]
    predecessor: Proposal | None = None
    described_by_action: Mapping[str, Described] = field(default_factory=dict)

    @property
    def described(self) -> Described:
        return self.described_by_action.get(self.proposal.action) or Described()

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

    @cached_property
    def steps(self) -> "list[CardLayout]":
        found = self.inspection.get("records") or [None] * len(self.proposal.steps)
        return [
            self.of_call(dict(step), seen) for step, seen in zip(self.proposal.steps, found, strict=False)
        ]

    def of_call(self, call: JsonObject, inspection: JsonObject | None = None) -> "CardLayout":
        """Lay out a plan's step or a question's option as if it were a proposal."""
        own = {"kind": "action", "action": call["action"], "args": call["args"], "inspection": inspection}
        return replace(self, proposal=self.proposal.model_copy(update={**own, "steps": []}), predecessor=None)

    @property
    def comments(self) -> list[Comment]:
        """With those on the proposal that it replaces, since a revision may answer one."""
        earlier = self.predecessor.comments if self.predecessor and not self.proposal.erased_at else []
        return [*earlier, *self.proposal.comments]

    @property
    def is_about_a_step(self) -> bool:
        return self.proposal.kind == "question" and self.proposal.parent is not None

    @property
    def other_answers(self) -> list[AnswerButton]:
        """Besides the options. On an action, each of these is a rejection."""
        proposal, who = self.proposal, self.proposal.requester
        if self.is_about_a_step:
            return [
                AnswerButton("retry", "Retry the step", "The step is tried once more."),
                AnswerButton("skip", "Skip the step", "The plan goes on without this step."),
                AnswerButton("cancel", "Cancel the rest", "The plan ends, and no further step runs."),
            ]
        moves = [move for move in MOVES if all(move != each["id"] for each in proposal.choices or ())]
        verb, ends = "Answer with", "This is your final answer"
        if proposal.kind == "action":
            verb, ends = "Reject with", "This rejects the proposal for good"
        return [
            AnswerButton("text", f"{verb} my words", f"{ends}, and {who} gets your words."),
            *(
                AnswerButton(move, f'{verb} "{move}"', f"{ends}, and {who} is told to {move}.")
                for move in moves
            ),
        ]

    def rejects(self, option: JsonObject) -> bool:
        return self.proposal.kind == "action" and option["id"] != PROCEED and "action" not in option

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

    def rows(self, value: Json, shape: Shape = _NO_SHAPE, *, pairs: bool = False) -> list[Row]:
        leaves = Leaves(self.described.languages, pairs).of(value, Place(shape))
        return [
            Row(at.path, at.name, leaf, self.money(at.name, leaf, at.within), (), at.at, at.labels, text)
            for at, leaf, text in leaves
        ]

    @cached_property
    def arguments(self) -> list[Row]:
        return self._without_repeats(self.rows(self.proposal.args, self.described.args, pairs=True))

    @property
    def facts(self) -> list[Row]:
        found = self.inspection.get("facts")
        return self._without_repeats(self.rows(found, self.described.facts)) if found else []

    def _without_repeats(self, rows: list[Row]) -> list[Row]:
        """A text that one of the changes shows is not shown again."""
        shown: dict[tuple[str | None, str], str] = {}
        for change in self.changes:
            if change.text and change.text.before is not None:
                before, after = change.text.before, change.text.value
                shown[None, before] = f"the old text of {change.label}"
                shown[None, after] = f"the new text of {change.label}"
                shown[before, after] = f"the change of {change.label}"
        return [
            replace(row, text=None, same_as=same)
            if row.text
            and len(row.text.value) >= _SHORTEST_REPEAT
            and (same := shown.get((row.text.before, row.text.value)))
            else row
            for row in rows
        ]

    @cached_property
    def changes(self) -> list[Changed]:
        """Those that `inspect` found."""

        def changed(name: str, before: Json, after: Json) -> Changed:
            place = Place(self.described.args).field(name, self.proposal.args)
            old, new = (Row(name, name, side, self.money(name, side)) for side in (before, after))
            return Changed(name, old, new, self._diff(before, after, place, name if "." in name else None))

        return [changed(it["field"], it["before"], it["after"]) for it in self.inspection.get("diff") or ()]

    @cached_property
    def revised(self) -> list[Changed]:
        """How its arguments differ from those of the proposal that it replaces."""
        if self.predecessor is None or self.predecessor.erased_at or self.proposal.erased_at:
            return []
        earlier = replace(self, proposal=self.predecessor, predecessor=None)
        old, new = earlier._by_path(), self._by_path()
        found = []
        for path in {**new, **old}:
            before, after = old.get(path), new.get(path)
            if (
                before
                and after
                and (canonical(before.value), before.money) == (canonical(after.value), after.money)
            ):
                continue
            text = self._diff(before and before.value, after and after.value, Place(_NO_SHAPE))
            if text and (shown := (after and after.text) or (before and before.text)):
                text = replace(text, language=shown.language, file_name=shown.file_name)
            found.append(Changed(path, before, after, text))
        return found

    def _by_path(self) -> dict[str, Row]:
        if not self.steps:
            return {row.path: row for row in self.rows(self.proposal.args, self.described.args)}
        return {
            f"Step {number} ({step.what}): {path}": row
            for number, step in enumerate(self.steps, 1)
            for path, row in step._by_path().items()
        }

    def _diff(self, before: Json, after: Json, place: Place, file_name: str | None = None) -> Text | None:
        """None if the two are short enough to stand side by side."""
        sides = [side for side in (before, after) if side is not None]
        are_text = all(isinstance(side, str) for side in sides)
        if all(len(literal(side)) <= _LONGEST_SIDE_BY_SIDE and "\n" not in str(side) for side in sides):
            return None
        if are_text:
            return Leaves(self.described.languages).text(after or "", place, before or "", file_name)
        old, new = (json.dumps(side, ensure_ascii=False, indent=2) + "\n" for side in (before, after))
        return Text(new, old, "json")

    @property
    def records(self) -> list[list[Row]]:
        found = self.inspection.get("records")
        if found is None:
            return []
        listed = found if isinstance(found, list) else [found]
        return [self._without_repeats(self.rows(record)) for record in listed]

    @cached_property
    def evidence(self) -> list[EvidenceItem]:
        """Evidence conflicts if Signoff fetched fields of the same name and none has the same value."""
        fetched: dict[str, dict[bytes, str]] = {}
        for part in (self.steps or [self]) if self.proposal.evidence else ():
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
    def needs_room(self) -> bool:
        """Whether it has lines of text, or a tree."""
        parts = self.steps or [self]
        changes = (change for part in parts for change in (*part.changes, *self.revised))
        rows = (row for part in parts for row in part.arguments)
        return any(change.text for change in changes) or any(row.text or len(row.at) > 2 for row in rows)

    @property
    def has_masked_facts(self) -> bool:
        return BLANK in json.dumps(self.inspection)


def _observed(item: Json) -> datetime | None:
    try:
        moment = datetime.fromisoformat(item["observed_at"])
    except (TypeError, LookupError, ValueError):
        return None
    return moment if moment.tzinfo else None
