"""The inbox in a real browser."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support import until
from support.browser import accessibility_findings, card, click, confirm


def test_signing_in_by_token_leads_back_to_the_card_and_signing_out_ends_it(gate, visit, order):
    proposal = gate.propose(order)
    page = visit(None, card(proposal))
    for token in ("sgn_made_up", gate.tokens["agent"]):
        page.get_by_label("Token").fill(token)
        click(page, "Sign in with a token")
        expect(page.get_by_role("alert")).to_contain_text("not the token of a person")
    page.get_by_label("Token").fill(gate.tokens["lead"])
    click(page, "Sign in with a token")
    expect(page.locator("h1")).to_have_text(f"Refund on {order.id}")
    click(page, "Sign out")
    page.goto(card(proposal))
    expect(page.locator("h1")).to_have_text("Sign in")


@pytest.mark.parametrize(
    ("email", "verified", "outcome"),
    [
        ("Lead@example.com", True, ".who"),
        ("lead@example.com", "true", ".who"),
        ("lead@example.com", False, ".bad:visible"),
        ("x@example.com", True, ".bad:visible"),
    ],
)
def test_single_sign_on_proves_who_and_the_directory_gives_the_roles(gate, visit, email, verified, outcome):
    page = visit(None)
    page.request.put(
        f"{gate.issuer}/users/someone",
        data={"email": email, "email_verified": verified, "roles": ["operator"]},
    )
    to_provider = page.request.get("/signin/oidc", max_redirects=0).headers["location"]
    assert re.search(r"code_challenge=[\w-]{43}&code_challenge_method=S256", to_provider)
    # The mock's own form loads its styles from a CDN, so it is answered without being shown.
    back = page.request.post(to_provider, form={"sub": "someone"}, max_redirects=0).headers["location"]
    page.goto(back)
    expect(page.locator(outcome)).to_have_text(
        "lead support_lead"
        if outcome == ".who"
        else re.compile("not in the directory.*oidc_subject.* to someone")
    )
    stranger = visit(None, back)  # the same answer in another browser
    expect(stranger.get_by_role("alert")).to_contain_text("did not complete")


def test_a_proposal_appears_by_itself_and_is_approved_with_the_keyboard_alone(gate, visit, order):
    page = visit("lead", f"/?q={order.id.upper()}")
    expect(page.locator(".empty")).to_be_visible()
    before = int(page.locator("#queue-count").inner_text())
    proposal = gate.propose(order)
    expect(page.locator("a.row")).to_contain_text("487.00 RUB")
    expect(page.locator("#queue-count")).to_have_text(str(before + 1))
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**{card(proposal)}")
    page.keyboard.press("a")
    expect(page.locator("#approve")).to_be_focused()
    assert gate.get(proposal).votes == []
    page.keyboard.press("Enter")
    expect(page.locator(".tags .pill")).to_have_text("Succeeded")
    assert ([(vote.approver, vote.door) for vote in gate.get(proposal).votes], order.paid) == (
        [("lead", "inbox")],
        [48_700],
    )


def test_a_rejection_needs_a_reason_which_an_update_does_not_wipe(gate, visit, order):
    proposal = gate.propose(order, plan="two")
    page = visit("lead", card(proposal))
    click(page, "Reject")
    expect(page.locator("#comment:invalid")).to_be_visible()
    page.locator("#comment").fill("Уже возвращено")
    gate.approve(proposal, "lead2")
    expect(page.locator("#explanation")).to_contain_text("1 of 2")
    click(page, "Reject")
    assert "Уже возвращено" in gate.reaches(proposal, "rejected").explanation


def test_a_revision_changes_only_what_was_typed_and_bars_its_editor(gate, visit, order):
    proposal = gate.propose(order, note={"lines": "a\r\nb", "n": 0.1}, plan="a\r\nb")
    page = visit("lead", card(proposal))
    click(page, "Revise")
    page.get_by_label("amount_minor").fill("400,00")
    click(page, "Make the new proposal")
    expect(page.locator(".clash")).to_contain_text("write it like 1,234.50")
    page.get_by_label("amount_minor").fill("400.00")
    click(page, "Make the new proposal")
    expect(page.locator("#preview")).to_contain_text("400.00 RUB (40000)")
    expect(page.locator("#preview")).to_be_in_viewport()
    click(page, "Make the new proposal")
    successor = gate.get(gate.reaches(proposal, "superseded").superseded_by)
    assert successor.args == proposal.args | {"amount_minor": 40_000}
    page.goto(card(successor))
    expect(page.locator("#why-not")).to_contain_text("may not decide")
    expect(page.locator("#approve")).to_have_count(0)


def test_a_stale_one_is_proposed_again_and_its_secret_is_kept_unseen(gate, visit, order):
    proposal = gate.propose(order, action="discreet", note="a-secret-account")
    order.version = 8
    gate.reaches(gate.approve(proposal), "stale")
    page = visit("lead", card(proposal))
    shown = page.content()
    click(page, "Propose again")
    expect(page.get_by_label("note")).to_have_value("")
    assert "a-secret-account" not in shown + page.content()
    click(page, "Make the new proposal")
    gate.reaches(
        gate.approve(gate.get(until(lambda: gate.get(proposal).superseded_by)), "lead2"), "succeeded"
    )
    assert order.payments[0]["args"]["note"] == "a-secret-account"


def test_a_requester_is_told_why_not_and_a_made_up_form_is_refused_and_audited(gate, visit, order):
    proposal = gate.propose(order, by="everything")
    page = visit("everything", card(proposal))
    expect(page.locator("#why-not")).to_contain_text("that they requested")
    form = {
        "csrf": page.locator("[name=csrf]").first.input_value(),
        "decision": "approve",
        "digest": proposal.digest,
    }
    assert "may not decide" in page.request.post(f"{card(proposal)}/decide", form=form).text()
    assert (gate.refusals(proposal), gate.get(proposal).status) == (
        [("everything", "self_approval")],
        "pending",
    )
    page.goto("/?view=mine")
    page.locator(f"#open-{proposal.id}").click()
    confirm(page, "Withdraw it", "for good")
    gate.reaches(proposal, "withdrawn")


def test_of_a_batch_of_twenty_seventeen_run_and_three_give_their_own_errors(gate, visit, provider):
    orders, mark = [provider.order() for _ in range(21)], provider.order().id
    plain = [gate.propose(order, note=mark) for order in orders[:18]]
    own, expiring = gate.propose(orders[18], by="lead"), gate.propose(orders[19], plan="brief")
    page = visit("lead", f"/?q={mark}")
    for box in page.locator(".rows").get_by_role("checkbox").all():
        box.check()
    click(page, "Review selected")
    expect(page.locator("h1")).to_have_text("Review 18 together")
    page.goto(f"{page.url}&id={own.id}&id={expiring.id}")

    gate.reaches(expiring, "expired")
    successor, later = gate.revise(plain[0], amount_minor=84_700), gate.propose(orders[20], note=mark)
    click(page, "Approve selected")
    expect(page.locator("[data-result]")).to_have_count(20)
    results = [row.get_attribute("data-result") for row in page.locator("[data-result]").all()]
    assert sorted(code for code in results if code not in ("counted", "stored")) == [
        "already_decided",
        "expired",
        "self_approval",
    ]
    for proposal in plain[1:]:
        gate.reaches(proposal, "succeeded")
    assert ([gate.get(p).status for p in (successor, later, own)], sum(len(o.paid) for o in orders)) == (
        ["pending"] * 3,
        17,
    )


def test_an_operator_settles_and_pauses(gate, visit, provider):
    unknown = gate.reaches(
        gate.propose(provider.order(always={"execute": "drop"}), 100, action="blind"), "unknown"
    )
    page = visit("operator", "/?view=unknown")
    page.locator(f"#open-{unknown.id}").click()
    page.locator("#comment").fill("It is on the statement")
    confirm(page, "It took effect", "can't be undone")
    gate.reaches(unknown, "succeeded")
    page.goto("/pauses")
    page.get_by_label("Action").select_option("credit")
    click(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    held = gate.held(gate.propose(provider.order(), 100, action="credit"), "paused")
    click(page, "Resume")
    gate.reaches(held, "succeeded")


def test_a_long_argument_with_markup_and_invisible_characters_is_all_there_as_text(gate, visit, order):
    markup = '<img src=x onerror=alert(1)><b hx-get="/" hx-trigger="load">'
    proposal = gate.propose(order, note=f"{markup}\u202e\u200b{'x' * 10_000} pay to THE-END")
    page = visit("lead", card(proposal), viewport={"width": 375, "height": 700})
    value = page.locator("dd", has_text="THE-END")
    expect(value).to_have_text(f"{markup}U+202EU+200B{'x' * 10_000} pay to THE-END")
    assert value.evaluate("e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 375
    expect(page.locator("main img, main b")).to_have_count(0)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_page_has_an_accessibility_finding(gate, visit, order, scheme):
    evidence = [{"paid_minor": 1, "observed_at": "2020-01-01T00:00:00Z"}, "a photo"]
    sent = gate.gate("agent").propose(
        "refund", gate.args(order), key=order.id, reason="Broken\u200b", evidence=evidence
    )
    proposal = gate.reaches(sent, "pending")
    page = visit("everything", card(proposal), color_scheme=scheme)
    expect(page.locator(".conflict")).to_contain_text("Signoff fetched 0")
    paths = ["/", "/?view=history", card(proposal), f"/revise/{proposal.id}", f"/batch?id={proposal.id}"]
    option = {"label": "Pay", "action": "refund", "args": gate.args(order)}
    plan, question = gate.plan(("refund", gate.args(order))), gate.ask(options=[option], suggestion="Pay")
    paths += [card(plan), f"/revise/{plan.id}", card(question), f"/batch?id={plan.id}&id={question.id}"]
    for path in [*paths, "/pauses", "/cover", "/signin", "/proposals/none"]:
        page.goto(path)
        assert accessibility_findings(page) == [], path


def test_stray_keys_decide_nothing(gate, visit, order):
    proposal = gate.propose(order)
    page = visit("lead", card(proposal))
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.keyboard.type("bad a ")
    page.keyboard.press("Enter")
    page.goto(f"/batch?id={proposal.id}&id=p_none")
    expect(page.get_by_role("alert")).to_contain_text("p_none")
    page.get_by_role("checkbox").press("Enter")
    page.locator("#comment").fill(" ")
    click(page, "Reject selected")
    expect(page.get_by_role("alert")).to_contain_text("give a reason")
    assert (len(posts), gate.get(proposal).votes) == (1, [])


def test_a_new_secret_is_asked_for_again_after_an_error_and_the_card_shows_the_edit(gate, visit, order):
    proposal = gate.propose(order, action="discreet", note="the-old-account")
    page = visit("lead", f"/revise/{proposal.id}")
    page.get_by_label("note").fill('"the-new-account"')
    page.get_by_label("amount_minor").fill("40 000")
    click(page, "Make the new proposal")
    expect(page.locator("main")).to_contain_text("Type it again")
    page.get_by_label("amount_minor").fill("40000")
    page.get_by_label("note").fill('"the-new-account"')
    click(page, "Make the new proposal")
    successor = gate.get(gate.reaches(proposal, "superseded").superseded_by)
    assert successor.args["note"] != proposal.args["note"]
    batch = visit("lead2", f"/batch?id={successor.id}").locator("article")
    for words in ("Edited by lead", "What the revision changed", "48700", "1 of support_lead"):
        expect(batch).to_contain_text(words)


def test_a_list_stays_put_while_a_row_is_ticked(gate, visit, order):
    first, second = gate.propose(order), gate.propose(order)
    page = visit("lead", f"/?q={order.id}")
    page.locator(f"#pick-{second.id}").check()
    gate.withdraw(first)
    expect(page.locator("#changed")).to_be_visible()
    expect(page.locator("a.row")).to_have_count(2)
    page.locator(f"#pick-{second.id}").uncheck()
    page.mouse.move(0, 0)
    expect(page.locator("a.row")).to_have_count(1)


def test_a_question_is_answered_by_an_option_or_in_words(gate, visit):
    first, second = gate.ask("Which <i>one</i>?", options=["A", "B\nor so"]), gate.ask()
    page = visit("lead", card(first))
    expect(page.locator("h1")).to_have_text("Which <i>one</i>?")
    click(page, "2. B or so")
    assert gate.reaches(first, "answered").result["option"] == "B\nor so"
    page.goto(card(second))
    page.get_by_label("Your own answer").fill("The older one")
    click(page, "Answer with my words")
    expect(page.locator("#explanation")).to_contain_text('Answered by lead: "The older one"')


def test_a_plan_is_modified_approved_and_helped_past_a_failed_step(gate, visit, provider):
    orders = [provider.order() for _ in range(3)]
    orders[1].script["execute"] = [(402, {})]
    page = visit("lead", f"/revise/{gate.plan(*(('refund', gate.args(order)) for order in orders)).id}")
    page.get_by_label("Leave step 1 out").check()
    amount = page.get_by_label("amount_minor").nth(2)
    amount.fill("0")
    click(page, "Make the new proposal")
    expect(page.locator("#preview")).to_contain_text("0.00 RUB (0)")
    click(page, "Make the new proposal")
    expect(amount).to_have_attribute("aria-invalid", "true")
    amount.fill("400")
    click(page, "Make the new proposal")
    expect(page.locator("#preview")).to_contain_text("400.00 RUB (40000)")
    click(page, "Make the new proposal")
    expect(page.locator("h1")).to_have_text("Plan of 2 steps: refund, refund")

    page = visit("lead2", page.url)
    click(page, "Approve")
    click(page, "Retry, skip or cancel")
    confirm(page, "Skip the step", "goes on without")
    click(page, "its plan or question")
    expect(page.locator("#explanation")).to_contain_text("Only step 2 of 2 took effect")
    assert [order.paid for order in orders] == [[], [], [40_000]]


def test_cover_is_set_in_the_inbox_and_the_delegate_decides_and_takes_it_back(gate, visit, order):
    proposal = gate.propose(order, plan="staged")
    lead = visit("lead", "/cover")
    lead.get_by_label("Last day").fill(f"{proposal.expires_at + timedelta(days=2):%Y-%m-%d}")
    lead.get_by_label("Delegate").select_option("outsider")
    click(lead, "Save")
    expect(lead.locator("main")).to_contain_text("covered by outsider")
    page = visit("outsider", f"/?q={order.id}")
    page.locator("a.row").click()
    expect(page.locator("main")).to_contain_text("You would decide for lead")
    click(page, "Approve")
    expect(page.locator(".timeline")).to_contain_text("outsider for lead")
    click(page, "Take the approval back")
    expect(page.locator(".timeline")).to_contain_text("Approval taken back")
    click(lead, "End it now")
    expect(lead.locator("main")).to_contain_text("Nobody is away")


def test_doubt_is_answered_a_sample_is_reviewed_and_insights_count_them(gate, visit, provider):
    held = gate.unsure(provider.order(), 0.1, doubt="The <b>photo</b> is blurred")
    page = visit("lead", card(held))
    expect(page.locator(".claimed")).to_contain_text("The <b>photo</b> is blurred")
    click(page, "1. Go ahead as proposed")
    click(page, "It was right")
    gate.when(gate.propose(provider.order(), plan="sampled"), lambda now: now.review_by)
    page.goto("/?view=review")
    page.locator("a.row").click()
    expect(page.locator("#precedents li").first).to_contain_text("later called right")
    click(page, "It was wrong")
    expect(page.locator(".side")).to_contain_text("Wrong, says lead")

    page = visit("operator", "/insights")
    expect(page.locator("#levels tr", has_text="escalate").locator(".figure")).to_have_text("1")
    expect(page.locator("#thresholds")).to_contain_text("1 sample since: 0 confident but wrong, 1 doubtful")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert accessibility_findings(page) == []
    click(page, "Reset to the configured values")
    expect(page.locator("#thresholds")).to_contain_text("a reset by operator")
