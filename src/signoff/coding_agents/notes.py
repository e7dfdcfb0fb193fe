"""What one run of the hook leaves for a later one: a waiting call's key, or a running call's permit."""

import hashlib
import json
import os
import time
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

    def latest(self, about: Any, *, remove: bool = False) -> Any:
        """Of two runs that remove at once, each gets another note."""
        for path in sorted(self._folder.glob(f"{self._name(about)}-*"), reverse=True):
            try:
                note = json.loads(path.read_bytes())
                if remove:
                    path.unlink()
            except FileNotFoundError:
                continue
            return note
        return None

    def forget_old_ones(self) -> None:
        for path in self._folder.glob("*-*"):
            if int(path.name.rpartition("-")[2]) / 1e9 < time.time() - _KEPT_SECONDS:
                path.unlink(missing_ok=True)

    def _name(self, about: Any) -> str:
        return hashlib.sha256(json.dumps([self._owner, about], sort_keys=True).encode()).hexdigest()[:32]
