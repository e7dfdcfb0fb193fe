"""The generated pages say what the code does, and commands print on a terminal of any encoding."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import click
import pytest
from pydantic import create_model

from signoff.cli import main

GENERATE = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate.py"))
TERMINALS = {
    "ascii": {"PYTHONIOENCODING": "ascii"},
    "C locale": {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""},
    "latin-1": {"PYTHONIOENCODING": "latin-1"},
}


def test_the_generated_files_are_up_to_date():
    outdated = [
        file.name for file, text in GENERATE["generated"]().items() if file.read_text("utf-8") != text
    ]
    assert outdated == [], "Run `python docs/generate.py`."


def test_a_key_needs_a_description():
    with pytest.raises(ValueError, match="colour has no description"):
        list(GENERATE["settings"](create_model("Bare", colour=str), "", {}))


@pytest.mark.parametrize("help", [None, "[default: red]"])
def test_an_option_needs_a_description(monkeypatch, help):
    monkeypatch.setattr(main.commands["demo"], "params", [click.Option(["--colour"], help=help)])
    with pytest.raises(ValueError, match="signoff demo --colour has no description"):
        list(GENERATE["commands"]())


def test_a_route_needs_a_description():
    with pytest.raises(ValueError, match="GET /colours has no description"):
        list(GENERATE["routes"]({"paths": {"/colours": {"get": {"security": [], "responses": {}}}}}))


@pytest.fixture
def backtest(tmp_path):
    (tmp_path / "signoff.yaml").write_text("policy: policy.yaml\nactions: {refund: {args: {type: object}}}")
    (tmp_path / "policy.yaml").write_text("- {name: café 返金, action: refund, effect: deny}", "utf-8")
    (tmp_path / "calls.jsonl").write_text('{"action": "refund", "args": {}}')

    def run(terminal, *options):
        words = [sys.executable, "-m", "signoff", "policy", "backtest", "calls.jsonl", *options]
        return subprocess.check_output(words, cwd=tmp_path, env=os.environ | TERMINALS[terminal])

    return run


@pytest.mark.parametrize("terminal", ["ascii", "C locale"])
def test_an_ascii_terminal_gets_the_report(backtest, terminal):
    assert b"rule 1 (caf" in backtest(terminal)


def test_what_a_terminal_cannot_encode_is_spelt_out(backtest):
    assert r"café \u8fd4\u91d1" in backtest("latin-1").decode("latin-1")


def test_json_keeps_its_text_on_such_a_terminal(backtest):
    assert "café 返金" in str(json.loads(backtest("latin-1", "--json")))


@pytest.fixture
def in_the_c_locale(tmp_path):
    """Run a policy command where only a refund with the note "café" is allowed."""
    (tmp_path / "signoff.yaml").write_text(
        "policy: policy.yaml\nservices: {agent: {}}\n"
        "actions: {refund: {args: {type: object, properties: {note: {type: string}}}}}"
    )
    rule = "- {name: the note matches, action: refund, when: note == 'café', effect: allow}"
    (tmp_path / "policy.yaml").write_text(rule, "utf-8")

    def run(*words):
        command = [sys.executable, "-m", "signoff", "policy", *words]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | TERMINALS["C locale"])

    return run


def test_the_c_locale_reads_an_option_as_utf8_and_still_opens_a_path(in_the_c_locale, tmp_path):
    (tmp_path / "café.jsonl").write_text('{"action": "refund", "args": {}}')
    printed = in_the_c_locale("backtest", "café.jsonl", "--set", "note=café")
    allowed = next(line for line in printed.splitlines() if line.startswith(b"refund")).split()[1]
    assert allowed == b"1"


@pytest.mark.parametrize("given", [["note=café"], ["--args", "@café.json"]])
def test_the_c_locale_reads_arguments_as_utf8(in_the_c_locale, tmp_path, given):
    (tmp_path / "café.json").write_text('{"note": "café"}', "utf-8")
    assert b"is true" in in_the_c_locale("explain", "refund", *given)
