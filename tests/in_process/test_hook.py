"""`signoff hook`, on the hosts' documented payloads."""

import json
import re
import signal
import socket
import subprocess
import sys

import pytest
from support.coding_agent import SHELL_TOOLS, Agent, preset_gate
from support.stack import environment, signoff_here

from signoff.coding_agents.hosts import HOSTS
from signoff.serving import free_port

each_host = pytest.mark.parametrize("host", HOSTS)


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    with preset_gate(tmp_path_factory.mktemp("gate")) as running:
        yield running


@pytest.fixture
def agent(gate, tmp_path):
    with Agent(gate, tmp_path) as own:
        yield own


def why_blocked(ran, host="claude-code"):
    """What the model is told, or None if the host would run the call."""
    said = json.loads(ran.stdout or "{}")
    if host == "cursor":
        assert ran.returncode == 0
        return said["agent_message"] if said["permission"] == "deny" else None
    assert (ran.returncode, "deny" in ran.stdout) in ((0, False), (2, True))
    return ran.stderr if ran.returncode else None


def after(payload, host="claude-code", failed=False, **said):
    return payload | {"hook_event_name": HOSTS[host].after[-failed]} | said


@pytest.mark.parametrize(
    ("host", "allows", "said"),
    [
        ("claude-code", '"permissionDecision": "allow"', {"failed": True, "error": "Exit code 3\nNo"}),
        ("codex", "", {"tool_response": "Process exited with code 3\nOutput:\nExit code 4"}),
        ("gemini", '"decision": "allow"', {"tool_response": {"llmContent": "Output: No\nExit Code: 3"}}),
        ("cursor", '"permission": "allow"', {"tool_output": '{"exitCode":3,"stdout":"No"}'}),
    ],
)
def test_an_allowed_call_is_claimed_and_its_exit_code_reported(agent, host, allows, said):
    ran = agent.hook(payload := agent.shell("ls src", host), host)
    assert (why_blocked(ran, host), allows in ran.stdout, bool(ran.stdout)) == (None, True, bool(allows))
    assert agent.latest.status == "executing"
    for _ in range(2):
        assert agent.hook(after(payload, host, **said), host).returncode == 0
    assert (agent.latest.result, agent.latest.final) == ({"exit_code": 3}, True)
    assert (agent.latest.status, "the exit code 3" in agent.latest.explanation) == ("errored", True)


@each_host
def test_a_retry_joins_the_waiting_proposal_and_an_approval_serves_one_call(agent, host):
    def attempt():
        return why_blocked(agent.hook(agent.shell("git push", host), host), host)

    for _ in range(2):
        assert attempt().startswith("PENDING")
    assert f"{agent.gate.url}/proposals/{agent.latest.id}" in attempt()
    agent.approve()
    assert (attempt(), attempt()[:7]) == (None, "PENDING")
    assert [each.status for each in agent.proposals()] == ["pending", "executing"]


def test_a_call_waits_for_its_approval(agent):
    hook = agent.start("hook", "claude-code")
    hook.stdin.write(json.dumps(agent.shell("make")))
    hook.stdin.close()
    agent.approve()
    assert (hook.wait(), '"allow"' in hook.stdout.read()) == (0, True)


def test_the_model_hears_the_rejection(agent):
    agent.hook(agent.shell("git push -f"))
    agent.lead.reject(agent.latest.id, digest=agent.latest.digest, comment="Open a pull request")
    told = [why_blocked(agent.hook(agent.shell("git push -f"))) for _ in range(2)]
    assert [(each.split(":")[0], "Open a pull request" in each) for each in told] == [
        ("REJECTED", True),
        ("DENIED", True),
    ]


def test_the_model_can_answer_a_question(agent):
    agent.hook(agent.shell("git push"))
    agent.lead.comment(asked := agent.latest.id, "Which branch?", needs_reply=True)
    told = why_blocked(agent.hook(agent.shell("git push"), timeout="5m"))
    assert ("Which branch?" in told, f"signoff comment {asked} '" in told) == (True, True)
    assert why_blocked(agent.hook(agent.shell(f"signoff comment {asked} 'Only main'"))).startswith("SENT")
    assert (agent.latest.id, agent.latest.comments[-1].text) == (asked, "Only main")


