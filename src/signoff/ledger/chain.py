"""Events as links of a hash chain.

What people and providers said enters a link only as salted hashes, one for each value and for each argument.
Any of them can then be left out of a copy, and the chain still verifies.
"""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from signoff.model.state import Event
from signoff.model.values import Json, JsonObject, fingerprint

GATE = "gate"  # the chain of what concerns no one proposal
_ARGUMENT = "args."


def dumps(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True)
class Link:
    seq: int
    chain: str
    type: str
    at: str
    actor: str
    door: str | None
    message_id: str | None
    data: JsonObject
    commitments: dict[str, str]
    salted: dict[str, list[Json]]  # name: [salt, value]

    @classmethod
    def of(cls, event: Event, chain: str, seq: int, at: datetime) -> Self:
        details = dict(event.details)
        details |= {_ARGUMENT + name: value for name, value in details.pop("args", {}).items()}
        salted = {name: [secrets.token_hex(16), value] for name, value in details.items()}
        by = event.sender
        when = at.isoformat(timespec="microseconds")
        return cls(
            seq, chain, event.type, when, by.actor, by.door, by.message_id, event.data, commit(salted), salted
        )

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        plain = {name: row[name] for name in ("seq", "chain", "type", "at", "actor", "door", "message_id")}
        coded = {name: json.loads(row[name]) for name in ("data", "commitments")}
        return cls(**plain, **coded, salted=json.loads(row["details"] or "{}"))

    def _hashed(self) -> JsonObject:
        return {name: value for name, value in vars(self).items() if name != "salted"}

    def hash(self, previous: str | None) -> str:
        return fingerprint({**self._hashed(), "previous": previous})

    def row(self, previous: str | None) -> JsonObject:
        coded = {"data": dumps(self.data), "commitments": dumps(self.commitments)}
        return {**self._hashed(), **coded, "hash": self.hash(previous)}

    @property
    def details(self) -> JsonObject:
        found: JsonObject = {}
        for name, (_, value) in self.salted.items():
            if name.startswith(_ARGUMENT):
                found.setdefault("args", {})[name.removeprefix(_ARGUMENT)] = value
            else:
                found[name] = value
        return found


def commit(salted: Mapping[str, list[Json]]) -> dict[str, str]:
    return {name: fingerprint(pair) for name, pair in salted.items()}
