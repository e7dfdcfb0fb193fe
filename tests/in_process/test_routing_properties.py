"""Seeded properties of routing, calendars and graded autonomy, each against books of the test's own."""

import tempfile
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import permutations
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.local import Local

from signoff import SignoffError
from signoff.model.directory import Directory, Person
from signoff.model.ruling import Grading, Requirement
from signoff.model.state import Progress, Request, RequirementState, Sender, State
from signoff.policy import approvers, calendars, grading
from signoff.policy.calendars import CalendarSpec

START = datetime(2030, 1, 1, tzinfo=UTC)
ROLES = {"lead": {"a"}, "manager": {"b"}, "both": {"a", "b"}, "outsider": set()}
RULES = [
    {
        "action": "credit",
        "when": "amount_minor < 1000",
        "effect": "allow",
        "limit": {"count": 4, "per": "30d"},
        "graded": {"over_budget": "run", "learning_rate": 0.2},
        "approver_role": "a",
    },
    {
        "action": "credit",
        "when": "amount_minor < 2000",
        "effect": "require_approval",
        "approvers": [{"role": "a"}, {"role": "b"}],
    },
    {"action": "credit", "effect": "deny"},
]


class History:
    """Random confidence, feedback, budgets, delegations and votes. After each move, what ran is checked."""

    def __init__(self, gate, chance, seen):
        self.gate, self.chance, self.seen, self.order = gate, chance, seen, gate.provider.order()
        self.made, self.yes, self.covers, self.checked, self.on_the_limit = {}, {}, {}, 0, 0

    def someone(self):
        return self.chance.choice(list(ROLES))

    def pick(self):
        return self.gate.get(self.chance.choice(list(self.made)[-2:]))

    def propose(self):
        amount = self.chance.choice([0, 0, 1000, 1000, 2000]) + len(self.made) + 1
        by, confidence = (
            self.chance.choice(["agent", "agent", self.someone()]),
            self.chance.choice([None, 0, 0.6, 0.8, 1]),
        )
        proposal = self.gate.unsure(self.order, confidence, amount, action="credit", by=by)
        self.made[proposal.id], self.yes[proposal.id] = (amount, by), set()

    def approve(self):
        proposal, name = self.pick(), self.someone()
        self.gate.approve(proposal, name)
        self.yes[proposal.id].add(name)

    def retract(self):
        proposal, name = self.pick(), self.someone()
        self.gate.retract(proposal, name)
        self.yes[proposal.id].discard(name)

    def grade(self):
        self.gate.grade(self.pick(), self.chance.random() < 0.8, self.someone())

    def delegate(self):
        name, delegate = self.someone(), self.someone()
        if name in self.covers:
            self.gate.gate(name).end_absence(self.covers.pop(name)[1])
        else:
            self.covers[name] = (delegate, self.gate.gate(name).away(ends="2030-03-01", delegate=delegate).id)

    def wait(self):
        self.gate.advance(self.chance.choice(["5m", "1d"]))

    def check(self):
        for payment in self.order.payments[self.checked :]:
            (amount, requester), voters = self.made[payment["key"]], self.yes[payment["key"]]
            ways = {
                (name, whose)
                for name in voters - {requester}
                for whose in {name, *(away for away, (to, _) in self.covers.items() if to == name)}
                - {requester}
            }
            has_both = any(
                one != two and first != second and "a" in ROLES[first] and "b" in ROLES[second]
                for (one, first), (two, second) in permutations(ways, 2)
            )
            self.on_the_limit += not has_both
            assert amount < 2000 and (has_both or (amount < 1000 and self.on_the_limit <= 4))
            done = self.gate.get(payment["key"])
            self.seen.update(
                [done.level, *["budget"] * done.over_budget, *("cover" for v in done.votes if v.acting_for)]
            )
        self.checked = len(self.order.payments)


def test_no_history_runs_what_policy_would_have_held_or_denied(provider):
    seen = Counter()
    for seed in range(12):
        chance = Random(seed)
        people = {
            name: {"roles": sorted(roles), "daily_budget": chance.choice([0, 1, 9])}
            for name, roles in ROLES.items()
        }
        people["lead2"] = {"roles": ["support_lead", "support_manager"]}
        with (
            tempfile.TemporaryDirectory() as folder,
            Local(Path(folder), provider, RULES, START, people=people) as gate,
        ):
            history = History(gate, chance, seen)
            history.propose()
            for move in chance.choices(
                ["propose", "approve", "retract", "grade", "delegate", "wait"], [4, 9, 1, 2, 3, 1], k=50
            ):
                with suppress(SignoffError):
                    getattr(history, move)()
                history.check()
    assert {None, "silent", "notify", "confirm", "escalate", "budget", "cover"} <= seen.keys(), seen


