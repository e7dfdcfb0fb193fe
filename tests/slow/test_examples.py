"""The demo, the README's first steps and the examples, run as their readers would."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import until
from support.resuming import python
from support.stack import Process, environment, signoff

from signoff import Gate, demo
from signoff.serving import free_port
from signoff.shop.store import Store
from signoff.testing import LocalGate

ROOT = Path(__file__).parents[2]


def test_the_demo_tells_the_whole_story(tmp_path):
    ran = signoff("demo", cwd=tmp_path)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.strip().endswith("✓ 4 payments: one for each proposal that succeeded, and no other")
    assert list(tmp_path.iterdir()) == []


def test_the_demo_fails_if_the_providers_books_are_wrong(monkeypatch):
    put = Store.put

    def pays_twice(self, kind, record):
        if kind == "payments" and record["order_id"] == "order-1007":
            put(self, kind, record | {"id": record["id"] + "-again"})
        return put(self, kind, record)

    monkeypatch.setattr(Store, "put", pays_twice)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(demo.DemoFailed, match="5 payments"):
        asyncio.run(demo.run_demo(print))


def test_the_readme_leads_to_a_gated_action_of_ones_own(tmp_path):
    files = re.findall(
        r"```\w+\n# ([\w.]+\.(?:py|yaml))\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    assert [name for name, _ in files] == ["my_actions.py", "signoff.yaml", "policy.yaml", "agent.py"]
    for name, text in files:
        (tmp_path / name).write_text(text)
    tests = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "guides/testing.md").read_text(), re.DOTALL)[1]
    (tmp_path / "test_refunds.py").write_text(tests)
    assert (
        b"2 passed"
        in subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True).stdout
    )
    (tmp_path / "refunds.log").unlink()
    with Process(tmp_path, "dev", "--port", 0) as dev:
        url = re.search(r"is ready at (\S+)", dev.output)[1]
        env = environment(
            SIGNOFF_URL=url, SIGNOFF_TOKEN=signoff("token", "create", "agent", cwd=tmp_path).stdout
        )
        with subprocess.Popen(
            [sys.executable, "agent.py"], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
        ) as agent:
            listed = until(
                lambda: re.search(r"(p_\w+) +pending", signoff("list", "--as", "lead", cwd=tmp_path).stdout)
            )
            assert signoff("approve", listed[1], "--as", "lead", cwd=tmp_path, input="y\n").returncode == 0
            assert "succeeded" in agent.communicate()[0]
    assert len((tmp_path / "refunds.log").read_text().splitlines()) == 1


@pytest.mark.parametrize("script", ["run.py", "run.py --rest", "plans.py"])
def test_the_retail_store_does_exactly_what_succeeded(tmp_path, script):
    folder = os.environ.get("SIGNOFF_TAU2_DIR") or pytest.skip(
        "SIGNOFF_TAU2_DIR does not name the τ²-bench retail data"
    )
    name, *flags = script.split()
    command = [sys.executable, ROOT / "examples" / "retail" / name, Path(folder).absolute(), *flags]
    ran = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    if name == "run.py":
        assert sum(map(int, re.findall(r"^ +(\d+)  ", ran.stdout, re.MULTILINE))) == 176
    assert ran.stdout in (ROOT / "examples" / "retail" / "README.md").read_text()


@pytest.mark.parametrize("example", ["openai_agents_agent", "pydantic_ai_agent"])
def test_an_agent_example_pauses_and_another_process_finishes_it(tmp_path, example):
    shutil.copytree(ROOT / "examples" / example, tmp_path, dirs_exist_ok=True)
    port = free_port()
    with Process(tmp_path, "dev", "--port", port, "--temporal-port", free_port()):
        url = f"http://127.0.0.1:{port}"
        tokens = {it: signoff("token", "create", it, cwd=tmp_path).stdout.strip() for it in ("agent", "lead")}

        def agent():
            command = [sys.executable, "agent.py", "ticket-42"]
            env = environment(SIGNOFF_URL=url, SIGNOFF_TOKEN=tokens["agent"])
            return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

        assert agent().startswith("Calls waiting: 2.")
        with Gate(url, token=tokens["lead"]) as lead:
            yes, no = sorted(lead.list(status="pending").items, key=lambda it: it.args["order_id"])
            until(lambda: lead.approve(yes.id, digest=yes.digest).counted)
            until(lambda: lead.reject(no.id, digest=no.digest, comment="Нет чека 没有收据").counted)
        told = sorted(agent().splitlines())
    assert [line.partition(":")[0] for line in told] == ["DONE", "DONE", "REJECTED"]
    assert '"Нет чека 没有收据"' in told[2]
    assert (tmp_path / "refunds.log").read_text() == "A-1 1200\nA-2 48700\n"


def test_the_langgraph_example_runs_as_its_readme_says(tmp_path):
    for name in ("agent.py", "signoff.yaml", "policy.yaml"):
        shutil.copy(ROOT / "examples" / "langgraph_agent" / name, tmp_path)
    with Process(tmp_path, "dev", "--port", 0) as dev:
        url, token = (
            re.search(r"is ready at (\S+)", dev.output)[1],
            signoff("token", "create", "agent", cwd=tmp_path),
        )
        with python("agent.py", "start", "A-1", cwd=tmp_path, url=url, token=token.stdout) as start:
            proposal = re.match(r"A-1: PENDING:.*(p_\w+)", start.stdout.read())[1]
            assert start.wait() == 0
        with python("agent.py", "resume", cwd=tmp_path, url=url, token=token.stdout) as resume:
            assert signoff("approve", proposal, "--as", "lead", cwd=tmp_path, input="y\n").returncode == 0
            assert resume.stdout.readline().startswith("A-1: DONE:")
    assert (tmp_path / "refunds.log").read_text() == "A-1 48700\n"


def test_the_temporal_door_example_runs(tmp_path):
    example = ROOT / "examples" / "temporal_door"
    keys = {
        f"{n.upper()}_PUBLIC_KEY": signoff("key", "create", f"{n}.key", cwd=tmp_path).stdout.strip()
        for n in ("agent", "lead")
    }
    with Process(tmp_path, "dev", "--port", 0, "--config", example / "signoff.yaml", **keys):
        address = json.loads((tmp_path / ".signoff" / "dev.json").read_text())["temporal"]
        command = [sys.executable, example / "door.py", address]
        ran = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
        shutil.copy(tmp_path / "lead.key", tmp_path / "agent.key")
        refused = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert (refused.returncode, "unverified" in refused.stderr) == (1, True), refused.stderr
    assert 'case closed: Done, as approved by lead ("Photos seen").' in ran.stdout, ran.stderr
    assert len((tmp_path / "refunds.log").read_text().splitlines()) == 1


def test_the_mcp_example_runs(tmp_path):
    folder = shutil.copytree(
        ROOT / "examples" / "mcp_proxy",
        tmp_path / "example",
        ignore=shutil.ignore_patterns("actions.yaml", "*.log", ".*"),
    )
    words = ["--safe", "get_order", "--write-actions", "actions.yaml", "--", sys.executable, "shop.py"]
    assert "has 1 action." in signoff("mcp", *words, cwd=folder).stdout
    with LocalGate(folder / "signoff.yaml") as gate:
        env = environment(SIGNOFF_URL=gate.url, SIGNOFF_TOKEN=gate.token("agent"))
        command = [sys.executable, "agent.py"]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as agent:
            try:
                assert agent.stdout.readline().startswith("Order A-1")
                assert agent.stdout.readline().startswith("PENDING")
                gate.approve(until(gate.pending)[0], by="lead")
                assert agent.stdout.readline().startswith("DONE")
                assert agent.wait(30) == 0
            finally:
                agent.kill()
    assert (folder / "refunds.log").read_text() == "A-1 48700\n"
