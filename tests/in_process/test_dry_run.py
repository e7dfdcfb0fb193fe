"""`POST /v1/check`, `policy explain` and the shadow policy."""

import json

import pytest
from click.testing import CliRunner

from signoff.cli import main
from signoff.config.places import SHOP_CONFIG

RULES = [
    {
        "action": "*",
        "when": 'currency == "RUB" and amount_minor <= 100',
        "effect": "allow",
        "limit": {"count": 1, "per": "1h"},
    },
    {"action": "*", "when": "amount_minor <= 200", "effect": "allow"},
    {
        "action": "*",
        "when": "facts.paid_minor < 1000 and not has(args.note)",
        "effect": "require_approval",
        "approver_role": "support_lead",
    },
    {"action": "*", "when": 'note.startsWith("IBAN")', "effect": "deny"},
]


def test_a_check_says_why_rule_by_rule_agrees_with_the_gate_and_creates_nothing(make_local, order):
    gate = make_local(*RULES)
    found = gate.gate("agent").check("refund", gate.args(order, 300))
    assert (found.effect, found.explanation) == (
        "require_approval",
        "It would wait for approval by support_lead.",
    )
    assert [(each.outcome, each.why) for each in found.rules[:4]] == [
        ("not_matched", "`amount_minor <= 100` is false, as amount_minor is 300"),
        ("not_matched", "`amount_minor <= 200` is false, as amount_minor is 300"),
        ("matched", "`facts.paid_minor < 1000 and not has(args.note)` is true, as facts.paid_minor is 0"),
        ("not_reached", "rule 3 came first"),
    ]
    assert [gate.gate("agent").check("refund", gate.args(order, 50)).effect for _ in range(2)] == [
        "allow"
    ] * 2
    assert (gate.gate("auditor").feed().items, order.paid) == ([], [])

    gate.propose(order, 50)
    used_up = gate.gate("agent").check("refund", gate.args(order, 50))
    assert [each.outcome for each in used_up.rules[:3]] == ["limit_reached", "not_matched", "matched"]
    gate.reject(gate.propose(order, 50))
    assert (
        "lead rejected the same request"
        in gate.gate("agent").check("refund", gate.args(order, 50)).explanation
    )


def test_a_check_masks_secrets_names_errors_and_refuses_what_a_proposal_would(make_local, order, refused):
    gate = make_local(*RULES)
    check = gate.gate("agent").check
    secret = check("discreet", gate.args(order, 300, note="IBANx"))
    assert (secret.effect, "IBANx" in secret.model_dump_json()) == ("deny", False)
    assert check("refund", gate.args(order, 300, note=5)).rules[3].outcome == "error"
    assert (
        check("refund", gate.args("no-such-order")).explanation
        == "It would be denied: its target was not found."
    )
    with refused("invalid_arguments"):
        check("refund", gate.args(order, 0))
    order.always["inspect"] = (503, {})
    with refused("unavailable"):
        check("refund", gate.args(order))


@pytest.mark.parametrize(
    ("more", "effect"), [([], "require_approval"), (["--facts", '{"paid_minor": 5000}'], "deny")]
)
def test_explain_needs_no_running_gate(make_local, order, more, effect):
    words = ["policy", "explain", "refund", f"order_id={order.id}", "amount_minor=300", "currency=RUB", *more]
    words += ["--config", str(make_local(*RULES).folder / "signoff.yaml")]
    assert json.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)["effect"] == effect
    assert "is false, as amount_minor is 300" in CliRunner().invoke(main, words).stdout
    assert len(order.calls["inspect"]) == (0 if more else 2)


def test_a_shadow_policy_lists_its_differences_has_its_own_limits_and_never_acts(
    make_local, tmp_path, order, refused
):
    shadow = [
        {"action": "*", "when": "amount_minor == 1", "effect": "deny"},
        {
            "action": "*",
            "when": "amount_minor <= 9000",
            "effect": "allow",
            "limit": {"count": 2, "per": "1h"},
        },
        {"action": "*", "effect": "require_approval", "approver_role": "support_lead"},
    ]
    (tmp_path / "next.yaml").write_text(json.dumps(shadow))
    gate = make_local(shadow_policy="next.yaml")
    made = [gate.propose(order, amount, action="credit") for amount in (1, 7000, 7001, 7002)]
    assert ([each.status for each in made], order.paid) == (["succeeded", *["pending"] * 3], [1])
    page = gate.gate("auditor").shadow()
    assert (page.compared, page.different) == (4, 3)
    assert [(each.proposal.id, each.live.effect, each.shadow.effect) for each in page.items][1:] == [
        (made[1].id, "require_approval", "allow"),
        (made[0].id, "allow", "deny"),
    ]
    with refused("not_eligible"):
        gate.gate("agent").shadow()
    words = ["policy", "shadow", "--url", gate.local.url, "--token", gate.local.token("operator")]
    assert "3 of the 4 proposals" in CliRunner().invoke(main, words).stdout

    for text, compared in (
        ("- nonsense", 4),
        ("[]", 0),
    ):  # a broken edit is ignored; a new version starts afresh
        (tmp_path / "next.yaml").write_text(text)
        gate._reload()
        assert gate.gate("auditor").shadow().compared == compared


@pytest.mark.parametrize("now", ["0001-01-01T00:00Z", "9999-12-31T23:59Z", "soon"])
def test_explain_names_a_time_that_it_cannot_use(now):
    words = ["policy", "explain", "refund", "order_id=A", "amount_minor=1", "currency=RUB", "--now", now]
    result = CliRunner().invoke(main, [*words, "--config", str(SHOP_CONFIG)], catch_exceptions=False)
    assert (result.exit_code != 0, "--now" in result.stderr) == (True, True)
