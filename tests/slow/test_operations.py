"""Replicas on PostgreSQL, with encrypted histories: limits, tokens, keys, traces, readiness and load."""

import asyncio
import base64
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support import until
from support.stack import Process, deployment, together
from temporalio.client import Client

from signoff import Gate
from signoff.ledger import store, tokens
from signoff.serving import free_port
from signoff.temporal import encrypting

BACKLOG = int(os.environ.get("SIGNOFF_TEST_BACKLOG", "30"))  # `make chaos` gives 500
KEYS = {name: base64.b64encode(bytes([n]) * 32).decode() for n, name in enumerate(("old", "new"))}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.spans += [s for r in sent.resource_spans for scope in r.scope_spans for s in scope.spans]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, provider, sqlite_stack, new_database):
    folder, encryption = tmp_path_factory.mktemp("replicas"), {"keys": KEYS, "use": "old"}
    stack = deployment(folder, provider, sqlite_stack, new_database(), encryption=encryption)
    stack.settings["services"]["other_agent"]["limits"] = {"proposals_per_minute": 3, "pending": 2}
    stack.settings["api_keys"] = [
        {"public_key": made_key(stack, "old.key")},
        {"public_key": stack.key.public.public_key, "status": "retired"},  # it signed the tokens
    ]
    stack.settings["signing_key"] = "old.key"
    stack.save()
    port, stack.worker_port = free_port(), free_port()
    stack.other_url = f"http://127.0.0.1:{port}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as stack.collector:
        stack.collector.spans = []
        threading.Thread(target=stack.collector.serve_forever, daemon=True).start()
        otel = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{stack.collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
        }
        stack.api, stack.other_api = (Process(folder, "api", "--port", each) for each in (stack.port, port))
        stack.worker = Process(folder, "worker", "--port", stack.worker_port, **otel)
        with together(stack.api, stack.other_api, stack.worker) as processes:
            yield stack
        stack.collector.shutdown()
    assert [process.popen.returncode for process in processes] == [0, 0, 0]
    stack.check_clean_ending(*processes)


def made_key(stack, name):
    return re.search(r"[\w+/]{43}=", stack.cli("key", "create", name).stdout)[0]


def findings(stack):
    done = stack.cli("doctor", "--json")
    found = json.loads(done.stdout)
    assert done.returncode == (not found["ok"])
    return {(each["part"], each["level"]) for each in found["findings"]}


def test_limits_hold_across_replicas_and_spare_repeats_and_other_requesters(replicas, order):
    def post(key, url):
        body = {"action": "refund", "args": replicas.args(order, 48_000 + key), "reason": "Arrived broken"}
        headers = {"Idempotency-Key": str(key)}
        return replicas.http("POST", f"{url}/v1/proposals", "other_agent", headers, json=body)

    here, there = replicas.url, replicas.other_url
    first, second = (replicas.get(post(*sent).json()["id"]) for sent in ((1, here), (2, there)))
    full = post(3, here)
    assert (full.status_code, full.json()["code"], full.headers["Retry-After"]) == (
        429,
        "too_many_pending",
        "30",
    )
    assert post(1, there).json()["id"] == first.id
    for proposal in (first, second):
        replicas.withdraw(proposal, "other_agent")
    for key in range(3, 30):  # the allowance refills as the test runs
        if (answer := post(key, there)).status_code == 429:
            break
        replicas.withdraw(replicas.get(answer.json()["id"]), "other_agent")
    assert (key > 3, answer.json()["code"]) == (True, "rate_limited")
    assert 1 <= int(answer.headers["Retry-After"]) <= 20
    assert replicas.propose(order).status == "pending"