def test_a_revised_call_runs_only_as_revised(agent):
    agent.hook(agent.shell("git push -f"))
    first = agent.latest
    agent.gate.client("agent").revise(first.id, first.args | {"command": "git push"}, digest=first.digest)
    agent.approve()
    assert '{"command": "git push"}' in why_blocked(agent.hook(agent.shell("git push -f")))
    assert why_blocked(agent.hook(agent.shell("git push"))) is None
    assert [each.status for each in agent.proposals()] == ["executing", "superseded"]


def test_an_approval_does_not_follow_a_link_that_has_moved(agent):
    (link := agent.root / "link").symlink_to("/etc/hosts")
    agent.hook(agent.shell("cat link"))
    agent.approve()
    link.unlink()
    link.symlink_to("/etc/passwd")
    assert "links changed" in why_blocked(agent.hook(agent.shell("cat link")))


def test_missing_after_events_hold_up_nothing(agent):
    for _ in range(60):
        assert why_blocked(agent.hook(agent.payload("Read", {"file_path": "README.md"}))) is None
    agent.gate.advance("10m")
    assert agent.latest.status == "unknown"
    assert why_blocked(agent.hook(agent.payload("Read", {"file_path": "README.md"}))) is None


def test_a_grant_covers_the_same_command_only(agent):
    agent.hook(agent.shell("pytest"))
    agent.approve(grant_for="1h")
    told = [why_blocked(agent.hook(agent.shell(each))) for each in ("pytest", "pytest", "pytest; x")]
    assert (told[:2], told[2][:7]) == ([None, None], "PENDING")


def test_an_edit_is_a_diff_and_a_secret_is_not_sent(agent):
    (agent.root / "Makefile").write_text("a:\n\techo 1\n")
    agent.hook(agent.payload("Write", {"file_path": "Makefile", "content": "a:\n\techo 2\n"}))
    card = signoff_here("show", agent.latest.id, cwd=agent.root, **agent.env).stdout
    assert "- 2 │ echo 1 + 2 │ echo 2" in " ".join(card.split())
    assert re.search("│ +echo 2", card)
    agent.hook(agent.payload("Write", {"file_path": ".env", "content": "TOKEN=\n"}))
    assert (agent.latest.args["content"], "hunter2" in agent.latest.model_dump_json()) == ("TOKEN=\n", False)


@pytest.mark.parametrize(
    ("tool", "given", "status"),
    [("Read", {"file_path": "none"}, "failed"), ("Bash", {"command": "sleep 999"}, "errored")],
)
def test_a_failure_has_no_effect_only_where_that_is_certain(agent, tool, given, status):
    agent.hook(payload := agent.payload(tool, given))
    agent.hook(after(payload, failed=True, error="It went wrong"))
    assert agent.latest.status == status


def test_claude_code_keeps_its_own_prompt_for_a_plan(agent):
    ran = agent.hook(agent.payload("ExitPlanMode", {"plan": "Do it"}))
    assert (ran.returncode, ran.stdout) == (0, "")


def test_an_mcp_tool_is_not_taken_for_a_built_in_one(agent):
    payload = agent.payload("read_file", {"file_path": "README.md"}, "gemini")
    assert why_blocked(
        agent.hook(payload | {"mcp_context": {"server_name": "s", "tool_name": "read_file"}}, "gemini")
    )


def test_cursors_event_for_commands_alone_works_too(agent):
    payload = {"hook_event_name": "beforeShellExecution", "command": "ls", "cwd": str(agent.root)}
    assert why_blocked(agent.hook(payload, "cursor"), "cursor") is None
    agent.hook(payload | {"hook_event_name": "afterShellExecution", "output": ""}, "cursor")
    assert agent.latest.status == "succeeded"


