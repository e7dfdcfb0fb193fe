"""Write and read signed JSON files. A file names its key, and the reader says which keys it trusts."""

import json
from collections.abc import Collection

from signoff.ledger.chain import is_sealed, seal
from signoff.model.envelope import SigningKey
from signoff.model.errors import SignoffError
from signoff.model.values import JsonObject, parse


class Unproven(Exception):
    """A checkpoint or a receipt is not valid. Its text is a clause that says why."""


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
    signature = document.pop("seal", None)
    if not (isinstance(signature, dict) and len(signature) == 2 and _is_signed(document, signature)):
        raise Unproven("it was changed after it was signed")
    if signature["public_key"] not in trusted:
        raise Unproven(f"it was signed by {signature['public_key']}, which is not trusted")
    return document


def _is_signed(document: JsonObject, signature: JsonObject) -> bool:
    try:
        return is_sealed(document, signature)
    except RecursionError:
        return False
