"""The TypeScript client: its checks, its own tests against `signoff dev`, and its package on its own."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from support import project, until
from support.provider import SECRET
from support.stack import Stack
from support.typescript import CLIENT, ROOT, evaluate, missing_tool, run, webhook_receiver

from signoff import SignoffError
from signoff.client.model_messages import error_message, question_message, result_message
from signoff.client.running import CallResult
from signoff.client.scripts import Ran
from signoff.integrations import _tools
from signoff.model.errors import HTTP_STATUS
from signoff.model.state import Status
from signoff.model.views import Vote
from signoff.testing import LocalGate

MISSING = missing_tool()
pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"it needs {MISSING}")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A copy of the client, with its tools installed, built and packed."""
    folder = tmp_path_factory.mktemp("typescript") / "client"
    shutil.copytree(CLIENT, folder, ignore=shutil.ignore_patterns("node_modules", "dist", "*.tgz"))
    run("npm", "ci", "--prefer-offline", cwd=folder)
    run("npm", "pack", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def installed(client, tmp_path_factory):
    """A project that has only the package and what it depends on."""
    folder = tmp_path_factory.mktemp("app")
    (folder / "package.json").write_text('{"type": "module"}')
    (tarball,) = client.glob("signoff-client-*.tgz")
    run("npm", "install", "--prefer-offline", str(tarball), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def receiver():
    with webhook_receiver() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, provider, receiver):
    credit = project.config(provider.url)["actions"]["credit"]
    stack = Stack(
        tmp_path_factory.mktemp("gate"),
        provider,
        actions={"refund": {"args": project.ARGS}, "credit": credit},
        actions_from=[],
        webhooks={"app": {"url": receiver[0], "secret": SECRET, "reads_as": "other_agent"}},
    )
    with stack.dev:
        yield stack
    stack.check_clean_ending(stack.dev)


@pytest.mark.parametrize("script", ["lint", "typecheck"])
def test_the_source_passes_its_check(client, script):
    ran = run("npm", "run", script, cwd=client, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (CLIENT / "package-lock.json").read_text()


def test_the_types_are_those_of_the_live_document(client, server):
    def check():
        return run("npm", "run", "generate", "--", "--check", cwd=client, check=False, SIGNOFF_URL=server.url)

    types = client / "src" / "openapi.ts"
    committed, ran = types.read_text(), check()
    assert ran.returncode == 0, ran.stderr
    try:
        types.write_text(committed.replace("digest", "hash"))
        assert "differs" in check().stderr
    finally:
        types.write_text(committed)


def test_its_own_tests_pass_against_a_real_gate(client, server, order):
    gate = json.dumps({"url": server.url, "tokens": server.tokens, "order": order.id})
    ran = run("npm", "test", cwd=client, SIGNOFF_TEST_GATE=gate)
    assert re.search(r"pass [1-9]\d+", ran.stdout), ran.stdout


def calls_in_every_state(first):
    vote = Vote(
        approver="lead",
        decision="reject",
        at=first.received_at,
        door=None,
        comment=None,
        acting_for=None,
        option="retry",
    )
    changed = {"args": first.args | {"note": ['Привет, "мир"\n', {}, [], {"rate": 0.5, "at": None}]}}
    variants = [
        {},
        {"result": {"paid": True, "items": [1, "a,\n b"]}},
        {"result": ""},
        {"votes": [vote]},
        {"kind": "question"},
        *({"held_for": why} for why in ("paused", "provider_down", "step_unknown")),
        changed,
        changed | {"editors": ["lead"], "adjusters": ["manager", "lead"]},
        changed | {"parent": "p_1"},
    ]
    for status, final, variant in product(Status, (True, False), variants):
        update = {"status": status.value, "final": final, "votes": [vote.model_copy(update={"option": None})]}
        last = first.model_copy(update=update | variant)
        yield CallResult(first, last)
        yield CallResult(
            first.model_copy(update={"votes": [vote]}), last, Ran({"z": 1, "a": "é"}), recorded=final
        )


def test_a_model_reads_the_same_from_both_clients(client, server, order):
    calls = list(calls_in_every_state(server.propose(order)))
    errors = [SignoffError(code, "It went wrong.") for code in [*HTTP_STATUS, "unexpected_response"]]
    given = {
        "calls": [
            {"first": it.first.model_dump(mode="json"), "last": it.last.model_dump(mode="json")}
            | ({"ran": {"value": it.ran.value}, "unrecorded": not it.recorded} if it.ran else {})
            for it in calls
        ],
        "errors": [[error.code, error.detail] for error in errors],
    }
    script = """
        import { json } from "node:stream/consumers";
        import { REPLY, REPLY_HELP, REPLY_SCHEMA } from "./dist/adapters/replying.js";
        import { SignoffError } from "./dist/errors.js";
        import { errorMessage, questionMessage, resultMessage } from "./dist/model-messages.js";
        const { calls, errors } = await json(process.stdin);
        console.log(JSON.stringify([
            ...calls.map(resultMessage),
            ...calls.map((call) => questionMessage(call, REPLY)),
            ...errors.map((error) => errorMessage(new SignoffError(...error))),
            REPLY_HELP,
            REPLY_SCHEMA,
        ]));
    """
    assert json.loads(evaluate(script, cwd=client, input=json.dumps(given))) == [
        *map(result_message, calls),
        *(question_message(call, _tools.REPLY) for call in calls),
        *map(error_message, errors),
        _tools.REPLY_HELP,
        _tools.REPLY_SCHEMA,
    ]


def test_the_package_brings_no_framework(installed):
    present = {path.name for path in (installed / "node_modules").iterdir()}
    assert present & {"signoff-client", "ai", "@openai"} == {"signoff-client"}


def test_the_guides_example_runs_with_the_package_alone(client, installed, tmp_path):
    example = re.search(r"```ts\n(.*?)```", (ROOT / "docs" / "guides/typescript.md").read_text(), re.DOTALL)[
        1
    ]
    (installed / "refund.ts").write_text(example)
    tsc = str(client / "node_modules" / ".bin" / "tsc")
    run(tsc, "--strict", "--module", "nodenext", "refund.ts", cwd=installed)
    settings = {
        "policy": "policy.yaml",
        "people": {"lead": {"roles": ["support_lead"]}},
        "services": {"agent": {}},
        "actions": {"refund": {"args": {"type": "object"}}},
    }
    project.write(
        tmp_path,
        settings,
        [{"action": "refund", "effect": "require_approval", "approver_role": "support_lead"}],
    )
    with ThreadPoolExecutor() as pool, LocalGate(tmp_path / "signoff.yaml") as gate:
        env = {"SIGNOFF_URL": gate.url, "SIGNOFF_TOKEN": gate.token("agent")}
        running = pool.submit(run, "node", "refund.js", cwd=installed, **env)
        (proposal,) = gate.pending(at_least=1, timeout=60)
        gate.approve(proposal, by="lead")
        assert running.result().stdout == "Refunded 48700 on A-1.\n"
        assert gate.client("agent").get(proposal.id).status == "succeeded"


def test_only_a_webhook_that_the_gate_signed_is_verified(installed, server, receiver, order):
    proposal = server.propose(order, by="other_agent")
    real = until(lambda: [it for it in receiver[1] if proposal.id in it["body"]])[0] | {"secret": SECRET}
    deliveries = [
        real,
        real | {"body": real["body"].replace(proposal.id, "p_other")},
        real | {"headers": {}},
        real | {"secret": "whsec_" + "b3RoZXIh" * 4},
    ]
    script = """
        import { json } from "node:stream/consumers";
        import { verifyWebhook } from "signoff-client";
        for (const { body, headers, secret } of await json(process.stdin)) {
            for (const given of [[body, headers], [Buffer.from(body), new Headers(headers)]]) {
                try { console.log(verifyWebhook(...given, secret).data.proposal_id); }
                catch (error) { console.log(error.code); }
            }
        }
    """
    printed = evaluate(script, cwd=installed, input=json.dumps(deliveries)).split()
    assert printed == [proposal.id] * 2 + ["unverified"] * 6
