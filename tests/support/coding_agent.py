"""A gate with the coding-agent preset, a project, and payloads as each host's reference gives them."""

import json
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager

from signoff.coding_agents.hosts import HOSTS
from signoff.scaffold import starter, write_project
from signoff.testing import LocalGate
from support import until
from support.stack import environment, signoff_here

SHELL_TOOLS = {"claude-code": "Bash", "codex": "Bash", "gemini": "run_shell_command", "cursor": "Shell"}


@contextmanager
def preset_gate(folder):
    write_project(folder, starter("coding-agent"))
    with LocalGate(folder / "signoff.yaml") as gate:
        yield gate


class Agent:
    def __init__(self, gate, folder):
        self.gate, self.lead, self.root = gate, gate.client("lead"), folder.resolve() / "project"
        for name, text in {
            "README.md": "Hi\n",
            "src/main.py": "a = 1\nb = 2\n",
            ".env": "TOKEN=hunter2\n",
        }.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.env = {
            "SIGNOFF_URL": gate.url,
            "SIGNOFF_TOKEN": gate.token("agent"),
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def __enter__(self):
        self._started = ExitStack()
        return self

    def __exit__(self, *_):
        self._started.close()

    def payload(self, tool, given, host="claude-code"):
        own = {
            "claude-code": {"session_id": "s", "permission_mode": "default"},
            "codex": {"session_id": "s", "turn_id": "t", "model": "m", "transcript_path": None},
            "gemini": {"session_id": "s", "timestamp": "2030-01-07T10:00:00Z"},
            "cursor": {"conversation_id": "s", "cursor_version": "2.4", "workspace_roots": [str(self.root)]},
        }[host] | ({} if host == "gemini" else {"tool_use_id": uuid.uuid4().hex})
        call = {"tool_name": tool, "tool_input": given, "cwd": str(self.root)}
        return own | call | {"hook_event_name": HOSTS[host].before}

    def shell(self, command, host="claude-code"):
        return self.payload(SHELL_TOOLS[host], {"command": command}, host)

    def hook(self, payload, host="claude-code", timeout="10ms", **env):
        text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        return signoff_here("hook", host, "--timeout", timeout, cwd=self.root, input=text, **self.env | env)

    def start(self, *words, **options):
        return self.spawn(sys.executable, "-m", "signoff", *words, **options)

    def spawn(self, *words, **options):
        usual = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"cwd": self.root}
        # A test run in the background ignores SIGINT, and its children would too.
        usual["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(words, env=environment(**self.env), text=True, **usual | options)
        self._started.enter_context(process)
        self._started.callback(process.kill)
        return process

    def proposals(self):
        """Those of this project, newest first."""
        return [each for each in self.lead.list(limit=100).items if str(self.root) in json.dumps(each.args)]

    @property
    def latest(self):
        return self.lead.list(limit=1).items[0]

    def pending(self):
        return until(lambda: next((each for each in self.proposals() if each.status == "pending"), None))

    def approve(self, **more):
        return self.lead.approve((found := self.pending()).id, digest=found.digest, **more)
