"""Proposals and events over NATS JetStream, RabbitMQ and librdkafka's mock Kafka cluster."""

import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import until
from support.brokers import PASSWORD, Kafka, Nats, Rabbit
from support.stack import Process, Stack, deployment

from signoff import Gate
from signoff.config.places import DevAccess
from signoff.model.state import proposal_id

GUIDE = (Path(__file__).parents[2] / "docs" / "guides/brokers.md").read_text()
IN, DEAD, OUT = "refunds.propose", "refunds.propose.dead", "signoff.events"


def as_in_the_guide(url):
    settings = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1])["brokers"]
    return {"orders": settings["orders"] | {"url": url}}


@contextmanager
def gate_on(broker, folder, provider, borrowed):
    stack = deployment(folder, provider, borrowed, None)
    stack.settings["brokers"] = as_in_the_guide(broker.url)
    retried = stack.settings["actions"]["retried"]
    del retried["http"]["inspect"]  # which would double the time that 500 proposals take
    stack.save()
    stack.api, stack.broker = Process(folder, "api", "--port", stack.port), broker
    with stack.api, (worker := Process(folder, "worker")):
        stack.worker = worker
        until(lambda: stack.metric("signoff_broker_up") == 2)
        yield stack
    stack.check_clean_ending(stack.api, worker)
    assert PASSWORD not in stack.api.output


@pytest.fixture(scope="module", params=[Nats, Rabbit, Kafka], ids=lambda kind: kind.__name__)
def gate(request, tmp_path_factory, provider, sqlite_stack):
    with (
        request.param(tmp_path_factory.mktemp("broker")) as broker,
        gate_on(broker, tmp_path_factory.mktemp("gate"), provider, sqlite_stack) as stack,
    ):
        yield stack


def request_for(gate, order, amount=100, action="refund", **more):
    return {"key": order.id, "action": action, "args": gate.args(order, amount), "reason": "Broken", **more}


def events_of(gate, key):
    """Each once, in the order in which they first came."""
    found = (each.json for each in gate.broker.read(OUT))
    return list({event["id"]: event for event in found if event["data"]["key"] == key}.values())


def wait_for(gate, key, kind):
    return until(lambda: [each["data"] for each in events_of(gate, key) if each["data"]["type"] == kind])[0]


def test_a_message_that_comes_twice_gives_one_effect_and_events_that_need_no_further_read(gate, order):
    message = request_for(gate, order, reference="ticket 42")
    gate.broker.send(IN, message, message)
    ended = wait_for(gate, order.id, "succeeded")
    proposal = gate.get(ended["proposal_id"])
    assert (proposal.requester, order.paid) == ("agent", [100])
    assert (ended["final"], ended["reference"], ended["result"]) == (True, "ticket 42", proposal.result)
    assert [each["id"] for each in events_of(gate, order.id)] == [each.id for each in gate.events(proposal)]
    assert gate.events(proposal)[0].door == "broker"
    until(lambda: gate.metric("signoff_broker_messages_total") >= 2)


def test_only_a_signed_envelope_decides_and_it_keeps_its_sender(gate, order):
    gate.broker.send(IN, request_for(gate, order, 48_700))
    asked = gate.get(wait_for(gate, order.id, "asked")["proposal_id"])
    genuine = gate.signer("lead").approve(asked.id, digest=asked.digest)
    before = len(gate.broker.read(DEAD))
    gate.broker.send(
        IN,
        {"key": order.id, "decision": "approve", "digest": asked.digest},
        genuine | {"actor": "lead2"},
        gate.signer("agent").approve(asked.id, digest=asked.digest),
    )
    until(lambda: len(gate.broker.read(DEAD)) == before + 3)
    codes = Counter(
        each.headers["signoff-code"] for each in gate.broker.read(DEAD) if asked.digest in str(each.body)
    )
    assert (codes, gate.get(asked).status) == ({"unverified": 2, "self_approval": 1}, "pending")
    gate.broker.send(IN, genuine, genuine)
    wait_for(gate, order.id, "succeeded")
    assert ([vote.approver for vote in gate.get(asked).votes], order.paid) == (["lead"], [48_700])


def test_a_revision_of_a_signed_proposal_ends_under_the_first_key(gate, order):
    start = gate.signer("agent").propose("refund", gate.args(order), key=order.id, reason="Broken")
    gate.broker.send(IN, start)
    asked = gate.get(wait_for(gate, order.id, "asked")["proposal_id"])
    gate.broker.send(IN, gate.signer("agent").revise(asked.id, gate.args(order, 100), digest=asked.digest))
    until(lambda: gate.get(asked).superseded_by)
    revised = gate.get(gate.get(asked).superseded_by)
    if revised.status == "pending":
        gate.approve(revised)
    assert wait_for(gate, order.id, "succeeded")["proposal_id"] == revised.id


def test_bad_messages_go_to_the_dead_letters_whole_and_block_nothing(gate, order, provider):
    others = provider.order()
    gate.propose(others, 100, by="other_agent", key=others.id)
    good = request_for(gate, order)
    bad = [
        (b"", "invalid_json"),
        (b"\xff{", "invalid_json"),
        (b"[1]", "invalid_arguments"),
        (b" " * 300_000, "too_large"),
        ({"action": "refund"}, "invalid_key"),
        (good | {"key": 7}, "invalid_key"),
        (good | {"action": "возврат\n"}, "unknown_action"),
        (good | {"claim": True}, "invalid_arguments"),
    ]
    before = gate.broker.read(DEAD)
    gate.broker.send(IN, *(message for message, _ in bad), good, good | {"reason": "Another"})
    wait_for(gate, order.id, "succeeded")
    until(lambda: len(gate.broker.read(DEAD)) == len(before) + len(bad) + 1)
    dead = [each for each in gate.broker.read(DEAD) if each not in before]
    assert Counter(each.headers["signoff-code"] for each in dead) == Counter(
        [*(code for _, code in bad), "key_reused"]
    )
    assert {b"", b"\xff{", b" " * 300_000} < {each.body for each in dead}
    assert any("There is no action" in each.headers["signoff-reason"] for each in dead)
    assert events_of(gate, others.id) == []  # `agent` may not read it


