"""People and groups from an identity provider."""

import httpx2
import pytest
import sqlalchemy as sa
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server
from support.scim import ENTERPRISE, GROUP, SETTINGS, USER, IdentityProvider, token_of

from signoff import Gate
from signoff.ledger import tables as t
from signoff.ledger.chain import GATE
from signoff.ledger.scim_records import ScimRecords

MANAGED = {
    "action": "*",
    "when": 'plan == "boss"',
    "effect": "require_approval",
    "approvers": [{"manager_of": "on_behalf_of"}],
}
GRANTED = {
    "action": "*",
    "when": 'plan == "grant"',
    "effect": "require_approval",
    "approver_role": "support_lead",
    "grant": {"by": "currency", "at_most": "1h", "count": 9},
}


@pytest.fixture
def gate(make_local):
    return make_local(MANAGED, GRANTED, scim=SETTINGS)


@pytest.fixture
def idp(gate):
    return IdentityProvider(gate)


def client_of(gate, name):
    gate.advance("1s")
    token = token_of(gate.service.ledger, gate.local._open.door.key, name)
    return Gate(gate.url, token=token)


def roles_of(gate, name):
    gate.gate("agent").pauses()
    with gate.service.ledger.reading() as reader:
        return gate.service.availability.synced(reader).roles_of(name)


def test_it_passes_scim2_tester(gate):
    headers = {"Authorization": f"Bearer {gate.local.token('other_agent')}"}
    with httpx2.Client(base_url=f"{gate.url}/scim/v2", headers=headers, trust_env=False) as http:
        results = check_server(SyncSCIMClient(http), seed=1)
    failed = [(each.title, each.reason) for each in results if each.status in (Status.ERROR, Status.CRITICAL)]
    assert (failed, len(results) > 100) == ([], True)


def test_only_the_named_service_may_use_it(gate):
    for path in ("Users", "Groups", "ServiceProviderConfig"):
        assert [gate.http("GET", f"/scim/v2/{path}", by=by).status_code for by in ("agent", "operator")] == [
            403,
            403,
        ]


def test_it_takes_entras_spellings(gate, idp):
    boss = idp.user("boss@example.com")
    user = idp.user(
        "Staff@example.com",
        schemas=[USER, ENTERPRISE],
        externalId="7",
        active=True,
        roles=[],
        meta={"resourceType": "User"},
    )
    group = idp.send(
        "POST",
        "Groups",
        {
            "schemas": [GROUP, "http://schemas.microsoft.com/2006/11/ResourceManagement/ADSCIM/2.0/Group"],
            "displayName": "support leads",
        },
    )
    idp.patch(
        group,
        {
            "op": "Add",
            "path": "members",
            "value": [{"$ref": None, "value": each["id"]} for each in (user, boss)],
        },
    )
    idp.patch(
        user,
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "new@example.com"},
        {"op": "Add", "path": f"{ENTERPRISE}:manager", "value": boss["id"]},
        {"op": "Replace", "value": {"name.givenName": "Staff", "displayName": "Staff"}},
    )
    found = idp.send("GET", "Users", params={"filter": 'userName eq "staff@EXAMPLE.com"'})["Resources"]
    directory = gate.service.directory
    assert ([each["id"] for each in found], directory.people["Staff@example.com"].email) == (
        [user["id"]],
        "new@example.com",
    )
    assert directory.manager_of("Staff@example.com") == "boss@example.com"
    idp.patch(group, {"op": "Remove", "path": "members", "value": [{"$ref": None, "value": user["id"]}]})
    assert [roles_of(gate, name) for name in ("Staff@example.com", "boss@example.com")] == [
        set(),
        {"support_lead"},
    ]
    idp.patch(boss, {"op": "Replace", "path": "active", "value": "False"})
    assert roles_of(gate, "boss@example.com") == set()


def test_it_takes_oktas_spellings_and_keeps_no_password(gate, idp):
    user = idp.user(
        "staff",
        password="hunter2hunter2",
        groups=[],
        locale="en-US",
        active=True,
        emails=[{"primary": True, "value": "staff@example.com", "type": "work"}],
    )
    group = idp.leads()
    idp.patch(group, {"op": "replace", "value": {"id": group["id"], "displayName": "Support Leads"}})
    idp.patch(group, {"op": "add", "path": "members", "value": [{"value": user["id"], "display": "staff"}]})
    idp.send("PUT", f"Users/{user['id']}", user | {"password": "hunter2hunter2", "displayName": "Staff"})
    assert roles_of(gate, "staff") == {"support_lead"}
    idp.patch(group, {"op": "remove", "path": f'members[value eq "{user["id"]}"]'})
    assert roles_of(gate, "staff") == set()
    with gate.service.ledger.reading() as reader:
        assert "hunter2" not in str(reader.connection.execute(sa.select(t.scim_records)).all())


