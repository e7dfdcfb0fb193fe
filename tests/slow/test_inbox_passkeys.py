"""Passkeys with Chromium's virtual authenticator, and the auditor's report."""

import csv
import re

from playwright.sync_api import expect
from ruamel.yaml import YAML
from support.browser import accessibility_findings, card, click
from support.stack import signoff_here

RULE = {
    "action": "refund",
    "when": 'plan == "device"',
    "effect": "require_approval",
    "approver_role": "support_lead",
}
DEVICE = {"protocol": "ctap2", "transport": "internal", "hasUserVerification": True, "isUserVerified": True}


def with_a_new_passkey(gate, visit, name):
    page = visit(None, "/signin")
    page.goto(gate.dev_link(name).replace("127.0.0.1", "localhost") + "&next=/passkeys")
    page.device = page.context.new_cdp_session(page)
    page.device.send("WebAuthn.enable")
    page.device_id = page.device.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE})
    click(page, "Add a passkey")
    expect(page.get_by_text("No operator can countersign it yet")).to_be_visible()
    expect(page.get_by_text("passkeys: [")).to_be_visible()
    return page


def test_a_person_enrols_an_operator_countersigns_and_the_device_approves(gate, visit, order, tmp_path):
    operator, lead = (with_a_new_passkey(gate, visit, name) for name in ("operator", "lead"))
    listed = YAML(typ="safe").load(operator.get_by_text("passkeys: [").text_content())

    def edit(stack):
        stack.settings["people"]["operator"] |= listed
        stack.rules.insert(0, RULE | {"passkey": "required"})

    with gate.edited(edit):
        proposal = gate.propose(order, plan="device")
        lead.goto(lead.url.replace("/passkeys", card(proposal)))
        click(lead, "Approve with passkey")
        expect(lead.get_by_role("alert")).to_contain_text("no passkey that this rule accepts")

        assert (
            "Waits for an operator" in lead.request.get(lead.url.replace(card(proposal), "/passkeys")).text()
        )
        operator.reload()
        assert accessibility_findings(operator) == []
        click(operator, re.compile("Countersign .* lead"))
        expect(operator.get_by_text("now counts as lead's")).to_be_visible()

        lead.device.send("WebAuthn.setUserVerified", lead.device_id | {"isUserVerified": False})
        click(lead, "Approve with passkey")
        expect(lead.get_by_role("alert")).to_contain_text("did not confirm")
        lead.device.send("WebAuthn.setUserVerified", lead.device_id | {"isUserVerified": True})
        click(lead, "Approve with passkey")
        expect(lead.locator(".tags .pill")).to_have_text("Succeeded")
    assert order.paid == [48_700]

    signoff_here("audit", "receipt", proposal.id, "-o", tmp_path / "receipt.json", cwd=gate.folder)
    trust = [
        "--public-key",
        gate.key.public.public_key,
        "--passkey",
        "operator",
        listed["passkeys"][0]["public_key"],
    ]
    checked = signoff_here("audit", "verify-receipt", "receipt.json", *trust, cwd=tmp_path)
    assert (checked.returncode, "countersigned by operator" in checked.stdout) == (0, True)


def test_an_auditor_downloads_the_report(gate, visit, order):
    proposal = gate.reject(gate.propose(order), "lead2", comment="No")
    page = visit("auditor")
    click(page, "Report")
    page.get_by_label("Person or service").fill("lead2")
    assert accessibility_findings(page) == []
    with page.expect_download() as download:
        click(page, "Download CSV")
    with open(download.value.path(), encoding="utf-8-sig") as file:
        assert [row["proposal_id"] for row in csv.DictReader(file)] == [proposal.id]
    assert visit("lead").request.get("/report?download=csv").status == 403
