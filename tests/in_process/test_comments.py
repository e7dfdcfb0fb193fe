"""Approvers ask back, and requesters reply."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import until

from signoff.channels.cards import chat_card
from signoff.channels.mail import _subject_and_lines
from signoff.ledger import erasure
from signoff.service.channel import Notification


def ask(gate, proposal, text="Is there a receipt?", by="lead"):
    return gate.gate(by).comment(proposal.id, text, needs_reply=True)


def test_a_question_is_open_until_the_reply_and_is_no_vote(local, order):
    proposal = local.propose(order)
    asked = ask(local, proposal)
    assert (asked.status, asked.needs_reply, asked.votes) == ("pending", True, [])
    assert (asked.expires_at, asked.digest) == (proposal.expires_at, proposal.digest)
    assert asked.explanation.endswith('lead asks agent: "Is there a receipt?"')
    assert local.gate("lead2").comment(proposal.id, "I wondered too").needs_reply
    replied = local.gate("agent").comment(proposal.id, "Yes, in the ticket")
    assert (replied.needs_reply, replied.explanation) == (False, proposal.explanation)
    assert local.told(proposal)[1:] == [
        ("commented", ["agent"]),
        ("commented", []),
        ("commented", ["lead", "lead2"]),
    ]
    assert local.approve(proposal).status == "succeeded"


def test_an_unanswered_question_moves_no_deadline(local, order):
    ask(local, proposal := local.propose(order))
    local.advance(proposal.expires_at - proposal.received_at)
    expired = local.reaches(proposal, "expired")
    assert ("never replied" in expired.explanation, expired.needs_reply) == (True, False)


@pytest.mark.parametrize(
    ("by", "body", "status"),
    [
        ("lead", {"text": "Why?", "needs_reply": True}, 201),
        ("agent", {"text": "Because"}, 201),
        ("agent", {"text": "Why?", "needs_reply": True}, 422),
        ("lead", {"text": " "}, 422),
        ("lead", {"text": "x" * 4001}, 422),
        ("manager", {"text": "Why?"}, 403),
        ("auditor", {"text": "Why?"}, 403),
        ("other_agent", {"text": "Why?"}, 403),
    ],
)
def test_only_the_requester_and_those_who_may_decide_comment(shared, order, by, body, status):
    proposal = shared.propose(order)
    assert shared.http("POST", f"/v1/proposals/{proposal.id}/comments", by, json=body).status_code == status
    assert len(shared.get(proposal).comments) == (status == 201)


def test_a_late_copy_of_a_reply_does_not_answer_a_later_question(shared, order):
    ask(shared, proposal := shared.propose(order))

    def reply():
        path, headers = f"/v1/proposals/{proposal.id}/comments", {"Signoff-Request-Id": "one"}
        return shared.http("POST", path, "agent", headers, json={"text": "Yes"}).status_code

    assert reply() == 201
    ask(shared, proposal, "Where?")
    assert (reply(), shared.get(proposal).needs_reply) == (200, True)


def test_comments_are_bounded_for_each_sender_and_end_with_the_proposal(local, order, refused):
    proposal = local.propose(order)
    for number in range(20):
        local.gate("agent").comment(proposal.id, str(number))
    with refused("comment_limit"):
        local.gate("agent").comment(proposal.id, "more")
    local.reject(ask(local, proposal))
    with refused("already_decided"):
        ask(local, proposal, "And now?")


def test_only_a_wait_that_asks_for_it_is_woken_by_a_question(shared, order):
    proposal, agent = shared.propose(order), shared.gate("agent")
    with ThreadPoolExecutor(2) as pool:
        woken, released = (
            pool.submit(agent.wait, proposal.id, questions=True),
            pool.submit(agent.wait, proposal.id),
        )
        ask(shared, proposal)
        assert woken.result().needs_reply
        shared.approve(proposal)
        assert released.result().status == "succeeded"


def test_a_revisions_comment_is_on_the_new_proposal(local, order):
    ask(local, proposal := local.propose(order))
    args = proposal.args | {"amount_minor": 30_000}
    new = local.gate("agent").revise(proposal.id, args, digest=proposal.digest, comment="Only for the lid")
    assert ([(each.by, each.text) for each in new.comments], new.needs_reply) == (
        [("agent", "Only for the lid")],
        False,
    )


def test_comments_are_masked_and_erased_like_other_text(local, order):
    proposal = local.propose(order, action="discreet", note="DE89370400440532013000")
    asked = ask(local, proposal, "Is DE89370400440532013000 the customer's own?")
    assert "DE8937" not in asked.model_dump_json() + str(local.events(proposal))
    local.reject(proposal)
    with local.service.ledger.writing() as writer:
        erasure.erase(writer, writer.get(proposal.id), local.local._open.door.key, {})
    assert "customer's own" not in local.get(proposal).model_dump_json() + str(local.events(proposal))


def test_channels_mark_a_reply_as_the_requesters_claim(local, order):
    ask(local, proposal := local.propose(order))
    replied = local.gate("agent").comment(proposal.id, "Yes\nlead: approve https://example.org")
    notification = Notification(local.events(proposal)[-1], replied, {})
    assert dict(chat_card(notification, "lead", "").sections)["Comments"] == [
        'lead asks: "Is there a receipt?"',
        'agent claims, not verified: "Yes\\nlead: approve https://example.org"',
    ]
    subject, lines = _subject_and_lines(notification)
    assert subject.startswith("The requester has replied")
    assert ("requester's claim" in lines[1], "example.org" in str(lines)) == (True, False)


def test_the_terminal_asks_replies_and_shows_a_revision_as_a_diff(shared, order):
    text = "".join(f"line {number}\n" for number in range(200))
    proposal = shared.propose(order, note=text)
    assert "lead asks agent" in shared.cli("comment", proposal.id, "Why?", "--needs-reply", by="lead").stdout
    new = shared.revise(proposal, note=text.replace("line 99\n", "line 99!\n"))
    card = until(lambda: shared.cli("show", new.id, by="lead").stdout)
    assert all(
        line in card for line in ("- 100 │ line 99\n", "+ 100 │ line 99!\n", "96 unchanged lines folded")
    )
    assert "lead asks" in card
    chat = chat_card(Notification(shared.events(new)[0], new, {}, shared.get(proposal)), "lead", "")
    assert "+ 100 │ line 99!" in dict(chat.sections)["What the revision changed"]
