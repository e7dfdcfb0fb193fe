"""Save a ledger, its config and Temporal's histories, with a proposal in every status.

`features.json` names what else is in the ledger: a person from SCIM, a passkey's approval, a grant and so on.

python tests/saved/record.py NAME
"""

import json
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import until
from support.authenticator import Authenticator
from support.inbox import signed_in
from support.provider import Provider
from support.scim import SETTINGS, IdentityProvider
from support.stack import Stack

DEVICE = Authenticator("lead")
ASKS = {"action": "*", "effect": "require_approval", "approver_role": "support_lead"}
RULES = [
    ASKS | {"when": 'plan == "device"', "passkey": "required"},
    ASKS | {"when": 'plan == "granted"', "grant": {"by": "currency", "at_most": "3650d", "count": 5}},
]


def every_status(stack):
    def propose(amount=48_700, always=None, **more):
        order = stack.provider.order(always=always or {})
        return stack.propose(order, amount, key=order.id, **more)

    def stuck_plan():
        orders = [stack.provider.order(), stack.provider.order(always={"execute": (402, {})})]
        plan = stack.approve(stack.plan(*(("refund", stack.args(order)) for order in orders)))
        return plan, stack.stuck(plan)

    def errored():
        proposal, agent = stack.reaches(propose(100, action="self_run"), "approved"), stack.gate("agent")
        return agent.report(agent.claim(proposal.id), "errored", result={"exit_code": 2})

    stack.gate("operator").pause(action="credit")
    (running, _), (partial, question) = stuck_plan(), stuck_plan()
    made = {
        "received": propose(100, {"inspect": (503, {})}),
        "pending": stack.approve(propose(plan="two")),
        "approved": stack.approve(propose(action="credit")),
        "executing": propose(100, {"execute": "hang"}, action="looked_up"),
        "unknown": propose(100, {"execute": "drop", "lookup": (503, {})}, action="looked_up"),
        "succeeded": propose(plan="escalating"),
        "failed": propose(100, {"execute": (402, {"error": "declined"})}),
        "errored": errored(),
        "denied": propose(500_000),
        "rejected": stack.reject(propose(), comment="Уже возвращено"),
        "expired": propose(plan="brief"),
        "withdrawn": stack.withdraw(propose()),
        "superseded": propose(),
        "running": running,
        "partial": partial,
        "answered": stack.answer(question, "cancel"),
        "notified": stack.gate("agent").notify("Half done", role="support_lead", key="notice"),
        "stale": propose(100, {"execute": (412, {})}, plan="limited"),
    }
    stack.reject(stack.revise(made["superseded"], "lead", amount_minor=40_000), "lead2")
    until(lambda: stack.events(made["succeeded"], "escalated"))
    stack.signal(made["succeeded"], "not an envelope")
    stack.approve(made["succeeded"], "manager")
    return {status: stack.reaches(proposal, status) for status, proposal in made.items()}


def features(stack):
    stack.gate("operator").pause(action="retried")  # so that a later version must check the passkey
    (idp := IdentityProvider(stack)).leads(idp.user("staff"))
    stack.gate("outsider").away(ends=datetime.now(UTC) + timedelta(days=300), delegate="auditor")
    signed, granting, asked = (
        stack.propose(stack.provider.order(), **each)
        for each in ({"action": "retried", "plan": "device"}, {"plan": "granted"}, {})
    )
    approve_with_the_passkey(stack, signed)
    stack.reaches(stack.approve(granting, grant_for="3650d"), "succeeded")
    stack.gate("lead").comment(asked.id, "Is there a receipt?", needs_reply=True)
    return {
        "token_from_scim": stack.cli("token", "create", "staff", "--expires-in", "never").stdout.strip(),
        "approved_with_a_passkey": stack.reaches(signed, "approved").id,
        "gave_a_grant": granting.id,
        "needs_a_reply": asked.id,
    }


def approve_with_the_passkey(stack, proposal):
    signed = DEVICE.approval("lead", proposal, datetime.now(UTC))["passkey"]["assertion"]
    response = {
        "clientDataJSON": signed["client_data"],
        "authenticatorData": signed["authenticator_data"],
        "signature": signed["signature"],
    }
    answer = json.dumps({"id": DEVICE.passkey.id, "at": signed["at"], "response": response})
    with signed_in(stack, "lead") as browser:
        form = {"csrf": browser.csrf, "decision": "approve", "digest": proposal.digest, "passkey": answer}
        browser.post(f"/proposals/{proposal.id}/decide", data=form)


def history(stack, proposal):
    if proposal.final:
        found = stack.finished_history(proposal)
    else:
        found = stack.temporal(lambda client: client.get_workflow_handle(proposal.id).fetch_history())
    text = json.dumps(found.to_json_dict(), separators=(",", ":"))
    text = re.sub(r'"stackTrace":"(?:\\.|[^"\\])*"', '"stackTrace":""', text)  # these name the machine
    return re.sub(r'"\d+@[^"]*"', '"recorder"', text)


def record(target):
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        stack = Stack(Path(folder), provider, scim=SETTINGS)
        stack.settings["people"]["lead"]["passkeys"] = DEVICE.listed
        stack.rules[1:1] = RULES
        for rule in stack.rules:
            if rule["effect"] != "deny":
                rule.setdefault("expires_in", "3650d")
        stack.rules[0] = {"action": "signoff.question", "effect": "require_approval", "expires_in": "3650d"}
        stack.save()
        with stack.dev:
            made, more = every_status(stack), features(stack)
            histories = {status: history(stack, proposal) for status, proposal in made.items()}
            stack.dev.kill()

        (target / "histories").mkdir(parents=True)
        for status, text in histories.items():
            (target / "histories" / f"{status}.json").write_text(text + "\n")
        with closing(sqlite3.connect(stack.state / "ledger.db")) as ledger:
            (target / "ledger.sql").write_text("\n".join(ledger.iterdump()) + "\n", "utf-8")
        api_keys = [{"public_key": (stack.state / "api.pub").read_text(), "status": "retired"}]
        files = {
            "signoff.yaml": stack.settings | {"api_keys": api_keys},
            "policy.yaml": stack.rules,
            "features.json": more,
            "proposals.json": {status: proposal.model_dump(mode="json") for status, proposal in made.items()},
        }
        for name, content in files.items():
            (target / name).write_text(json.dumps(content).replace(provider.url, "${PROVIDER_URL}") + "\n")


if __name__ == "__main__":
    record(Path(__file__).parent / sys.argv[1])
