"""Rules of the layout that import-linter can't see."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = [
    path
    for folder in ("src", "activities", "policy", "worker", "workflows")
    for path in sorted((ROOT / folder).rglob("*.py"))
]


def test_each_name_belongs_to_one_type():
    defined = defaultdict(list)
    for path in SOURCE:
        for name in re.findall(r"(?m)^(?:class )?([A-Z]\w*[a-z]\w*)(?:[(:]| =)", code_of(path)):
            defined[name].append(path.name)
    assert {name: paths for name, paths in defined.items() if len(paths) > 1} == {}


def code_of(path):
    nodes = ast.parse(path.read_text()).body
    return "\n".join(ast.unparse(node) for node in nodes if not isinstance(node, ast.Expr))


@pytest.mark.parametrize(
    "folder", ["src/signoff/api", "src/signoff/inbox", "src/signoff/channels", "activities"]
)
def test_no_door_or_activity_reaches_through_the_service_to_the_ledger(folder):
    nodes = (
        (path, node)
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    )
    assert [
        path.name for path, node in nodes if isinstance(node, ast.Attribute) and node.attr == "ledger"
    ] == []


def test_every_test_file_is_in_a_layer():
    """pytest looks only in these folders, so a file elsewhere would never run."""
    folders = {path.relative_to(ROOT / "tests").parts[0] for path in (ROOT / "tests").rglob("test_*.py")}
    assert folders == {"pure", "in_process", "stack", "slow"}
