"""Programs that only read and write the files that they name, and the options with which that holds.

An option that isn't listed makes a command unknown here, since many run a program or write somewhere else.
"""

import posixpath
import re
from dataclasses import dataclass, field
from itertools import permutations
from typing import Literal

from signoff.shell.parsing import ShellLine, SimpleCommand


@dataclass(frozen=True)
class Search:
    """It prints from the files below a folder."""

    folder: str
    names: tuple[str, ...] = ()  # if any, only files with such a name
    patterns: tuple[str, ...] = ()  # if any, only files that one of these regular expressions matches


@dataclass
class FileUse:
    """Paths as they were written. Each may be relative to the line's folder, or to any that it enters."""

    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    searched: list[Search] = field(default_factory=list)
    entered: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Program:
    operands: Literal["text", "read", "written"]
    letters: str = ""  # its short options without a value
    valued: str = ""  # and with one, which is no file
    long: str = ""  # a name that ends in = has a value


_GREP = _Program(
    "read",
    "EFHIPabchilLnoqrsvwxz",
    "ABCem",
    "color color= include= exclude= exclude-dir= count ignore-case line-number recursive files-with-matches",
)
_PROGRAMS = {
    **dict.fromkeys(("true", "false", "whoami", "sleep", "basename", "dirname", "seq"), _Program("text")),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    "test": _Program("read", "defsx"),
    "pwd": _Program("text", "LP"),
    "uname": _Program("text", "amnrsv"),
    "which": _Program("text", "a"),
    "tr": _Program("text", "cds"),
    "cat": _Program("read", "AEbnstv"),
    "cmp": _Program("read", "ls"),
    "cut": _Program("read", "s", "bcdf"),
    "du": _Program("read", "achkms", "d", "max-depth="),
    "file": _Program("read", "bi"),
    "head": _Program("read", "0123456789qv", "cn"),
    "tail": _Program("read", "0123456789qv", "cn"),
    "ls": _Program("read", "1AFGRSacdhilnprstu", "", "color color= all"),
    "nl": _Program("read", "", "bw"),
    "realpath": _Program("read"),
    "rg": _Program(
        "read",
        "FHINScilnoqsvwx",
        "ABCMTegmt",
        "files hidden glob= count type= no-heading line-number ignore-case color= max-count=",
    ),
    "sort": _Program("read", "Vbfghnrsu", "kt"),
    "stat": _Program("read", "", "c"),
    "tree": _Program("read", "Fadfi", "IL", "dirsfirst gitignore"),
    "wc": _Program("read", "Lclmw"),
    "diff": _Program("read", "Bbquwy", "U"),
    "uniq": _Program("read", "cdiu"),
    "mkdir": _Program("written", "pv"),
    "touch": _Program("written"),
    "tee": _Program("written", "a"),
    "cp": _Program("written", "nv"),
    "mv": _Program("written", "nv"),
}
_GIT_READS = ("status", "log", "diff", "show", "blame", "rev-parse", "ls-files", "shortlog")
_GIT = _Program(
    "read",
    "0123456789Ubpsuw",
    "nL",
    "short branch porcelain oneline graph all decorate stat shortstat numstat name-only name-status cached"
    " staged no-color color= no-merges reverse follow since= until= author= grep= format= pretty= max-count="
    " date= unified= abbrev-ref show-toplevel others exclude-standard check summary word-diff no-ext-diff"
    " untracked-files=",
)
_GIT_LISTS = {
    "branch": {"-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"},
    "remote": {"-v"},
    "tag": {"-l", "--list"},
}
_TELL_THEIR_VERSION = ("git", "python", "python3", "node", "gcc", "make", "java", "ruby")
_FIND_TESTS = "-name -iname -path -ipath -regex -type -maxdepth -mindepth -size -mtime -mmin -perm".split()  # noqa: SIM905
_FIND_WORDS = "-o -or -a -and -not ! ( ) -print -print0 -prune -empty -ls -executable".split()  # noqa: SIM905
_BASIC_SIGNS = {one: other for sign in "|(){}+?" for one, other in permutations((sign, "\\" + sign))}
_PRINTS_LINES = re.compile(r"(\d+(,(\d+|\$))?p;?)+")


def files_used(line: ShellLine) -> FileUse | None:
    """None if the line may do anything more than that."""
    use = FileUse(list(line.reads), list(line.writes))
    # A move can put a link where a later command looks.
    moves_first = len(line.commands) > 1 and any(each.program == "mv" for each in line.commands)
    is_plain = line.commands and not line.unknown and not moves_first
    return use if is_plain and all(_add(each, use) for each in line.commands) else None


