"""Quorum across roles, stages, named approvers, adjustments, cover and taking a vote back, on `LocalGate`."""

import asyncio
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from support import project

from signoff.config.live import LiveConfig
from signoff.model.directory import Person
from signoff.model.errors import SetupError
from signoff.service.sweep import Sweep

PEOPLE = {
    "finance": {"roles": ["finance"]},
    "finance2": {"roles": ["finance"]},
    "security": {"roles": ["security"]},
    "both": {"roles": ["finance", "security"]},
}
BOTH = [{"role": "finance"}, {"role": "security"}]


def asking(**keys):
    return {"action": "refund", "when": 'plan == "standard"', "effect": "require_approval", **keys}


@pytest.mark.parametrize(
    ("voters", "status"),
    [
        (["finance", "finance2"], "pending"),
        (["both"], "pending"),
        (["both", "both"], "pending"),
        (["both", "finance"], "succeeded"),
        (["both", "security"], "succeeded"),
        (["security", "finance"], "succeeded"),
    ],
)
def test_each_role_needs_a_person_of_its_own(make_local, order, voters, status):
    gate = make_local(asking(approvers=BOTH), people=PEOPLE)
    proposal = gate.propose(order)
    assert [gate.approve(proposal, name) for name in voters][-1].status == status


def test_one_person_with_both_roles_could_never_approve_it(make_local, order):
    gate = make_local(asking(approvers=BOTH), people={"both": PEOPLE["both"]})
    assert "nobody could ever approve it" in gate.propose(order).explanation


def test_stages_open_in_order_each_with_its_own_timers(make_local, order, refused):
    stages = [{"approver_role": "finance"}, {"approvers": [{"role": "security"}], "remind_after": "10m"}]
    gate = make_local(asking(stages=stages, expires_in="2h"), people=PEOPLE)
    proposal = gate.propose(order)
    assert proposal.explanation.endswith("by finance, then by security.")
    with refused("not_eligible"):
        gate.approve(proposal, "security")
    gate.advance("1h")
    assert (gate.queue("security"), gate.approve(proposal, "both").status) == ([], "pending")
    assert gate.approve(proposal, "finance").status == "pending"  # it can't free `both` for the later stage
    gate.advance("10m")
    assert gate.told(proposal)[1:] == [("stage_opened", ["security"]), ("reminded", ["security"])]
    assert (gate.queue("security"), gate.approve(proposal, "security").status) == ([proposal.id], "succeeded")


def test_whoever_a_later_stage_depends_on_is_kept_for_it(make_local, order, refused):
    stages = [{"approver_role": "finance"}, {"approver_role": "security"}]
    gate = make_local(asking(stages=stages), people={name: PEOPLE[name] for name in ("finance", "both")})
    proposal = gate.propose(order)
    assert gate.told(proposal) == [("asked", ["finance"])]
    with refused("not_eligible"):
        gate.approve(proposal, "both")
    assert [gate.approve(proposal, name).status for name in ("finance", "both")] == ["pending", "succeeded"]


def owned_by(order, owner):
    order.always["inspect"] = (200, {"facts": {"budget": {"owner": owner}}})
    return order


@pytest.fixture
def by_owner(make_local):
    return make_local(
        asking(approvers=[{"fact": "budget.owner"}], escalate=[{"after": "9m", "to": "operator"}])
    )


@pytest.mark.parametrize("owner", ["outsider", "Outsider@example.com", ["nobody", "outsider"]])
def test_a_fact_names_the_approver(by_owner, order, refused, owner):
    proposal = by_owner.propose(owned_by(order, owner))
    with refused("not_eligible"):
        by_owner.approve(proposal, "lead")
    assert by_owner.queue("outsider") == [proposal.id]
    assert by_owner.approve(proposal, "outsider").status == "succeeded"


def test_an_owner_who_is_missing_unknown_barred_or_replaced_approves_nothing(by_owner, provider):
    assert by_owner.propose(owned_by(provider.order(), None)).status == "denied"
    for owner in ("nobody", "lead"):
        proposal = by_owner.propose(owned_by(provider.order(), owner), on_behalf_of="lead")
        assert by_owner.told(proposal) == [("asked", []), ("escalated", ["everything", "operator"])]
    proposal = by_owner.propose(order := owned_by(provider.order(), "outsider"))
    owned_by(order, "lead")
    assert (by_owner.approve(proposal, "outsider").status, order.paid) == ("stale", [])


