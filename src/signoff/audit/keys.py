"""The keys that audit commands sign with and trust."""

from pathlib import Path

from signoff.config.files import Config
from signoff.config.keys import api_signing_key, read_key, state_public_key
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError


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
