"""An API counts what needs no hook by itself, and the workflow hears of it afterwards."""

import copy
import json
import sqlite3
from contextlib import closing

import pytest
from support import until
from support.api import body, post
from support.proxy import TcpProxy
from support.stack import Process, deployment
from temporalio.service import RPCError


@pytest.fixture(scope="module")
def temporal(sqlite_stack):
    with TcpProxy(sqlite_stack.temporal_port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def gate(tmp_path_factory, provider, sqlite_stack, temporal):
    """An API that reaches Temporal through a proxy. Its `worker` isn't running, and lacks one action."""
    stack = deployment(tmp_path_factory.mktemp("doors"), provider, sqlite_stack, None)
    older = copy.deepcopy(stack.settings)
    del older["actions"]["blind"]
    (stack.folder / "older.yaml").write_text(json.dumps(older))
    stack.settings["temporal"]["address"] = f"127.0.0.1:{temporal.port}"
    stack.save()
    stack.worker = Process(stack.folder, "worker", SIGNOFF_CONFIG="older.yaml")
    with Process(stack.folder, "api", "--port", stack.port) as api:
        yield stack
    stack.check_clean_ending(api, stack.worker)


def owed_signals(gate):
    with closing(sqlite3.connect(gate.state / "ledger.db")) as ledger:
        return {proposal_id for (proposal_id,) in ledger.execute("SELECT proposal_id FROM signals")}


def has_a_workflow(gate, proposal_id):
    try:
        return bool(gate.temporal(lambda client: client.get_workflow_handle(proposal_id).describe()))
    except RPCError:
        return False


def claim_at_once(gate, order, action="own_words"):
    """On a busy machine, an API may serve before it has checked its ledger for a restore."""
    request = body(gate, order, amount=100) | {"action": action, "claim": True}
    return until(lambda: "permit" in (answer := post(gate, request).json()) and answer)


def test_a_call_that_is_claimed_at_once_gets_a_workflow_only_if_it_stays_open(gate, provider):
    def quick_one():
        claimed = claim_at_once(gate, provider.order())
        report = {"permit": claimed["permit"], "outcome": "succeeded"}
        ended = gate.http("POST", f"/v1/proposals/{claimed['id']}/report", json=report)
        assert (ended.status_code, ended.json()["status"]) == (200, "succeeded")
        ended = gate.get(claimed["id"])
        return (ended.ended_at - ended.received_at).total_seconds() < 2 and ended

    quick, slow = until(quick_one), claim_at_once(gate, provider.order())
    until(lambda: has_a_workflow(gate, slow["id"]))
    assert (quick.id in owed_signals(gate), has_a_workflow(gate, quick.id)) == (False, False)


def test_a_workflow_that_a_quick_report_has_started_hears_of_the_ending(sqlite_stack, order):
    claimed = claim_at_once(sqlite_stack, order)
    path, permit = f"/v1/proposals/{claimed['id']}/report", {"permit": claimed["permit"]}
    sqlite_stack.http("POST", path, json=permit | {"outcome": "unknown"}).raise_for_status()
    until(lambda: has_a_workflow(sqlite_stack, claimed["id"]))

    def status():
        return sqlite_stack.temporal(lambda client: client.get_workflow_handle(claimed["id"]).query("status"))

    until(status)
    sqlite_stack.http("POST", path, json=permit | {"outcome": "succeeded"}).raise_for_status()
    until(lambda: status()["status"] == "succeeded")


def test_with_no_worker_a_proposal_expires(gate, order):
    assert gate.reaches(gate.propose(order, action="credit", plan="brief"), "expired").votes == []


def test_with_no_worker_and_no_temporal_each_message_counts_and_a_worker_then_does_the_rest(
    gate, temporal, provider
):
    lead, orders = gate.gate("lead"), [provider.order() for _ in range(3)]
    temporal.cut()  # for the API; the worker has its own connection
    try:
        rejected, approved = (gate.propose(order, action="credit") for order in orders[:2])
        answers = [
            lead.approve(rejected.id, digest=rejected.digest),
            lead.retract(rejected.id),
            lead.reject(rejected.id, digest=rejected.digest),
            lead.approve(approved.id, digest=approved.digest),
        ]
        statuses = ["approved", "pending", "rejected", "approved"]
        assert [(each.counted, each.status) for each in answers] == [(True, each) for each in statuses]
        assert {rejected.id, approved.id} <= owed_signals(gate)
    finally:
        temporal.accept()
    with gate.worker:
        gate.reaches(approved, "succeeded")
        later = gate.propose(orders[2], action="credit")
        until(lambda: gate.temporal(lambda client: client.get_workflow_handle(later.id).query("status")))
        temporal.cut()
        try:  # its workflow is waiting, and only the worker can make up for this signal
            gate.reaches(gate.approve(later), "succeeded")
        finally:
            temporal.accept()
        until(lambda: not owed_signals(gate))
    assert [order.paid for order in orders] == [[], [48_700], [48_700]]
    assert gate.refusals(rejected) + gate.refusals(approved) == []


def test_an_action_that_a_worker_does_not_know_is_held_for_one_that_does(gate, order):
    with gate.worker:
        held = gate.propose(order, 100, action="blind")
        assert (held.status, held.held_for) == ("received", "unknown_action")
    with Process(gate.folder, "worker"):
        gate.reaches(held, "succeeded")
    assert order.paid == [100]