def test_it_cannot_take_over_or_double_someone_in_the_config(idp):
    idp.user("staff")
    for more in (
        {"userName": "STAFF"},
        {"userName": "Lead"},
        {"userName": "agent"},
        {"userName": "lead@example.com"},
    ):
        assert (
            idp.send("POST", "Users", {"schemas": [USER], **more}, expect=[409])["scimType"] == "uniqueness"
        )


def test_a_deactivation_ends_tokens_grants_and_unclaimed_votes_for_good(gate, idp, provider, refused):
    idp.leads(user := idp.user("staff"))
    staff, granted = client_of(gate, "staff"), gate.propose(provider.order(), plan="grant")
    staff.approve(granted.id, digest=granted.digest, grant_for="1h")
    with gate.paused():
        waiting = gate.propose(order := provider.order())
        assert staff.approve(waiting.id, digest=waiting.digest).status == "approved"
        gate.advance("1s")
        idp.set_active(user, False)
        idp.set_active(user, True)
    with refused("unauthenticated"):
        staff.list()
    assert (gate.get(waiting).status, order.paid) == ("pending", [])
    assert gate.propose(provider.order(), plan="grant").status == "pending"
    assert client_of(gate, "staff").approve(waiting.id, digest=waiting.digest).status == "succeeded"


def test_a_renamed_person_is_still_barred_from_their_own_proposal(gate, idp, provider, refused):
    idp.leads(user := idp.user("staff"))
    staff = client_of(gate, "staff")
    before = gate.propose(provider.order(), on_behalf_of="staff")
    idp.patch(user, {"op": "replace", "path": "userName", "value": "married"})
    after = gate.propose(provider.order(), on_behalf_of="married")
    idp.patch(user, {"op": "replace", "path": "userName", "value": "again"})
    for proposal in (before, after):
        with refused("self_approval"):
            staff.approve(proposal.id, digest=proposal.digest)
        assert gate.approve(proposal).status == "succeeded"


def test_a_reused_name_inherits_nothing(gate, idp, order, refused):
    group = idp.leads(first := idp.user("staff"))
    old = client_of(gate, "staff")
    theirs = old.propose("refund", gate.args(order), key="k", reason="r")
    idp.send("DELETE", f"Users/{first['id']}")
    idp.user("staff")
    with refused("unauthenticated"):
        old.list()
    (name,) = gate.service.directory.called("staff")
    assert (name, roles_of(gate, name), group["members"][0]["value"]) == ("staff#2", set(), first["id"])
    with refused("not_found"):
        client_of(gate, name).get(theirs.id)


def test_a_name_that_could_mean_two_people_is_refused(gate, idp, order, refused):
    idp.patch(idp.user("staff"), {"op": "replace", "path": "userName", "value": "married"})
    idp.user("staff")
    with refused("invalid_arguments"):
        gate.propose(order, on_behalf_of="staff")


def test_the_manager_is_asked_and_a_new_manager_makes_it_stale(gate, idp, provider):
    def manage(value):
        idp.patch(user, {"op": "replace", "path": f"{ENTERPRISE}:manager", "value": {"value": value}})

    boss, user = idp.user("boss"), idp.user("staff")
    assert (
        "staff has no active manager"
        in gate.propose(provider.order(), plan="boss", on_behalf_of="staff").explanation
    )
    manage(boss["id"])
    with gate.paused():
        proposal = gate.propose(provider.order(), plan="boss", on_behalf_of="staff")
        assert client_of(gate, "boss").approve(proposal.id, digest=proposal.digest).status == "approved"
        manage("manager@example.com")
    assert gate.get(proposal).status == "stale"
    assert gate.propose(provider.order(), plan="boss", on_behalf_of="staff").needs[0].people == ["manager"]


def test_each_change_of_roles_is_an_event(gate, idp):
    group = idp.leads(user := idp.user("staff"))
    idp.patch(user, {"op": "replace", "path": "displayName", "value": "Staff"})
    idp.send("DELETE", f"Groups/{group['id']}")
    idp.set_active(user, False)
    with gate.service.ledger.reading() as reader:
        found = [each for each in reader.links(GATE) if each.data.get("name") == "staff"]
    assert [
        (each.type, each.data["roles_given"], each.data["roles_taken"], each.actor) for each in found
    ] == [
        ("member_added", [], [], "other_agent"),
        ("member_changed", ["support_lead"], [], "other_agent"),
        ("member_changed", [], ["support_lead"], "other_agent"),
        ("member_removed", [], [], "other_agent"),
    ]


