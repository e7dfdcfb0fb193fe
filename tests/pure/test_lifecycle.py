"""The pure lifecycle, driven by a seeded state machine whose own books are kept apart from the code's."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from signoff import lifecycle
from signoff.lifecycle import messages as m
from signoff.lifecycle.clock import wake_at
from signoff.lifecycle.transitions import TRANSITIONS
from signoff.model.directory import Directory, Person, ServiceAccount
from signoff.model.hooks import Ending, Inspection, Lookup, Reply
from signoff.model.ruling import Escalation, Requirement, Ruling
from signoff.model.state import OPEN, Request, Sender, State, Status
from signoff.service.last_check import Present, last_check

START = datetime(2030, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
ROLES = {
    "lead": ("lead",),
    "lead2": ("lead",),
    "manager": ("backup", "operator"),
    "all": ("lead", "backup", "operator"),
}
NAMES = st.sampled_from(["lead", "lead2", "manager", "all", "agent", "other", "stranger"])
OFTEN = st.sampled_from([True, True, True, False])
CHANGES = st.sampled_from(["policy", "version", "pause", "role"])
NO_EFFECT = {"failed", "denied", "rejected", "expired", "withdrawn", "superseded", "stale"}


def ruling(effect, quorum=1):
    stage = Requirement(
        role="lead", quorum=quorum, remind_after=DAY, escalate=(Escalation(after=2 * DAY, to="backup"),)
    )
    stages = (stage,) if effect == "require_approval" else ()
    return Ruling(
        effect=effect, policy_version=f"{effect}{quorum}", rule="rule 1", expires_in=5 * DAY, demands=stages
    )


RULINGS = st.sampled_from(
    [ruling("require_approval"), ruling("allow"), ruling("require_approval", 2), ruling("deny")]
)


def directory(roles=ROLES):
    return Directory(
        {name: Person(roles=held) for name, held in roles.items()},
        {"agent": ServiceAccount(), "other": ServiceAccount()},
    )


def received(requester="agent", on_behalf_of=None):
    request = Request(action="refund", args={"amount": 48_700}, reason="why", on_behalf_of=on_behalf_of)
    origin = Sender(actor=requester)
    return State(
        id="p",
        requester=requester,
        request=request,
        origin=origin,
        received_at=START,
        expires_at=START + 5 * DAY,
    )


class Gatekeeping(RuleBasedStateMachine):
    """A proposal and its revisions, among people, a provider, a policy and a clock that do as they like."""

    seen = Counter()  # noqa: RUF012

    @initialize(
        requester=st.sampled_from(["agent", "all"]),
        acts_for=st.sampled_from([None, "lead"]),
        policy=RULINGS,
        idempotent=st.booleans(),
        self_run=st.sampled_from([False, False, True]),
        inspected=OFTEN,
        votes=st.sampled_from([("lead", "lead2"), (), ("lead2",)]),
    )
    def propose(self, requester, acts_for, policy, idempotent, self_run, inspected, votes):
        self.now, self.roles, self.policy, self.version, self.paused = START, dict(ROLES), policy, 7, False
        self.idempotent, self.self_run, self.effects, self.old_digests = idempotent, self_run, 0, ["sha256:0"]
        self.involved = {requester, acts_for}
        self.begin(received(requester, acts_for))
        if inspected:
            self.admit()
        for name in votes:
            self.a_lead_decides(name, True)

    def begin(self, state):
        self.state, self.yes, self.in_flight, self.sent, self.guessed = state, {}, [], 0, False
        self.by_approver, self.shown = False, (self.policy, self.version, state.request)

    def send(self, message):
        before = self.state
        step = lifecycle.step(before, message, directory(self.roles), self.now)
        self.state, status = step.state, before.status
        for event in step.events:
            self.seen[event.type] += 1
            if "status" in event.data:
                status = TRANSITIONS[status][event.type]
            if event.type == "expired":
                assert (event.sender.actor, self.now >= self.state.expires_at) == ("system", True)  # P6
            if event.type in ("voted", "rejected") or event.data.get("via") == "settlement":
                assert event.sender.actor not in self.involved  # P3
                assert event.sender.actor in self.roles
        assert self.state.status == status
        assert (self.state.request, before.digest in (None, self.state.digest)) == (
            before.request,
            True,
        )  # P2
        if step.refusal:
            assert (step.events[-1].type, self.state.votes, step.attempt) == ("refused", before.votes, None)
        if step.attempt:
            self.check_clearance(step.attempt)
            self.in_flight.append(step.attempt)
        return step

    def check_clearance(self, attempt):
        original, version, request = self.shown
        assert not self.paused
        assert self.now < self.state.received_at + 5 * DAY
        assert self.state.request == request
        assert attempt.number > 1 or self.version == version  # P2
        assert self.idempotent or (self.sent, self.in_flight) == (0, [])  # P5
        voters = {name for name, digest in self.yes.items() if digest == self.state.digest} - self.involved
        leads = {name for name in voters if "lead" in self.roles[name]}
        backups = (
            {name for name in voters if "backup" in self.roles[name]}
            if any(p.escalations for p in self.state.progress)
            else set()
        )
        for demand in (original, self.policy):  # P1
            assert demand.effect != "deny"
            assert demand.effect == "allow" or len(leads | backups) >= demand.demands[0].quorum
        assert leads | backups or not self.by_approver

    def recheck(self, version):
        pause = m.Obstacle("paused", "paused") if self.paused else None
        found = (self.policy, Inspection(version=version), frozenset(self.state.approvers))
        return last_check(self.state, Present(self.now, directory(self.roles), *found, pause=pause))

    @precondition(lambda self: self.state.status == "received")
    @rule()
    def admit(self):
        self.shown = (self.policy, self.version, self.state.request)
        self.send(m.Admit(Inspection(version=self.version), self.policy))

    @rule(name=NAMES, yes=OFTEN, right_digest=st.booleans())
    def decide(self, name, yes, right_digest):
        digest = self.state.digest if right_digest else self.old_digests[-1]
        if (
            self.send(m.Decide(Sender(actor=name), "approve" if yes else "reject", digest)).refusal is None
            and yes
        ):
            assert digest == self.state.digest  # P2
            self.yes[name] = digest

    @rule(name=st.sampled_from(["lead", "lead2"]), yes=st.booleans())
    def a_lead_decides(self, name, yes):
        self.decide(name, yes, True)

    @rule(name=NAMES)
    def withdraw(self, name):
        if self.send(m.Withdraw(Sender(actor=name))).refusal is None:
            assert (self.state.status, self.sent, self.in_flight) == ("withdrawn", 0, [])

    @rule(name=NAMES, policy=RULINGS)
    def revise(self, name, policy):
        admit = m.Admit(Inspection(version=self.version), policy)
        changes = self.state.request.args != {"amount": 84_700}
        step = self.send(m.Revise(Sender(actor=name), self.state.digest, {"amount": 84_700}, 3, admit=admit))
        if step.successor:
            assert (step.state.status in NO_EFFECT, self.effects, self.in_flight) == (True, 0, [])
            assert (step.successor.state.votes, step.successor.state.revision <= 3) == ((), True)
            self.old_digests.append(self.state.digest)
            self.involved |= {name} if changes else set()
            self.policy = policy
            self.begin(step.successor.state)
            self.by_approver = name != self.state.requester

    @rule()
    def try_to_run(self):
        if self.self_run:
            sender = Sender(actor=self.state.requester)
            self.send(m.RequestPermit(sender, "permit", self.now + HOUR, HOUR, self.recheck(self.version)))
        else:
            self.send(m.Execute(self.recheck(self.version), 2 * HOUR))

    @precondition(lambda self: self.in_flight)
    @rule(ending=st.sampled_from(Ending), commits=st.booleans(), heard=OFTEN)
    def provider_answers(self, ending, commits, heard):
        attempt = self.in_flight.pop()
        if self.self_run and ending in (Ending.NOT_SENT, Ending.STALE):
            ending = Ending.FAILED
        self.sent += ending is not Ending.NOT_SENT
        commits = ending is Ending.SUCCEEDED or (ending is Ending.UNCLEAR and commits)
        if commits and not (self.idempotent and self.effects):
            self.effects, self.version = self.effects + 1, self.version + 1
        if heard and self.self_run:
            unclear = "unknown" if commits else "errored"
            outcome = unclear if ending is Ending.UNCLEAR else ending.value
            self.send(m.Report(Sender(actor=self.state.requester), "permit", outcome))
        elif heard:
            self.send(m.Attempted(attempt, Reply(ending=ending)))

    @precondition(lambda self: self.state.status == "approved" or self.state.claim)
    @rule(ending=st.sampled_from(Ending), commits=st.booleans(), heard=OFTEN, looks_up=st.booleans())
    def a_whole_round(self, ending, commits, heard, looks_up):
        """Makes the long histories common, which single steps in random order would seldom reach."""
        self.reconcile(looks_up, False) if self.state.claim else self.try_to_run()
        if self.in_flight:
            self.provider_answers(ending, commits, heard)

    @precondition(lambda self: self.state.claim)
    @rule(answers=st.booleans(), final=st.sampled_from([False, False, True]))
    def reconcile(self, answers, final):
        found = Lookup(applied=self.effects > 0, final=final and not self.in_flight) if answers else None
        self.send(
            m.Reconcile(
                self.state.claim.latest_attempt,
                found,
                self.recheck(self.shown[1]) if self.idempotent else None,
                HOUR,
            )
        )

    @precondition(lambda self: self.state.claim)
    @rule(name=NAMES, applied=st.booleans())
    def settle(self, name, applied):
        was = self.state.status
        step = self.send(m.Settle(Sender(actor=name), applied, "checked"))
        if step.refusal is None and not step.repeat:
            assert (was in ("unknown", "executing"), "operator" in self.roles[name]) == (True, True)
            self.guessed = True

    @rule(
        passes=st.sampled_from([timedelta(minutes=1), 3 * HOUR, 2 * DAY, 5 * DAY]), timer_fires=st.booleans()
    )
    def time_passes(self, passes, timer_fires):
        self.now += passes
        if timer_fires:
            self.send(m.Tick())

    @rule(
        change=CHANGES,
        policy=RULINGS,
        name=st.sampled_from(list(ROLES)),
    )
    def the_world_changes(self, change, policy, name):
        self.policy = policy if change == "policy" else self.policy
        self.version += change == "version"
        self.paused ^= change == "pause"
        if change == "role":
            self.roles[name] = () if self.roles[name] else ROLES[name]

    @precondition(lambda self: self.state.status == "approved")
    @rule(change=CHANGES, policy=RULINGS, name=st.sampled_from(list(ROLES)))
    def it_changes_at_the_last_moment(self, change, policy, name):
        self.the_world_changes(change, policy, name)
        self.try_to_run()

    @invariant()
    def at_most_one_effect_and_no_guess(self):  # P5
        assert self.effects <= 1
        if not self.guessed and self.state.final:
            assert self.effects == (self.state.status == "succeeded")

    @invariant()
    def left_alone_it_ends_or_keeps_alerting(self):  # P6
        state, now = self.state, self.now
        for _ in range(4):
            if not state.final:
                now = max(now, wake_at(state, now))
                state = lifecycle.step(state, m.Tick(), directory(self.roles), now).state
        if state.status == "unknown":
            assert (state.claim is not None, wake_at(state, now) > now) == (True, True)
        else:
            assert state.status == (self.state.status if self.state.final else "expired")


def test_the_promises_hold_whatever_happens():
    run_state_machine_as_test(Gatekeeping, settings=settings(max_examples=1000, stateful_step_count=20))
    of_other_kinds = {"covered", "notified", "answered", "started", "partial", "reopened"}
    every_event = {event for row in TRANSITIONS.values() for event in row} - of_other_kinds | {
        "retried",
        "reminded",
        "escalated",
    }
    assert every_event - Gatekeeping.seen.keys() == set()  # or the machine has stopped reaching them


def test_final_statuses_are_exactly_those_with_no_way_out():
    assert {status for status in Status if TRANSITIONS[status]} == OPEN


def pending():
    return lifecycle.step(received(), m.Admit(None, ruling("require_approval")), directory(), START).state


def test_days_of_silence_bring_each_timer_once_and_on_time():
    state, now, trail = pending(), START, []
    while now := wake_at(state, now):
        assert lifecycle.step(state, m.Tick(), directory(), now - timedelta(microseconds=1)).events == ()
        step = lifecycle.step(state, m.Tick(), directory(), now)
        state, trail = step.state, trail + [(event.type, now - START) for event in step.events]
    assert trail == [("reminded", DAY), ("escalated", 2 * DAY), ("expired", 5 * DAY)]


def test_the_clock_decides_even_if_no_timer_has_fired():
    def vote(name, after):
        step = lifecycle.step(
            pending(), m.Decide(Sender(actor=name), "approve", pending().digest), directory(), START + after
        )
        return step.refusal.code if step.refusal else step.state.status

    tick = timedelta(microseconds=1)
    assert [vote("manager", 2 * DAY - tick), vote("manager", 2 * DAY)] == ["not_eligible", "approved"]
    assert [vote("lead", 5 * DAY - tick), vote("lead", 5 * DAY)] == ["approved", "expired"]


def test_a_claim_whose_sender_has_stopped_waiting_gives_no_permit():
    state = lifecycle.step(received(), m.Admit(None, ruling("allow")), directory(), START).state
    claim = m.RequestPermit(Sender(actor="agent"), "permit", START + HOUR, HOUR, m.LastCheck("allow"))
    step = lifecycle.step(state, claim, directory(), START + HOUR)
    assert (step.refusal.code, step.state.status) == ("unavailable", "approved")