@pytest.mark.timeout(600)
def test_many_proposals_each_end_once_while_the_broker_and_signoff_are_killed_in_turn(gate, provider):
    if isinstance(gate.broker, Kafka):  # its mock cluster keeps nothing through a restart
        orders, victims = [provider.order() for _ in range(50)], []
    else:
        count = int(os.environ.get("SIGNOFF_TEST_BACKLOG", 100))  # `make chaos` asks for 500
        orders, victims = [provider.order() for _ in range(count)], [gate.broker, gate.api, gate.worker]
    ids = {proposal_id(gate.settings["deployment"], "agent", order.id): order for order in orders}
    rounds = [orders[start :: len(victims) + 1] for start in range(len(victims) + 1)]
    for victim, share in zip([*victims, None], rounds, strict=True):
        gate.broker.send(IN, *(request_for(gate, order, action="retried") for order in share))
        until(lambda share=share: gate.gate("agent").find(share[len(share) // 4].id))
        if victim:
            victim.kill()
            if victim is gate.broker:
                until(lambda: gate.metric("signoff_broker_up") == 0)
                assert gate.reaches(gate.propose(provider.order(), 100), "succeeded")
            victim.start()

    def published():
        found = defaultdict(dict)
        for event in (each.json for each in gate.broker.read(OUT)):
            if event["subject"] in ids:
                found[event["subject"]].setdefault(event["id"], event["data"])
        return found

    until(lambda: all(order.paid for order in orders), 300)
    until(lambda: sum(any(it["final"] for it in each.values()) for each in published().values()) == len(ids))
    for each, events in published().items():
        assert (ids[each].paid, [it["type"] for it in events.values() if it["final"]]) == (
            [100],
            ["succeeded"],
        )
        assert list(events) == [event.id for event in gate.events(each)]


def test_the_gate_starts_and_works_with_no_broker_and_then_catches_up(tmp_path, provider, order):
    (tmp_path / "broker").mkdir()
    broker = Nats(tmp_path / "broker")
    stack = Stack(tmp_path, provider, brokers=as_in_the_guide(broker.url))
    stack.broker = broker
    with stack.dev:
        stack.reaches(stack.propose(order, 100, key=order.id), "succeeded")
        assert "refused" in until(lambda: stack.dev.lines("broker.down"))[0]["cause"].lower()
        with broker:
            until(lambda: stack.metric("signoff_broker_up") == 2)
            assert wait_for(stack, order.id, "succeeded")["final"]


def test_the_guides_script_prints_the_outcome_once_the_lead_approves(tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\w+\.(?:py|yaml))\n(.*?)```", readme + GUIDE, re.DOTALL):
        (tmp_path / name).write_text(text)
    with Nats(tmp_path) as broker:
        with (tmp_path / "signoff.yaml").open("a") as config:
            config.write(f"brokers: {json.dumps(as_in_the_guide(broker.url))}")
        script = (tmp_path / "publish.py").read_text().replace("nats://127.0.0.1:4222", broker.url)
        with Process(tmp_path, "dev", "--port", 0) as dev:
            until(lambda: len(dev.lines("broker.connected")) == 2)
            access = DevAccess.load(tmp_path / ".signoff")
            with Gate(access.url, token=access.token("lead")) as lead, ThreadPoolExecutor() as pool:
                printed = pool.submit(subprocess.check_output, [sys.executable, "-c", script], timeout=120)
                (proposal,) = until(lambda: lead.list(status="pending").items)
                lead.approve(proposal.id, digest=proposal.digest)
                assert printed.result() == b"succeeded Done, as approved by lead.\n"


def test_streams_that_the_user_has_made_limited_or_deleted_hold_nothing_up(tmp_path, provider):
    (tmp_path / "broker").mkdir()
    with Nats(tmp_path / "broker") as broker:
        broker.on_jetstream(lambda js: js.add_stream(name="all", subjects=["signoff.>"], max_msg_size=8192))
        broker.on_jetstream(lambda js: js.add_stream(name="in", subjects=[IN]))
        brokers = as_in_the_guide(broker.url) | {
            "copy": {"url": broker.url, "events": {"to": "signoff.copy"}}
        }
        stack = Stack(tmp_path, provider, brokers=brokers)
        stack.broker, stack.settings["services"]["agent"]["limits"] = broker, {"pending": 1}
        stack.save()
        with stack.dev:
            until(lambda: stack.metric("signoff_broker_up") == 3)
            broker.on_jetstream(lambda js: js.delete_stream("in"))
            until(lambda: stack.dev.lines("broker.down") and stack.metric("signoff_broker_up") == 3)
            large, second = provider.order(), provider.order()
            broker.send(
                IN, request_for(stack, large, 48_700, reason="x" * 20_000), request_for(stack, second, 48_700)
            )
            assert [each.headers["signoff-code"] for each in until(lambda: broker.read(DEAD))] == [
                "too_many_pending"
            ]
            assert wait_for(stack, large.id, "received")["truncated"]
            until(lambda: len(broker.read(OUT)) == len(broker.read("signoff.copy")) == 2)