def test_rows_that_the_api_has_not_signed_confer_nothing(gate, idp, refused):
    outsider, token = idp.user("staff"), client_of(gate, "outsider")
    group = idp.leads(lead := idp.user("boss"))
    with gate.service.ledger.writing() as writer:
        swapped = sa.func.replace(t.scim_records.c.record, lead["id"], outsider["id"])
        writer.connection.execute(
            t.scim_records.update().filter_by(id=group["id"]).values(record=swapped, version=99)
        )
        writer.connection.execute(t.tokens.update().values(name="lead"))
    with refused("unauthenticated"):
        token.list()
    assert roles_of(gate, "staff") == set()
    with gate.service.ledger.reading() as reader:  # as a process that starts now reads them
        (records := ScimRecords("default")).catch_up(reader, gate.service.directory.api_keys)
    assert group["id"] not in records.by_id


@pytest.mark.parametrize("spelling", ["sam@example.com", "Sam@example.com"])
def test_a_user_who_is_created_again_cannot_approve_what_was_proposed_for_them(gate, idp, order, spelling):
    first = idp.user("sam@example.com")
    proposal = gate.propose(order, on_behalf_of=spelling)
    idp.send("DELETE", f"Users/{first['id']}")
    idp.leads(idp.user("sam@example.com"))
    client_of(gate, "sam@example.com#2").approve(proposal.id, digest=proposal.digest)
    ended = gate.reaches(proposal, "stale")
    assert ("sam@example.com, who may not approve it, is no longer" in ended.explanation, order.paid) == (
        True,
        [],
    )


@pytest.mark.parametrize("shared", [{"externalId": "7"}, {"emails": [{"value": "sam@example.com"}]}])
def test_two_active_users_cannot_be_one_human(idp, shared):
    first = idp.user("sam", **shared)
    idp.send("POST", "Users", {"schemas": [USER], "userName": "sam.admin", **shared}, expect=(409,))
    idp.set_active(first, False)
    idp.user("sam.admin", **shared)
    assert (
        "sam.admin has the same"
        in idp.send("PUT", f"Users/{first['id']}", first | {"active": True}, expect=(409,))["detail"]
    )


def test_a_reused_name_inherits_no_reports(gate, idp):
    boss = idp.user("boss")
    idp.user("sam", schemas=[USER, ENTERPRISE], **{ENTERPRISE: {"manager": {"value": "boss"}}})
    assert gate.service.live.directory.manager_of("sam") == "boss"
    idp.send("DELETE", f"Users/{boss['id']}")
    idp.user("boss")
    assert gate.service.live.directory.manager_of("sam") is None


def test_it_takes_entras_ways_to_set_and_find_a_manager(idp):
    user = idp.user("sam", profileUrl="")
    for value, manager in (([{"$ref": "http://idp/Users/a", "value": "a"}], "a"), ("b", "b")):
        idp.patch(user, {"op": "Add", "path": "manager", "value": value})
        filters = (f'id eq "{user["id"]}" and manager eq "{each}"' for each in (manager, "manager eq "))
        assert [idp.send("GET", "Users", params={"filter": each})["totalResults"] for each in filters] == [
            1,
            0,
        ]


@pytest.mark.parametrize("name", [" sam", "s" * 121])
def test_a_new_user_name_is_checked_like_a_first_one(idp, name):
    user = idp.user("sam")
    assert (
        "userName"
        in idp.send("PUT", f"Users/{user['id']}", user | {"userName": name}, expect=(400,))["detail"]
    )


@pytest.mark.parametrize("version", [1000, 2**63 - 1])
def test_an_unsigned_row_cannot_hide_a_later_deactivation(gate, idp, version):
    user, replica, ledger = idp.user("sam"), ScimRecords(gate.service.deployment), gate.service.ledger

    def is_active():
        with ledger.reading() as reader:
            replica.catch_up(reader, gate.service.live.directory.api_keys)
        return replica.by_id[user["id"]].is_active

    with ledger.writing() as writer:
        writer.upsert(t.scim_records, {"id": "x", "version": version, "record": "{}", "seal": "x"})
    assert is_active()
    idp.set_active(user, False)
    assert not is_active()


def test_a_deactivation_also_holds_for_one_whom_the_config_lists(gate, idp):
    user, records = idp.user("sam"), gate.service.availability.scim
    settings = gate.service.live.settings
    settings = settings.model_copy(update={"people": {"sam": settings.people["operator"]}})
    assert settings.directory((), records.by_id.values()).is_operator("sam")
    idp.set_active(user, False)
    assert "sam" not in settings.directory((), records.by_id.values())


def test_the_report_finds_a_leaver_by_any_of_their_names(gate, idp, order):
    user = idp.user("sam")
    proposal = gate.propose(order, on_behalf_of="sam")
    idp.patch(user, {"op": "replace", "value": {"userName": "alex", "active": False}})
    assert proposal.id in gate.http("GET", "/v1/report", by="operator", params={"person": "Alex"}).text
