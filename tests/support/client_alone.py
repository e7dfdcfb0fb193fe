"""What `.ci/client` runs where only signoff-client is installed, against a `signoff dev` on the preset."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import signoff
from signoff.config.places import DevAccess

access = DevAccess.load(Path(os.environ["SIGNOFF_STATE"]))
agent, lead = (signoff.Gate(access.url, token=access.token(name)) for name in ("agent", "lead"))


def command(*words, input=""):
    program = Path(sys.executable).with_name("signoff")
    return subprocess.run([program, *words], input=input, capture_output=True, text=True, timeout=120)


def once_approved(call):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(call)
        while not (running.done() or (waiting := lead.list(status="pending").items)):
            time.sleep(0.1)
        assert not running.done(), running.result()
        approved = command("approve", waiting[0].id, "--as", "lead", "--yes")
        assert "What will run" in approved.stdout, approved.stderr
        return running.result()


@agent.guard("shell", timeout=120)
def shell(command, cwd):
    return f"ran {command}"


assert sys.prefix in signoff.__file__
assert once_approved(lambda: shell("make deploy", "/")) == "ran make deploy"
ran = once_approved(lambda: command("run", "--as", "agent", "--reason", "A test", "--", "sh", "-c", "exit 3"))
assert ran.returncode == 3, ran.stderr
call = {
    "hook_event_name": "PreToolUse",
    "tool_name": "Bash",
    "tool_input": {"command": "ls"},
    "cwd": os.getcwd(),
}
hooked = command(
    "hook",
    "claude-code",
    "--as",
    "agent",
    input=json.dumps(call | {"tool_use_id": sys.prefix, "session_id": "1"}),
)
assert hooked.returncode == 0 and "deny" not in hooked.stdout, hooked
for name in ("list", "grants", "away"):
    assert command(name, "--as", "lead").returncode == 0
assert command("ask", "--help").returncode == 0
assert "pip install" in command("dev").stderr
assert "signoff-client[mcp]" in (refusal := command("mcp", "--", "true").stderr), refusal
print(f"signoff-client works alone on Python {sys.version.split()[0]}.")
