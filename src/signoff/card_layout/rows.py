"""The leaves of a value as rows, and those rows as a tree."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

from signoff.card_layout.texts import Text
from signoff.model.values import Json, JsonObject, Location
from signoff.policy.shapes import Shape

_FILE_FIELD = re.compile(r"(?i)(.*[_-])?(file|path|file_?name|file_?path)")
_CODE_FIELDS = {"sql": "sql", "command": "bash", "script": "text", "code": "text", "patch": "diff"}
_OLD_AND_NEW = (("old", "new"), ("Old", "New"), ("before", "after"), ("Before", "After"))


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
    at: Location = ()
    labels: tuple[str, ...] = ()  # one for each part of `at`
    text: Text | None = None  # if it is shown as lines
    same_as: str | None = None  # which text that the card shows elsewhere it repeats


@dataclass(frozen=True)
class Branch:
    label: str
    children: "list[Branch]"
    row: Row | None = None  # of a leaf

    @property
    def is_a_plain_list(self) -> bool:
        """Whether its children are short values, which need no labels."""
        rows = [child.row for child in self.children]
        return bool(rows) and all(row and isinstance(row.at[-1], int) and not row.text for row in rows)


def tree(rows: Iterable[Row], depth: int = 0) -> list[Branch]:
    found = []
    for _, run in groupby(rows, lambda row: row.at[depth : depth + 1] or row.path):
        first = (own := list(run))[0]
        label, is_leaf = first.labels[depth] if first.at else first.path, len(first.at) <= depth + 1
        found.append(Branch(label, [], first) if is_leaf else Branch(label, tree(own, depth + 1)))
    return found


@dataclass(frozen=True)
class Place:
    """Where a value stands in what is laid out."""

    shape: Shape
    path: str = ""
    name: str = ""
    at: Location = ()
    labels: tuple[str, ...] = ()
    within: tuple[JsonObject, ...] = ()  # the objects around it, nearest first

    def field(self, name: str, holder: JsonObject) -> "Place":
        spelt = name if name.isidentifier() else json.dumps(name, ensure_ascii=False)
        own = self.shape.properties.get(name)
        title = own.get("title") if isinstance(own, dict) else None
        path, labels = f"{self.path}.{spelt}" if self.path else spelt, (*self.labels, title or _bare(name))
        return Place(self.shape.field(name), path, name, (*self.at, name), labels, (holder, *self.within))

    def item(self, index: int) -> "Place":
        labels = (*self.labels, f"#{index + 1}")
        return Place(
            self.shape.item, f"{self.path}[{index}]", self.name, (*self.at, index), labels, self.within
        )


def _bare(name: str) -> str:
    return name if re.fullmatch(r"[\w./:-]+", name) else json.dumps(name, ensure_ascii=False)


@dataclass(frozen=True)
class Leaves:
    languages: Mapping[str, str] = field(default_factory=dict)
    pairs: bool = False  # whether `old_text` and `new_text` make one row

    def of(self, value: Json, place: Place) -> Iterator[tuple[Place, Json, Text | None]]:
        if isinstance(value, dict) and value:
            olds = _pairs_in(value) if self.pairs else {}
            for name, item in value.items():
                own = place.field(name, value)
                if name in olds:
                    old = place.field(olds[name], value)
                    labels = (*place.labels, f"{old.labels[-1]} → {own.labels[-1]}")
                    both = Place(own.shape, f"{old.path} → {own.path}", name, own.at, labels, own.within)
                    yield both, item, replace(self.text(item, own, value[olds[name]]), is_claimed=True)
                elif name not in olds.values():
                    yield from self.of(item, own)
        elif isinstance(value, list) and value:
            for index, item in enumerate(value):
                yield from self.of(item, place.item(index))
        elif isinstance(value, str) and (
            "\n" in value or (value and value == value.strip() and self._is_code(place))
        ):
            yield place, value, self.text(value, place)
        else:
            yield place, value, None

    def _is_code(self, place: Place) -> bool:
        """Its field's name doesn't make a list's item code: that may be one word of a command."""
        is_item = bool(place.at) and isinstance(place.at[-1], int)
        return bool(self._language(place) or (place.name in _CODE_FIELDS and not is_item))

    def _language(self, place: Place) -> str | None:
        return self.languages.get(place.name) or place.shape.schema.get("contentMediaType")

    def text(self, value: str, place: Place, before: str | None = None, file_name: str | None = None) -> Text:
        named = (
            item
            for holder in place.within
            for name, item in holder.items()
            if isinstance(item, str) and "\n" not in item and _FILE_FIELD.fullmatch(name)
        )
        file_name = file_name or next(named, None)
        language = self._language(place) or (None if file_name else _CODE_FIELDS.get(place.name))
        return Text(value, before, language, file_name)


def _pairs_in(holder: JsonObject) -> dict[str, str]:
    """The name of each old text, by that of its new one."""
    found: dict[str, str] = {}
    for name, value in holder.items():
        for old, new in _OLD_AND_NEW if isinstance(value, str) else ():
            for other in (re.sub(f"^{old}", new, name), re.sub(f"{old}$", new, name)):
                is_free = not {name, other} & {*found, *found.values()}
                is_pair = other != name and isinstance(holder.get(other), str) and is_free
                # Short values of `created_before` and `created_after` are the ends of a range.
                if is_pair and (old.lower() == "old" or "\n" in value + holder[other]):
                    found[other] = name
    return found
