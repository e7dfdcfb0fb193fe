"""Programs that run another command, which stands among their arguments."""

import re
from itertools import takewhile

SHELLS = ("sh", "bash", "dash", "zsh", "ksh")

# For each: the options that take a value, those that take none, and how many words come before the command.
_WRAPPERS = {
    "builtin": ("", "", 0),
    "command": ("", "-p", 0),
    "doas": ("-u", "-n", 0),
    "env": ("-u", "-i", 0),
    "exec": ("", "", 0),
    "nice": ("-n", "", 0),
    "nohup": ("", "", 0),
    "setsid": ("", "-f -w", 0),
    "stdbuf": ("-i -o -e", "-oL -eL -o0", 0),
    "sudo": ("-u -g", "-n -E -H", 0),
    "time": ("", "-p", 0),
    "timeout": ("-s -k", "--foreground --preserve-status", 1),
    "xargs": ("-n -I -P -L -d", "-0 -r -t -I{}", 0),
}
# What these run depends on files, on their input or on the shell's state.
_OPAQUE = (
    "eval",
    "source",
    ".",
    "xargs",
    "alias",
    "trap",
    "watch",
    "parallel",
    "su",
    "hash",
    "enable",
    "let",
)
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


def wrapped(words: list[str]) -> tuple[list[list[str]], str | None]:
    """The commands that it runs, and why more may run than those."""
    program, args = words[0].rpartition("/")[2], words[1:]
    why = f"what {program} runs can't be known without running it"
    if program == "find":
        starts = [at + 1 for at, word in enumerate(args) if word in _FIND_ACTIONS]
        found = [list(takewhile(lambda word: word not in (";", "+"), args[at:])) for at in starts[:10]]
        return found, why if found else None
    is_opaque = program in _OPAQUE
    if program not in _WRAPPERS or (program == "command" and args[:1] == ["-v"]):
        return [], why if is_opaque else None
    with_value, without, before = _WRAPPERS[program]
    while args and args[0].startswith("-") and args[0] != "--":
        is_opaque |= args[0] not in f"{with_value} {without}".split()
        args = args[2 if args[0] in with_value.split() else 1 :]
    args = args[args[:1] == ["--"] :][before:]
    while args and re.match(r"\w+=", args[0]):  # a variable can change what any program does
        args, is_opaque = args[1:], True
    return [args] if args else [], why if is_opaque else None


def script_of(words: list[str]) -> str | None:
    """The text of `bash -c TEXT` or `eval TEXT`."""
    program = words[0].rpartition("/")[2]
    if (
        program in SHELLS
        and len(words) > 2
        and re.fullmatch("-[elux]*c", words[1])
        and not words[2].startswith(("-", "+"))
    ):
        return words[2]
    return " ".join(words[1:]) if program == "eval" else None
