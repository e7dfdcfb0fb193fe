"""Write and read signed JSON files, and choose the keys that sign them and that are trusted."""

import json
from collections.abc import Collection
from pathlib import Path

from signoff.config.files import Config
from signoff.config.keys import api_signing_key, read_key, state_public_key
from signoff.model.envelope import SigningKey, is_sealed
from signoff.model.errors import SetupError, SignoffError
from signoff.model.values import JsonObject, parse


class Unproven(Exception):
    """A checkpoint or a receipt is not valid. Its text is a clause that says why."""


def write(format: str, content: JsonObject, key: SigningKey) -> str:
    statement = {"format": format, **content}
    return json.dumps(statement | {"seal": key.sign(statement)}, indent=1) + "\n"


def read(format: str, data: bytes, trusted: Collection[str]) -> JsonObject:
    try:
        document = parse(data)
    except SignoffError as error:
        raise Unproven(f"it can't be read ({error.detail.rstrip('.')})") from None
    if not isinstance(document, dict) or document.get("format") != format:
        raise Unproven(f"its format is not {format}")
    signature = document.pop("seal", None)
    if not (isinstance(signature, dict) and len(signature) == 2 and is_sealed(document, signature)):
        raise Unproven("it was changed after it was signed")
    if signature["public_key"] not in trusted:
        raise Unproven(f"it was signed by {signature['public_key']}, which is not trusted")
    return document


def signing_key(config: Config, state: Path, file: Path | None) -> SigningKey:
    """This never creates a key, because nobody would know to trust a new one."""
    if file:
        return read_key(file)
    if config.settings.signing_key:
        return api_signing_key(config, state)
    if not (state / "api.key").exists():
        raise SetupError(f"There is no key to sign with in {state}; give --key FILE, or the API's --state.")
    return read_key(state / "api.key")


def api_public_keys(config: Config, state: Path) -> set[str]:
    """Retired keys are included, because what they signed stays valid. Revoked keys are not."""
    listed = config.settings.api_keys
    own = None if config.settings.signing_key else state_public_key(state)
    known = {key.public_key for key in (*listed, own) if key}
    return known - {key.public_key for key in listed if key.status == "revoked"}
