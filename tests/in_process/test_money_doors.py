"""Money as people meet it in the inbox, at the terminal and on chat cards."""

import html
import json
import re
import secrets
import shlex

import pytest
from click.testing import CliRunner
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel
from support import project
from support.local import Local

from signoff import Action
from signoff.channels.cards import chat_card
from signoff.channels.sample import sample
from signoff.cli import main
from signoff.inbox import add_inbox
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError
from signoff.service.channel import Notification
from signoff.service.door import Door

KEY = SigningKey()
ITEM = {"type": "object", "properties": {"amount": {"type": "integer"}}}
PROPERTIES = project.ARGS["properties"] | {  # the shared rules read these
    "plan": {"type": "string"},
    "amount": {"type": "integer", "minimum": 1},
    "currency": {"type": "string"},
    "items": {"type": "array", "items": ITEM},
    "price": {"type": "number"},
    "weight": {"type": "number"},
    "tip": {"enum": [100, 500]},
}
PAY = {
    "args": {"type": "object", "properties": PROPERTIES},
    "money": {"amount": "currency", "price": "currency", "tip": "currency"},
}
RULE = {"action": "*", "effect": "require_approval", "approver_role": "support_lead"}
PAYOUT = {"items": [{"amount": 1_000}, {"amount": 9_000_000}], "currency": "RUB"}
AMOUNT = "major.args.amount"


@pytest.fixture(scope="module")
def gate(tmp_path_factory, provider):
    actions = {"refund": PAY, "pay": PAY, "hidden": PAY | {"sensitive": ["amount"]}}
    actions["stripe"] = PAY | {"currency_exponents": {"ISK": 2}}
    settings = {"actions": actions, "cool_down": "off", "api_keys": [{"public_key": KEY.public.public_key}]}
    with Local(tmp_path_factory.mktemp("money"), provider, [RULE], **settings) as running:
        yield running


@pytest.fixture(scope="module")
def inbox(gate):
    app = FastAPI()
    add_inbox(app, Door(gate.service, KEY, "inbox"), lambda name: name, https=False)
    with TestClient(app) as browser:
        browser.get("/signin?dev=lead")
        yield browser


def propose(gate, action="pay", **args):
    args = args or {"amount": 48_700, "currency": "RUB"}
    return gate.gate("agent").propose(action, args, key=secrets.token_hex(8), reason="Due")


class RevisionPage:
    """Posts what a browser with no JavaScript would: the page's own controls, with some typed over."""

    def __init__(self, gate, inbox, proposal):
        self.gate, self.inbox, self.proposal = gate, inbox, proposal
        self.html = inbox.get(f"/revise/{proposal.id}").text

    @property
    def controls(self):
        found = re.findall(r'<input(?! type="checkbox")[^>]* name="([^"]+)"[^>]* value="([^"]*)"', self.html)
        found += re.findall(r'<textarea[^>]* name="([^"]+)"[^>]*>\n?([^<]*)', self.html)
        return {name: html.unescape(value) for name, value in found}

    @property
    def text(self):
        return " ".join(html.unescape(re.sub("<[^>]+>", "", self.html)).split())

    def submit(self, typed=(), without=None):
        form = {name: value for name, value in self.controls.items() if name != without} | dict(typed)
        self.html = self.inbox.post(f"/revise/{self.proposal.id}", data=form).text
        return self

    @property
    def made(self):
        """The new proposal's real arguments, if there is one."""
        with self.gate.service.ledger.reading() as reader:
            successor = reader.get(self.proposal.id).superseded_by
            return successor and reader.get(successor).request.args


@pytest.fixture
def revising(gate, inbox):
    return lambda *action, **args: RevisionPage(gate, inbox, propose(gate, *action, **args))