@each_host
def test_every_failure_blocks_and_names_its_cause(agent, host, monkeypatch):
    good = agent.shell("ls", host)
    cases = [
        (good, {"SIGNOFF_URL": f"http://127.0.0.1:{free_port()}"}, "did not answer"),
        (good, {"SIGNOFF_URL": "file:///"}, "not the address of a gate"),
        (good, {"SIGNOFF_TOKEN": "wrong"}, "token"),
        (good, {"SIGNOFF_TOKEN": ""}, "SIGNOFF_TOKEN"),
        (good, {"XDG_STATE_HOME": str(agent.root / "README.md")}, "Not a directory"),
        *((bad, {}, "can't read the host's payload") for bad in ("", "{", "[]", "{}", b"\xff{")),
        (good | {"tool_input": "ls"}, {}, "an object as `tool_input`"),
        (good | {"tool_input": {}}, {}, f"{SHELL_TOOLS[host]} has no `command`"),
        (agent.shell("ls \0", host), {}, "ERROR"),
        (agent.shell("echo " + "a" * 300_000, host), {}, "256 KiB"),
    ]
    for payload, env, cause in cases:
        assert cause in why_blocked(agent.hook(payload, host, **env), host)
    monkeypatch.setattr("signoff.coding_agents.gating.as_action", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in why_blocked(agent.hook(good, host), host)


def test_a_payload_may_start_with_a_byte_order_mark(agent):
    assert why_blocked(agent.hook(json.dumps(agent.shell("ls")).encode("utf-8-sig"))) is None


def test_it_blocks_if_the_gate_is_silent_or_it_is_stopped(agent):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        agent.env["SIGNOFF_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for timeout, cause in (("5m", "it was stopped"), ("10ms", "its time ran out")):
            hook = agent.start("hook", "codex", "--timeout", timeout)
            hook.stdin.write(json.dumps(agent.shell(f"ls {timeout}", "codex")))
            hook.stdin.close()
            with silent.accept()[0]:
                if timeout == "5m":
                    hook.send_signal(signal.SIGTERM)
                assert (hook.wait(), cause in hook.stderr.read()) == (2, True)


def test_an_after_event_never_blocks(agent):
    agent.hook(payload := agent.shell("ls"))
    ran = agent.hook(after(payload), SIGNOFF_TOKEN="")
    assert (ran.returncode, "has not recorded" in ran.stderr) == (0, True)


def test_an_allowed_call_loads_no_slow_library(agent):
    command = [sys.executable, "-X", "importtime", "-m", "signoff", "hook", "claude-code"]
    ran = subprocess.run(
        command,
        input=json.dumps(agent.shell("ls")),
        env=environment(**agent.env),
        capture_output=True,
        text=True,
    )
    assert (
        ran.returncode,
        [name for name in ("pydantic", "httpx", "rich", "asyncio") if name in ran.stderr],
    ) == (0, [])


def test_settings_for_a_gate_that_is_not_running_come_with_a_warning(tmp_path):
    printed = signoff_here("hook", "claude-code", "--settings", "--as", "agent", cwd=tmp_path)
    assert "hooks" in json.loads(printed.stdout)
    assert "would block every call" in printed.stderr


@each_host
def test_the_printed_settings_work_and_outlast_the_hook(agent, host):
    printed = signoff_here("hook", host, "--settings", "--timeout", "2m", cwd=agent.root, **agent.env).stdout
    hooks = json.loads(printed)["hooks"]
    assert (list(hooks), agent.env["SIGNOFF_TOKEN"] in printed) == (
        [HOSTS[host].before, *HOSTS[host].after],
        False,
    )
    (before,) = hooks[HOSTS[host].before] if host == "cursor" else hooks[HOSTS[host].before][0]["hooks"]
    assert before["timeout"] == (150_000 if host == "gemini" else 150)
    (agent.root / "signoff.py").write_text("")  # the agent's own files are never imported

    def run(**env):
        text = json.dumps(agent.shell("ls", host))
        options = {
            "cwd": agent.root,
            "env": environment(**agent.env | env),
            "capture_output": True,
            "text": True,
        }
        return subprocess.run(["sh", "-c", before["command"]], input=text, **options)

    assert (why_blocked(run(), host), agent.latest.args["root"]) == (None, str(agent.root))
    assert run(PYTHONHOME="/none").returncode == 2


def test_allowed_calls_that_are_alike_run_side_by_side(agent):
    hooks = [agent.start("hook", "claude-code") for _ in range(6)]
    for hook in hooks:
        hook.stdin.write(json.dumps(agent.shell("ls")))
        hook.stdin.close()
    assert ([hook.wait() for hook in hooks], len(agent.proposals())) == ([0] * 6, 6)
