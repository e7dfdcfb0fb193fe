"""How long `signoff hook` adds to an allowed call, Python's start-up included."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from support.stack import Process, signoff

from benchmarks.figures import Figure, at_most
from benchmarks.timing import medians_ms
from signoff.scaffold import starter, write_project


def measure(folder: Path, _: Callable[[], str]) -> Iterator[Figure]:
    write_project(folder, starter("coding-agent"))
    call = {"tool_name": "Bash", "tool_input": {"command": "git status | head"}, "cwd": str(folder)}

    def send(*events: str) -> None:
        for event in events:
            payload = json.dumps(call | {"hook_event_name": event})
            words = ("hook", "claude-code", "--as", "agent")
            signoff(*words, cwd=folder, input=payload, XDG_STATE_HOME=str(folder)).check_returncode()

    with Process(folder, "dev", "--port", 0):
        before, both = medians_ms([lambda: send("PreToolUse"), lambda: send("PreToolUse", "PostToolUse")], 30)
    yield Figure("before the call, ms", before)
    yield at_most("before and after it, ms", both, 400)
