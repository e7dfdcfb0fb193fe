"""Load the config file and the policy file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from signoff.config.document import Document, read_file
from signoff.config.settings import Settings
from signoff.model.errors import SetupError
from signoff.model.values import Json, Location

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_CONNECTION_KEYS = ("base_url", "auth", "tls", "headers", "params")
INBOX = " "  # the key in `Config.unset` for variables that only the API needs
CHANNELS = ""  # the key in `Config.unset` for channels, which run on the main task queue


@dataclass(frozen=True)
class Config:
    document: Document
    settings: Settings
    unset: dict[str, SetupError]  # missing environment variables, by the action whose workers need them
    unset_apis: Mapping[str, SetupError]
    from_environment: frozenset[str] = field(repr=False)

    def path_of(self, relative: str) -> Path:
        return self.document.path.parent / Path(relative).expanduser()

    @property
    def policy_path(self) -> Path:
        return self.path_of(self.settings.policy)

    @property
    def temporal_binary(self) -> str | None:
        name = self.settings.temporal.binary
        return str(self.path_of(name).absolute()) if name and os.sep in name else name

    def ledger_url(self, state: Path) -> str:
        url = self.settings.ledger
        if url is None:
            return f"sqlite:///{state.resolve() / 'ledger.db'}"
        return f"sqlite:///{self.path_of(url[10:]).resolve()}" if url.startswith("sqlite:///") else url

    def existing_ledger_url(self, state: Path) -> str:
        """For commands that only read, and must not make an empty SQLite file."""
        url = self.ledger_url(state)
        if (file := url.removeprefix("sqlite:///")) != url and not Path(file).exists():
            raise SetupError(f"There is no ledger at {file}; see --state and --config.")
        return url


def load_config(path: Path, data: bytes | None = None) -> Config:
    document = Document(path, read_file(path) if data is None else data)
    if not isinstance(document.value, dict):
        raise document.error((), "must be a mapping, with at least `policy:`")
    unset: dict[str, SetupError] = {}
    unset_apis: dict[str, SetupError] = {}
    taken: set[str] = set()

    def fill(value: Json, at: Location) -> Json:
        if isinstance(value, dict):
            return {key: fill(item, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [fill(item, (*at, index)) for index, item in enumerate(value)]
        return _VARIABLE.sub(lambda match: variable(match, at), value) if isinstance(value, str) else value

    def variable(match: re.Match[str], at: Location) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] in os.environ:
            taken.add(os.environ[match[2]].strip())
            return os.environ[match[2]]
        error = document.error(at, f"the environment variable {match[2]} is not set")
        match at:
            case ("actions", str(action), "http", "inspect" | "execute" | "lookup" | "secret"):
                unset.setdefault(action, error)
            case ("actions", str(action), "rest", str(key), *_) if key in _CONNECTION_KEYS:
                unset.setdefault(action, error)
            case ("apis", str(api), str(key), *_) if key in _CONNECTION_KEYS:
                unset_apis.setdefault(api, error)
            case (
                ("webhooks", _, "url" | "secret")
                | ("mail", "username" | "password")
                | ("mail", "oauth", "client_id" | "client_secret" | "refresh_token")
                | ("feishu", "app_secret")
            ):
                unset.setdefault(CHANNELS, error)
            case ("slack", "bot_token"):
                unset.setdefault(CHANNELS, error)
                unset.setdefault(INBOX, error)
            case ("slack", "app_token" | "signing_secret") | ("feishu", "encrypt_key" | "verification_token"):
                unset.setdefault(INBOX, error)
            case ("oidc", "client_secret") | ("brokers", _, "url" | "options", *_):
                unset.setdefault(INBOX, error)
            case _:
                raise error
        return match[0]

    with document.locating(Settings):
        settings = Settings.model_validate(fill(document.value, ()))
    return Config(document, settings, unset, unset_apis, frozenset(taken))
