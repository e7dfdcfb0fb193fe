"""Processes that die, and the API and workers as processes of their own."""

import asyncio
import json
import os
import signal
import socket
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import project, until
from support.provider import SECRET
from support.stack import Process, Stack, child_of, deployment

from signoff.config.live import LiveConfig
from signoff.ledger.store import Ledger
from signoff.service import sweep
from signoff.service.core import Service
from signoff.serving import free_port
from signoff.worker.temporal_client import TemporalClient
from signoff.workflows import wire


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("ledger", ["sqlite", "postgres"])
def test_after_kill_9_every_open_status_keeps_its_identity_and_finishes(tmp_path, provider, request, ledger):
    stack = Stack(
        tmp_path, provider, request.getfixturevalue("new_database")() if ledger == "postgres" else None
    )
    names = ("received", "pending", "approved", "executing", "executing blind", "unknown")
    orders = {name: provider.order(deduplicates=False) for name in names}
    orders["received"].always["inspect"] = (503, {})
    orders["executing"].script["execute"] = ["hang"]
    orders["executing blind"].script["execute"] = ["hang"]
    orders["unknown"].script["execute"], orders["unknown"].always["lookup"] = ["drop"], (503, {})
    with stack.dev:
        stack.gate("operator").pause(action="credit")
        made = {
            "received": stack.propose(orders["received"], 100),
            "pending": stack.propose(orders["pending"], plan="two"),
            "approved": stack.propose(orders["approved"], 100, action="credit"),
            "unknown": stack.propose(orders["unknown"], 100, action="looked_up"),
            "executing": stack.propose(orders["executing"], 100, action="looked_up"),
            "executing blind": stack.propose(orders["executing blind"], 100, action="blind"),
        }
        stack.approve(made["pending"])
        before = {name: stack.reaches(proposal, name.split()[0]) for name, proposal in made.items()}
        until(lambda: orders["executing"].paid and orders["executing blind"].paid)

        waiting = ThreadPoolExecutor(1).submit(stack.gate("agent").wait, made["pending"].id, timeout=200)
        assert stack.cli("list", "--as", "lead").returncode == 0

        stack.dev.kill()
        until(lambda: not listening(stack.temporal_port), what="Temporal to die with its parent")
        until(lambda: "needs a running" in stack.cli("list", "--as", "lead").stderr)
        stack.dev.start()

        for name, old in before.items():
            new = stack.get(old)
            assert (new.digest, new.expires_at, new.votes) == (old.digest, old.expires_at, old.votes), name
        for order in orders.values():
            order.always.clear()
        stack.gate("operator").resume(action="credit")
        stack.approve(made["pending"], "lead2")
        stack.settle(stack.reaches(made["executing blind"], "unknown"), applied=True)
        for proposal in made.values():
            stack.reaches(proposal, "succeeded")
        assert waiting.result().status == "succeeded"
    assert {name: len(order.paid) for name, order in orders.items()} == dict.fromkeys(names, 1)
    assert stack.dev.popen.returncode == 0
    assert not listening(stack.temporal_port)
    stack.check_clean_ending(stack.dev)


def test_the_sweep_restarts_a_terminated_workflow_from_the_ledger(dev, order):
    proposal, brief = dev.approve(dev.propose(order, plan="two")), dev.propose(order, 9000, plan="silence")
    for each in (brief, proposal):
        dev.temporal(lambda client, each=each: client.get_workflow_handle(each.id).terminate())
    assert dev.reaches(brief, "expired").expires_at == brief.expires_at
    until(lambda: proposal.id in [line["proposal_id"] for line in dev.dev.lines("workflow.restarted")])
    done = dev.reaches(dev.approve(proposal, "lead2"), "succeeded")
    assert (done.digest, done.expires_at, done.votes[0]) == (
        proposal.digest,
        proposal.expires_at,
        proposal.votes[0],
    )


def test_a_cancelled_workflow_is_no_withdrawal(dev, order):
    with dev.paused():
        proposal = dev.held(dev.propose(order, 100), "paused")
        dev.temporal(lambda client: client.get_workflow_handle(proposal.id).cancel())
    dev.reaches(proposal, "succeeded")


