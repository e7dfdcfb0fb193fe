"""One hook, receiver or pause holds up only its own work, and what is held costs nothing meanwhile."""

import os
import shutil
import signal
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from ruamel.yaml import YAML
from support import stuck_actions, until
from support.mail import mail_server
from support.provider import SECRET
from support.stack import Stack, child_of, signoff_here, total_of
from support.waiting_workflow import Waits
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from signoff import SignoffError


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def gate(request, tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("isolation")
    shutil.copy(stuck_actions.__file__, folder)
    ledger = request.getfixturevalue("new_database")() if request.param == "postgres" else None
    stack = Stack(folder, provider, ledger, actions_from=["stuck_actions"], sweep_every="1h")
    actions = stack.settings["actions"]
    actions["narrow"] = actions["blind"] | {
        "concurrency": 3,
        "http": actions["blind"]["http"] | {"timeout": "2m"},
    }
    actions["narrow_effect"] = actions["credit"] | {"concurrency": 2}
    actions["dropping"] = actions["credit"]
    stack.save()
    with stack.dev:
        yield stack
    stack.check_clean_ending()


on_one_ledger = pytest.mark.parametrize("gate", ["sqlite"], indirect=True)


def send(gate, action, orders):
    def one(order):
        return gate.gate("agent").propose(
            action, gate.args(order, 100), key=uuid.uuid4().hex, reason="Broken"
        )

    with ThreadPoolExecutor(len(orders)) as pool:
        return list(pool.map(one, orders))


def on_hold(gate, **labels):
    return gate.metric("signoff_held_proposals", **labels)


def activities(gate, proposal):
    """How many Temporal has under way for it, and how many it has ever scheduled."""

    async def look(client):
        handle = client.get_workflow_handle(proposal.id)
        kinds = [event.event_type for event in (await handle.fetch_history()).events]
        pending = (await handle.describe()).raw_description.pending_activities
        return len(pending), kinds.count(EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED)

    return gate.temporal(look)


def test_a_hung_inspect_takes_only_its_own_places(gate, provider):
    orders = [provider.order(always={"inspect": "hang"}) for _ in range(12)]
    proposals = send(gate, "narrow", orders)
    until(lambda: on_hold(gate, action="narrow", reason="action_busy") == 9)
    assert gate.metric("signoff_hook_calls", action="narrow", hook="inspect") == 3
    assert gate.metric("signoff_hook_capacity", action="narrow", hook="inspect") == 3
    gate.reaches(gate.propose(provider.order(), 100), "succeeded")
    for order in orders:
        order.release.set()
    for proposal in proposals:
        gate.reaches(proposal, "succeeded")
    assert [order.paid for order in orders] == [[100]] * 12


def test_hung_effects_leave_the_rest_unclaimed(gate, provider):
    orders = [provider.order(always={"execute": "hang"}) for _ in range(5)]
    proposals = send(gate, "narrow_effect", orders)
    until(lambda: on_hold(gate, action="narrow_effect", reason="action_busy") == 3)
    assert sorted(gate.get(each).status for each in proposals) == ["approved"] * 3 + ["executing"] * 2
    for order in orders:
        order.release.set()
    for proposal in proposals:
        gate.reaches(proposal, "succeeded")


def test_one_call_at_a_time_probes_a_hook_that_is_down(gate, provider):
    orders = [provider.order(always={"inspect": (503, {})}) for _ in range(10)]
    proposals = send(gate, "blind", orders)
    until(lambda: on_hold(gate, action="blind") == 10)
    assert gate.metric("signoff_hook_failing", action="blind", hook="inspect") == 1
    for order in orders:
        order.always["inspect"] = "hang"
    until(lambda: gate.metric("signoff_hook_calls", action="blind", hook="inspect"))
    gate.reaches(gate.propose(provider.order(), plan="brief"), "expired")  # some seconds go by
    assert gate.metric("signoff_hook_calls", action="blind", hook="inspect") == 1
    for order in orders:
        order.release.set()
    for proposal in proposals:
        gate.reaches(proposal, "succeeded")


@on_one_ledger
def test_new_proposals_stay_unclaimed_while_a_failing_effect_is_probed(gate, provider):
    for _ in range(3):
        gate.reaches(
            gate.propose(provider.order(always={"execute": "drop"}), 100, action="dropping"), "unknown"
        )
    probed, other = provider.order(always={"execute": "hang"}), provider.order()
    gate.propose(probed, 100, action="dropping")
    until(lambda: probed.paid)
    waiting = gate.held(gate.propose(other, 100, action="dropping"), "keep failing")
    assert (waiting.status, other.paid) == ("approved", [])
    probed.release.set()
    gate.reaches(waiting, "succeeded")


@on_one_ledger
def test_effects_that_outlast_their_timeout_are_bounded_too(gate):
    proposals = send(gate, "overdue", [f"overdue-{number}" for number in range(2)])
    for proposal in proposals:
        gate.reaches(proposal, "unknown")
    (third,) = send(gate, "overdue", ["overdue-2"])
    gate.held(third, "is busy")
    assert gate.metric("signoff_hook_calls", action="overdue", hook="execute") == 2
    (gate.folder / "overdue.go").touch()
    gate.reaches(third, "succeeded")


def test_temporal_has_no_work_for_a_paused_proposal_until_the_resume(gate, provider, order):
    with gate.paused(action="credit"):
        proposal = gate.held(gate.propose(order, 100, action="credit"), "paused")
        until(lambda: activities(gate, proposal) == (0, 1))
        gate.reaches(gate.propose(provider.order(), plan="brief"), "expired")  # some seconds go by
        assert activities(gate, proposal) == (0, 1)
        assert on_hold(gate, action="credit", reason="paused") == 1
    gate.reaches(proposal, "succeeded")
    assert not on_hold(gate, action="credit")


def test_proposals_on_one_resource_run_in_order_of_approval_and_inspect_once_more_each(gate, provider):
    order = provider.order(version=None)
    proposals = [gate.propose(order, 6000 + number, action="blind") for number in range(8)]
    card = order.inspect(None)
    order.inspect = lambda call: card  # or each payment would make the rest stale
    with gate.paused(action="blind"):
        for proposal in reversed(proposals):
            gate.approve(proposal)
    for proposal in proposals:
        gate.reaches(proposal, "succeeded")
    assert order.paid == [6000 + number for number in reversed(range(8))]
    assert len(order.calls["inspect"]) == 2 * 8


@on_one_ledger
def test_a_hook_that_never_returns_takes_a_bounded_number_of_threads(gate, provider):
    proposals = send(gate, "stuck", ["stuck"] * 10)
    until(lambda: any("have not returned" in line["cause"] for line in gate.dev.lines("hook.failed")))
    assert (gate.folder / "threads").read_text() == "xxxx"
    gate.reaches(gate.propose(provider.order(), 100), "succeeded")
    (gate.folder / "stuck.go").touch()
    for proposal in proposals:
        gate.reaches(proposal, "succeeded")


@on_one_ledger
def test_an_async_hook_that_blocks_is_named_and_the_worker_goes_on(gate, order):
    (proposal,) = send(gate, "blocking", ["blocking"])
    until(lambda: "blocked by the inspect hook of blocking" in gate.dev.output)
    gate.reaches(gate.propose(order, 100), "succeeded")
    (gate.folder / "blocking.go").touch()
    gate.reaches(proposal, "succeeded")


@on_one_ledger
def test_an_effect_is_undisturbed_by_a_short_stall_of_temporal(gate, order):
    order.script["execute"] = ["hang"]
    proposal, temporal = gate.propose(order, 100, action="blind"), child_of(child_of(gate.dev.popen.pid))
    until(lambda: order.paid)
    time.sleep(3.5)  # so that the stall covers the moment of a heartbeat that is sent every 4 s
    os.kill(temporal, signal.SIGSTOP)
    time.sleep(2.5)
    os.kill(temporal, signal.SIGCONT)
    gate.reaches(gate.propose(gate.provider.order(), 100), "succeeded")
    order.release.set()
    gate.reaches(proposal, "succeeded")
    assert gate.events(proposal, "unknown") == []


@on_one_ledger
def test_await_outcome_names_a_task_queue_that_no_signoff_serves_but_outlasts_stopped_workers(gate, order):
    done = gate.reaches(gate.propose(order, 100), "succeeded")

    async def run(client):
        await client.start_workflow("signoff.marker", id="signoff.marker.stopped", task_queue="stopped")
        async with Worker(client, task_queue="other", workflows=[Waits]):
            patient, lost = [
                await client.start_workflow(Waits.run, args=[done.id, queue], id=queue, task_queue="other")
                for queue in ("stopped", "elsewhere")
            ]
            with pytest.raises(WorkflowFailureError) as failure:
                await lost.result()
            scheduled = 0
            async for event in patient.fetch_history_events(wait_new_event=True):
                scheduled += event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED
                if scheduled == 2:
                    break
        return (
            failure.value.cause,
            scheduled,
            await client.get_workflow_handle("signoff.marker.signoff").describe(),
        )

    error, scheduled, own_marker = gate.temporal(run)
    assert (error.type, "'elsewhere' in the namespace 'default'" in error.message) == ("not_served", True)
    assert scheduled == 2
    assert own_marker.close_time is None


def test_a_silent_webhook_holds_up_no_mail(tmp_path, provider):
    with mail_server() as box, socket.create_server(("127.0.0.1", 0), backlog=500) as silent:
        hook = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "secret": SECRET}
        gate = Stack(
            tmp_path, provider, webhooks={"erp": hook}, mail=box.settings, public_url="http://localhost"
        )
        with gate.dev:
            send(gate, "credit", [provider.order() for _ in range(40)])
            until(lambda: gate.metric("signoff_delivery_calls", queue="webhook erp") == 32)
            proposal = gate.propose(provider.order())
            until(lambda: ("Approval needed", "lead") in box.about(proposal))
            assert gate.metric("signoff_queued_deliveries", queue="webhook erp") >= 40 * 2
            assert gate.metric("signoff_oldest_delivery_age_seconds", queue="webhook erp") > 0