def test_a_token_expires_and_a_revoked_one_ends_its_session_on_every_replica(replicas):
    def reads(token):
        headers = {"Authorization": f"Bearer {token}"}
        return replicas.http("GET", f"{replicas.other_url}/v1/proposals", None, headers).status_code

    brief, lasting = (
        replicas.cli("token", "create", "manager", *more).stdout.strip()
        for more in (["--expires-in", "1s"], [])
    )
    until(lambda: reads(brief) == 401)
    listed = json.loads(replicas.cli("token", "list", "--json").stdout)["items"]
    (mine,) = (each for each in listed if each["id"] == f"t_{tokens.hash_of(lasting)[:12]}")
    assert (mine["expires_at"] > mine["created_at"], lasting in json.dumps(listed)) == (True, False)
    with httpx.Client(base_url=replicas.url, trust_env=False, timeout=90) as browser:
        csrf = re.search(r'name="csrf" value="(.+?)"', browser.get("/signin").text)[1]
        browser.post("/signin", data={"csrf": csrf, "token": lasting})
        assert (browser.get("/").status_code, reads(lasting)) == (200, 200)
        assert replicas.cli("token", "revoke", mine["id"]).returncode == 0
        assert (browser.get("/").is_redirect, reads(lasting)) == (True, 401)
    assert reads(replicas.tokens["manager"]) == 200


def test_another_processs_commit_wakes_a_waiter(replicas, order, monkeypatch):
    monkeypatch.setattr(store, "_BACKSTOP_SECONDS", 1000)  # so that only a notification can
    proposal, reads = replicas.propose(order), []

    def status(reader):
        reads.append(reader.get(proposal.id).status)
        return reads[-1]

    with closing(store.Ledger(replicas.ledger_url)) as ledger, ThreadPoolExecutor() as pool:
        ledger.listen()
        until(lambda: ledger._listener.is_connected)
        waiting = pool.submit(
            asyncio.run, ledger.watch(proposal.id, status, lambda now: now == "rejected", 150)
        )
        until(lambda: reads)
        replicas.reject(proposal)
        assert waiting.result(60) == "rejected"


def test_the_trace_goes_from_the_requester_through_the_wait_to_the_provider(replicas, order):
    context = trace.SpanContext(0xABC123, 0xDEF, is_remote=False, trace_flags=trace.TraceFlags(1))
    with trace.use_span(trace.NonRecordingSpan(context)):
        proposal = replicas.propose(order, key=order.id)
    assert replicas.propose(order, key=order.id).id == proposal.id  # another trace is no other request
    replicas.reaches(replicas.approve(proposal), "succeeded")
    sent = {name.lower(): value for name, value in order.calls["execute"][0]["headers"].items()}
    _, trace_id, parent, _ = sent["traceparent"].split("-")
    (span,) = until(lambda: [span for span in replicas.collector.spans if span.span_id.hex() == parent])
    assert (int(trace_id, 16), span.name, int(span.parent_span_id.hex(), 16)) == (
        0xABC123,
        "signoff.execute",
        0xDEF,
    )


def test_the_sdks_metrics_are_served_with_no_proposal_in_a_label(replicas, order):
    replicas.reaches(replicas.propose(order, 100), "succeeded")
    url = f"http://127.0.0.1:{replicas.worker_port}"
    until(lambda: "temporal_workflow_completed_total" in httpx.get(f"{url}/metrics", trust_env=False).text)
    assert replicas.metric("temporal_workflow_task_execution_latency_seconds_count", url) > 0
    shown = httpx.get(f"{url}/metrics", trust_env=False).text.splitlines()
    assert any(line.startswith("temporal_") and 'le="1"' in line for line in shown)  # queries name buckets
    assert not re.search(r'="p_', httpx.get(f"{url}/metrics", trust_env=False).text)