def test_dev_outlives_the_death_of_temporal_and_the_loss_of_its_database(tmp_path, provider, order):
    stack = Stack(tmp_path, provider)
    with stack.dev:
        proposal = stack.propose(order, plan="two")
        os.kill(child_of(child_of(stack.dev.popen.pid)), signal.SIGKILL)
        until(lambda: stack.dev.lines("temporal.died"))
        until(lambda: stack.http("GET", "/readyz").status_code == 200, 120)
        stack.approve(proposal)
        stack.gate("operator").pause()
        stack.approve(proposal, "lead2")
        second = stack.cli("dev", "--port", 0)
        assert (second.returncode, "Another `signoff dev` is using" in second.stderr) == (1, True)
    for path in stack.state.glob("temporal.db*"):
        path.unlink()
    with stack.dev:
        stack.gate("operator").resume()
        assert stack.reaches(proposal, "succeeded").digest == proposal.digest
    assert order.paid == [48_700]

    for path in stack.state.glob("temporal.db*"):
        path.unlink()
    exported = [
        json.loads(line)
        for line in stack.cli("audit", "export", "--proposal", proposal.id).stdout.splitlines()
    ]
    assert {"agent", "lead", "lead2"} <= {each["actor"] for each in exported}
    assert (exported[0]["data"]["args"], exported[-1]["data"]["result"]) == (proposal.args, order.payments[0])
    assert (exported[-1]["digest"], exported[-1]["rule"]) == (proposal.digest, proposal.rule)


@pytest.fixture
def apart(tmp_path, provider, dev, new_database):
    """`signoff api` on PostgreSQL, with no worker yet. It borrows the Temporal server of another stack."""
    stack = deployment(tmp_path, provider, dev, new_database())
    own = project.config(provider.url)["actions"]["own_queue"]
    own["task_queue"], own["http"]["secret"] = (
        f"{stack.settings['deployment']}-payments",
        "${PAYMENTS_SECRET}",
    )
    stack.settings["actions"]["own_queue"], stack.settings["sweep_every"] = own, "2s"
    stack.save()
    with Process(tmp_path, "api", "--port", stack.port) as api:
        yield stack
    stack.check_clean_ending(api)


def test_with_no_worker_votes_count_and_what_needs_a_hook_waits(apart, provider):
    orders, port = [provider.order() for _ in range(3)], free_port()
    assert apart.http("GET", "/readyz").json()["workers"] == "none"
    with Process(apart.folder, "worker", "--port", port) as worker:
        approved, withdrawn = apart.propose(orders[0]), apart.propose(orders[1])
        worker.kill()
        assert apart.gate("lead").approve(approved.id, digest=approved.digest).counted
        assert apart.gate("lead").approve(withdrawn.id, digest=withdrawn.digest).counted
        assert apart.gate("agent").withdraw(withdrawn.id).counted
        body = {"action": "refund", "args": apart.args(orders[2], 100), "reason": "Arrived broken"}
        sent = apart.http("POST", "/v1/proposals", json=body, headers={"Idempotency-Key": "k"})
        assert (sent.status_code, sent.json()["status"], sent.json()["digest"]) == (202, "received", None)
        assert len(apart.gate("lead").list(status="approved,withdrawn").items) == 2

        worker.start()
        for proposal, status in (
            (approved, "succeeded"),
            (withdrawn, "withdrawn"),
            (sent.json()["id"], "succeeded"),
        ):
            apart.reaches(proposal, status)
        until(lambda: apart.metric("signoff_proposals_total", f"http://127.0.0.1:{port}") == 2)
        assert apart.metric("signoff_proposals_total") == 1  # each ending is counted by one process only
    assert [order.paid for order in orders] == [[48_700], [], [100]]


def test_an_approval_that_is_counted_after_the_deadline_is_late_whenever_it_was_sent(apart, order):
    apart.rules[2]["expires_in"] = "4s"
    apart.save()
    with Process(apart.folder, "worker") as worker:
        proposal = apart.propose(order, plan="brief")
        worker.kill()
        apart.signal(proposal, apart.signer("lead").approve(proposal.id, digest=proposal.digest))
        apart.reaches(proposal, "expired")
        worker.start()
        assert until(lambda: apart.refusals(proposal)) == [("lead", "expired")]
    assert order.paid == []