def test_metrics_can_require_a_token_and_count_what_is_past_a_limit(tmp_path, provider, order):
    gate = Stack(tmp_path, provider, metrics_token="a-long-token-for-prometheus", limits={"pending": 1})
    with gate.dev:
        gate.propose(order)
        with pytest.raises(SignoffError, match="open"):
            gate.propose(order)
        assert [gate.http("GET", "/metrics", by).status_code for by in (None, "operator")] == [401, 401]
        page = gate.http("GET", "/metrics", None, {"Authorization": "Bearer a-long-token-for-prometheus"})
    assert total_of(page.text, "signoff_rate_limited_total", limit="proposals") == 1


def test_a_lost_key_is_refused_at_the_start_and_the_advice_keeps_open_proposals(tmp_path, provider, order):
    gate = Stack(tmp_path, provider)
    with gate.dev:
        proposal = gate.propose(order)
    public_key = (gate.state / "api.pub").read_text()
    for lost in ("api.key", "api.pub"):
        (gate.state / lost).unlink()
        assert "has been lost or replaced" in signoff_here("doctor", cwd=tmp_path).stdout
        refusal = gate.cli(*gate.dev.words)
        assert (refusal.returncode, "has been lost or replaced" in refusal.stderr) == (1, True)
    (gate.state / "api.key").unlink()
    (gate.state / "api.pub").write_text(public_key)
    gate.settings["api_keys"] = [YAML(typ="safe").load(refusal.stderr.rpartition("in the config: ")[2])]
    gate.save()
    with gate.dev:
        gate.reaches(gate.approve(proposal), "succeeded")