def test_a_port_that_is_taken_is_a_clear_error(replicas):
    done = replicas.cli("worker", "--port", replicas.port)
    assert (done.returncode, str(replicas.port) in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize("encryption", [None, {"keys": {"old": KEYS["new"]}}])
def test_a_process_with_a_wrong_encryption_key_or_none_refuses_to_start(replicas, encryption):
    temporal = replicas.settings["temporal"] | {"encryption": encryption}
    given = {name: value for name, value in temporal.items() if value}
    (replicas.folder / "wrong.yaml").write_text(json.dumps(replicas.settings | {"temporal": given}))
    done = replicas.cli("worker", "--config", "wrong.yaml")
    assert (done.returncode, "encrypt" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_both_kinds_of_key_rotate_under_a_pending_proposal_and_the_history_stays_sealed(replicas, order):
    proposal = replicas.approve(replicas.propose(order, plan="two"))
    assert ("workers", "ok") in findings(replicas)
    replicas.worker.kill()
    until(lambda: replicas.http("GET", "/readyz").json()["workers"] == "none")
    assert [replicas.http("GET", f"/readyz{only}").status_code for only in ("", "?only=ledger")] == [503, 200]
    assert {part for part, level in findings(replicas) if level == "failed"} == {"workers"}

    replicas.settings["api_keys"][0]["status"] = "retired"
    replicas.settings["api_keys"].append({"public_key": made_key(replicas, "new.key")})
    replicas.settings["signing_key"], replicas.settings["temporal"]["encryption"]["use"] = "new.key", "new"
    replicas.save()
    with ThreadPoolExecutor() as pool:
        restarted = (replicas.api, replicas.other_api, replicas.worker)
        list(pool.map(lambda process: (process.stop(), process.start()), restarted))
    replicas.reaches(replicas.approve(proposal, "lead2"), "succeeded")

    async def read():
        client = await Client.connect(replicas.temporal_address, data_converter=encrypting(KEYS, use="new"))
        handle = client.get_workflow_handle(proposal.id)
        return await handle.result(), await handle.fetch_history()

    outcome, history = asyncio.run(read())
    assert (outcome["result"], order.paid) == (order.payments[0], [48_700])
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert (order.id.encode() in stored, b"Arrived broken" in stored) == (False, False)
    assert set(re.findall(rb"encryption-key-id\x12\x03(old|new)", stored)) == {b"old", b"new"}


@pytest.mark.timeout(900)
def test_decisions_add_up_across_replicas_and_a_cold_worker_on_one_core_takes_a_backlog(
    tmp_path, provider, dev, new_database
):
    stack = deployment(tmp_path, provider, dev, new_database())
    ports = [free_port() for _ in range(3)]
    apis = [Process(tmp_path, "api", "--port", port) for port in (stack.port, ports[2])]
    workers = [Process(tmp_path, "worker", "--port", port) for port in ports[:2]]
    urls = [f"http://127.0.0.1:{port}" for port in (*ports, stack.port)]

    def total(name, among):
        return sum(stack.metric(name, url) for url in among)

    def propose(order):
        return stack.judged(
            stack.gate("agent").propose("credit", stack.args(order), key=order.id, reason="Broken")
        )

    async def decide(client):
        for n, proposal in enumerate(made[100:]):
            sign = stack.signer("lead").reject if n % 10 else stack.signer("lead").approve
            await client.get_workflow_handle(proposal.id).signal(
                "message", sign(proposal.id, digest=proposal.digest)
            )

    with apis[0], together(apis[1], *workers), ThreadPoolExecutor(8) as pool:
        made = list(pool.map(propose, [provider.order() for _ in range(100 + BACKLOG)]))
        with Gate(urls[2], token=stack.tokens["lead"]) as other:
            gates = [stack.gate("lead"), other]
            list(pool.map(lambda n: gates[n % 2].reject(made[n].id, digest=made[n].digest), range(100)))
        until(lambda: total("signoff_proposals_total", urls) >= 100)
        assert [total(f"signoff_{name}", urls) for name in ("proposals_total", "decision_seconds_count")] == [
            100,
            100,
        ]
        assert {stack.metric("signoff_pending_proposals", url) for url in urls} == {BACKLOG}

        list(pool.map(Process.stop, workers))
        stack.temporal(decide)
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})  # of this thread, and so of its child
        try:
            workers[0].start()
        finally:
            os.sched_setaffinity(0, cores)
        until(lambda: stack.metric("signoff_proposals_total", urls[0]) >= BACKLOG, 250)
        assert total("signoff_proposals_total", [urls[0], *urls[2:]]) == 100 + BACKLOG  # replays add nothing
    assert re.findall(r"(?i).*(?:deadlock|imported after|TMPRL11).*", workers[0].output) == []
    stack.check_clean_ending(*apis, *workers)