@pytest.mark.parametrize(
    ("change", "may"),
    [
        ({"amount_minor": 40_000}, True),
        ({"amount_minor": 100}, True),  # policy would allow that, and still it asks
        ({"amount_minor": 48_701}, False),
        ({"amount_minor": 40_000, "currency": "EUR"}, False),
        ({"amount_minor": 40_000, "note": None}, False),
        ({"amount_minor": 777}, False),  # another rule takes that, which lets nobody adjust
    ],
)
def test_an_approver_who_only_adjusts_may_still_approve(make_local, order, refused, change, may):
    gate = make_local(
        asking(when="amount_minor == 777", approver_role="support_lead"),
        asking(
            when="amount_minor > 5000", approver_role="support_lead", adjustable={"amount_minor": "lower"}
        ),
    )
    revised = gate.revise(gate.propose(order), "lead", **change)
    assert (revised.status, revised.adjusters, revised.editors) == (
        "pending",
        ["lead"] * may,
        ["lead"] * (not may),
    )
    if may:
        assert (gate.approve(revised).status, order.paid) == ("succeeded", [change["amount_minor"]])
        assert "lead changed the same request" in gate.propose(order).explanation
    else:
        with refused("self_approval"):
            gate.approve(revised)


def test_a_vote_is_taken_back_until_the_claim(local, order, refused):
    proposal = local.approve(local.propose(order, plan="two"))
    with refused("no_vote"):
        local.retract(proposal, "lead2")
    assert [local.retract(proposal).votes for _ in range(2)] == [[], []]
    assert local.queue("lead") == [proposal.id]
    with local.paused():
        assert [local.approve(proposal, name).status for name in ("lead2", "lead")] == ["pending", "approved"]
        assert "(1 of 2 so far)" in local.retract(proposal, "lead2").explanation
    assert (local.get(proposal).status, order.paid) == ("pending", [])
    local.approve(proposal, "lead2")
    with refused("already_decided"):
        local.retract(proposal)
    assert order.paid == [48_700]


def test_a_delegate_decides_in_the_name_of_someone_away_and_pending_proposals_follow(local, order, refused):
    proposal = local.propose(order, plan="managed")
    with local.away("manager", "outsider"):
        assert (local.told(proposal)[-1], local.queue("outsider")) == (
            ("reassigned", ["outsider"]),
            [proposal.id],
        )
        done = local.approve(local.gate("outsider").get(proposal.id), "outsider")
    assert done.explanation == "Done, as approved by outsider for manager."
    (voted,) = local.events(proposal, "voted")
    assert (voted.actor, voted.data["acting_for"]) == ("outsider", "manager")
    with refused("not_eligible"):
        local.approve(local.propose(order, plan="managed"), "outsider")


def test_when_the_delegate_is_the_requester_they_are_refused_and_it_escalates_at_once(local, order, refused):
    with local.away("everything", "outsider"):
        proposal = local.propose(order, by="outsider", plan="sole_with_backup")
        with refused("self_approval"):
            local.approve(proposal, "outsider")
    assert local.told(proposal)[:2] == [("asked", []), ("escalated", ["manager"])]
    assert local.events(proposal, "escalated")[0].data["cause"] == "absence"


def test_a_delegate_gains_no_more_than_the_delegator_has(local, order, refused):
    with local.away("lead", "outsider"), local.away("outsider", "auditor"), local.away("operator", "manager"):
        for proposal, name in (
            (local.propose(order), "auditor"),  # no chains
            (local.propose(order, on_behalf_of="lead"), "outsider"),  # the delegator is barred
            (local.propose(order, plan="managed"), "outsider"),  # the delegator lacks the role
        ):
            with refused("not_eligible"):
                local.approve(proposal, name)
            assert proposal.id not in local.queue(name)
        with refused("not_eligible"):
            local.gate("manager").pause()


@pytest.mark.parametrize(
    ("delegate", "voters"), [("outsider", ["outsider", "lead"]), ("lead2", ["lead2", "lead2"])]
)
def test_a_person_and_their_authority_each_count_once(local, order, delegate, voters):
    proposal = local.propose(order, plan="two")
    with local.away("lead", delegate):
        assert [local.approve(proposal, name).status for name in voters] == ["pending"] * 2


def test_a_delegates_vote_holds_only_while_the_delegation_does_and_the_delegator_can_take_it_back(
    local, provider
):
    first, second = (local.propose(provider.order(), plan=plan) for plan in ("standard", "two"))
    with local.paused(), local.away("lead", "outsider"):
        assert local.approve(first, "outsider").status == "approved"
        assert local.retract(local.approve(second, "outsider"), "lead").votes == []
    assert (local.get(first).status, local.get(first).votes) == ("pending", [])


