"""PostgreSQL loses the answer to a commit, or goes away, while an effect is under way."""

import json
import shutil
import time
from contextlib import ExitStack, contextmanager

import pytest
from support import slow_payment, until
from support.proxy import PostgresProxy, TcpProxy
from support.stack import Process, deployment, together

ONE_PAYMENT_ON_THE_SECOND_CLAIM = [("claimed", 1), ("not_sent", 1), ("claimed", 2), ("succeeded", 2)]


@pytest.fixture
def database(new_database):
    return new_database()


@pytest.fixture
def postgres(database):
    with PostgresProxy(database) as proxy:
        yield proxy


@pytest.fixture
def temporal(dev):
    with TcpProxy(dev.temporal_port) as proxy:
        yield proxy


@pytest.fixture
def gate(tmp_path, provider, dev, database, postgres, temporal):
    """An API, and one worker that reaches PostgreSQL and Temporal through the proxies."""
    stack = deployment(tmp_path, provider, dev, database)
    shutil.copy(slow_payment.__file__, tmp_path)
    stack.settings["actions_from"] = ["slow_payment"]
    stack.save()
    address = {"address": f"127.0.0.1:{temporal.port}"}
    proxied = stack.settings | {"ledger": postgres.url, "temporal": stack.settings["temporal"] | address}
    (tmp_path / "proxied.yaml").write_text(json.dumps(proxied))
    stack.worker = Process(tmp_path, "worker", SIGNOFF_CONFIG="proxied.yaml")
    with together(Process(tmp_path, "api", "--port", stack.port), stack.worker) as (api, _):
        yield stack
    stack.check_clean_ending(api)


@contextmanager
def away_after_committing_not_sent(gate, postgres, order):
    """Yields a proposal whose first attempt has ended as `not_sent`, of which its worker is not sure."""
    postgres.loses_answer = lambda transaction: transaction.wrote("not_sent", order.id)
    postgres.cuts_after_loss = True
    proposal = gate.propose(order, 100, action="slow_payment")
    until(lambda: postgres.lost, what="the commit of `not_sent`")
    postgres.loses_answer = lambda transaction: False
    yield proposal
    postgres.accept()


def payments(gate, order):
    books = gate.folder / f"{order.id}.paid"
    return books.read_text().split() if books.exists() else []


def attempts(gate, proposal):
    """It leaves out `unclear` and `unknown`: on a busy machine, the payment may outlast its timeout."""
    kinds = ("claimed", "retried", "not_sent", "succeeded", "failed", "late_success", "late_failure")
    return [(event.type, event.data.get("claim")) for event in gate.events(proposal) if event.type in kinds]


def test_a_lost_answer_to_not_sent_and_an_outage_past_the_timeout_lead_to_one_payment(gate, postgres, order):
    with away_after_committing_not_sent(gate, postgres, order) as proposal:
        time.sleep(3.1)  # the length of the outage, which ends just after the worker's third repeat
    gate.reaches(proposal, "succeeded")
    assert payments(gate, order) == ["100"]
    assert attempts(gate, proposal) == ONE_PAYMENT_ON_THE_SECOND_CLAIM


def test_a_repeated_not_sent_does_not_undo_the_claim_of_another_worker(gate, postgres, temporal, order):
    hold, commits = gate.folder / f"{order.id}.hold", []
    hold.touch()
    with ExitStack() as started:
        with away_after_committing_not_sent(gate, postgres, order) as proposal:
            temporal.cut()  # so that Temporal gives the work to the other worker
            started.enter_context(Process(gate.folder, "worker"))
            until(lambda: payments(gate, order), what="the other worker's payment")
            postgres.loses_answer = commits.append  # it only watches
        until(lambda: any(commit.mentions(proposal.id) for commit in commits), what="the repeated reply")
        hold.unlink()
        gate.when(proposal, lambda now: now.final)
        temporal.accept()
        gate.worker.stop()  # it first records every reply that it still has
    assert payments(gate, order) == ["100"]
    assert attempts(gate, proposal) == ONE_PAYMENT_ON_THE_SECOND_CLAIM


def test_a_success_that_comes_during_an_outage_is_recorded_afterwards(gate, postgres, order):
    order.script["execute"] = ["hang"]
    proposal = gate.propose(order, 100, action="blind")  # with no lookup, only the reply can tell
    until(lambda: order.paid, what="the payment")
    postgres.cut()
    order.release.set()
    (line, *_) = until(lambda: gate.worker.lines("reply.not_recorded"), what="the failure to record it")
    assert (line["proposal_id"], line["ending"]) == (proposal.id, "succeeded")
    postgres.accept()
    assert gate.reaches(proposal, "succeeded").result == order.payments[0]
    assert order.paid == [100]
