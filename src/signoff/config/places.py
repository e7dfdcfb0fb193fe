"""Find the config, the state folder and the running `signoff dev`."""

import fcntl
import hmac
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, Self

from signoff.model.errors import SetupError

SHOP_CONFIG = Path(__file__).parent.parent / "shop" / "signoff.yaml"


def config_here(given: Path | None) -> Path:
    names = [Path("signoff.yaml"), Path("signoff.yml")]
    return given or next((name for name in names if name.exists()), names[0])


def config_or_shop(given: Path | None) -> Path:
    return config_here(given) if given or config_here(None).exists() else SHOP_CONFIG


def _is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def make_state(state: Path) -> Path:
    if not state.is_dir():
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state / ".gitignore").write_text("*\n")  # The folder will hold a private key.
    return state


@dataclass(frozen=True)
class DevAccess:
    """Lets whoever can read the state folder act as anyone, for as long as this one `signoff dev` runs."""

    FILE: ClassVar[str] = "dev.json"
    LOCK: ClassVar[str] = "dev.lock"

    url: str
    temporal: str
    shop: str | None
    secret: str

    @classmethod
    def load(cls, state: Path) -> Self:
        with suppress(OSError, ValueError, TypeError):
            if _is_locked(state / cls.LOCK):
                # A killed `signoff dev` leaves its file behind, and another program may have its port.
                return cls(**json.loads((state / cls.FILE).read_bytes()))
        raise SetupError(
            f"--as needs a running `signoff dev`, and none uses {state}. "
            "Start it here, go to its folder, or pass --state FOLDER/.signoff."
        )

    def dump(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def token(self, name: str) -> str:
        spelt = name.encode(errors="replace")
        return f"dev.{spelt.hex()}.{hmac.digest(self.secret.encode(), spelt, 'sha256').hex()[:24]}"

    def owner(self, token: str) -> str | None:
        try:
            name = bytes.fromhex(token.split(".")[1]).decode()
        except (IndexError, ValueError):
            return None
        return name if hmac.compare_digest(token.encode(), self.token(name).encode()) else None
