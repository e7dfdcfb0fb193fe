"""What one run of the hook leaves for a later one: a waiting call's key, or a running call's permit."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_KEPT_SECONDS = 8 * 86400


class Notes:
    """Small files that only their user can read. Those of one gate and token are apart from all others."""

    def __init__(self, *owner: str) -> None:
        home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        self._folder, self._owner = Path(home, "signoff", "hooks"), owner
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def add(self, about: Any, note: Any) -> None:
        name = f"{self._name(about)}-{time.time_ns()}"
        (draft := self._folder / f"draft-{name}").write_text(json.dumps(note))
        draft.rename(self._folder / name)

    def latest(self, about: Any) -> Any:
        return next((note for _, note in self._newest_first(about)), None)

    def take(self, about: Any, only: Any = None) -> Any:
        """Remove the latest, or the one that says `only`. Two runs never take the same."""
        for path, note in self._newest_first(about):
            with suppress(FileNotFoundError):
                if only in (None, note):
                    path.unlink()
                    return note
        return None

    def _newest_first(self, about: Any) -> Iterator[tuple[Path, Any]]:
        for path in sorted(self._folder.glob(f"{self._name(about)}-*"), reverse=True):
            with suppress(FileNotFoundError):  # another run has taken it
                yield path, json.loads(path.read_bytes())

    def forget_old_ones(self) -> None:
        for path in self._folder.glob("*-*"):
            if int(path.name.rpartition("-")[2]) / 1e9 < time.time() - _KEPT_SECONDS:
                path.unlink(missing_ok=True)

    def _name(self, about: Any) -> str:
        return hashlib.sha256(json.dumps([self._owner, about], sort_keys=True).encode()).hexdigest()[:32]
