"""`policy test`, and the warnings of `policy check`."""

import json

import pytest
from click.testing import CliRunner

from signoff.cli import main
from signoff.config.places import SHOP_CONFIG

CONFIG = """
policy: policy.yaml
people: {lead: {roles: [lead]}, manager: {roles: [lead, manager]}}
services: {agent: {}}
actions:
  pay:
    args: {properties: {n: {type: integer, minimum: 1}, free: {type: number}, s: {type: string, default: a}}}
    facts: {properties: {owed: {type: integer}, path: {}, commands: {}, customer: {}}}
    http: {inspect: "http://127.0.0.1:1/never-called"}
  blind:
    args: {properties: {n: {type: integer, minimum: 1}}}
"""
ASK, ALLOW, DENY = (
    {"effect": "require_approval", "approver_role": "lead"},
    {"effect": "allow"},
    {"effect": "deny"},
)
LIMITED = ALLOW | {"limit": {"count": 2, "per": "1h"}}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "signoff.yaml").write_text(CONFIG)

    def run(rules, *words, cases=None):
        lines = ({"action": "pay"} | ({"when": when} if when else {}) | rest for when, rest in rules)
        (tmp_path / "policy.yaml").write_text("".join(f"- {json.dumps(line)}\n" for line in lines))
        (tmp_path / "policy_tests.yaml").write_text(
            "cases:\n" + "".join(f"- {json.dumps(c)}\n" for c in cases or ())
        )
        return CliRunner().invoke(main, ["policy", *words], catch_exceptions=False)

    return run


def warned(run, *rules):
    found = json.loads(run(rules, "check", "--json").stdout)["warnings"]
    return [(warning["kind"], int(warning["message"].split(":")[1])) for warning in found]


@pytest.mark.parametrize(
    ("rules", "is_reached"),
    [
        ([(None, ASK), ("n < 5", ALLOW)], False),
        ([('not s == "a"', DENY), ('n > 1 && not  s=="a"', ALLOW)], False),
        ([("n <= 10", ALLOW), ('(10 > args.n) and s == "a"', ASK)], False),
        ([("n >= 2 and n <= 10", ALLOW), ("n == 10", DENY)], False),
        ([("n <= 10", LIMITED), ("n <= 5", ALLOW)], False),
        ([("n <= 10", LIMITED), ("n <= 10", ASK)], True),
        ([('s == "a"', LIMITED), (None, ALLOW), (None, ASK)], True),
        ([("n < 10", ALLOW), ("n <= 10", ASK)], True),
        ([("n == 10", ALLOW), ("n <= 10", ASK)], True),
        ([('n < 10 and s == "a"', ALLOW), ("n < 5", ASK)], True),
        ([("n < 10", ALLOW), ('n < 5 and n > 1 or s == "a"', ASK)], True),
        ([("n < 10", ALLOW), ("not n < 5", ASK)], True),
        ([("n < 10", ALLOW), ("n < 5 + 9", ASK)], True),
        ([("free > -5", DENY), ("free > -10", DENY)], True),
        ([(None, ALLOW), (None, DENY | {"action": "*"})], True),
    ],
)
def test_a_rule_is_called_unreachable_only_if_it_is(run, rules, is_reached):
    assert warned(run, *rules) == ([] if is_reached else [("unreachable", len(rules))])


@pytest.mark.parametrize(
    ("rules", "kinds"),
    [
        ([("free <= 5", ALLOW), ("free <= 50", ASK)], ["no_lower_bound"]),
        ([("facts.owed < 5", ASK)], ["no_lower_bound"]),
        ([("free <= 5 and free >= 0", ALLOW)], []),
        ([("free < 0", DENY), ("free <= 5", ALLOW)], []),
        ([("free <= 5", ALLOW | {"limit": {"sum": "free", "max": 9, "per": "1h"}})], []),
        ([("has(facts.x)", ALLOW | {"action": "blind"})], ["no_precondition", "no_facts"]),
        ([(None, DENY | {"action": "blind"})], []),
        ([(None, ASK | {"quorum": 3})], ["quorum"]),
        ([('facts.path.startsWith("/app")', ASK)], ["prefix"]),
        ([('facts.commands.all(c, c.startsWith("ls"))', ASK)], ["prefix"]),
        ([('facts["path"].startsWith("/app") or facts.commands[0].startsWith("ls")', ASK)], ["prefix"] * 2),
        ([('facts.customer.startsWith("test-")', ASK)], []),
        ([('shell(s).commands.all(c, c.program == "ls")', ALLOW)], ["redirects"]),
        (
            [
                (
                    None,
                    ASK
                    | {"approver_role": "manager", "quorum": 2, "escalate": [{"after": "1m", "to": "lead"}]},
                )
            ],
            [],
        ),
        ([(None, {"effect": "require_approval", "stages": [{"approver_role": "manager"}] * 2})], ["quorum"]),
    ],
)
def test_other_warnings(run, rules, kinds):
    assert warned(run, *rules) == [(kind, 1) for kind in kinds]


def test_a_warning_fails_only_a_strict_check(run):
    rules = [(None, ASK), (None, DENY)]
    assert "Warning: policy.yaml:2: rule 2: is never reached" in run(rules, "check").stdout
    assert [run(rules, "check", *more).exit_code for more in ([], ["--strict"])] == [0, 1]


def test_the_shops_cases_pass_and_reach_every_rule(run):
    report = json.loads(run([], "test", "--config", str(SHOP_CONFIG), "--json").stdout)
    assert (report["passed"], report["failed"], report["unreached"]) == (12, 0, [])


RULES = [("n < 5", LIMITED | {"name": "small"}), ("has(facts.owed)", DENY), ('s == "a"', ASK)]
CASE = {"name": "one", "action": "pay", "args": {"n": 1}, "facts": {}, "expect": "allow"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"times": 3}, "expected allow, got require_approval (rule 3: the limit of 2 per 1h"),
        ({"args": {"n": "1"}}, "got invalid (args.n: must be of type integer)"),
        ({"expect": {"effect": "allow", "rule": 3}}, "expected rule 3, got rule 1 (small)"),
        ({"expect": {"effect": "allow", "level": "silent"}}, "expected level silent, got none"),
        (
            {"times": 3, "expect": ASK | {"approver_role": "manager"}},
            "expected manager to be asked, got lead",
        ),
        ({"expect": {"effect": "allow", "rule": "smal"}}, "did you mean 'small'"),
        ({"expect": {"effect": "allow", "rule": 0}}, "there is no rule '0'"),
        ({"expect": ASK | {"approver_role": "led"}}, "there is no role 'led'"),
        ({"action": "pai"}, "did you mean 'pay'"),
        ({"after": "one"}, "there is no earlier case"),
        ({"now": "2030-01-01"}, "with its zone"),
        ({"facts": {"owed": "1"}, "expect": "deny"}, "don't fit the action's schema"),
        ({"facts": ..., "args": {"n": 9}, "expect": "deny"}, "needs `facts`"),
    ],
)
def test_a_wrong_case_fails_with_its_line(run, change, said):
    result = run(RULES, "test", cases=[{k: v for k, v in (CASE | change).items() if v is not ...}])
    assert result.exit_code == 1
    assert said in result.output and "policy_tests.yaml:2: " in result.output


def test_unreached_rules_are_named_and_no_cases_is_an_error(run):
    result = run(RULES, "test", cases=[CASE, CASE | {"name": "two", "times": 2}])
    assert (result.exit_code, "No case reaches rule 2, rule 3." in result.stdout) == (0, True)
    assert "there are none" in run(RULES, "test").stderr
