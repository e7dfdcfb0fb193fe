"""Events as links of a hash chain.

What people and providers said enters a link only as salted hashes, one for each value and for each argument.
Any of them can then be left out of a copy, and the chain still verifies.
"""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from signoff.model.envelope import Envelope, is_sealed
from signoff.model.state import AuditEvent
from signoff.model.values import Json, JsonObject, fingerprint

GATE = "gate"  # the chain of events about the gate itself, such as pauses
ERASED = "erased"  # the event that accounts for details that are missing before it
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
    id: str = ""  # once it has been stored

    @classmethod
    def of(cls, event: AuditEvent, chain: str, seq: int, at: datetime) -> Self:
        salted = {name: [secrets.token_hex(16), value] for name, value in flattened(event.details).items()}
        by = event.sender
        when = at.isoformat(timespec="microseconds")
        return cls(
            seq, chain, event.type, when, by.actor, by.door, by.message_id, event.data, commit(salted), salted
        )

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        plain = {name: row[name] for name in ("seq", "chain", "type", "at", "actor", "door", "message_id")}
        coded = {name: json.loads(row[name]) for name in ("data", "commitments")}
        return cls(**plain, **coded, salted=json.loads(row["details"] or "{}"), id=row["id"])

    def hashed(self) -> JsonObject:
        return {name: value for name, value in vars(self).items() if name not in ("salted", "id")}

    def hash(self, previous: str | None) -> str:
        return fingerprint({**self.hashed(), "previous": previous})

    def row(self, previous: str | None) -> JsonObject:
        coded = {"data": dumps(self.data), "commitments": dumps(self.commitments)}
        own = self.hash(previous)
        return {**self.hashed(), **coded, "hash": own, "id": event_id(self.seq, own)}

    @property
    def details(self) -> JsonObject:
        found: JsonObject = {}
        for name, (_, value) in self.salted.items():
            if name.startswith(_ARGUMENT):
                found.setdefault("args", {})[name.removeprefix(_ARGUMENT)] = value
            else:
                found[name] = value
        return found


def event_id(seq: int, event_hash: str) -> str:
    """A restored ledger gives out its numbers again, so nine digits of the hash follow. Format 1 has none."""
    return f"e_{seq}{int(event_hash[-12:], 16) % 10**9:09}"


def commit(salted: Mapping[str, list[Json]]) -> dict[str, str]:
    return {name: fingerprint(pair) for name, pair in salted.items()}


def flattened(details: JsonObject) -> JsonObject:
    """The details with each argument as an entry of its own, so that each gets its own salted hash."""
    others = {name: value for name, value in details.items() if name != "args"}
    return others | {_ARGUMENT + name: value for name, value in details.get("args", {}).items()}


def erasure_statement(chain: str, previous: str | None, data: JsonObject, details: JsonObject) -> JsonObject:
    """What the eraser signs. Anyone who can write to the database can add a link, but can't sign this."""
    said = {name: value for name, value in data.items() if name != "seal"}
    return {"format": "signoff.erasure/1", "chain": chain, "previous": previous, "data": said} | {
        "details": flattened(details)
    }


def without_body(envelope: Envelope) -> Envelope:
    """The body's hash stays, since that is what was signed. Readers of a revision expect `args`."""
    if _erased_hash(envelope):
        return envelope
    return envelope.model_copy(update={"body": {ERASED: fingerprint(envelope.body), "args": {}}})


def signed_statement(envelope: Envelope, by: Mapping[str, Json]) -> JsonObject | None:
    """What the envelope's signature is over, whether or not its body has been erased."""
    readings = (envelope.statement(), envelope.statement() | {"body": _erased_hash(envelope)})
    return next((statement for statement in readings if statement["body"] and is_sealed(statement, by)), None)


def _erased_hash(envelope: Envelope) -> str | None:
    found = str(envelope.body.get(ERASED))
    is_bare = envelope.body == {ERASED: found, "args": {}}
    return found if is_bare and re.fullmatch("sha256:[0-9a-f]{64}", found) else None
