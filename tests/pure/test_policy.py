"""Rules, expressions and limits."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff import Call
from signoff.config.live import LiveConfig
from signoff.config.places import SHOP_CONFIG
from signoff.model.errors import ConfigError
from signoff.model.state import Request
from signoff.policy.compiler import compile_policy
from signoff.policy.expressions import Scope

NOW = datetime(2030, 1, 15, 12, tzinfo=UTC)
ITEM = {"type": "object", "properties": {"price": {"type": "number"}, "sku": {"type": "string"}}}
SCHEMA = {
    "type": "object",
    "$defs": {"item": ITEM},
    "properties": {
        "amount": {"type": "integer"},
        "rate": {"type": "number"},
        "name": {"type": "string"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "absent": {"type": "integer"},
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
        "free": {},
        **{name: {"type": "string"} for name in ("type", "now", "in", "not", "x-y", "size")},
    },
}
SCOPES = {"act": Scope(SCHEMA, {"type": "object", "properties": {"age": {"type": "integer"}}})}
ARGS = {"amount": 5_000_000_000, "rate": 10, "name": "Привет and or", "note": None, "free": 1}
ARGS |= {"items": [{"price": 2, "sku": "a"}, {"price": 0.5, "sku": "b"}]}
ARGS |= dict.fromkeys(("type", "now", "in", "not", "x-y", "size"), "mine")


def policy(*rules):
    return compile_policy([{"action": "act", **rule} for rule in rules], SCOPES, {"lead"})


def judge(rules, used=lambda *_: 0, **args):
    request = Request(action="act", args=ARGS | args, reason="why", evidence=("a photo", {"kind": "ticket"}))
    return rules.judge(request, "agent", {"age": 3}, NOW, used)


def holds(when):
    ruling = judge(policy({"when": when, "effect": "allow"}))
    assert "could not be evaluated" not in str(ruling.message)
    return ruling.effect == "allow"


@pytest.mark.parametrize(
    "when",
    [
        "amount == 5000000000 and amount > 0.5 and amount == 5e9",
        "rate <= 50 and rate == 10 and rate * 1.5 == 15 and rate in [10, 20] and facts.age < 3.5",
        "size(items) < 2.5 and items[0].price == 2",
        'not name == "a" and not not amount > 1',
        'name not in ["a", "b"] and not (name not in [name])',
        'name == "Привет and or" and size(name) == 13',
        """name.endsWith('and or') and r'\\d' != "\\"not" and '''or''' == "or" // and false""",
        "sum(items.map(i, i.price)) == 2.5 and sum([]) == 0",
        'items.all(name, name.price > 0) and name.startsWith("П")',
        '"A-B".lowerAscii().split("-") == ["a", "b"]',
        'args.type == "mine" and args.now == "mine" and args["in"] == "mine" and args["x-y"] == "mine"',
        'args.not == "mine" and size == "mine" and size(size) == 4',
        'requester == "agent" and now > timestamp("2030-01-01T00:00:00Z")',
        'now.getHours("+03:00") == 15',
        'evidence.exists(e, type(e) == map and e.kind == "ticket")',
        "note == null and not has(args.absent) and has(facts.age)",
        "(not true ? 1 : 2) == 2 and [not false, false][0]",
    ],
)
def test_these_are_true(when):
    assert (holds(when), holds(f"not ({when}\n)")) == (True, False)


_ATOMS = st.sampled_from(["1 < 2", "2 < 1", "1 == 1", "1 in [2]", "1 not in [2]", "2 not in [2]"])
_FORMULAS = st.recursive(
    _ATOMS,
    lambda inner: st.one_of(
        st.builds("not {}".format, inner),
        st.builds("({})".format, inner),
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner),
    ),
    max_leaves=8,
)


@given(_FORMULAS)
def test_and_or_not_bind_as_in_python(formula):
    assert holds(formula) == eval(formula)


