"""The functions that Signoff adds to expressions."""

import posixpath
import re
import shlex
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from cel_expr_python import cel

from signoff.model.values import JsonObject
from signoff.shell.parsing import parse_line
from signoff.shell.programs import files_used

# Set while an expression is evaluated, if it has looked at a line that can't be known.
SAW_THE_UNKNOWN: ContextVar[bool] = ContextVar("saw_the_unknown", default=False)
SHELL_FIELDS = ("commands", "reads", "writes", "known", "unknown", "only_uses_files")


def _sum(numbers: list[Any]) -> float:
    if not all(type(number) in (int, float) for number in numbers):
        raise TypeError("sum() takes a list of numbers")
    total: float = sum(numbers)
    return total


def _shell(text: str) -> JsonObject:
    if not (view := _view_of(text))["known"]:
        SAW_THE_UNKNOWN.set(True)
    return view


@lru_cache(32)
def _view_of(text: str) -> JsonObject:
    line = parse_line(text)
    commands = [
        {"program": each.program, "args": list(each.args), "line": shlex.join([each.program, *each.args])}
        for each in line.commands
    ]
    found = (commands, line.reads, line.writes, not line.unknown, line.unknown, files_used(line) is not None)
    return dict(zip(SHELL_FIELDS, found, strict=True))


def inside(path: str, folder: str) -> bool:
    """It goes by the text alone, so links must have been resolved. A relative path starts at the folder."""
    if not (path and folder) or re.search(r"^~|^[A-Za-z]:|[\\\x00]", path):
        return False
    base = posixpath.normpath(folder)
    whole = posixpath.normpath(posixpath.join(base, path))
    is_below = (
        whole.split("/")[0] not in ("", "..")
        if base == "."
        else f"{whole}/".startswith(f"{base.rstrip('/')}/")
    )
    return is_below and ".." not in whole.removeprefix(base).split("/")


def has_name(path: str, patterns: list[str]) -> bool:
    """Whether the file, or a folder on the way to it, has such a name. Some file systems ignore case."""
    names = path.casefold().split("/")
    return any(fnmatchcase(name, pattern.casefold()) for pattern in patterns for name in names)


def host(url: str) -> str:
    """It is empty if programs could disagree about it, as they do over a backslash or a user's name."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    is_plain = re.fullmatch(r"([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?", parts.netloc)
    return (
        (parts.hostname or "").removesuffix(".")
        if is_plain and parts.scheme and not re.search(r"\s", url)
        else ""
    )


def declarations() -> list[cel.FunctionDecl]:
    text, truth, anything = cel.Type.STRING, cel.Type.BOOL, cel.Type.DYN
    functions: dict[str, tuple[Any, cel.Type, list[cel.Type]]] = {
        "sum": (_sum, anything, [cel.Type.List(anything)]),
        "shell": (_shell, anything, [text]),
        "inside": (inside, truth, [text, text]),
        "has_name": (has_name, truth, [text, cel.Type.List(anything)]),
        "host": (host, text, [text]),
    }
    return [
        cel.FunctionDecl(name, [cel.Overload(f"signoff_{name}", gives, takes, impl=function)])
        for name, (function, gives, takes) in functions.items()
    ]