def test_only_the_workers_of_an_actions_queue_need_its_credentials(apart, order):
    queue = apart.settings["actions"]["own_queue"]["task_queue"]
    without = apart.cli("worker", "--task-queue", queue)
    assert (without.returncode, "PAYMENTS_SECRET is not set" in without.stderr) == (1, True)
    with Process(apart.folder, "worker"):
        waiting = apart.gate("agent").propose(
            "own_queue", apart.args(order, 100), key="k", reason="Arrived broken"
        )
        assert (waiting.status, order.calls) == ("received", {})
        with Process(apart.folder, "worker", "--task-queue", queue, PAYMENTS_SECRET=SECRET):
            apart.reaches(waiting, "succeeded")


def test_with_temporal_down_a_proposal_is_kept_a_vote_counts_and_a_revision_is_a_503(tmp_path, provider):
    stack, orders = Stack(tmp_path, provider), [provider.order(), provider.order()]
    with stack.dev:
        pending = stack.propose(orders[0])
    with Process(tmp_path, "api", "--port", stack.port, TEMPORAL_ADDRESS=stack.temporal_address):
        ready = stack.http("GET", "/readyz")
        assert (ready.status_code, ready.json()["temporal"]) == (503, "unreachable")
        assert stack.gate("lead").approve(pending.id, digest=pending.digest).status == "approved"
        body = {"args": pending.args | {"amount_minor": 7000}, "digest": pending.digest}
        answer = stack.http("POST", f"/v1/proposals/{pending.id}/revisions", json=body)
        assert (answer.status_code, answer.json()["code"], answer.headers["Retry-After"]) == (
            503,
            "unavailable",
            "1",
        )
        kept = stack.gate("agent").propose(
            "refund", stack.args(orders[1], 100), key="k", reason="Arrived broken"
        )
        assert kept.status == "received"
    with stack.dev:
        stack.reaches(kept, "succeeded")
        stack.reaches(pending, "succeeded")


def test_a_reply_that_outlives_its_workflow_still_ends_the_next_one(dev, order):
    order.script["execute"] = ["hang"]
    proposal = dev.propose(order, 100, action="blind")
    until(lambda: order.paid)
    dev.temporal(lambda client: client.get_workflow_handle(proposal.id).terminate())
    dev.reaches(proposal, "unknown")
    order.release.set()
    assert (
        dev.temporal(lambda client: client.get_workflow_handle(proposal.id).result())["status"] == "succeeded"
    )


def test_a_run_on_a_queue_that_nobody_serves_is_brought_over_with_its_messages(dev, order):
    start = dev.signer("agent").propose("refund", dev.args(order), key=order.id, reason="Arrived broken")

    async def misdirect(client):
        await client.start_workflow(
            "signoff.proposal",
            start,
            id=start["proposal_id"],
            task_queue="sigoff",
            start_signal="message",
            start_signal_args=[dev.signer("agent").withdraw(start["proposal_id"])],
        )

    dev.temporal(misdirect)
    dev.reaches(dev.propose(order, key=order.id), "withdrawn")


def test_a_proposal_expires_even_if_a_stranger_holds_its_workflow_id(tmp_path, provider, order):
    stack = Stack(tmp_path, provider)
    stack.rules = [{"action": "refund", "effect": "allow", "expires_in": "2s"}]
    stack.save()
    with stack.dev:
        taken = stack.signer("agent").propose("refund", {}, key="k", reason="for its id")["proposal_id"]
        stack.temporal(lambda client: client.start_workflow("other", id=taken, task_queue="other"))
        stack.reaches(stack.propose(order, key="k"), "expired")


def test_a_workflow_follows_a_ledger_that_was_set_back(tmp_path, provider, order):
    stack = Stack(tmp_path, provider)
    with stack.dev, closing(sqlite3.connect(stack.state / "ledger.db")) as ledger:
        proposal = stack.propose(order)
        stack.gate("operator").pause()
        with closing(sqlite3.connect(":memory:")) as backup:
            ledger.backup(backup)
            stack.held(stack.approve(proposal), "paused")
            backup.backup(ledger)

        def status():
            return stack.temporal(lambda client: client.get_workflow_handle(proposal.id).query("status"))[
                "status"
            ]

        stack.signal(proposal, name=wire.LOOK_AGAIN)  # a held proposal's workflow does nothing by itself
        until(lambda: status() == "pending")
        stack.withdraw(proposal)
        assert len(stack.finished_history(proposal).events) < 60


