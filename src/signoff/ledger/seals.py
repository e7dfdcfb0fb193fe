"""The API's signature on a row that confers authority. Every worker can write rows, but none can sign one."""

import json
from collections.abc import Iterable

from signoff.model.directory import Key
from signoff.model.envelope import SigningKey, is_sealed
from signoff.model.values import JsonObject


def make(key: SigningKey, statement: JsonObject) -> str:
    return json.dumps(key.sign(statement))


def holds(seal: str | None, statement: JsonObject, api_keys: Iterable[Key]) -> bool:
    """A retired key still vouches for what it has signed."""
    try:
        by = json.loads(seal or "")
        is_trusted = any(key.public_key == by["public_key"] and key.status != "revoked" for key in api_keys)
    except (ValueError, TypeError, KeyError):
        return False
    return is_trusted and is_sealed(statement, by)