def test_days_are_those_of_the_persons_own_time_zone(make_local, order):
    now = datetime(2030, 7, 1, 14, 50, tzinfo=UTC)
    gate = make_local(now=now, people={"manager": {"time_zone": "Asia/Tokyo"}})
    absence = gate.gate("manager").away(starts="2030-07-02", ends="2030-07-02", delegate="outsider")
    assert (absence.starts_at - now, absence.ends_at - absence.starts_at) == (
        timedelta(minutes=10),
        timedelta(days=1),
    )
    assert gate.gate("manager").away(starts="2030-07-02", ends="2030-07-02", delegate="outsider") == absence
    proposal = gate.propose(order, plan="managed")
    gate.advance("15m")
    assert gate.events(proposal, "reassigned")[0].at == absence.starts_at


@pytest.mark.parametrize(
    ("by", "body", "code"),
    [
        ("agent", {}, "not_eligible"),
        ("lead2", {"person": "lead"}, "not_eligible"),
        ("operator", {"person": "lead", "delegate": "operator"}, "not_eligible"),
        ("lead", {"delegate": "agent"}, "invalid_arguments"),
        ("lead", {"delegate": "lead"}, "invalid_arguments"),
        ("lead", {"ends": "2029-12-30"}, "invalid_arguments"),
        ("lead", {"ends": "2030-01-05T10:00"}, "invalid_arguments"),
        ("lead", {"ends": "9999-12-31"}, "invalid_arguments"),
        ("lead", {"ends": "2032-01-01"}, "invalid_arguments"),
        ("manager", {"ends": "2030-01-09"}, "overlap"),
    ],
)
def test_a_bad_absence_is_refused(make_local, refused, by, body, code):
    gate = make_local(now=datetime(2030, 1, 1, tzinfo=UTC))
    kept = gate.gate("operator").away(ends="2030-01-03", person="manager")
    with refused(code):
        gate.gate(by).away(**{"ends": "2030-01-05", **body})
    with refused("not_eligible"):
        gate.gate("lead").end_absence(kept.id)
    assert gate.gate("lead").absences() == [kept]


def test_a_delegation_that_no_door_signed_is_ignored(local, order, refused):
    local.gate("lead").away(ends=local.local.now + timedelta(days=1), delegate="auditor")
    with local.service.ledger.writing() as writer:
        writer.connection.execute(
            sa.text("UPDATE absences SET envelope = replace(envelope, 'auditor', 'outsider')")
        )
    with refused("not_eligible"):
        local.approve(local.propose(order), "outsider")


@pytest.mark.parametrize(
    ("clock", "expires"), [("wall", "2030-03-31 13:00"), ("working_hours", "2030-04-09 12:00")]
)
def test_timers_keep_working_hours_and_expiry_does_only_if_the_rule_says_so(
    make_local, order, clock, expires
):
    timers = {
        "remind_after": "1h",
        "escalate": [{"after": "3h", "to": "support_manager"}],
        "expires_in": "47h",
    }
    rule = asking(approver_role="support_lead", calendar="office", expiry_clock=clock, **timers)
    friday = datetime(2030, 3, 29, 14, tzinfo=UTC)  # 15:00 there; the clocks go forward on Sunday
    gate = make_local(
        rule, now=friday, calendars={"office": {"time_zone": "Europe/Berlin", "closed": ["2030-04-01"]}}
    )
    proposal = gate.propose(order)
    gate.advance("20d")
    trail = [(event.type, f"{event.at:%Y-%m-%d %H:%M}") for event in gate.events(proposal)[2:]]
    escalated = [("escalated", "2030-04-02 08:00")] if clock == "working_hours" else []
    assert trail == [("reminded", "2030-03-29 15:00"), *escalated, ("expired", expires)]


GRADED = "effect: allow\n    approver_role: support_lead\n    graded:"


