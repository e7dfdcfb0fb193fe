"""Turn the paths that a call names into those that it would really reach."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from signoff.shell.parsing import parse_line
from signoff.shell.programs import Search, files_used

# The policy decides what is secret. This only picks the files to tell it of, and those never to send.
_LOOKS_SECRET = re.compile(
    r"(?i)\.env.*|.*\.env|.*(secret|credential).*|id_(rsa|dsa|ecdsa|ed25519).*|.*\.tf(state|vars).*"
    r"|.*\.(pem|key|p12|pfx|jks|keystore)|(service.account|token).*\.json|.*kubeconfig.*"
    r"|\.(netrc|npmrc|pypirc|pgpass|htpasswd|dev\.vars|ssh|aws|gnupg|kube|docker|signoff)"
)
_NOT_SEARCHED = (".git", "node_modules", ".venv", "venv", "__pycache__")
_MOST_SEARCHED_FILES = 50_000
_MOST_READ_BYTES = 1_000_000
# What Python and every grep read alike: no class or escape in brackets, and no quantifier on a quantifier.
_PORTABLE_PATTERN = re.compile(
    r"(?:[^\\\[{(*+?]|([*+?]|\{\d+,?\d*\})(?![*+?{])|\\[^A-Za-z0-9<>`']|\\[bswWS]|\[[^\\\[\]&~]+\]|\((?!\?))*"
)


@dataclass(frozen=True)
class Project:
    root: str
    is_here: bool = True  # false for a log, whose files are on another machine

    def names(self, paths: Iterable[str], folders: Iterable[str]) -> list[str]:
        """Where each path leads, links followed. A link inside the project counts under its own name too.

        A name is relative to the root if it is inside the project, and absolute if not.
        """
        found = []
        for path in (os.path.join(folder, path) for folder in folders for path in paths):
            found.append(self._short(self._real(path)))
            if not os.path.isabs(written := self._short(os.path.normpath(path))):
                found.append(written)
        return list(dict.fromkeys(found))

    def shell_args(self, command: str, cwd: str) -> dict[str, Any]:
        """There are no `reads` and `writes` if the line may do more than use the files that it names."""
        args: dict[str, Any] = {"command": command, "cwd": self._real(cwd), "root": self.real_root}
        if (use := files_used(parse_line(command))) is None:
            return args
        folders = [cwd]
        for entered in use.entered:  # a `cd` may fail, or stand in a subshell
            joined = [os.path.join(folder, entered) for folder in folders]
            folders = list(dict.fromkeys([*folders, *joined, *map(os.path.normpath, joined)]))
        searched = [path for each in use.searched for path in self.secrets_in(each, folders)]
        reads = self.names([".", *(each for each in use.reads if each != "/dev/null"), *searched], folders)
        return args | {"reads": reads, "writes": self.names(use.writes, folders)}

    def secrets_in(self, search: Search, folders: Iterable[str]) -> Iterator[str]:
        """The files that look secret, or are links, and from which the search might print."""
        tops = {self._real(os.path.join(folder, search.folder)) for folder in folders} if self.is_here else ()
        seen = 0
        for top in [each for each in tops if not os.path.isabs(self._short(each))]:
            for folder, below, files in os.walk(top):
                below[:] = [name for name in below if name not in _NOT_SEARCHED]
                if (seen := seen + len(files)) > _MOST_SEARCHED_FILES:
                    yield "/"  # it could be anything
                    return
                is_secret = self._looks_secret(folder)
                for name in files:
                    is_named = not search.names or any(fnmatchcase(name, each) for each in search.names)
                    path = os.path.join(folder, name)
                    is_notable = (
                        is_secret
                        or _LOOKS_SECRET.fullmatch(name)
                        or (not search.patterns and os.path.islink(path))
                    )
                    if is_named and is_notable and _may_match(search.patterns, Path(path)):
                        yield path

    def text_to_show(self, path: str) -> str | None:
        """What a file holds now. Nothing that looks secret is sent to the gate."""
        file = Path(self._real(path))
        if not (self.is_here and file.is_file()) or self._looks_secret(path) or self._looks_secret(str(file)):
            return None
        status = file.stat()
        if not status.st_mode & 0o004 or status.st_size > _MOST_READ_BYTES:
            return None
        return file.read_bytes().decode(errors="replace").replace("\x00", "\ufffd")

    @property
    def real_root(self) -> str:
        return self._real(self.root)

    def _real(self, path: str) -> str:
        return os.path.realpath(path) if self.is_here else os.path.normpath(path)

    def _short(self, path: str) -> str:
        roots = [root for root in (self.real_root, self.root) if Path(path).is_relative_to(root)]
        if not roots:
            return path
        return ("./" if (short := os.path.relpath(path, roots[0])).startswith("~") else "") + short

    def _looks_secret(self, path: str) -> bool:
        return any(map(_LOOKS_SECRET.fullmatch, self._short(path).split("/")))


def _may_match(patterns: tuple[str, ...], file: Path) -> bool:
    """False only if the patterns mean the same to Python as to grep, and the file has no match."""
    lines = [line for pattern in patterns for line in pattern.split("\n")]
    if not (lines and all(map(_PORTABLE_PATTERN.fullmatch, lines))):
        return True
    try:
        if not file.is_file() or file.stat().st_size > _MOST_READ_BYTES:
            return True
        text = file.read_text("utf-8")
        return any(re.search(line, text, re.IGNORECASE | re.MULTILINE) for line in lines)
    except (OSError, ValueError, re.error):
        return True
