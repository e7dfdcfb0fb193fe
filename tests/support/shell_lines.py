"""Shell lines that only use files, and every place in a line where another command can stand."""

import shlex

from hypothesis import strategies as st

ALLOWED = (
    "ls -la",
    "git status && git diff --stat",
    "git log --oneline -5",
    "cat README.md | head -20",
    "grep -rn 'def main' src --include='*.py'",
    "find . -name '*.py' -type f | wc -l",
    "sed -n '1,40p' src/main.py",
    "cd src && ls",
    "mkdir -p docs && echo hi > docs/a.md",
    "python --version 2>&1",
)
# In each, LINE is a line and MORE is another.
_PLACES = (
    *(
        f"LINE{sign}MORE"
        for sign in (" && ", " || ", "; ", "\n", " | ", " |& ", " & ", "&&", ";", " #\n", " # \\\n")
    ),
    *(f"MORE{sign}LINE" for sign in (" && ", "; ", "\n", " | ")),
    *(
        f"LINE {word}"
        for word in ("$(MORE)", "`MORE`", '"$(MORE)"', '"a`MORE`"', "<(MORE)", ">(MORE)", "a$(MORE)b")
    ),
    *(
        f"LINE {word}"
        for word in ("${V:-$(MORE)}", "$((1+$(MORE)))", "$[a[$(MORE)]]", "> $(MORE)", "<<< $(MORE)")
    ),
    *(f"LINE\n{line}" for line in ("(MORE)", "{ MORE\n}", "! MORE", "time MORE", "coproc MORE", "V=$(MORE)")),
    *(f"LINE\n{line}" for line in ("[[ $(MORE) ]]", "export V=$(MORE)", "a=($(MORE))", "echo a#b; MORE")),
    *(
        f"LINE\ncat {rest}"
        for rest in ("<<E\n$(MORE)\nE", "<<E\n`MORE`\nE", "<<'E'\nE\nMORE\nE", "<<E; MORE\nE")
    ),
    *(f"LINE\ncat {rest}" for rest in ("<<E | MORE\nE", "<<'E' && MORE\nE", "<<-E\n\tE\nMORE\nE")),
    "V=$(MORE) LINE",
    "if LINE\nthen MORE\nfi",
    "while LINE\ndo MORE\nbreak; done",
    "for v in 1; do MORE\ndone; LINE",
    "case a in a) MORE\n;; esac; LINE",
    "ls() { MORE\n}; LINE",
    *(
        f"LINE\n{wrapper} MORE"
        for wrapper in ("sudo", "env", "nohup", "command", "exec", "timeout 5", "xargs")
    ),
    *(f"LINE\n{wrapper} QUOTED" for wrapper in ("bash -c", "sh -c", "eval", "trap", "env -S")),
    "LINE\necho QUOTED | sh",
    "LINE\nfind . -exec MORE \\;",
)


def placed(more, line, place):
    return place.replace("LINE", line).replace("MORE", more).replace("QUOTED", shlex.quote(more))


def hidden(more, lines):
    """`more`, added to one of `lines`, which may in turn be added to another."""
    once = st.builds(placed, more, lines, st.sampled_from(_PLACES))
    outer = [place for place in _PLACES if "<<" not in place]  # there its later lines would be only text
    return once | st.builds(placed, once, lines, st.sampled_from(outer))


def everywhere(more, line):
    return [placed(more, line, place) for place in _PLACES]
