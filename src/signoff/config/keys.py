"""Private keys on disk, and the API's own key."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from signoff.config.document import read_file
from signoff.config.files import Config
from signoff.config.settings import Settings
from signoff.model.directory import Key
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError

_HAS_SIGNED = "tokens.signed"


def write_private(path: Path, data: bytes, *, replace: bool) -> None:
    """Write atomically, readable only by the owner. Without `replace`, it may raise `FileExistsError`."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=not replace) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        (os.replace if replace else os.link)(file.name, path)


def read_key(path: Path) -> SigningKey:
    try:
        return SigningKey.from_pem(read_file(path))
    except ValueError as error:
        raise SetupError(f"{path}: {error}") from None


def api_signing_key(config: Config, state: Path) -> SigningKey:
    """Return the configured key, or make one in the state folder, where workers find its public key."""
    settings = config.settings
    if settings.signing_key is None:
        require_the_default_key(config, state)
        with suppress(FileExistsError):
            write_private(state / "api.key", SigningKey().pem(), replace=False)
        key = read_key(state / "api.key")
        write_private(state / "api.pub", key.public.public_key.encode(), replace=True)
    else:
        key = read_key(config.path_of(settings.signing_key))
    listed = [known.status for known in settings.api_keys if known.id == key.public.id]
    if listed != ["active"] and (listed or settings.signing_key):
        problem = f"workers would refuse the API's key; list {key.public.public_key} in `api_keys`, as active"
        raise config.document.error(("signing_key",), problem)
    return key


def require_the_default_key(config: Config, state: Path) -> None:
    """With a new key in its place, all that the lost one has signed would go stale."""
    old = None if config.settings.signing_key else state_public_key(state)
    if old and not (state / "api.key").exists() and all(key.id != old.id for key in config.settings.api_keys):
        raise lost_key(state, old.public_key)


@contextmanager
def signing_old_tokens(settings: Settings, state: Path) -> Iterator[bool]:
    """Yield whether they may be signed. Only the state folder can say, as workers write to the ledger."""
    yield settings.sign_old_tokens and not (state / _HAS_SIGNED).exists()
    with suppress(OSError):  # with a `signing_key`, there may be no state folder
        (state / _HAS_SIGNED).touch()


def lost_key(state: Path, public_key: str) -> SetupError:
    return SetupError(
        f"The API's key, {state / 'api.key'}, has been lost or replaced. Restore it from a backup. Or, to"
        f" go on with a new key and keep what the old one has signed, add this to `api_keys` in the config:"
        f' {{public_key: "{public_key}", status: retired}}'
    )


def state_public_key(state: Path) -> Key | None:
    try:
        return Key(public_key=(state / "api.pub").read_text().strip())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        raise SetupError(
            f"{state / 'api.pub'}: this is not a public key; `signoff api` writes it anew"
        ) from None
