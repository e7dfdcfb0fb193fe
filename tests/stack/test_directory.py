"""The directory and its credentials, in real processes."""

import json
from contextlib import closing

from support import until
from support.scim import GROUP, SETTINGS, IdentityProvider
from support.stack import Process, Stack, deployment, signoff_here, together

from signoff import Gate
from signoff.ledger import tables as t
from signoff.ledger import tokens
from signoff.ledger.store import Ledger
from signoff.model.envelope import SigningKey
from signoff.serving import free_port


def test_giving_and_taking_a_role_are_in_the_audit(dev, order):
    def changes():
        lines = map(json.loads, signoff_here("audit", "export", cwd=dev.folder).stdout.splitlines())
        found = (each["data"] for each in lines if each["type"] == "member_changed")
        return [(each["roles_given"], each["roles_taken"]) for each in found if each["name"] == "outsider"]

    before = len(changes())
    with dev.edited(lambda stack: stack.settings["people"]["outsider"].update(roles=["support_lead"])):
        until(lambda: changes()[before:])
        proposal = dev.reaches(dev.approve(dev.propose(order), "outsider"), "succeeded")
    until(lambda: changes()[before:] == [(["support_lead"], []), ([], ["support_lead"])])
    assert dev.events(proposal, "voted")[0].data["roles"] == ["support_lead"]


def test_a_token_that_a_worker_writes_authenticates_nobody(dev, refused):
    with closing(Ledger(dev.ledger_url)) as ledger, ledger.writing() as writer:
        own_key = tokens.create(writer, SigningKey(), "lead")
        row = {"hash": tokens.hash_of("unsigned"), "name": "lead", "created_at": writer.now}
        writer.connection.execute(t.tokens.insert(), row)
        writer.set("unsigned tokens", "1")
    assert signoff_here("token", "create", "lead", cwd=dev.folder).returncode == 0
    for token in (own_key, "unsigned"):
        with refused("unauthenticated"), Gate(dev.url, token=token) as gate:
            gate.list()


def test_a_deactivation_holds_at_once_on_every_replica(tmp_path, provider, dev, new_database, order, refused):
    stack = deployment(tmp_path, provider, dev, new_database())
    stack.settings["scim"] = SETTINGS
    stack.save()
    apis = [Process(tmp_path, "api", "--port", port) for port in (stack.port, free_port())]
    with together(*apis, Process(tmp_path, "worker")) as processes:
        (idp := IdentityProvider(stack)).leads(user := idp.user("staff"))
        token = signoff_here("token", "create", "staff", cwd=tmp_path).stdout.strip()
        with Gate(f"http://127.0.0.1:{apis[1].words[-1]}", token=token) as elsewhere, stack.paused():
            proposal = stack.propose(order)
            assert elsewhere.approve(proposal.id, digest=proposal.digest).status == "approved"
            idp.set_active(user, False)
            with refused("unauthenticated"):
                elsewhere.list()
        stack.reaches(proposal, "pending")
        assert "has deactivated" in signoff_here("token", "create", "staff", cwd=tmp_path).stderr
        until(lambda: "staff" not in signoff_here("token", "list", cwd=tmp_path).stdout)
    assert order.paid == []
    stack.check_clean_ending(*processes)


def test_doctor_names_a_misspelt_group_and_a_member_who_is_no_user(tmp_path, provider):
    def warnings():
        found = json.loads(signoff_here("doctor", "--json", cwd=tmp_path).stdout)["findings"]
        return [each["detail"] for each in found if each["part"] == "groups"]

    stack = Stack(tmp_path, provider, scim=SETTINGS)
    with stack.dev:
        idp = IdentityProvider(stack)
        idp.send("POST", "Groups", {"schemas": [GROUP], "displayName": "Support Lead"})
        assert warnings() == [
            "the identity provider has sent no group 'Support Leads'; did you mean 'support lead'?"
        ]
        group = idp.leads(idp.user("staff"))
        assert warnings() == []
        idp.patch(group, {"op": "add", "path": "members", "value": [{"value": "staff"}]})
        assert warnings() == ["'Support Leads' lists what is no user's id: staff"]
