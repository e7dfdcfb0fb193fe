"""Signed JSON files. Each names the key that signed it; only the verifier says which keys count."""

import json
from collections.abc import Collection

from signoff.ledger.chain import is_sealed, seal
from signoff.model.envelope import SigningKey
from signoff.model.errors import SignoffError
from signoff.model.values import JsonObject, parse


class Unproven(Exception):
    """A checkpoint or a receipt doesn't hold. Its text is a clause that says why."""


def write(format: str, content: JsonObject, key: SigningKey) -> str:
    statement = {"format": format, **content}
    return json.dumps(statement | {"seal": seal(statement, key)}, indent=1) + "\n"


def read(format: str, data: bytes, trusted: Collection[str]) -> JsonObject:
    try:
        document = parse(data)
    except SignoffError as error:
        raise Unproven(f"it can't be read ({error.detail.rstrip('.')})") from None
    if not isinstance(document, dict) or document.get("format") != format:
        raise Unproven(f"its format is not {format}")
    by = document.pop("seal", None)
    if not (isinstance(by, dict) and len(by) == 2 and _holds(document, by)):
        raise Unproven("it was changed after it was signed")
    if by["public_key"] not in trusted:
        raise Unproven(f"it was signed by {by['public_key']}, which is not trusted")
    return document


def _holds(document: JsonObject, by: JsonObject) -> bool:
    try:
        return is_sealed(document, by)
    except RecursionError:
        return False
