"""npm's filesystem server and PyPI's `mcp-server-git`, behind the proxy with the example's options."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.mcp_proxy import connected, id_of, proxy_on_stdio, status_of, text_of
from support.stack import signoff

from signoff.testing import LocalGate

EXAMPLES = Path(__file__).parents[2] / "examples" / "mcp_proxy"


class Gated:
    def __init__(self, gate, agent):
        self.gate, self.agent = gate, agent

    def propose(self, tool, **args):
        return self.gate.client("lead").get(id_of(self.agent.pending(tool, args)))

    def approved(self, proposal):
        self.gate.client("lead").approve(proposal.id, digest=proposal.digest)
        return self.agent.outcome(proposal.id)

    def do(self, tool, **args):
        return self.approved(self.propose(tool, **args))


@contextmanager
def gated(folder, options, *command):
    words = ["--options", str(EXAMPLES / options), "--answer-within", "400ms"]
    written = signoff("mcp", *words, "--write-actions", "actions.yaml", "--", *command, cwd=folder)
    assert written.returncode == 0, written.stderr
    config = {
        "policy": "policy.yaml",
        "actions_from": ["actions.yaml"],
        "people": {"lead": {"roles": ["lead"]}},
    }
    (folder / "signoff.yaml").write_text(json.dumps(config | {"services": {"agent": {}}}))
    (folder / "policy.yaml").write_text('- {action: "*", effect: require_approval, approver_role: lead}')
    with LocalGate(folder / "signoff.yaml") as gate:
        proxy = proxy_on_stdio(
            *words, "--", *command, SIGNOFF_URL=gate.url, SIGNOFF_TOKEN=gate.token("agent")
        )
        with connected(proxy) as agent:
            yield Gated(gate, agent)


def test_the_filesystem_server(tmp_path):
    program = shutil.which("mcp-server-filesystem") or pytest.skip("mcp-server-filesystem is not installed")
    (root := tmp_path / "files").mkdir()
    file = root / "notes" / "a.txt"
    with gated(tmp_path, "filesystem.yaml", program, str(root)) as proxy:
        missing = proxy.do("write_file", path=str(file), content="one\n")
        assert (
            status_of(missing),
            "Parent directory" in text_of(missing) or "ENOENT" in text_of(missing),
        ) == ("errored", True)
        proxy.do("create_directory", path=str(file.parent))
        assert status_of(proxy.do("write_file", path=str(file), content="one\n")) == "succeeded"

        overwrite = proxy.propose("write_file", path=str(file), content="three\n")
        edit = proxy.propose("edit_file", path=str(file), edits=[{"oldText": "one", "newText": "two"}])
        assert (overwrite.evidence[0]["output"], "-one\n+two" in edit.evidence[0]["output"]) == (
            "one\n",
            True,
        )
        assert file.read_text() == "one\n"
        file.write_text("one\nand a person's line\n")
        assert [status_of(proxy.approved(each)) for each in (overwrite, edit)] == ["stale", "stale"]
        assert (
            status_of(proxy.do("edit_file", path=str(file), edits=[{"oldText": "one", "newText": "two"}]))
            == "succeeded"
        )
        assert (
            text_of(proxy.agent.call_tool("read_text_file", {"path": str(file)}))
            == "two\nand a person's line\n"
        )


@pytest.mark.parametrize(
    ("inspect", "words"),
    [
        ("move_file: read_text_file", "read_text_file needs 'path'"),
        ("write_file: create_directory", "must be a safe tool"),
        ("edit_file: {with: {dryRun: false}}", "it would run the tool itself"),
    ],
)
def test_an_inspect_that_would_check_nothing_or_write_is_refused(tmp_path, inspect, words):
    program = shutil.which("mcp-server-filesystem") or pytest.skip("mcp-server-filesystem is not installed")
    (tmp_path / "options.yaml").write_text(f"safe: [read_*]\ninspect: {{{inspect}}}")
    ran = signoff(
        "mcp", "--options", "options.yaml", "--write-actions", "-", "--", program, ".", cwd=tmp_path
    )
    assert (ran.returncode, words in ran.stderr) == (1, True)


def test_the_git_server(tmp_path):
    def git(*words):
        return subprocess.check_output(["git", "-C", root, *words], text=True).strip()

    def stage(name):
        (root / name).write_text("text\n")
        git("add", name)

    (root := tmp_path / "repository").mkdir()
    git("init", "--initial-branch", "main")
    git("config", "user.name", "lead")
    git("config", "user.email", "lead@example.com")
    git("commit", "--allow-empty", "-m", "Start")
    git("branch", "feature")
    with gated(
        tmp_path, "git.yaml", sys.executable, "-m", "mcp_server_git", "--repository", str(root)
    ) as proxy:
        for branch in ("feature", "main", "feature"):
            proxy.do("git_checkout", repo_path=str(root), branch_name=branch)
            assert git("branch", "--show-current") == branch
        for branch in ("main", "feature"):  # now the model never asks for the outcome
            asked = proxy.propose("git_checkout", repo_path=str(root), branch_name=branch)
            proxy.gate.client("lead").approve(asked.id, digest=asked.digest)
            assert proxy.gate.client("lead").wait(asked.id, timeout=60).status == "succeeded"
        again = proxy.agent.call_tool("git_checkout", {"repo_path": str(root), "branch_name": "main"})
        assert (text_of(again)[:7], again.is_error) == ("REPEAT:", True)
        assert proxy.propose("git_checkout", repo_path=str(root), branch_name="main").status == "pending"
        stage("shown")
        commit = proxy.propose("git_commit", repo_path=str(root), message="Add a file")
        assert [words in json.dumps(commit.evidence) for words in ("* feature", "+text")] == [
            True,
            True,
        ]
        stage("unseen")
        assert "git_diff_staged no longer give" in text_of(proxy.approved(commit))
        assert status_of(proxy.do("git_commit", repo_path=str(root), message="Add a file")) == "succeeded"
    assert (git("log", "--format=%s", "feature"), git("log", "--format=%s", "main")) == (
        "Add a file\nStart",
        "Start",
    )
