"""The examples in the guides for services, approvers, operators and auditors, read from their pages."""

import csv
import json
import re
import shlex
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from ruamel.yaml import YAML
from support.auditing import Auditor
from support.echo import echoing
from support.mail import mail_server
from support.provider import SECRET
from support.stack import signoff_here

from signoff.config.files import load_config
from signoff.config.places import SHOP_CONFIG
from signoff.serving import listen, serving
from signoff.shop.server import create_shop
from signoff.shop.store import Store
from signoff.testing import LocalGate

GUIDES = Path(__file__).parents[2] / "docs" / "guides"


def blocks(guide, language, heading="Example"):
    page = (GUIDES / f"{guide}.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def commands(guide, heading="Example"):
    return blocks(guide, "sh", heading)[0].splitlines()


class Terminal:
    """Runs a guide's line. `ID` is the last id printed, and `--as` becomes that identity's token."""

    def __init__(self, folder, gate=None):
        self.folder, self.gate, self.id, self.env = folder, gate, None, {}

    def run(self, line):
        program, *words = (self.id if word == "ID" else word for word in shlex.split(line, comments=True))
        assert program == "signoff"
        env = dict(self.env)
        if "--as" in words:
            *words, _, name = words
            env |= {"SIGNOFF_URL": self.gate.url, "SIGNOFF_TOKEN": self.gate.token(name)}
        ran = signoff_here(*words, cwd=self.folder, input="y\n", **env)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        if words[0] == "propose":
            self.id = re.search(r"p_[0-9a-f]{24}", ran.stdout)[0]
        return ran.stdout

    @property
    def proposal(self):
        return self.gate.client("agent").get(self.id)


@asynccontextmanager
async def shop_server(folder):
    store = Store(folder / "shop.db")
    with closing(store.transaction), listen(0) as listener:
        async with serving(create_shop(store, SECRET), listener) as url:
            yield url


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """The example shop's config and hooks, as `signoff dev` serves them in an empty folder."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(shop_server(tmp_path)) as url:
        monkeypatch.setenv("SIGNOFF_SHOP_URL", url)
        monkeypatch.setenv("SIGNOFF_SHOP_SECRET", SECRET)
        with LocalGate(SHOP_CONFIG) as gate:
            yield Terminal(tmp_path, gate)


@pytest.fixture
def rest(tmp_path, monkeypatch):
    """A terminal on the REST guide's two files, and the API that they call."""
    for text in blocks("rest", "yaml"):
        (tmp_path / text.split()[1]).write_text(text)
    with echoing() as api:
        monkeypatch.setenv("SHOP_URL", api.url)
        monkeypatch.setenv("SHOP_TOKEN", "shop-token")
        with LocalGate(tmp_path / "signoff.yaml") as gate:
            yield Terminal(tmp_path, gate), api


def test_the_rest_example_sends_the_refund_only_once_it_is_approved(rest):
    (terminal, api), (propose, approve) = rest, commands("rest")
    api.replies["GET /orders/A-1"] = [(200, {"balance": 5000}, {})] * 2
    terminal.run(propose)
    assert [request["line"] for request in api.requests] == ["GET /orders/A-1"]
    terminal.run(approve)
    assert terminal.proposal.status == "succeeded"
    sent = api.requests[-1]
    assert sent["line"] == "POST /orders/A-1/refunds"
    assert json.loads(sent["body"]) == {"amount_minor": 900}
    assert sent["headers"]["Authorization"] == "Bearer shop-token"
    assert sent["headers"]["Idempotency-Key"] == terminal.id


def test_the_rest_example_sends_nothing_if_the_order_has_changed(rest):
    terminal, api = rest
    api.replies["GET /orders/A-1"] = [(200, {"balance": 5000}, {}), (200, {"balance": 100}, {})]
    terminal.run(commands("rest")[0])
    assert terminal.gate.approve(terminal.id, by="lead").status == "stale"
    assert [request["line"] for request in api.requests] == ["GET /orders/A-1"] * 2


def test_the_temporal_guides_setup_lists_the_keys_that_it_makes(tmp_path, monkeypatch):
    """tests/slow/test_examples.py runs the rest, which needs Temporal."""
    enter, create, export, _ = commands("temporal", "Run the example")
    example = GUIDES.parents[1] / enter.removeprefix("cd ")
    terminal = Terminal(tmp_path)
    made = [terminal.run(line).strip() for line in create.split(";")]
    for variable, line in re.findall(r"(\w+)=\$\((.*?)\)", export):
        monkeypatch.setenv(variable, terminal.run(line).strip())
    settings = load_config(example / "signoff.yaml").settings
    assert [each.keys[0].public_key for each in (settings.services["agent"], settings.people["lead"])] == made


def test_the_approvers_example_lists_and_approves_a_refund(shop):
    propose, pending, approve = commands("approvers")
    shop.run(propose)
    assert shop.id in shop.run(pending)
    assert "487.00 RUB" in shop.run(approve)
    assert shop.proposal.status == "succeeded"


def test_an_approver_asks_back_and_the_proposal_stays_pending(shop):
    for line in (commands("approvers")[0], *commands("approvers", "Asking back")):
        shop.run(line)
    assert "Yes, in ticket-2." in shop.run("signoff show ID --as lead")
    assert shop.proposal.status == "pending"


def test_the_operators_example_holds_a_refund_until_the_resume(shop):
    pause, propose, held, resume = commands("operators")
    shop.run(pause)
    shop.run(propose)
    assert shop.id in shop.run(held)
    shop.run(resume)
    assert shop.proposal.status == "succeeded"


def test_an_operator_settles_an_unknown_outcome(tmp_path, make_local, order):
    local = make_local(people={"manager": {"roles": ["operator"]}})
    order.script["execute"].append("drop")
    terminal = Terminal(tmp_path, local.local)
    terminal.id = local.reaches(local.propose(order, 100, action="blind"), "unknown").id
    terminal.run(*commands("operators", "Settle an unknown outcome"))
    assert terminal.proposal.status == "succeeded"
    assert order.paid == [100]


def test_an_operator_makes_lists_and_revokes_a_token(tmp_path):
    create, listed, revoke = commands("operators", "Tokens")
    terminal = Terminal(tmp_path)
    terminal.run(create)
    assert "agent" in terminal.run(listed)
    terminal.run(revoke)
    assert terminal.run(listed) == "No tokens.\n"


def test_the_auditors_example_verifies_the_ledger_and_exports_a_trail(tmp_path, local, order):
    paid = local.approve(local.propose(order))
    terminal = Terminal(Auditor.of(local).folder)
    terminal.id = paid.id
    for line in commands("auditors"):
        terminal.run(line)
    assert json.loads((terminal.folder / "january.json").read_text())["format"] == "signoff.checkpoint/1"
    rows = csv.DictReader((terminal.folder / "trail.csv").read_text("utf-8-sig").splitlines())
    assert "lead" in [row["actor"] for row in rows if row["decision"] == "approve"]


def test_the_policy_example_answers_as_its_guide_says(tmp_path):
    checked, tested, explained = map(Terminal(tmp_path).run, commands("policy-tools"))
    assert "OK" in checked
    assert " 0 failed" in tested
    assert f"`{explained.splitlines()[0]}`" in (GUIDES / "policy-tools.md").read_text()


def test_the_policy_guides_cases_pass(tmp_path):
    (tmp_path / "cases.yaml").write_text(*blocks("policy-tools", "yaml", "Tests"))
    assert "2 passed, 0 failed" in Terminal(tmp_path).run("signoff policy test cases.yaml")


def test_the_channels_example_mails_the_lead(tmp_path):
    config, terminal = YAML(typ="safe").load(*blocks("channels", "yaml")), Terminal(tmp_path)
    terminal.env["SMTP_PASSWORD"] = "mail-password"
    with mail_server() as box:
        config["mail"] |= {"host": "127.0.0.1", "port": box.port, "security": "none"}
        (tmp_path / "signoff.yaml").write_text(json.dumps(config))
        (tmp_path / "policy.yaml").write_text("[]")
        terminal.run(*commands("channels"))
    assert [mail["To"] for mail in box.mails] == ["lead@example.com"]
    assert box.logins == [("signoff", "mail-password")]