@pytest.fixture
def terminal(gate):
    def run(line, code=0):
        access = ["--url", gate.local.url, "--token", gate.local.token("agent")]
        done = CliRunner().invoke(main, [*shlex.split(line), *access], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    return run


def test_an_amount_is_typed_as_it_is_shown_and_is_previewed_before_it_is_made(revising):
    page = revising()
    assert page.controls[AMOUNT] == "487.00"
    assert "300.00 RUB (30000)" in page.submit({AMOUNT: "300.00"}).text
    assert page.made is None
    assert page.submit().made == {"amount": 30_000, "currency": "RUB"}


@pytest.mark.parametrize(("typed", "shown"), [("30.00", "30.00 RUB (3000)"), ("487", "487.00 RUB (48700)")])
def test_an_amount_that_is_changed_after_its_preview_is_previewed_again(revising, typed, shown):
    page = revising().submit({AMOUNT: "300.00"}).submit({AMOUNT: typed})
    assert shown in page.text
    assert page.made is None


@pytest.mark.parametrize("typed", ["1.000", "1,000", "300,00", "300 EUR"])
def test_an_ambiguous_amount_is_refused_and_stays_in_its_box(revising, typed):
    page = revising().submit({AMOUNT: typed})
    assert "write it like 1,234.50" in page.text
    assert page.controls[AMOUNT] == typed
    assert page.submit().made is None


def test_a_limit_of_the_schema_is_told_as_money(revising):
    assert "must be at least 0.01 RUB" in revising().submit({AMOUNT: "-5"}).submit().text


def test_untouched_amounts_keep_their_exact_values_with_no_preview(revising):
    args = PAYOUT | {"amount": 2**53 - 1, "price": 19.99, "tip": 500}
    assert revising(**args).submit({"args.weight": "0.1"}).made == args | {"weight": 0.1}


def test_a_choice_of_amounts_is_labelled_as_money(revising):
    assert '<option value="500">5.00 RUB</option>' in revising().html


def test_an_amount_is_read_in_the_currency_that_the_same_form_gives(revising):
    page = revising().submit({"args.currency": "KWD"})
    assert "487.000 KWD (487000)" in page.text
    assert "JPY has none" in page.submit({"args.currency": "JPY"}).text
    assert "has no known currency" in page.submit({"args.currency": "ZZZ"}).text
    assert page.made is None


def test_an_amount_in_an_unknown_currency_is_typed_in_minor_units(revising):
    page = revising(amount=48_700, currency="ZZZ")
    assert "in minor units" in page.text
    assert "give a whole number of minor units" in page.submit({"args.amount": "300.00"}).text
    assert page.submit({"args.amount": "30000"}).submit().made["amount"] == 30_000


def test_a_form_from_before_an_upgrade_still_posts_minor_units(revising):
    page = revising().submit({"args.amount": "30000"}, without=AMOUNT)
    assert "300.00 RUB (30000)" in page.text
    assert "may be in major or minor units" in page.submit({"args.amount": "300.00"}).text
    assert page.submit({"args.amount": "30000"}).submit().made["amount"] == 30_000


def test_an_amount_whose_field_is_no_longer_money_is_not_dropped_in_silence(revising):
    page = revising().submit({"major.args.weight": "3.00"})
    assert "is no longer typed as money" in page.text
    assert page.made is None


def test_amounts_inside_json_are_shown_and_typed_with_their_currency(revising):
    page = revising(**PAYOUT)
    shown = page.controls["args.items"]
    assert json.loads(shown) == [{"amount": "10.00 RUB"}, {"amount": "90,000.00 RUB"}]
    for bare in ("20.00", "20.50", '"20.00"'):
        page.submit({"args.items": shown.replace('"10.00 RUB"', bare)})
        assert 'items[0].amount: may be in major or minor units; write it like "1,234.50 RUB"' in page.text
    assert "other than JPY" in page.submit({"args.items": shown, "args.currency": "JPY"}).text
    page.submit({"args.items": shown.replace("10.00", "20.00"), "args.currency": "RUB"})
    assert page.submit().made["items"] == [{"amount": 2_000}, {"amount": 9_000_000}]


def test_each_step_of_a_plan_has_its_own_currency(gate, inbox):
    steps = [("pay", {"amount": 500, "currency": code}) for code in ("RUB", "JPY", "IQD")]
    page = RevisionPage(gate, inbox, gate.gate("agent").plan(steps, key="three", reason="Due"))
    typed = {"drop": "0", "major.args.steps[1].args.amount": "3", "major.args.steps[2].args.amount": "3"}
    assert "Step 3: amount 3.000 IQD (3000)" in page.submit(typed).text
    assert [step["args"]["amount"] for step in page.submit(typed).made["steps"]] == [3, 3_000]


def test_a_hidden_amount_is_never_shown_so_it_must_name_its_currency(revising):
    page = revising("hidden")
    assert "487.00" not in page.text
    assert "may be in major or minor units" in page.submit({AMOUNT: "777.77"}).text
    assert "777.77" not in page.html
    assert page.submit({AMOUNT: "777.77 RUB"}).made["amount"] == 77_777


def test_a_hidden_amount_is_kept_only_in_a_currency_with_the_same_decimals(revising):
    page = revising("hidden").submit({"args.currency": "JPY"})
    assert "the new currency has other decimals" in page.text
    assert page.submit({"args.currency": "EUR"}).made == {"amount": 48_700, "currency": "EUR"}


def test_no_list_gives_one_amount_for_a_payout_of_several(gate, inbox, terminal):
    earlier = propose(gate, **PAYOUT)
    gate.reject(earlier)
    proposal = propose(gate, **PAYOUT | {"weight": 1})
    assert '<span class="money">2 amounts</span>' in inbox.get("/", params={"q": proposal.id}).text
    assert "by lead · 2 amounts" in inbox.get(f"/proposals/{proposal.id}").text
    assert "· 2 amounts" in " ".join(terminal("list --limit 1").stdout.split())


def test_every_card_uses_the_actions_own_exponent(gate, inbox, terminal):
    proposal = propose(gate, "stripe", amount=48_700, currency="isk")
    notice = Notification(sample().event, proposal, gate.service.live.money)
    assert "amount: 487.00 ISK" in chat_card(notice, "lead", "").sections[0][1]
    assert "487.00 ISK" in inbox.get(f"/proposals/{proposal.id}").text
    assert "amount = 487.00 ISK (48700)" in terminal(f"show {proposal.id}").stdout


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("amount=30000", {"amount": 30_000}),
        ("amount='300.00 RUB'", {"amount": 30_000}),
        ("amount='300.00 RUB (30000)'", {"amount": 30_000}),
        ("""items='[{"amount": "1.50 RUB"}, {"amount": 7}]'""", {"items": [{"amount": 150}, {"amount": 7}]}),
        ("""--args '{"amount": 48700.0}'""", {"amount": 48_700}),
        ("weight=300.00 price=19.99", {"weight": 300, "price": 19.99}),
    ],
)
def test_the_terminal_reads_integers_as_minor_units_and_the_rest_as_shown(terminal, typed, stored):
    made = json.loads(terminal(f"propose pay currency=RUB {typed} -r Due --json").stdout)
    assert made["args"] == {"currency": "RUB"} | stored


