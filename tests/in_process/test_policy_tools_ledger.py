"""Backtests of a ledger that the real gate wrote, and suggestions from it."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from support import project

from signoff.cli import main
from signoff.config.live import LiveConfig
from signoff.ledger import tables
from signoff.ledger.store import Ledger
from signoff.model.state import Request
from signoff.policy_tools.policies import PolicyFile
from signoff.policy_tools.replay import PastCall, PastStep
from signoff.policy_tools.suggest import suggest_changes, upper_bound


def command(local, *words, url=None):
    ledger = url or str(local.service.ledger._engine.url)
    (config := local.folder / "offline.yaml").write_text(json.dumps(local.settings | {"ledger": ledger}))
    result = CliRunner().invoke(main, ["policy", *words, "--config", str(config)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in words else result.stdout


def test_the_same_policy_changes_nothing_and_a_looser_one_names_each_no(local, order):
    def credit(amount, **more):
        return local.propose(order, amount, action="credit", **more)

    local.plan(*[("credit", local.args(order, amount, plan="limited")) for amount in (1, 2)])
    assert [credit(n, plan="limited").status for n in (3, 4)] == ["succeeded", "pending"]
    local.advance("24h")
    assert credit(5, plan="limited").status == "succeeded"
    rejected, changed = local.reject(credit(6000)), credit(7000)
    assert credit(6000).status == "denied"  # the cool-down
    local.approve(local.revise(changed, by="lead", amount_minor=10), by="lead2")
    local.revise(credit(8000), amount_minor=8001)  # by its requester, which is nobody's no
    assert [credit(1, plan="many").status, credit(200_000).status] == ["denied"] * 2
    local.unsure(order, 0.6, action="credit")
    local.ask()

    assert local.propose("no such order", 1).status == "denied"  # by its inspection

    same = command(local, "backtest", "--json")
    assert (same["changes"], same["outcomes"]) == ([], same["before"])
    assert list(same["outcomes"].values()) == [3, 7, 4, 0, 0]
    assert (same["levels"], same["decided"]) == ({"confirm": 1}, {"approved": 1, "rejected": 1, "changed": 1})

    (looser := local.folder / "looser.yaml").write_text(
        json.dumps(project.RULES).replace("<= 5000", "<= 9000")
    )
    overruled = command(local, "backtest", "--policy", str(looser), "--json")["rejected_now_allowed"]
    assert [one["where"] for one in overruled["items"]] == [rejected.id, changed.id]
    assert "2 would now run unasked" in command(local, "backtest", "--policy", str(looser))


def test_a_suggestion_comes_from_either_kind_of_ledger(make_local, new_database):
    local = make_local()
    local.rules = project.RULES[-3:]
    local._reload()
    for amount in range(7000, 7008):
        local.approve(local.propose("A-1", amount, action="credit"))
    local.revise(local.propose("A-1", 9000, action="credit"), by="lead", amount_minor=8000)
    assert "too little data: 8 decisions" in command(local, "suggest")
    assert "amount_minor could go from 5000 to 7500" in command(local, "suggest", "--risk", "0.5")

    with closing(Ledger(url := new_database())) as copy, local.service.ledger.reading() as reader:
        copy.prepare("default")
        with copy.writing() as writer:
            for table in (tables.proposals, tables.events):
                rows = reader.connection.execute(sa.select(table)).mappings()
                writer.connection.execute(table.insert(), list(map(dict, rows)))
    (found,) = command(local, "suggest", "--risk", "0.5", "--json", url=url)["suggestions"]
    assert (found["edit"], found["cards_saved"], found["rejections"]) == ("when: amount_minor <= 7500", 8, 1)
    assert found["wrong_share_at_most"] == pytest.approx(1 - (0.05 / 6) ** (1 / 8))


def suggested(folder, rules, calls):
    project.write(folder, project.config("http://127.0.0.1:1") | {"actions_from": []}, rules)
    live, start = LiveConfig(folder / "signoff.yaml"), datetime(2030, 1, 1, tzinfo=UTC)
    attempts = (
        PastCall(
            "",
            "credit",
            (PastStep(Request(action="credit", args={"amount_minor": amount}, reason=""), {}),),
            "agent",
            start + timedelta(hours=n),
            decided,
        )
        for n, (amount, decided) in enumerate(calls)
    )
    report = suggest_changes(live, PolicyFile.load(live), attempts, since=None, risk=0.1, confidence=0.95)
    return [(one["what"], one["to"], one["cards_saved"]) for one in report["suggestions"]]


ASK = {"action": "credit", "effect": "require_approval", "approver_role": "support_lead"}
ALLOW = {"action": "credit", "effect": "allow", "when": "100 >= amount_minor"}


def test_many_good_small_calls_do_not_hide_bad_large_ones(tmp_path):
    calls = [(110, "approved")] * 150 + [(900, "rejected")] * 2 + [(900, "approved")]
    assert suggested(tmp_path, [ALLOW, ASK], calls) == [("amount_minor", 125, 150)]


def test_nothing_is_suggested_that_lets_a_denied_call_run(tmp_path):
    deny = {"action": "credit", "effect": "deny", "when": "amount_minor == 111"}
    assert suggested(tmp_path, [ALLOW, deny, ASK], [(110, "approved")] * 60 + [(111, None)]) == []


def test_a_limit_can_be_raised(tmp_path):
    limited = ALLOW | {"limit": {"count": 1, "per": "2h"}}
    assert suggested(tmp_path, [limited, ASK], [(5, None), (5, "approved")] * 60) == [("limit.count", 2, 60)]


@pytest.mark.parametrize(
    ("hits", "trials", "alpha", "bound"),
    [
        (0, 59, 0.05, 0.04951),
        (1, 10, 0.05, 0.39416),
        (5, 10, 0.025, 0.81291),
        (10, 100, 0.025, 0.17622),
        (3, 3, 0.05, 1),
        (0, 0, 0.05, 1),
    ],
)
def test_the_bound_is_clopper_pearsons(hits, trials, alpha, bound):
    assert upper_bound(hits, trials, alpha) == pytest.approx(bound, abs=1e-5)