def test_an_api_whose_key_workers_would_refuse_acknowledges_nothing(dev, order):
    proposal = dev.propose(order)
    retired = [{"public_key": (dev.state / "api.pub").read_text(), "status": "retired"}]
    with dev.edited(lambda stack: stack.settings.update(api_keys=retired)):
        assert dev.http("POST", f"/v1/proposals/{proposal.id}/withdrawal").status_code == 503
        assert dev.http("GET", "/readyz").json()["signing_key"] == "not active"
    assert dev.withdraw(proposal).status == "withdrawn"


def test_a_message_that_a_worker_ignores_is_not_answered_with_202(apart, order, tmp_path):
    elsewhere = tmp_path / "elsewhere"  # so that this worker never learns the API's key
    elsewhere.mkdir()
    with Process(apart.folder, "worker", "--state", elsewhere):
        proposal = apart.propose(order)
        body = {"args": proposal.args | {"amount_minor": 7000}, "digest": proposal.digest}
        until(
            lambda: apart.http("POST", f"/v1/proposals/{proposal.id}/revisions", json=body).status_code == 503
        )
        assert "signature" in apart.reaches(apart.approve(proposal), "stale").explanation
    assert order.paid == []


def test_a_wait_outlasts_an_orderly_restart(tmp_path, provider, order):
    stack = Stack(tmp_path, provider)
    with ThreadPoolExecutor() as pool, stack.dev:
        proposal = stack.propose(order)
        waiting = pool.submit(stack.gate("agent").wait, proposal.id, timeout=200)
        assert stack.cli("list", "--as", "lead").returncode == 0  # by now, the wait is under way
        stack.dev.stop()
        stack.dev.start()
        stack.approve(proposal)
        assert waiting.result().status == "succeeded"
    stack.check_clean_ending(stack.dev)


def test_with_many_open_the_sweep_lists_workflows_only_if_their_number_is_off(apart, order, monkeypatch):
    monkeypatch.delitem(sys.modules, "python_actions", raising=False)  # another test's copy
    monkeypatch.setattr(sweep, "_CHEAP_TO_LIST", 0)
    monkeypatch.setattr(sweep, "_LIST_EVERY", 10**6)
    proposal, listed = apart.gate("agent").propose("refund", apart.args(order), key="k", reason="Broken"), []

    class Watched(TemporalClient):
        async def running(self):
            listed.append(await super().running())
            return listed[-1]

    async def sweeps(client):
        workflows = Watched(client, apart.settings["temporal"]["task_queue"])
        sweeper = sweep.Sweep(
            Service(LiveConfig(apart.folder / "signoff.yaml", clock=float), ledger, workflows), workflows
        )

        async def once_there_are(running):
            while await workflows.count_running() != running:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            return await sweeper._restart_lost(), len(listed)

        found = [await once_there_are(1), await once_there_are(1)]
        await client.get_workflow_handle(proposal.id).terminate()
        return [*found, await once_there_are(0)]

    with closing(Ledger(apart.ledger_url)) as ledger:
        assert apart.temporal(sweeps) == [(0, 1), (0, 1), (1, 2)]


def test_a_plan_goes_on_after_a_kill_in_a_step_and_another_in_a_question(tmp_path, provider):
    stack, one, two = Stack(tmp_path, provider), provider.order(), provider.order()
    one.script["execute"], two.script["execute"] = ["hang"], [(402, {"error": "declined"})]
    with stack.dev:
        plan = stack.approve(stack.plan(("looked_up", stack.args(one)), ("refund", stack.args(two))))
        until(lambda: one.payments)
        stack.dev.kill()
        stack.dev.start()
        question = stack.stuck(plan)
        stack.dev.kill()
        stack.dev.start()
        stack.answer(question, "retry")
        stack.reaches(plan, "succeeded")
    assert (one.paid, two.paid) == ([48_700], [48_700])
    stack.check_clean_ending()