def _add(command: SimpleCommand, use: FileUse) -> bool:
    name, args = command.program, list(command.args)
    if name == "echo" or (name == "printf" and args and not re.search(r"^-|%[^%a-zA-Z]*[hjlLtz]*n", args[0])):
        return True
    if (name in _TELL_THEIR_VERSION and args == ["--version"]) or (name == "date" and not args):
        return True
    if name == "cd":
        use.entered += args
        return len(args) == 1 and bool(args[0]) and not args[0].startswith("-") and len(use.entered) <= 4
    if name == "sed":
        use.reads += args[2:]
        is_a_range = args[:1] == ["-n"] and len(args) > 1 and _PRINTS_LINES.fullmatch(args[1])
        return bool(is_a_range) and not any(each.startswith("-") for each in args[2:])
    if name == "find":
        return _add_find(args, use)
    if name == "git":
        use.entered += args[1:2] if args[:1] == ["-C"] else []
        args = args[2 * (args[:1] == ["-C"]) :]
        return len(use.entered) <= 4 and _add_git(args[args[:1] == ["--no-pager"] :], use)
    if name not in _PROGRAMS or (split := _split(_PROGRAMS[name], args)) is None:
        return False
    return _add_operands(name, *split, use)


def _add_operands(name: str, options: list[tuple[str, str]], operands: list[str], use: FileUse) -> bool:
    program, given = _PROGRAMS[name], {option for option, _ in options}
    if name == "rg" or program is _GREP:
        patterns = [value for option, value in options if option == "e"] or operands[: "files" not in given]
        operands = operands[not given & {"e", "files"} :]
        if given & {"r", "recursive"} or (name == "rg" and "files" not in given):
            # With `--exclude` too, their order decides what is searched.
            names = tuple(
                value for option, value in options if option == "include" and "exclude" not in given
            )
            sought = () if "v" in given else tuple(_as_extended(name, given, each) for each in patterns)
            use.searched += [Search(folder, names, sought) for folder in operands or ["."]]
    if name == "diff":  # given folders, it reads the files in them
        use.searched += map(Search, operands)
    if name in ("cp", "mv") and operands:  # the last may be a folder
        use.writes += [posixpath.join(operands[-1], posixpath.basename(each)) for each in operands[:-1]]
    if program.operands != "text":
        (use.reads if program.operands == "read" else use.writes).extend(operands or ["."])
    return name != "uniq" or len(operands) < 2  # it would write to the second


def _as_extended(name: str, options: set[str], pattern: str) -> str:
    if name == "fgrep" or "F" in options:
        return "\n".join(map(re.escape, pattern.split("\n")))
    if name != "grep" or options & {"E", "P"}:
        return pattern
    # In a basic regular expression, these signs are special only after a backslash.
    return re.sub(r"\\.|[|(){}+?]", lambda it: _BASIC_SIGNS.get(it[0], it[0]), pattern)


def _split(program: _Program, args: list[str]) -> tuple[list[tuple[str, str]], list[str]] | None:
    options, operands, words, long = list[tuple[str, str]](), list[str](), iter(args), program.long.split()
    for word in words:
        if word == "--":
            operands += words
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if name + equals not in long:
                return None
            options.append((name, value))
        elif word.startswith("-") and word != "-":
            for at, letter in enumerate(word[1:], 2):
                if letter in program.valued:
                    options.append((letter, word[at:] or next(words, "")))
                    break
                if letter not in program.letters:
                    return None
                options.append((letter, ""))
        else:
            operands.append(word)
    return options, operands


def _add_find(args: list[str], use: FileUse) -> bool:
    first = next(
        (at for at, word in enumerate(args) if word.startswith("-") or word in ("(", "!")), len(args)
    )
    use.reads += args[:first] or ["."]
    words = iter(args[first:])
    return all(word in _FIND_WORDS or (word in _FIND_TESTS and next(words, None)) for word in words)


def _add_git(args: list[str], use: FileUse) -> bool:
    use.reads.append(".")
    if args == ["stash", "list"]:
        return True
    if args and args[0] in _GIT_LISTS:
        return set(args[1:]) <= _GIT_LISTS[args[0]]
    if not args or args[0] not in _GIT_READS or (split := _split(_GIT, args[1:])) is None:
        return False
    options, operands = split
    use.reads += [part for operand in operands for part in (operand, operand.rpartition(":")[2]) if part]
    has_a_pattern = any(re.search(r"[*?\[]|^:", each) for each in operands)
    is_odd = any(len(name) == 1 and not re.fullmatch("[0-9,]*", value) for name, value in options)
    return not (has_a_pattern or is_odd)
