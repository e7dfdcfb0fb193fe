"""Policies by team, actions that reload, rules that see who asks, and the auditor's report."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime

import pytest
from support import project
from support.stack import signoff_here

from signoff.config.live import LiveConfig
from signoff.config.settings import OidcSettings
from signoff.inbox.claims import person_with, what_to_configure
from signoff.inbox.signin import with_user_info
from signoff.model.directory import Directory, Person
from signoff.model.errors import SetupError
from signoff.testing import LocalGate

ANY = {"args": {"type": "object"}}


def teams(folder, **files):
    (folder / "policies" / ".hidden").mkdir(parents=True, exist_ok=True)
    (folder / "policies" / ".hidden" / "old.yaml").write_text("not a policy")
    (folder / "policies" / "README.md").write_text("not a policy")
    for name, text in files.items():
        (folder / "policies" / f"{name}.yaml").write_text(text)
    config = {"policy": "policies/", "actions": {"pay": ANY, "mail": ANY}, "services": {"agent": {}}}
    (folder / "signoff.yaml").write_text(json.dumps(config))
    return LiveConfig(folder / "signoff.yaml", clock=float)


def test_each_team_owns_a_file_and_a_new_one_is_taken_up(tmp_path):
    live = teams(tmp_path, payments="- {action: pay, effect: allow}")
    (tmp_path / "policies" / "support.yaml").write_text("rules: [{action: mail, effect: deny}]")
    live.poll(), live.poll()
    assert {name: rules[0].ruling.effect for name, rules in live.policy.rules.items()} == {
        "pay": "allow",
        "mail": "deny",
    }
    assert signoff_here("policy", "check", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (
            "- {action: mail, effect: deny}\n- {action: '*', effect: allow}",
            r"b.yaml:2: rule 2, action: .*a.yaml has rules for pay too",
        ),
        ("\n- {action: mail, effect: allow, when: nope}", "b.yaml:2: rule 1, when"),
        ("", "b.yaml:1: must be a list"),
    ],
)
def test_an_error_names_its_own_file(tmp_path, second, words):
    with pytest.raises(SetupError, match=words):
        teams(tmp_path, a="- {action: pay, effect: deny}", b=second)


def test_actions_in_yaml_reload(local, order, refused):
    (local.folder / "more.yaml").write_text(
        json.dumps({"actions": {"gift": local.settings["actions"]["credit"]}})
    )
    local.settings["actions_from"] = ["more.yaml"]
    local.save()
    for _ in range(4):
        local.service.live.poll()
    assert (local.propose(order, 100, action="gift").status, order.paid) == ("succeeded", [100])
    (local.folder / "more.yaml").write_text("actions: {gift: {args: 7}}")
    local.rules.insert(0, {"action": "gift", "effect": "deny"})
    local.save()
    local.service.live.poll(), local.service.live.poll()
    assert "more.yaml:1" in local.service.live.problems[0]
    assert local.propose(order, 100, action="gift").status == "denied"
    (local.folder / "more.yaml").write_text("actions: {}")
    del local.rules[0]
    local._reload()
    with refused("unknown_action"):
        local.propose(order, 100, action="gift")


def test_rules_and_hooks_see_who_asks(make_local, order):
    rule = {
        "action": "refund",
        "effect": "allow",
        "when": '"support_manager" in on_behalf_of_roles'
        ' and on_behalf_of == "manager" and requester_roles == []',
    }
    gate = make_local(rule)
    assert gate.propose(order, on_behalf_of="outsider").status == "pending"
    assert gate.propose(order, on_behalf_of="manager").status == "succeeded"
    told = {"requester": "agent", "on_behalf_of": "manager", "on_behalf_of_roles": ["support_manager"]}
    assert {name: order.calls["execute"][0][name] for name in told} == told


def test_an_argument_of_the_same_name_keeps_its_meaning(tmp_path):
    actions = {"own": {"args": {"properties": {"on_behalf_of": {"type": "string"}}}}}
    config = {"policy": "policy.yaml", "actions": actions, "people": {"lead": {}}, "services": {"agent": {}}}
    project.write(
        tmp_path, config, [{"action": "own", "when": 'on_behalf_of == "a customer"', "effect": "allow"}]
    )
    with LocalGate(tmp_path / "signoff.yaml") as gate:
        checked = gate.client("agent").check("own", {"on_behalf_of": "a customer"}, on_behalf_of="lead")
    assert checked.effect == "allow"
    assert "which the requester chooses" in signoff_here("policy", "check", cwd=tmp_path).stdout


def test_the_config_names_a_manager(make_local, order):
    rule = {"action": "refund", "effect": "require_approval", "approvers": [{"manager_of": "requester"}]}
    gate = make_local(rule, people={"outsider": {"manager": "lead2"}})
    assert gate.approve(gate.propose(order, by="outsider"), "lead2").status == "succeeded"


@pytest.mark.parametrize(
    ("person", "cause"),
    [(None, "it has no `on_behalf_of`"), ("lead", "lead has no active manager")],
)
def test_a_denial_says_why_there_is_no_manager_to_ask(make_local, order, person, cause):
    rule = {"action": "refund", "effect": "require_approval", "approvers": [{"manager_of": "on_behalf_of"}]}
    proposal = make_local(rule).propose(order, on_behalf_of=person)
    assert (proposal.status, cause in proposal.explanation) == ("denied", True)


PEOPLE = Directory(
    {
        "lead": Person(email="Lead@example.com"),
        "manager": Person(email="manager@example.com", oidc_subject="id-7"),
    }
)
EMAIL = {"sub": "s", "email": "lead@example.com"}


@pytest.mark.parametrize(
    ("claims", "settings", "name"),
    [
        (EMAIL | {"email_verified": True}, {}, "lead"),
        (EMAIL | {"email_verified": "true"}, {}, "lead"),
        (EMAIL | {"xms_edov": True}, {}, "lead"),
        (EMAIL, {}, None),
        (EMAIL | {"email_verified": "false"}, {}, None),
        (EMAIL, {"trust_email": True}, "lead"),
        (EMAIL | {"email_verified": False}, {"trust_email": True}, None),
        ({"sub": "id-7"}, {}, "manager"),
        ({"sub": "s", "oid": "id-7"}, {}, None),
        ({"sub": "s", "oid": "id-7"}, {"subject_claim": "oid"}, "manager"),
        ({"sub": "s", "email": "manager@example.com", "email_verified": True}, {}, None),
    ],
)
def test_who_signs_in(claims, settings, name):
    oidc = OidcSettings(issuer="https://login.example.com", client_id="c", **settings)
    assert person_with(claims, PEOPLE, oidc) == name
    assert f"to {claims[oidc.subject_claim]}." in what_to_configure(claims, oidc)


def report(gate, by="auditor", **filters):
    answer = gate.http("GET", "/v1/report", by=by, params=filters)
    return (
        list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))
        if answer.is_success
        else answer.status_code
    )


def test_the_report_has_a_row_for_each_proposal(make_local, provider, monkeypatch):
    monkeypatch.setattr("signoff.service.report._PAGE", 2)
    gate = make_local(now=datetime(2030, 1, 15, 12, tzinfo=UTC))
    approved = gate.approve(gate.propose(provider.order(), action="discreet", note="a secret note"))
    gate.advance("1d")
    gate.reject(gate.propose(provider.order()), "lead2", comment="No")
    gate.gate("agent").propose("credit", gate.args(provider.order(), 100), key="k", reason="=HYPERLINK(1)\nx")
    allowed, rejected, first = report(gate)
    shown = [first[name] for name in ("proposal_id", "requester", "approved_by", "rule", "status")]
    assert shown == [approved.id, "agent", "lead", approved.rule, "succeeded"]
    assert ("secret note" in str(first), rejected["rejected_by"], allowed["reason"][:2]) == (
        False,
        "lead2",
        "'=",
    )
    assert (
        report(gate, until="2030-01-15")
        == report(gate, person="lead")
        == report(gate, action="discreet")
        == [first]
    )
    assert report(gate, since="2030-01-16") == [allowed, rejected]
    assert [report(gate, "lead"), report(gate, "agent"), report(gate, since="soon")] == [403, 403, 422]


@pytest.mark.parametrize(
    ("in_the_token", "at_user_info", "name"),
    [
        ({"sub": "s"}, EMAIL | {"email_verified": True}, "lead"),
        (EMAIL, EMAIL | {"email_verified": True}, "lead"),
        ({"sub": "another"}, EMAIL | {"email_verified": True}, None),
        (EMAIL, {"sub": "s", "email": "own@example.com", "email_verified": True}, None),
    ],
)
def test_user_info_completes_a_thin_token_of_the_same_account(in_the_token, at_user_info, name):
    class Provider:
        async def userinfo(self, token):
            return at_user_info

    claims = asyncio.run(with_user_info(Provider(), {}, in_the_token))
    assert (
        person_with(claims, PEOPLE, OidcSettings(issuer="https://login.example.com", client_id="c")) == name
    )


def test_a_folder_may_have_a_linked_folder_and_a_file_of_calendars(tmp_path):
    (tmp_path / "policies" / "..data").mkdir(parents=True)
    (tmp_path / "policies" / "..data" / "a.yaml").write_text("- {action: pay, effect: deny}")
    (tmp_path / "policies" / "team").symlink_to("..data")
    live = teams(tmp_path, hours="calendars: {office: {time_zone: UTC}}")
    assert list(live.policy.rules) == ["pay"]


def test_a_worker_that_lacks_a_new_actions_secret_still_takes_the_policy(tmp_path):
    live = teams(tmp_path, a="- {action: pay, effect: allow}")
    live.require_credentials(live.queues)
    config = json.loads((tmp_path / "signoff.yaml").read_text())
    config["actions"]["gift"] = ANY | {"http": {"execute": "http://127.0.0.1:9/", "secret": "${NOT_SET}"}}
    (tmp_path / "signoff.yaml").write_text(json.dumps(config))
    (tmp_path / "policies" / "a.yaml").write_text(
        "[{action: pay, effect: deny}, {action: gift, effect: allow}]"
    )
    live.poll(), live.poll()
    assert (live.policy.rules["pay"][0].ruling.effect, list(live.actions)) == ("deny", ["pay", "mail"])
    assert "NOT_SET" in live.problems[0]
