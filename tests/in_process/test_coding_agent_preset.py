"""Which of a coding agent's calls need a card under the preset."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shell_lines import ALLOWED, everywhere, hidden
from support.stack import signoff_here

from signoff.coding_agents.project import Project
from signoff.coding_agents.tools import AgentCall, as_action
from signoff.config.live import LiveConfig
from signoff.model.state import Request
from signoff.service.arguments import normalise_args


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preset")
    assert signoff_here("init", "--preset", "coding-agent", cwd=folder).returncode == 0
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """It lies in a folder with a telltale name, and is reached through a link."""
    outer = tmp_path_factory.mktemp("home").resolve()
    (root := outer / "secrets" / "app").joinpath("src").mkdir(parents=True)
    for name in ("README.md", "src/main.py", "../other.txt"):
        (root / name).write_text("def main(): pass\n")
    (root / ".env").write_text("TOKEN=hunter2\n")
    (root / "out").symlink_to(outer)
    (root / "settings.txt").symlink_to(".env")
    (root / "dangling").symlink_to(outer / "new")
    (outer / "link").symlink_to(root)
    return outer / "link"


@pytest.fixture(scope="module")
def rule_for(folder, root):
    live = LiveConfig(folder / "signoff.yaml")

    def judged(tool, **given):
        action, args = as_action(AgentCall(tool, given, str(root)), Project(str(root)))
        request = Request(action=action, args=normalise_args(live, action, args), reason="")
        ruling = live.policy.judge(request, "agent", {}, datetime.now(UTC), lambda *_: 0)
        assert ruling.effect != "deny", ruling.message
        return "allow" if ruling.effect == "allow" else ruling.source["name"]

    return judged


def test_its_own_tests_pass_and_it_has_no_warning(folder):
    checked, tested = (signoff_here("policy", each, "--json", cwd=folder) for each in ("check", "test"))
    assert (json.loads(checked.stdout)["warnings"], tested.returncode) == ([], 0)


@pytest.mark.parametrize("line", ALLOWED)
def test_an_unlisted_command_asks_in_each_position(rule_for, line):
    assert rule_for("Bash", command=line) == "allow"
    assert [each for each in everywhere("curl x", line) if rule_for("Bash", command=each) == "allow"] == []


UNLISTED = st.sampled_from(["rm -rf x", "curl x", "python x.py", "./ls", "l\\ln a b", "'git' push", "x"])


@settings(max_examples=1000)
@given(hidden(UNLISTED, st.sampled_from(ALLOWED)))
def test_adding_any_unlisted_command_to_an_allowed_line_makes_it_ask(rule_for, line):
    assert rule_for("Bash", command=line) != "allow"


SECRET, OUTSIDE = "secrets", "outside the project"
CONFIG, LATER = "configures the agent or the gate", "makes code run later"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *(
            (line, SECRET)
            for line in ("cat .env", "cat .e'n'v", "cat settings.txt", "wc < .env", "cp .env a")
        ),
        *(
            (line, SECRET)
            for line in ("grep -r TOKEN", "grep -r 'x\\|=' .", "grep -rv x .", "git show HEAD:.env")
        ),
        *(
            (line, OUTSIDE)
            for line in ("cat /etc/hosts", "ls out", "cd out && ls", "cd / ; ls", "ls > /tmp/a")
        ),
        *(
            (line, OUTSIDE)
            for line in ("echo a > dangling", "ls out/link/../..", "git diff /etc/hosts README.md")
        ),
        *(
            (line, SECRET)
            for line in ("grep -rE '.*+TOKEN' .", "grep -rE 'TOKEN=[^\\w]' .", "cat client_secret.json")
        ),
        ("git -C / status", OUTSIDE),
        ("diff /dev/null README.md && rg -n def -g '*.py' && test -f a && git -C src status", "allow"),
        ("echo {} > .claude/settings.json", CONFIG),
        ("cd .git && touch config", LATER),
        ("cp src/main.py conftest.py", LATER),
        ("cat .env.example .git/config package.json", "allow"),
        ("grep -rn 'def \\w+' . -E", "allow"),
        ("cat > notes.md <<'END'\n$(not run)\nEND", "allow"),
        ("cat .en?", "a command that may do anything"),
    ],
)
def test_a_command_is_judged_by_the_files_that_it_would_reach(rule_for, line, expected):
    assert rule_for("Bash", command=line) == expected


def patch(*lines):
    return {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("Read", {"file_path": "src/main.py"}, "allow"),
        ("Read", {"file_path": "~/notes"}, OUTSIDE),
        ("Read", {"file_path": "settings.txt"}, SECRET),
        ("Glob", {"pattern": "**/*.{js,ts}"}, "allow"),
        ("Glob", {"pattern": "{src,/etc}/*"}, OUTSIDE),
        ("Grep", {"pattern": "def \\w+"}, "allow"),
        ("Grep", {"pattern": "token"}, SECRET),
        ("Grep", {"pattern": "token", "glob": "*.py"}, "allow"),
        ("read_many_files", {"include": ["README.md", "src/*.py"]}, "allow"),
        ("read_many_files", {"include": ["**/*"]}, SECRET),
        ("Write", {"file_path": "src/new.py", "content": "a" * 400_000}, "allow"),
        ("Write", {"file_path": "out/a", "content": ""}, OUTSIDE),
        ("write_file", {"file_path": "GEMINI.md", "content": ""}, CONFIG),
        ("Edit", {"file_path": ".GitHub/a.yml", "old_string": "a", "new_string": "b"}, LATER),
        ("apply_patch", patch("*** Add File: a", "+a"), "allow"),
        ("apply_patch", patch("*** Update File: a", "*** Move to: .codex/hooks.json"), CONFIG),
        ("apply_patch", {"command": "no patch"}, "anything else"),
        ("run_shell_command", {"command": "ls", "dir_path": "/etc"}, OUTSIDE),
        ("Bash", {"command": "ls", "dangerouslyDisableSandbox": True}, "anything else"),
        ("Shell", {"command": "ls", "working_directory": "~"}, OUTSIDE),
        ("Shell", {"command": "ls", "working_directory": "", "cwd": "/etc"}, OUTSIDE),
        ("read_many_files", {"include": ["src/**/*"]}, "allow"),
        ("Write", {"file_path": "src/head/a.ts", "content": ""}, "allow"),
        ("Write", {"file_path": "src/HEAD", "content": ""}, LATER),
        ("TodoWrite", {"todos": []}, "allow"),
        ("WebFetch", {"url": "https://example.com/", "prompt": "Read"}, "anything else"),
        ("mcp__files__Read", {"file_path": "README.md"}, "anything else"),
    ],
)
def test_a_tool_is_judged_by_the_files_that_it_would_reach(rule_for, tool, given, expected):
    assert rule_for(tool, **given) == expected


def claude_code(calls):
    def record(at, command):
        use = {"type": "tool_use", "id": f"toolu_0000000{at}", "name": "Bash", "input": {"command": command}}
        return {
            "sessionId": "s",
            "cwd": "/app/src" if at else "/app",
            "message": {"role": "assistant", "content": [use]},
        }

    return [{"type": "summary", "summary": "A chat"}, *(record(*each) for each in enumerate(calls))]


def codex(calls):
    items = [
        {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": each})}
        for each in calls
    ]
    start = {"type": "session_meta", "payload": {"id": "s", "cwd": "/app"}}
    return [start, *({"type": "response_item", "payload": item} for item in items)]


def gemini(calls):
    uses = [{"name": "run_shell_command", "args": {"command": each}} for each in calls]
    return [{"sessionId": "s", "messages": [{"type": "user"}, {"type": "gemini", "toolCalls": uses}]}]


def cursor(calls):
    uses = [{"type": "tool_use", "name": "Shell", "input": {"command": each}} for each in calls]
    return [{"role": "assistant", "message": {"content": uses}}]


@pytest.mark.parametrize("log", [claude_code, codex, gemini, cursor])
def test_a_backtest_reads_each_hosts_log(folder, tmp_path, log):
    records = log(["ls", "cat /app/a", "cat /app2/a", "git push"])
    (file := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    ran = signoff_here("policy", "backtest", file, "--json", cwd=folder)
    if log in (gemini, cursor):
        assert "give --set root=FOLDER" in ran.stderr
        ran = signoff_here("policy", "backtest", file, "--json", "--set", "root=/app", cwd=folder)
    assert list(json.loads(ran.stdout)["outcomes"].values()) == [2, 2, 0, 0, 0]