@pytest.mark.parametrize(
    ("when", "problem"),
    [
        ("amout > 1", "unknown name 'amout'; did you mean 'amount'"),
        ("args.amout > 1", "args has no field 'amout'"),
        ('args["amout"] > 1', "args has no field 'amout'"),
        ("has(facts.aeg)", "facts has no field 'aeg'"),
        ("items.exists(i, i.prcie > 1)", "i has no field 'prcie'"),
        ("items[0].prcie > 1", "has no field 'prcie'"),
        ("name.length > 1", "name has no field 'length'"),
        ("name > 5", "'>' can't be used on (string, int)"),
        ('amount != "5000"', "'!=' can't be used on (int, string)"),
        ('facts.age == "3"', "'==' can't be used on (int, string)"),
        ("note == 5", "'==' can't be used on (string, int)"),
        ("rate <= 50 and name > 5", "'>' can't be used on (string, int)"),
        ("rate * 2 > 1", "make both decimals"),
        ("amount + 1", "must give a boolean"),
        ("amount >", "Syntax error"),
        ("amount = 1", "at '= 1'; to compare, write =="),
        ("len(name) > 1", "write size"),
        ("1 < amount < 5", "'<' can't be used on (bool, int)"),
        ("nosuch(amount)", "unknown name 'nosuch'"),
    ],
)
def test_these_are_refused_at_load(when, problem):
    with pytest.raises(ConfigError) as caught:
        policy({"when": when, "effect": "allow"})
    assert (problem in str(caught.value), caught.value.at) == (True, ("rules", 0, "when")), caught.value


@pytest.mark.parametrize(
    "when", ["absent > 1", "free", "amount / 0 > 1", 'free > "a"', "sum([name]) > 0", 'name.matches("(")']
)
@pytest.mark.parametrize("effect", ["allow", "deny"])
def test_a_rule_that_fails_or_is_not_boolean_denies_by_name_and_never_falls_through(when, effect):
    ruling = judge(policy({"name": "guard", "when": when, "effect": effect}, {"effect": "allow"}))
    assert (ruling.effect, ruling.rule) == ("deny", "rule 1 (guard)")
    assert "could not be evaluated" in ruling.message


def test_the_first_match_wins_and_no_match_denies():
    rules = policy({"when": "amount < 5", "effect": "deny"}, {"when": "amount < 9", "effect": "allow"})
    assert [judge(rules, amount=amount).effect for amount in (1, 7, 9)] == ["deny", "allow", "deny"]
    assert judge(policy()).effect == "deny"


def limited(**limit):
    return {"effect": "allow", "limit": {"per": "24h", **limit}}


def test_once_a_limit_is_used_up_only_rules_that_ask_or_deny_can_match():
    rules = policy(
        limited(count=3), {"effect": "allow"}, {"effect": "require_approval", "approver_role": "lead"}
    )
    assert judge(rules, lambda *_: 2).effect == "allow"
    asked = judge(rules, lambda *_: 3)
    assert (asked.rule, asked.charge, asked.message) == (
        "rule 3",
        None,
        "the limit of 3 per 1d in rule 1 is used up",
    )
    assert judge(policy(limited(count=3), {"effect": "allow"}), lambda *_: 3).effect == "deny"


def test_a_sum_may_reach_its_max_over_the_window_and_a_negative_summand_denies():
    rules, windows = (
        policy(limited(sum="rate", max=0.3), {"effect": "require_approval", "approver_role": "lead"}),
        [],
    )

    def used(charge, since, others):
        windows.append(NOW - since)
        return 0.1

    assert [judge(rules, used, rate=rate).effect for rate in (0.2, 0.21, -1)] == [
        "allow",
        "require_approval",
        "deny",
    ]
    assert set(windows) == {timedelta(hours=24)}


def test_usage_is_shared_by_name_and_otherwise_kept_apart():
    def counted(rules, amount):
        seen = []
        judge(rules, lambda charge, since, others: seen.append((charge, others)) or 0, amount=amount)
        return seen[0]

    def both(**limit):
        rules = policy(
            limited(count=3, by="name", **limit) | {"when": "amount < 5"},
            limited(count=3, by="name", **limit),
        )
        return counted(rules, 1), counted(rules, 9)

    (one, left_out), (other, _) = both(name="shared")
    assert (one, left_out) == (other, frozenset())
    (one, left_out), (other, _) = both()
    assert left_out == {other.rule} != {one.rule}