@pytest.mark.parametrize(
    "typed",
    [
        *(f"amount={bare}" for bare in ("300.00", "300.0", "300.50", "1.000", "300,00", "300EUR")),
        """items='[{"amount": 300.00}]'""",
        """--args '{"amount": 300.00}'""",
    ],
)
def test_the_terminal_refuses_decimals_with_no_currency(terminal, typed):
    assert 'write it like "1,234.50 RUB"' in terminal(f"propose pay currency=RUB {typed} -r Due", 1).stderr


def test_revising_at_the_terminal_says_how_the_amount_was_read(gate, terminal):
    proposal = propose(gate)
    assert "major or minor units" in terminal(f"revise {proposal.id} amount=300.00", 1).stderr
    assert terminal(f"revise {proposal.id} amount=300RUB").stderr == "amount = 300.00 RUB (30000)\n"


def test_the_terminal_reads_the_amounts_of_a_plans_steps(gate, terminal):
    plan = gate.gate("agent").plan([("pay", {"amount": 5, "currency": "RUB"})], key="one", reason="Due")
    steps = json.dumps([{"action": "pay", "args": {"amount": "3.00 RUB", "currency": "RUB"}}])
    assert terminal(f"revise {plan.id} steps='{steps}'").stderr == "Step 1: amount = 3.00 RUB (300)\n"


def test_policy_explain_reads_money_as_propose_does(gate):
    words = ["policy", "explain", "pay", "currency=RUB", "--json", "--config", f"{gate.folder}/signoff.yaml"]
    assert json.loads(CliRunner().invoke(main, [*words, "amount=300RUB"]).stdout)["args"]["amount"] == 30_000
    assert "major or minor units" in CliRunner().invoke(main, [*words, "amount=300.00"]).stderr


def test_a_backtest_says_that_it_reads_decimals_as_minor_units(gate, tmp_path):
    (calls := tmp_path / "calls.csv").write_text("action,amount,currency\npay,300.00,RUB\n")
    words = ["policy", "backtest", str(calls), "--json", "--config", f"{gate.folder}/signoff.yaml"]
    assert "'amount' has decimals, but is read as minor units" in CliRunner().invoke(main, words).stdout


def test_over_http_a_whole_number_is_minor_units_however_it_is_spelt(gate):
    body = '{"action": "pay", "args": {"amount": 300.00, "currency": "RUB"}, "reason": "Due"}'
    answer = gate.http("POST", "/v1/proposals", content=body, headers={"Idempotency-Key": "spelt"})
    assert answer.json()["args"]["amount"] == 300


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"currency_exponents": {"isk": 2}}, "in capitals"),
        ({"currency_exponents": {"ISK": -1}}, "at least 0|or equal to 0"),
        ({"currency_exponents": {"ISK": True}}, "integer|whole number"),
        ({"currency_exponents": {"ISK": 2}, "money": {"amount": "EUR"}}, "can be in ISK"),
    ],
)
def test_a_wrong_exponent_is_refused_at_load(make_local, settings, problem):
    with pytest.raises(SetupError, match=f"currency_exponents.*({problem})"):
        make_local(actions={"pay": PAY | settings})


def test_a_python_action_takes_exponents_too():
    class Pay(BaseModel):
        amount: int

    action = Action("pay", args=Pay, money={"amount": "ISK"}, currency_exponents={"ISK": 2})
    assert action._definition().options.currency_exponents == {"ISK": 2}
    with pytest.raises(ValueError, match="currency_exponents"):
        Action("pay", args=Pay, money={"amount": "ISK"}, currency_exponents={"ISK": 100})
