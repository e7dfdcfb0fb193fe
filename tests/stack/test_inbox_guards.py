"""The inbox as a plain HTTP client meets it: sessions, forged forms, and mail that links to it."""

import re

import httpx
import pytest
from support import until
from support.inbox import signed_in
from support.mail import mail_server
from support.stack import Process, Stack


def test_a_form_from_elsewhere_decides_nothing(dev, order):
    proposal = dev.propose(order)
    path, vote = f"/proposals/{proposal.id}/decide", {"decision": "approve", "digest": proposal.digest}
    with signed_in(dev, "lead") as lead, signed_in(dev, "lead2") as other:
        for csrf in ({}, {"csrf": ""}, {"csrf": "é"}, {"csrf": other.csrf}):
            assert lead.post(path, data=vote | csrf).status_code == 403
        assert lead.get(path, params=vote | {"csrf": lead.csrf}).status_code == 405
        assert lead.post(f"/v1{path[:-6]}decisions", json=vote).status_code == 401  # a cookie is no token
        assert "give a reason" in lead.post(path, data=vote | {"csrf": lead.csrf, "decision": "reject"}).text
    assert dev.get(proposal).status == "pending"


def test_pages_carry_a_strict_policy_and_show_only_what_one_may_read(dev, order):
    proposal = dev.propose(order)
    with signed_in(dev, "outsider") as outsider:
        for path in (f"/proposals/{proposal.id}", f"/revise/{proposal.id}", f"/batch?id={proposal.id}"):
            answer = outsider.get(path)
            assert (answer.status_code, order.id in answer.text) == (404, False)
        answer = outsider.get("/", params={"view": "history", "q": proposal.id})
        assert order.id not in answer.text
        policy = answer.headers["Content-Security-Policy"]
        assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy, "unsafe" in policy) == (
            True,
            True,
            False,
        )
        assert outsider.get("/", params={"q": "\x00"}).status_code == 422
        with dev.edited(lambda stack: stack.settings["people"].pop("outsider")):
            assert outsider.get("/").headers["Location"].startswith("/signin")


@pytest.mark.parametrize("elsewhere", ["https://example.org", "//example.org", "/\\example.org"])
def test_a_sign_in_link_leads_only_to_our_own_pages(dev, elsewhere):
    assert httpx.get(f"{dev.dev_link('lead')}&next={elsewhere}", trust_env=False).headers["Location"] == "/"


def test_behind_https_the_cookie_is_secure(tmp_path, provider):
    stack = Stack(tmp_path, provider, public_url="https://signoff.example.com")
    with Process(tmp_path, "api", "--port", stack.port, TEMPORAL_ADDRESS=stack.temporal_address):
        cookie = stack.http("GET", "/signin", None).headers["Set-Cookie"].lower()
    assert all(part in cookie for part in ("__host-signoff=", "; secure", "; httponly", "samesite=lax"))


@pytest.fixture(scope="module")
def mailbox():
    with mail_server() as box:
        yield box


@pytest.fixture(scope="module")
def mailing(tmp_path_factory, provider, mailbox):
    stack = Stack(tmp_path_factory.mktemp("mail"), provider)
    stack.settings |= {
        "public_url": stack.url,
        "mail": mailbox.settings,
        "notify": {"sole_approver": []},
        "summary_every": "1s",
    }
    stack.settings["people"]["lead2"]["notify"] = []
    stack.save()
    stack.mailbox = mailbox
    with stack.dev:
        yield stack
    stack.check_clean_ending(stack.dev)


def test_each_mail_reaches_the_right_person_once_and_its_link_decides_nothing(mailing, order):
    proposal = mailing.propose(
        order, plan="escalating", on_behalf_of="outsider", note="https://example.org/lure"
    )
    asked = [("Approval needed", "lead"), ("Escalated to you", "manager"), ("Reminder", "lead")]
    until(lambda: len(mailing.mailbox.about(proposal)) == 3)
    links = {link for mail in mailing.mailbox.mails for link in re.findall(r"http\S+", mail.get_content())}
    assert f"{mailing.url}/proposals/{proposal.id}" in links
    assert all(link.startswith(mailing.url) for link in links)
    with signed_in(mailing, "lead") as lead, httpx.Client(trust_env=False) as previewer:
        for client in (lead, previewer):
            for method in ("GET", "HEAD"):
                assert {
                    client.request(method, link, follow_redirects=True).status_code for link in links
                } == {200}
    assert [event.type for event in mailing.events(proposal)] == [
        "received",
        "asked",
        "reminded",
        "escalated",
    ]
    mailing.approve(proposal, "manager")
    until(lambda: len(mailing.mailbox.about(proposal)) == 4)
    assert mailing.mailbox.about(proposal) == sorted([*asked, ("Now succeeded", "outsider")])


@pytest.mark.parametrize(("answer", "gave_up"), [("451 Try later", False), ("554 Never", True)])
def test_a_refused_mail_shows_on_the_timeline_and_is_retried_unless_that_is_hopeless(
    mailing, order, answer, gave_up
):
    mailing.mailbox.refusals.append(answer)
    proposal = mailing.propose(order)
    (failed,) = until(lambda: mailing.events(proposal, "delivery_failed"))
    assert (failed.data["channel"], failed.data["to"], failed.data["gave_up"]) == ("mail", "lead", gave_up)
    until(lambda: gave_up or mailing.events(proposal, "delivered"))
    assert (len(mailing.mailbox.about(proposal)), mailing.get(proposal).status) == (
        0 if gave_up else 1,
        "pending",
    )


def test_a_mail_that_was_overtaken_is_not_called_delivered(mailing, order):
    mailing.mailbox.refusals += ["451 Try later"] * 30
    proposal = mailing.propose(order)
    until(lambda: mailing.events(proposal, "delivery_failed"))
    mailing.approve(proposal)
    until(lambda: mailing.metric("signoff_queued_deliveries", queue="mail") == 0)
    mailing.mailbox.refusals.clear()
    assert mailing.events(proposal, "delivered") == []


def test_past_their_budget_a_person_gets_one_summary_and_alerts_still_come(mailing, provider):
    def spend(stack):
        stack.settings["people"]["lead"]["daily_budget"] = 0

    with mailing.edited(spend):
        quiet = mailing.propose(provider.order())
        alerted = mailing.unsure(provider.order(), 0.8)
        (summary, *_) = until(
            lambda: [mail for mail in mailing.mailbox.mails if "Summary" in mail["Subject"]]
        )
        assert until(lambda: mailing.mailbox.about(alerted)) == [("For your information", "lead")]
    assert (summary["To"], mailing.mailbox.about(quiet)) == ("lead@example.com", [])
    assert summary.get_content().split()[-1] == f"{mailing.url}/"
