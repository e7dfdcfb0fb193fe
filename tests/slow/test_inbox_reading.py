"""In a real browser: cards of real content, asking back, and pages that lose nothing and never mislead."""

import argparse
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import until
from support.browser import PHONE, accessibility_findings, card, click, confirm

SOURCE = "".join(Path(argparse.__file__).read_text().splitlines(keepends=True)[:2000])
SCRIPT = "".join(
    f"UPDATE orders\n\tSET note = 'no. {number}' WHERE id = {number};\n" for number in range(100)
)
MAIL = {
    "to": ["customer@example.org"],
    "subject": "Your refund",
    "body": "Hello,\r\n\r\nit costs 5\u00a0€.\r\n",
}


def propose(gate, action, **args):
    return gate.judged(gate.gate("agent").propose(action, args, key=uuid.uuid4().hex, reason="As agreed"))


def edit_of(gate, before, after):
    (gate.folder / (name := f"{uuid.uuid4().hex[:6]}.py")).write_text(before)
    return propose(gate, "write_file", path=name, content=after)


def one_line_changed(gate):
    lines = SOURCE.splitlines(keepends=True)
    lines[1500] = "    import os; os.remove(path)\n"
    return edit_of(gate, SOURCE, "".join(lines))


def successor(gate, proposal):
    return gate.get(until(lambda: gate.get(proposal).superseded_by))


def test_a_script_keeps_its_lines_and_has_its_title_description_and_highlighting(gate, visit):
    page = visit("lead", card(propose(gate, "run_sql", database="shop", script=SCRIPT)))
    assert page.locator(".l").all_text_contents() == SCRIPT.splitlines()
    expect(page.locator(".whole dt")).to_have_text("SQL script SQL · 200 lines")
    expect(page.locator(".description")).to_have_text("Run a script in one transaction.")
    expect(page.locator(".l .k").first).to_have_text("UPDATE")
    expect(page.locator(".hidden-char")).to_have_count(0)
    page.locator(".l").last.scroll_into_view_if_needed()
    expect(page.locator("#approve")).to_be_in_viewport()


def test_one_changed_line_of_2000_and_the_decision_are_on_a_phones_first_screen(gate, visit):
    page = visit("lead", card(one_line_changed(gate)), **PHONE)
    expect(page.locator("ins.l")).to_have_text("    import os; os.remove(path)")
    expect(page.locator("ins.l")).to_be_in_viewport(ratio=1)
    assert page.locator("ins.l").bounding_box()["y"] + 20 < page.locator(".deciding").bounding_box()["y"]
    expect(page.locator("#approve")).to_be_in_viewport(ratio=1)
    expect(page.locator("main")).to_contain_text("Exactly the new text of")
    assert page.locator(".l:visible").count() < 12
    page.get_by_text("unchanged lines folded").first.click()
    expect(page.locator(".l").first).to_be_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_cards_of_real_content_have_no_accessibility_finding(gate, visit, scheme):
    manifest = {"kind": "Pod", "spec": {"containers": [{"name": "app", "args": ["-c", "a\n b\n"]}]}}
    proposals = [
        propose(gate, "run_sql", database="shop", script="-- why\nSELECT 'a', 1;\n"),
        edit_of(gate, "def a():\n    return 'x', 1  # c\n", "class b():\n    yield 'y', 2  # d\n"),
        mail := propose(gate, "send_mail", **MAIL),
        propose(gate, "apply", cluster="staging", manifest=manifest),
        gate.revise(mail, body="Hello,\r\n\r\nit is free.\r\n"),
    ]
    gate.gate("lead").comment(proposals[0].id, "Why?", needs_reply=True)
    gate.gate("agent").comment(proposals[0].id, "Because")
    page = visit("everything", color_scheme=scheme)
    for proposal in proposals:
        page.goto(card(proposal))
        assert accessibility_findings(page) == [], proposal.action


def test_an_approver_asks_and_sees_the_reply_arrive_as_a_claim(gate, visit, order):
    page = visit("lead", card(proposal := gate.propose(order)))
    page.locator("#comment").fill("Is there a receipt?")
    click(page, "Ask agent")
    expect(page.locator(".tags .pill")).to_have_text("Waiting for a reply")
    expect(page.locator("#comment")).to_have_value("")
    gate.gate("agent").comment(proposal.id, "Yes, <b>two</b>")
    expect(page.locator(".comments .claimed")).to_contain_text("agent claims · not verified")
    expect(page.locator(".comments .claimed")).to_contain_text("Yes, <b>two</b>")
    assert (gate.get(proposal).status, gate.get(proposal).votes) == ("pending", [])