def test_groups_follow_the_value_not_its_spelling():
    rules = policy(limited(count=1, by="[name, free]"))
    groups = [judge(rules, free=value).charge.group for value in (1, 1.0, "1", True)]
    assert (groups[0] == groups[1], len(set(groups))) == (True, 3)


@pytest.fixture(scope="module")
def shop():
    return LiveConfig(SHOP_CONFIG)


@pytest.mark.parametrize(
    ("amount", "currency", "age_hours", "earlier", "effect"),
    [
        (5_000, "RUB", 1, 2, "allow"),
        (5_001, "RUB", 1, 0, "require_approval"),
        (100_000, "RUB", 1, 0, "require_approval"),
        (100_001, "RUB", 1, 0, "deny"),
        (100_001, "RUB", 25, 0, "deny"),
        (100, "USD", 1, 0, "deny"),
        (100, "RUB", 25, 0, "require_approval"),
        (100, "RUB", 1, 3, "require_approval"),
    ],
)
def test_the_shops_refund_policy(shop, amount, currency, age_hours, earlier, effect):
    evidence = ("a photo", {"ticket": 1}, {"observed_at": (NOW - timedelta(hours=age_hours)).isoformat()})
    args = {"order_id": "order-1001", "amount_minor": amount, "currency": currency}
    request = Request(action="refund", args=args, reason="why", evidence=evidence)
    assert shop.policy.judge(request, "agent", {}, NOW, lambda *_: earlier).effect == effect


@pytest.mark.parametrize(
    ("mail", "effect"),
    [
        ({}, "allow"),
        ({"to": ["lead@example.com", "customer@example.org"]}, "require_approval"),
        ({"to": ["lead@example.com.example.org"]}, "require_approval"),
        ({"attachments": ["invoice.pdf"]}, "require_approval"),
        ({"body": "Call +7 900 123-45-67"}, "require_approval"),
        ({"to": ["customer@example.org"], "body": "Card 4111 1111 1111 1111"}, "deny"),
    ],
    ids=json.dumps,
)
def test_the_shops_mail_policy(shop, mail, effect):
    action = shop.action("send_email")
    args = action.normalise_args(
        {"to": ["LEAD@example.com"], "subject": "Hello", "body": "Order 1001"} | mail
    )
    call = Call(
        proposal_id="p",
        action="send_email",
        args=args,
        idempotency_key="p",
        expected_version=None,
        not_after=NOW,
    )
    facts = asyncio.run(action.inspection(call)).facts
    request = Request(action="send_email", args=args, reason="why")
    assert shop.policy.judge(request, "agent", facts, NOW, lambda *_: 0).effect == effect


@pytest.mark.parametrize(
    ("effect", "line", "matches"),
    [("allow", "ls a", True), ("allow", "ls $V", False), ("deny", "ls $V", True)],
)
def test_an_allow_never_matches_a_shell_line_that_is_unknown(effect, line, matches):
    rules = policy({"when": 'shell(name).commands.all(c, c.program == "ls")', "effect": effect})
    assert (judge(rules, name=line).rule is not None) is matches


def test_a_rules_action_may_be_a_pattern():
    scopes = dict.fromkeys(("git_push", "git_log", "mail"), SCOPES["act"])
    compiled = compile_policy([{"action": "git_*", "effect": "allow"}], scopes, set())
    assert list(compiled.rules) == ["git_push", "git_log"]
    with pytest.raises(ConfigError, match="no action matches 'gti_"):
        compile_policy([{"action": "gti_*", "effect": "allow"}], scopes, set())


def test_a_misspelt_field_of_a_shell_line_is_refused_at_load():
    with pytest.raises(ConfigError, match="did you mean 'commands'"):
        policy({"when": "size(shell(name).comands) == 1", "effect": "allow"})
