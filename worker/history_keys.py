"""Keep the encryption keys' fingerprints in the ledger, so that a wrong key is refused at start."""

import hashlib

from signoff.config.settings import EncryptionSettings
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.errors import SetupError

_IN_USE = "encryption"


def _fingerprints(settings: EncryptionSettings) -> dict[str, str]:
    return {name: hashlib.sha256(key.strip().encode()).hexdigest() for name, key in settings.keys.items()}


def check(reader: Reader, settings: EncryptionSettings | None) -> None:
    if settings is None:
        if reader.setting(_IN_USE):
            raise SetupError("This deployment encrypts histories, but `temporal.encryption` is not set.")
        return
    for name, fingerprint in _fingerprints(settings).items():
        if reader.setting(f"{_IN_USE} {name}") not in (None, fingerprint):
            raise SetupError(f"The encryption key {name!r} has changed. Give a new key a new id.")


def remember(writer: Writer, settings: EncryptionSettings | None) -> None:
    check(writer, settings)
    if settings:
        for name, fingerprint in _fingerprints(settings).items():
            writer.set_once(f"{_IN_USE} {name}", fingerprint)
        if settings.use:
            writer.set_once(_IN_USE, "yes")