@pytest.mark.parametrize(
    ("rule", "calendar", "line", "words"),
    [
        (f"{GRADED}\n      silent: 0.6\n      confirm: 0.8", "", 10, "must be below `silent`"),
        (f"{GRADED} {{silent: 90}}", "", 8, "less than or equal to 1"),
        (f"{GRADED} {{silnt: 0.9}}", "", 8, "did you mean 'silent'"),
        ("effect: allow\n    graded: true", "", 7, "needs an `approver_role`"),
        (
            "effect: require_approval\n    approver_role: auditor\n    graded: true",
            "",
            8,
            "only with effect allow",
        ),
        ("effect: allow\n    approver_role: auditor", "", 7, "or with `graded`"),
        ("effect: allow\n    audit: {share: 0.1, role: audit}", "", 7, "unknown role"),
        ("effect: require_approval\n    approvers:\n      - {role: auditor, fact: x}", "", 8, "either"),
        ("effect: require_approval\n    stages:\n      - {quorum: 2}", "", 8, "needs `approver_role`"),
        (
            "effect: require_approval\n    stages:\n      - approver_role: auditor\n"
            "        escalate: [{after: 1h, to: operator}]",
            "",
            9,
            "before the proposal expires",
        ),
        (
            "effect: require_approval\n    approver_role: auditor\n    adjustable: [amount]",
            "",
            8,
            "no argument",
        ),
        (
            "effect: require_approval\n    approver_role: auditor\n    calendar: ofice",
            "",
            8,
            "did you mean 'office'",
        ),
        ("effect: deny", "{time_zone: Europe/Berln}", 3, "did you mean 'Europe/Berlin'"),
        ("effect: deny", "{time_zone: UTC, holidays: Narnia}", 3, "no holidays are known"),
        ("effect: deny", "{time_zone: UTC, week: {mon-fri: 9-5}}", 3, "such as 09:00-17:00"),
        (
            "effect: deny",
            "{time_zone: UTC, week: {mon-fri: 09:00-17:00, fri: 09:00-13:00}}",
            3,
            "overlap on fri",
        ),
        ("effect: deny", "{time_zone: UTC, closed: [24.12.2030]}", 3, "not a date"),
    ],
)
def test_nonsense_is_refused_at_load_with_file_and_line(tmp_path, rule, calendar, line, words):
    config = project.config("http://127.0.0.1:1") | {"actions_from": []}
    policy = f"calendars:\n  office:\n    {calendar or '{time_zone: UTC}'}\n"
    policy += f"rules:\n  - action: refund\n    {rule}\n"
    project.write(tmp_path, config, policy)
    with pytest.raises(SetupError, match=rf"policy.yaml:{line}: .*{re.escape(words)}"):
        LiveConfig(tmp_path / "signoff.yaml")


def test_so_is_a_persons_unknown_time_zone(make_local):
    with pytest.raises(SetupError, match=r"signoff.yaml:\d+: people.lead.time_zone: unknown time zone"):
        make_local(people={"lead": {"time_zone": "../etc"}})


def staged(*stages):
    return asking(stages=[{"approvers": approvers} for approvers in stages])


def test_a_spare_vote_in_one_stage_does_not_meet_the_next(make_local, order):
    people = PEOPLE | {"zoe": {"roles": ["finance", "support_manager"]}}
    gate = make_local(staged(BOTH, [{"role": "support_manager"}]), people=people)
    proposal = gate.propose(order)
    statuses = [gate.approve(proposal, name).status for name in ("finance", "zoe", "security", "manager")]
    assert statuses == ["pending", "pending", "pending", "succeeded"]


def test_the_last_person_for_a_later_stage_is_kept_for_it_also_as_a_delegate(make_local, order, refused):
    people = {"finance": PEOPLE["finance"], "both": PEOPLE["both"], "both2": PEOPLE["both"]}
    rule = staged([{"role": "finance", "quorum": 2}], [{"role": "security"}])
    gate = make_local(rule, people=people)
    proposal = gate.approve(gate.propose(order), "both")
    with gate.away("finance", "both2"), refused("not_eligible"):
        gate.approve(proposal, "both2")
    assert [gate.approve(proposal, name).status for name in ("finance", "both2")] == ["pending", "succeeded"]


def test_a_plan_whose_steps_want_two_people_in_opposite_orders_is_denied(make_local, order):
    there, back = (
        staged(*([one] for one in BOTH)),
        staged(*([one] for one in reversed(BOTH))) | {"action": "credit"},
    )
    gate = make_local(there, back, people={name: PEOPLE[name] for name in ("finance", "security")})
    assert (
        "nobody could ever"
        in gate.plan(("refund", gate.args(order)), ("credit", gate.args(order))).explanation
    )


def test_when_a_delegates_vote_lapses_the_delegator_has_it_in_their_queue(local, order):
    with local.away("lead", "outsider"):
        proposal = local.approve(local.propose(order, plan="two"), "outsider")
    local.advance("1s")
    assert (local.queue("lead"), local.told(proposal)[-1]) == ([proposal.id], ("reassigned", ["lead"]))


def test_an_adjusters_own_approval_needs_the_rule_to_allow_it_still(local, order):
    revised = local.revise(local.propose(order, plan="staged"), "lead", amount_minor=40_000)
    with local.edited(lambda it: [rule.pop("adjustable", None) for rule in it.rules]):
        assert local.approve(local.approve(revised), "manager").status == "stale"


def test_the_sweep_notices_a_directory_that_has_changed_back_since_it_last_looked(local, order):
    live, sweep = local.service.live, Sweep(local.service, local.service.workflows)
    with_the_role = live.directory
    without = {**with_the_role.people, "everything": Person()}

    def sweep_without_the_role():
        live._directory = replace(with_the_role, people=without)
        asyncio.run(sweep._apply_the_clock())

    sweep_without_the_role()
    live._directory = with_the_role
    proposal = local.propose(order, plan="sole_with_backup")
    sweep_without_the_role()
    assert local.events(proposal, "escalated")[0].data["to"] == ["manager"]