@given(
    held=st.lists(st.frozensets(st.sampled_from("abc")), max_size=5),
    wanted=st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 2)), min_size=1, max_size=3),
)
def test_demands_are_met_exactly_when_some_seating_of_different_people_meets_them(held, wanted):
    directory = Directory({str(n): Person(roles=tuple(roles)) for n, roles in enumerate(held)})
    request = Request(action="a", args={}, reason="r")
    state = State(
        id="p", requester="agent", request=request, origin=Sender(), received_at=START, expires_at=START
    )
    asks = [
        RequirementState(n, Requirement(role=r, quorum=q), Progress(opened_at=START))
        for n, (r, q) in enumerate(wanted)
    ]
    seats = [role for role, quorum in wanted for _ in range(quorum)]
    fits = any(
        all(r in roles for r, roles in zip(seats, row, strict=True)) for row in permutations(held, len(seats))
    )
    assert (approvers.unmet(state, asks, set(directory.people), directory) == []) == fits


@given(
    configured=st.lists(st.integers(0, 100), min_size=3, max_size=3, unique=True),
    rate=st.sampled_from([0.05, 0.2]),
    runs=st.lists(st.sampled_from(["confident_but_wrong", "doubtful_but_right", "fitting"]), max_size=30),
)
def test_thresholds_stay_in_order_and_in_bounds_and_move_only_their_way(configured, rate, runs):
    first = dict(zip(grading.BOUNDS, (n / 100 for n in sorted(configured, reverse=True)), strict=True))
    rule = Grading(thresholds=first, learning_rate=rate, over_budget="wait", demand=Requirement())
    learned, since = grading.Learned(first), 0
    for sample in (each for run in runs for each in [run] * 4):
        before, (learned, cause), since = learned.thresholds, grading.learn(learned, sample, rule), since + 1
        assert cause is None or since >= 10
        since = 0 if cause else since
        assert list(learned.thresholds.values()) == sorted(learned.thresholds.values(), reverse=True)
        for level, (lowest, highest) in grading.BOUNDS.items():
            sign = {"confident_but_wrong": 1, "doubtful_but_right": -1, None: 0}[cause]
            moved = learned.thresholds[level] - before[level]
            assert 0 <= moved * sign <= rate + 1e-9 and (sign or moved == 0)
            assert min(lowest, first[level]) <= learned.thresholds[level] <= max(highest, first[level])


def test_exactly_thirty_per_cent_moves_nothing():
    rule = Grading(thresholds=grading.DEFAULTS, learning_rate=0.05, over_budget="wait", demand=Requirement())
    nine = grading.Learned(
        grading.DEFAULTS, ("confident_but_wrong",) * 3 + ("doubtful_but_right",) * 3 + ("fitting",) * 3
    )
    assert [grading.learn(nine, last, rule)[1] for last in ("fitting", "doubtful_but_right")] == [
        None,
        "doubtful_but_right",
    ]


def hours(**spec):
    return CalendarSpec.model_validate(spec).calendar()


@pytest.mark.parametrize(
    ("spec", "start", "length", "end"),
    [
        # Good Friday and Easter Monday, with the clocks going forward between them
        (
            {"time_zone": "Europe/Berlin", "holidays": "DE"},
            "2024-03-28T16:00+01:00",
            2,
            "2024-04-02T10:00+02:00",
        ),
        # a holiday of one state only
        (
            {"time_zone": "Europe/Berlin", "holidays": "DE-BY"},
            "2025-01-06T10:00+01:00",
            1,
            "2025-01-07T10:00+01:00",
        ),
        # night shifts of seven and of nine hours
        (
            {"time_zone": "America/New_York", "week": {"sat": "22:00-06:00"}},
            "2024-03-09T12:00-05:00",
            8,
            "2024-03-16T23:00-04:00",
        ),
        (
            {"time_zone": "America/New_York", "week": {"sat": "22:00-06:00"}},
            "2024-11-02T12:00-04:00",
            9,
            "2024-11-03T06:00-05:00",
        ),
        # a Sunday that is worked to make up for a holiday
        (
            {"time_zone": "Asia/Shanghai", "holidays": "CN"},
            "2025-09-26T17:00+08:00",
            1,
            "2025-09-28T10:00+08:00",
        ),
        (
            {"time_zone": "Asia/Jerusalem", "week": {"sun-thu": ["09:00-12:00", "13:00-17:00"]}},
            "2025-01-03T09:00+02:00",
            4,
            "2025-01-05T14:00+02:00",
        ),
    ],
)
def test_working_time_crosses_holidays_and_changes_of_the_clocks(spec, start, length, end):
    found = calendars.after(datetime.fromisoformat(start), timedelta(hours=length), hours(**spec))
    assert found == datetime.fromisoformat(end)


@settings(max_examples=60)
@given(
    zone=st.sampled_from(["Europe/London", "Australia/Lord_Howe"]),
    start=st.integers(0, 1400),
    length=st.integers(1, 200),
)
def test_working_time_is_what_counting_half_hours_gives(zone, start, length):
    half = timedelta(minutes=30)
    moment = begun = datetime(2030, 3, 20, tzinfo=UTC) + start * half
    left = length
    while left:
        local = moment.astimezone(ZoneInfo(zone))
        left -= (local.weekday() < 5 and 9 <= local.hour < 17) or local.weekday() == 6
        moment += half
    calendar = hours(time_zone=zone, week={"mon-fri": "09:00-17:00", "sun": "00:00-24:00"})
    assert calendars.after(begun, length * half, calendar) == moment
