"""Two processes change one PostgreSQL ledger at once. The first is stopped just before its commit."""

import asyncio
import threading
import uuid
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock, patch

import psycopg
import pytest
from support import project, until

from signoff.config.live import LiveConfig
from signoff.ledger import store
from signoff.ledger.verify import verify
from signoff.model.bodies import PauseBody
from signoff.model.envelope import SigningKey
from signoff.model.errors import LedgerDown, SignoffError
from signoff.service import commands, proposing, queries
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.service.workflow_steps import WorkflowSteps

KEY = SigningKey()


class Replica:
    """An API and a worker in one. No workflow runs, so the test takes each step itself."""

    def __init__(self, folder, url):
        self.ledger, self._loop = store.Ledger(url), asyncio.new_event_loop()
        self.ledger.prepare("default")
        live = LiveConfig(folder / "signoff.yaml", own_key=KEY.public, clock=float)
        self.service = Service(live, self.ledger, AsyncMock(works_at_once=True))
        self.door, self._steps = Door(self.service, KEY, "api"), WorkflowSteps(self.service)
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.start(self.service.keep_policy()).result()

    def close(self):
        self.start(self.service.live.connections.close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.ledger.close()

    def start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def propose(self, amount=100, *, action="own_words", order=None, by="agent", **more):
        args = {"order_id": order or uuid.uuid4().hex, "amount_minor": amount, "currency": "RUB", **more}
        return self.submit({"action": action, "args": args}, by)

    def submit(self, body, by="agent"):
        return self.start(proposing.propose(self.door, by, uuid.uuid4().hex, body | {"reason": "Broken"}))

    def send(self, kind, by, state, **body):
        return self.start(commands.send(self.door, kind, by, state.id, body))

    def approve(self, state, by="lead"):
        return self.send("decide", by, state, decision="approve", digest=state.digest)

    def claim(self, state):
        return self.start(commands.claim(self.door, "agent", state.id))

    def pause(self):
        return self.start(commands.set_pause(self.door, "operator", PauseBody(), paused=True))

    def advance(self, state):
        return self.start(self._steps.advance(state))

    def get(self, proposal_id):
        return self.start(self.service.get(proposal_id)).result()

    def feed(self, after):
        page = queries.feed(self.door, "auditor", after=after, size=100, seconds=0, is_closing=bool)
        return self.start(page).result()

    @contextmanager
    def stopped_before_committing(self, event, begin):
        """Yields the future of `begin`, whose transaction is open and has made that event."""
        commit, reached, release = self.ledger._commit, threading.Event(), threading.Event()

        def stopping(reader, statements, news):
            # A requester's row is written in the same message as the COMMIT, so nothing can stop in between.
            last = [each for each in statements if "share" in each[1]]
            store.engines.run_together(
                reader.connection, [each for each in statements if "share" not in each[1]]
            )
            made = "SELECT type FROM events WHERE xmin = pg_current_xact_id()::xid"
            if event in reader.connection.exec_driver_sql(made).scalars() and not reached.is_set():
                reached.set()
                release.wait()
            commit(reader, last, news)

        with patch.object(self.ledger, "_commit", stopping):
            try:
                future = begin()
                until(lambda: reached.is_set() or future.done())
                assert reached.is_set(), future.result()
                yield future
            finally:
                release.set()


@pytest.fixture(scope="module", autouse=True)
def no_wait_for_a_worker():
    with patch.object(proposing, "PATIENCE_SECONDS", 0):
        yield


@pytest.fixture
def url(new_database):
    return new_database()


@pytest.fixture
def replicas(tmp_path, provider, url):
    settings = project.config(provider.url) | {"actions_from": []}
    settings["services"]["other_agent"]["limits"] = {"pending": 1}
    project.write(tmp_path, settings, project.RULES)
    with ExitStack() as opened:
        both = [opened.enter_context(closing(Replica(tmp_path, url))) for _ in range(2)]
        yield both
        with both[0].ledger.reading() as reader:
            reader.place_events()
            assert verify(reader).findings == []


@pytest.fixture
def one(replicas):
    return replicas[0]


@pytest.fixture
def other(replicas):
    return replicas[1]


@pytest.fixture
def race(one, url):
    """`first` runs on `one`, and commits once `second` has ended or waits for a lock."""

    def outcome(future):
        error = future.exception()
        return error.code if isinstance(error, SignoffError) else future.result()

    def run(event, first, second):
        with (
            one.stopped_before_committing(event, first) as ahead,
            psycopg.connect(url, autocommit=True) as db,
        ):
            behind = second()
            waiting = (
                "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            )
            until(lambda: behind.done() or db.execute(waiting).rowcount)
        return outcome(ahead), outcome(behind)

    return run


def test_only_one_takes_a_limits_last_share(one, other, race):
    def limited(replica):
        return replica.propose(48_700, order="shared", plan="limited")

    assert [limited(one).result().state.status for _ in range(2)] == ["approved"] * 2
    answers = race("allowed", lambda: limited(one), lambda: limited(other))
    assert [answer.state.status for answer in answers] == ["approved", "pending"]


def test_only_one_takes_a_requesters_last_place(one, other, race):
    first, second = race(
        "received", lambda: one.propose(by="other_agent"), lambda: other.propose(by="other_agent")
    )
    assert (first.state.status, second) == ("approved", "too_many_pending")


def test_two_votes_of_a_quorum_both_count(one, other, race):
    state = one.propose(plan="two").result().state
    answers = race("voted", lambda: one.approve(state), lambda: other.approve(state, "lead2"))
    assert [(each.state.status, len(each.state.votes)) for each in answers] == [
        ("pending", 1),
        ("approved", 2),
    ]


def test_there_is_one_permit(one, other, race):
    state = one.propose().result().state
    first, second = race("claimed", lambda: one.claim(state), lambda: other.claim(state))
    assert (bool(first.permit), second) == (True, "already_claimed")


def test_only_one_takes_a_resource(one, other, race, order):
    received = [one.propose(amount, action="blind", order=order.id).result().state for amount in (100, 200)]
    first, second = (one.advance(state).result() for state in received)
    paid, held = race("claimed", lambda: one.advance(first), lambda: other.advance(second))
    assert (paid.status, held.held_for, order.paid) == ("succeeded", "resource_busy", [100])


def test_a_claim_that_comes_during_a_pauses_commit_is_held(one, other, race):
    state = one.propose().result().state
    assert race("paused", one.pause, lambda: other.claim(state)) == (None, "held")


def test_a_pause_is_not_acknowledged_before_a_claim_that_is_under_way(one, other, race):
    state, acknowledged = one.propose().result().state, []

    def pause():
        future = other.pause()
        future.add_done_callback(lambda _: acknowledged.append(status_in_the_ledger(other, state)))
        return future

    race("claimed", lambda: one.claim(state), pause)
    assert until(lambda: acknowledged) == ["executing"]


def status_in_the_ledger(replica, state):
    with replica.ledger.reading() as reader:
        return reader.get(state.id).status


def revise(replica, state):
    return replica.send(
        "revise", "agent", state, digest=state.digest, args=state.request.args | {"amount_minor": 7}
    )


def test_a_revision_that_comes_during_a_claims_commit_is_too_late(one, other, race):
    state = one.propose().result().state
    claimed, revised = race("claimed", lambda: one.claim(state), lambda: revise(other, state))
    assert (bool(claimed.permit), revised) == (True, "already_decided")


def test_a_claim_that_comes_during_a_revisions_commit_gets_no_permit(one, other, race):
    state = one.propose().result().state
    revised, claimed = race("superseded", lambda: revise(one, state), lambda: other.claim(state))
    assert (revised.state.status, claimed) == ("superseded", "not_approved")


@pytest.mark.parametrize("first", ["answered", "late_success"])
def test_a_plans_step_is_not_tried_again_while_its_success_comes_in(one, other, race, first):
    def latest_child():
        return one.get(one.get(plan.id).children[-1])

    args = {"order_id": "planned", "amount_minor": 48_700, "currency": "RUB"}
    plan = one.submit({"action": "signoff.plan", "args": {"steps": [{"action": "own_words", "args": args}]}})
    plan = one.approve(one.advance(plan.result().state).result()).result().state
    permit = one.claim(step := one.advance(latest_child()).result()).result().permit
    one.send("report", "agent", step, permit=permit, outcome="unknown").result()
    one.send("settle", "operator", step, applied=False, comment="Not in the books").result()
    question = one.advance(latest_child()).result()
    moves = {
        "answered": lambda replica: replica.send("answer", "lead", question, option="retry"),
        "late_success": lambda replica: replica.send(
            "report", "agent", step, permit=permit, outcome="succeeded"
        ),
    }
    (second,) = moves.keys() - {first}
    race(first, lambda: moves[first](one), lambda: moves[second](other))
    plan = one.get(plan.id)
    assert (plan.status, plan.steps[0].status) == ("succeeded", "succeeded")
    assert [child for child in plan.children if not one.get(child).final] == []


def test_the_feed_skips_no_event_that_commits_after_later_ones(one, other):
    with one.stopped_before_committing("received", one.propose) as slow:
        quick = other.propose().result().state
        before = other.feed(0)
    slow = slow.result().state
    after = other.feed(int(before.next_cursor))
    assert [(event.proposal_id, event.type) for event in (*before.items, *after.items)] == [
        (state.id, event) for state in (quick, slow) for event in ("received", "allowed")
    ]


def test_a_frozen_transaction_delays_no_other_proposal(one, other):
    stuck = one.propose(48_700).result().state
    with one.stopped_before_committing("voted", lambda: one.approve(stuck)) as frozen:
        waiting = [replica.approve(stuck, "lead2") for replica in (one, other) for _ in range(10)]
        for replica in (one, other):
            state = replica.approve(replica.propose(48_700).result().state).result().state
            permit = replica.claim(state).result().permit
            assert (
                replica.send("report", "agent", state, permit=permit, outcome="succeeded")
                .result()
                .state.final
            )
        assert not any(each.done() for each in (frozen, *waiting))
    assert {each.exception().code for each in waiting} == {"already_decided"}


@pytest.mark.parametrize("off_by", [timedelta(seconds=30), timedelta(seconds=-30)])
def test_the_databases_clock_decides_when_ours_is_off(one, other, off_by):
    class Off(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + off_by

    with patch.object(store, "datetime", Off):
        one.start(one.ledger.set_the_clock()).result()
        assert abs(one.ledger.now() - datetime.now(UTC)) < timedelta(seconds=5)
        state = one.approve(one.propose(plan="silence").result().state).result().state
        assert one.claim(state).result().permit


def test_a_process_that_outlives_a_migration_changes_nothing(one, url):
    with psycopg.connect(url, autocommit=True) as database:
        (present,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
        database.execute("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(LedgerDown, match="now has format 9999"):
            one.propose().result()
        database.execute("UPDATE alembic_version SET version_num = %s", [present])


def test_no_signal_is_made_up_for_until_the_ledger_has_been_checked_for_a_restore(one, url):
    one.propose().result()
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("UPDATE signals SET due_at = '2000-01-01'")
    starts = []
    for one.service.is_checked_for_a_restore in (False, True):
        one.start(one.service.make_up_for_lost_signals()).result()
        starts.append(one.service.workflows.start.await_count)
    assert starts == [1, 2]
