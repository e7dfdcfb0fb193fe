"""What importing Signoff costs, and that the docs say what the code does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import signoff
from signoff.actions.rest.settings import InspectSettings, RestSettings
from signoff.cli import main
from signoff.config.settings import (
    ActionSettings,
    FeishuSettings,
    HttpSettings,
    MailSettings,
    OidcSettings,
    Settings,
    SlackSettings,
    TemporalSettings,
    WebhookSettings,
)
from signoff.lifecycle.transitions import TRANSITIONS
from signoff.model.directory import Person
from signoff.model.errors import HTTP_STATUS
from signoff.policy.calendars import CalendarSpec
from signoff.policy.spec import GradedSpec, LimitSpec, RuleSpec

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *ROOT.glob("docs/**/*.md"),
    *ROOT.glob("deploy/*.md"),
    *ROOT.glob("examples/*/*.md"),
]


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from signoff import *", {"temporalio", "sqlalchemy", "fastapi", "cel_expr_python"}),
        ("from signoff import Gate, AsyncGate", {"httpx", "jsonschema_rs", "cryptography", "structlog"}),
        ("import signoff.cli", {"temporalio", "sqlalchemy", "pydantic", "httpx"}),
    ],
)
def test_importing_loads_nothing_heavy(statement, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True
    )
    assert unwanted & set(loaded.split()) == set()


def test_the_help_lists_each_command_with_its_own_first_sentence():
    listed = CliRunner().invoke(main, ["--help"], terminal_width=120).output
    for name, command in main.commands.items():
        assert re.search(rf"^  {name} +{re.escape(command.get_short_help_str(90))}$", listed, re.MULTILINE)
        assert command.name == name


def test_the_docs_diagram_is_the_transition_table():
    edges = (
        f"    {old} --> {new}: {event}" for old, row in TRANSITIONS.items() for event, new in row.items()
    )
    diagram = "\n".join(["stateDiagram-v2", "    [*] --> received", *edges])
    assert diagram in (ROOT / "docs" / "reference/concepts.md").read_text()


def test_the_docs_name_every_code_setting_command_and_public_name():
    text = "\n".join(page.read_text() for page in PAGES)
    models = (
        Settings,
        TemporalSettings,
        ActionSettings,
        HttpSettings,
        WebhookSettings,
        MailSettings,
        OidcSettings,
        SlackSettings,
        FeishuSettings,
        RuleSpec,
        LimitSpec,
        GradedSpec,
        CalendarSpec,
        Person,
        RestSettings,
        InspectSettings,
    )
    words = [*HTTP_STATUS, *signoff.__all__, *(name for model in models for name in model.model_fields)]
    assert [word for word in words if not re.search(rf"[`.@]{word}\b|  {word}: ", text)] == []
    assert [name for name in main.commands if f"signoff {name}" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    def exists(file, anchor):
        target = page.parent / file if file else page
        if not (anchor and target.is_file()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in (re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)

    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [target for target in targets if not exists(*target)] == []
