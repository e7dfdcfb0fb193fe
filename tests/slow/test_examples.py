"""The demo, the README's first steps and the retail example, run as their readers would."""

import asyncio
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console
from support import until
from support.stack import Process, environment, signoff

from signoff import demo
from signoff.cli import render
from signoff.shop.store import Store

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
    with pytest.raises(demo.Wrong, match="5 payments"):
        asyncio.run(demo.tell(Console(file=io.StringIO()), render.events))


def test_the_readme_leads_to_a_gated_action_of_ones_own(tmp_path):
    files = re.findall(
        r"```\w+\n# ([\w.]+\.(?:py|yaml))\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    assert [name for name, _ in files] == ["my_actions.py", "signoff.yaml", "policy.yaml", "agent.py"]
    for name, text in files:
        (tmp_path / name).write_text(text)
    tests = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "testing.md").read_text(), re.DOTALL)[1]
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