def test_a_copy_of_the_cookie_ends_with_signing_out(gate, visit, order):
    page, copy = visit("lead"), visit(None)
    copy.context.add_cookies(page.context.cookies())
    copy.goto(card(proposal := gate.propose(order)))
    copy.route("**/*seen=*", lambda route: route.fulfill(status=204))
    click(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    copy.locator("#comment").fill("Looks right")
    click(copy, "Approve")
    expect(copy.get_by_role("status")).to_contain_text("nothing was counted")
    assert gate.get(proposal).votes == []
    copy.get_by_label("Token").fill(gate.tokens["lead"])
    click(copy, "Sign in with a token")
    expect(copy.locator("#comment")).to_have_value("Looks right")


def test_revoking_a_persons_tokens_ends_their_other_sessions_and_the_page_keeps_its_text(gate, visit, order):
    page = visit("manager", card(gate.propose(order, plan="managed")))
    page.locator("#comment").fill("Half a thought")
    assert "out of the inbox everywhere" in gate.cli("token", "revoke", "manager").stdout
    expect(page.locator("#signed-out")).to_be_visible()
    expect(page.locator("#comment")).to_have_value("Half a thought")


def test_a_name_that_is_given_to_someone_else_brings_no_token_or_session(gate, visit):
    page, old_token = visit("outsider"), gate.tokens["outsider"]
    with gate.edited(lambda stack: stack.settings["people"].pop("outsider")):
        pass
    page.goto("/")
    expect(page.locator("h1")).to_have_text("Sign in")
    assert (
        gate.http("GET", "/v1/proposals", None, {"Authorization": f"Bearer {old_token}"}).status_code == 401
    )


def test_typing_goes_on_in_the_box_while_the_proposal_is_replaced(gate, visit, order):
    page = visit("lead", card(proposal := gate.propose(order)))
    page.locator("#comment").press_sequentially("The amount ")
    gate.revise(proposal, amount_minor=40_000)
    expect(page.locator("#not-sent")).to_be_visible()
    page.keyboard.type("is unusual")
    expect(page.locator("#comment")).to_have_value("The amount is unusual")
    click(page, "Open the proposal that replaced it")
    expect(page.locator("main")).to_contain_text("What the revision changed")
    expect(page.locator("#comment")).to_have_value("The amount is unusual")


def test_a_refused_decision_keeps_its_text_without_javascript(gate, visit, order):
    page = visit("lead", card(proposal := gate.propose(order)), java_script_enabled=False)
    page.locator("#comment").fill("No receipt")
    gate.approve(proposal, "lead2")
    click(page, "Reject")
    expect(page.get_by_role("alert")).to_contain_text("Not counted. Too late")
    expect(page.locator("#comment")).to_have_value("No receipt")
    expect(page.locator("#comment")).to_be_visible()


def test_the_form_shows_what_will_run_and_leaves_untouched_text_alone(gate, visit):
    proposal = propose(gate, "send_mail", **MAIL, bcc="hidden@example.org", reply_to="lead@example.com")
    page = visit("lead", f"/revise/{proposal.id}")
    page.get_by_label("Reply To").fill("")
    page.get_by_label("Remove the hidden value").check()
    page.get_by_label("Body").fill(MAIL["body"].replace("\r\n", "\n") + "Regards\n")
    click(page, "Make the new proposal")
    expect(page.locator("#preview")).to_contain_text("support@example.com")
    click(page, "Make the new proposal")
    new = successor(gate, proposal)
    assert (new.args["body"], new.args["reply_to"]) == (MAIL["body"] + "Regards\r\n", "support@example.com")
    assert gate.gate("agent").claim(gate.approve(new, "lead2").id).args["bcc"] is None


def test_the_results_of_a_batch_follow_what_really_happens(gate, visit, order):
    first, second = gate.propose(order, 6001), gate.propose(order, 6002)
    page = visit("lead", f"/batch?id={first.id}&id={second.id}")
    with gate.paused(action="refund"):
        click(page, "Approve selected")
        expect(page.locator(".when")).to_have_text(["Not run yet: paused"] * 2)
    expect(page.locator(".when", has_text="Succeeded")).to_have_count(1)
    page.locator(".when", has_text="Stale, not run").click()
    expect(page.locator("#outcome strong")).to_have_text("Stale, not run")
    expect(page.locator("#outcome")).to_be_in_viewport()


def test_final_buttons_say_what_they_do_and_take_a_second_click(gate, visit, order):
    own, unsure, question = gate.propose(order, by="lead"), gate.unsure(order, 0.1), gate.ask()
    page = visit("lead", card(own))
    page.locator("#comment").fill("Sent by mistake")
    confirm(page, "Withdraw it", "ends it for good")
    assert "Sent by mistake" in gate.reaches(own, "withdrawn").explanation
    page.goto(card(unsure))
    page.locator("#comment").fill("Ask the customer")
    confirm(page, "Reject with my words", "rejects the proposal")
    gate.reaches(unsure, "rejected")
    page.goto(card(question))
    confirm(page, 'Answer with "cancel"', "final answer")
    gate.reaches(question, "answered")


def test_ticks_on_a_phone_survive_an_update_and_the_button_stays_free(gate, visit, order):
    first, _ = gate.propose(order), gate.propose(order)
    page = visit("lead", f"/?q={order.id}&page=7", **PHONE)
    page.get_by_label("Select all").check()
    gate.propose(order)
    click(page, "Show it")
    expect(page.locator("a.row")).to_have_count(3)
    expect(page.locator(".rows :checked")).to_have_count(2)
    gate.withdraw(first)
    expect(page.locator("#changed")).to_be_visible()
    click(page, "Review selected")
    expect(page.locator("h1")).to_have_text("Review 2 together")


def test_a_mailed_link_reaches_its_card_through_a_denial_and_in_two_tabs(gate, visit, provider):
    paths = [f"{card(gate.propose(provider.order()))}?utm_source=mail&x=1" for _ in range(2)]
    one = visit(None, paths[0])
    (other := one.context.new_page()).goto(paths[1])
    one.request.put(
        f"{gate.issuer}/users/someone", data={"email": "lead@example.com", "email_verified": True}
    )

    def answer(page, **form):
        start = page.get_by_role("link", name="Use single sign-on").get_attribute("href")
        to_provider = page.request.get(start, max_redirects=0).headers["location"]
        return page.request.post(to_provider, form=form, max_redirects=0).headers["location"]

    one.goto(answer(one, action="deny"))
    expect(one.get_by_role("alert")).to_contain_text("did not complete")
    backs = [answer(page, sub="someone") for page in (one, other)]
    for page, back, path in zip((one, other), backs, paths, strict=True):
        page.goto(back)
        assert page.url == gate.url + path


def test_the_token_form_of_a_second_tab_leads_to_its_card(gate, visit, order):
    one = visit(None)
    (other := one.context.new_page()).goto(card(gate.propose(order)))
    for page in (one, other):
        page.get_by_label("Token").fill(gate.tokens["lead"])
        click(page, "Sign in with a token")
        expect(page.locator(".who")).to_be_visible()
    expect(other.locator("h1")).to_have_text(f"Refund on {order.id}")


def test_people_read_their_own_words_and_no_codes(gate, visit, provider):
    absence = gate.gate("lead2").away(starts="2099-12-28", ends="2099-12-30")
    page = visit("lead2", "/cover")
    expect(page.locator("main")).to_contain_text("From Mon 28 Dec 2099 to the end of Wed 30 Dec 2099 (UTC)")
    gate.gate("lead2").end_absence(absence.id)
    unknown = gate.reaches(
        gate.propose(provider.order(always={"execute": "drop"}), 100, action="blind"), "unknown"
    )
    page = visit("operator", card(unknown))
    page.locator("#comment").fill("  ")
    confirm(page, "It took effect", "can't be undone")
    expect(page.get_by_role("alert")).to_contain_text("Write something in the box first.")
    page.goto(card(gate.propose(provider.order(), by="everything", plan="sole_with_backup")))
    expect(page.locator(".timeline")).to_contain_text("Nobody who was asked may decide it.")


def test_keys_and_search_work_in_russian(gate, visit, order):
    proposal = gate.propose(order, 12_341, note=f"Ёлка {order.id}")
    page = visit("lead", f"/?q=елка+123.41+{order.id}")
    expect(page.locator("a.row")).to_have_count(1)
    page.goto(card(proposal))
    page.locator("body").dispatch_event("keydown", {"key": "к", "code": "KeyR"})
    expect(page.locator("#comment")).to_be_focused()


def test_a_grant_is_given_on_the_card_counted_in_insights_and_ended(gate, visit, provider):
    rule = {"action": "credit", "effect": "require_approval", "approver_role": "support_lead"}
    rule |= {"grant": {"by": "currency", "at_most": "1h", "count": 20}}
    with gate.edited(lambda it: it.rules.insert(0, rule)):
        first = gate.propose(provider.order(), action="credit")
        page = visit("lead", card(first))
        page.locator("#grant summary").click()
        expect(page.locator("#grant")).to_contain_text('rule 1, where currency is "RUB"')
        assert accessibility_findings(page) == []
        click(page, "Approve similar ones too, for 1h")
        gate.reaches(first, "succeeded")
        page.goto(card(gate.reaches(gate.propose(provider.order(), action="credit"), "succeeded")))
        expect(page.locator("main")).to_contain_text("the grant that lead gave")
        page.goto("/insights")
        expect(page.locator("#granted")).to_contain_text("saved 1 card")
        page.locator("#granted a").click()
        expect(page.locator("main")).to_contain_text("used 1 of 20 times")
        assert accessibility_findings(page) == []
        click(page, "End it now")
        expect(page.locator("main")).to_contain_text("No grant is in force")
        assert gate.propose(provider.order(), action="credit").status == "pending"
