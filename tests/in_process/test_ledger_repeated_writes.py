"""The answer to a commit can be lost, so any write may come again at any later time."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from signoff import SignoffError, lifecycle
from signoff.client import calls
from signoff.ledger.chain import Link
from signoff.ledger.claim_trail import Disagreement, check_claims
from signoff.lifecycle import messages as m
from signoff.model.directory import Directory, Person
from signoff.model.hooks import Ending, Lookup, Reply
from signoff.model.ruling import Ruling
from signoff.model.state import Attempt, AuditEvent, Request, Sender, State, Status
from signoff.model.views import REQUEST_ID

NOW, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)
ALLOWED = Ruling(effect="allow", policy_version="v", rule="rule 1")
PASSES = m.LastCheck("v")
EXECUTE = m.Execute(PASSES, HOUR)
FIRST, SECOND = Attempt(claim=1, number=1), Attempt(claim=2, number=1)
NOT_SENT, PAID = Reply(ending=Ending.NOT_SENT), Reply(ending=Ending.SUCCEEDED, result="receipt")


def settled(applied):
    return m.Settle(Sender(actor="operator"), applied, "asked the bank")


class Story:
    """An allowed proposal on the pure lifecycle. Its trail must verify after every message."""

    def __init__(self, *messages):
        request, self.links = Request(action="refund", args={}, reason="Broken"), []
        times = {"received_at": NOW, "expires_at": NOW + HOUR}
        self.state = State(id="p", requester="agent", request=request, origin=Sender(actor="agent"), **times)
        self.send(m.Admit(None, ALLOWED), *messages)

    def send(self, *messages):
        """The types of the events that they caused."""
        before = len(self.links)
        for message in messages:
            step = lifecycle.step(
                self.state, message, Directory({"operator": Person(roles=("operator",))}), NOW
            )
            self.state = step.state
            self.links += [Link.of(event, "p", len(self.links) + 1, NOW) for event in step.events]
            check_claims(self.links, self.state)
        return [link.type for link in self.links[before:]]


HISTORIES = {
    "unreachable, then paid": [EXECUTE, m.Attempted(FIRST, NOT_SENT), EXECUTE, m.Attempted(SECOND, PAID)],
    "overdue, then never sent": [EXECUTE, m.Overdue(FIRST, "slow"), m.Attempted(FIRST, NOT_SENT), EXECUTE],
    "retried": [
        EXECUTE,
        m.Attempted(FIRST, Reply(ending=Ending.UNCLEAR)),
        m.Reconcile(FIRST, Lookup(applied=False), PASSES, HOUR),
        m.Attempted(Attempt(1, 2), PAID),
    ],
    "looked up too early": [EXECUTE, m.Attempted(FIRST, NOT_SENT), m.Reconcile(FIRST, None), EXECUTE],
    "a late success": [EXECUTE, m.Reconcile(FIRST, None), settled(False), m.Attempted(FIRST, PAID)],
    "a late failure": [EXECUTE, m.Reconcile(FIRST, None), settled(True), m.Attempted(FIRST, NOT_SENT)],
    "a late reply": [EXECUTE, m.Reconcile(FIRST, Lookup(applied=True)), m.Attempted(FIRST, PAID)],
    "held": [m.Hold(1, m.Obstacle("paused", "a pause")), EXECUTE, m.Attempted(FIRST, NOT_SENT)],
}


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_no_earlier_message_changes_anything_when_it_comes_again(history):
    story = Story()
    for count, message in enumerate(history, 1):
        story.send(message)
        before = story.state
        assert story.send(*(each for each in history[:count] if each is not EXECUTE)) == []
        assert story.state == before


def test_every_claim_and_reply_in_the_audit_trail_names_its_claim():
    story = Story(*HISTORIES["unreachable, then paid"])
    told = [(link.type, link.data["claim"]) for link in story.links[1:]]
    assert told == [("claimed", 1), ("not_sent", 1), ("claimed", 2), ("succeeded", 2)]


@pytest.mark.parametrize("since", [[], [EXECUTE]], ids=["unclaimed", "claimed again"])
@pytest.mark.parametrize(
    "success", [m.Attempted(FIRST, PAID), m.Reconcile(FIRST, Lookup(applied=True, result="receipt"))]
)
def test_a_success_counts_although_its_claim_was_given_back(since, success):
    story = Story(EXECUTE, m.Attempted(FIRST, NOT_SENT), *since, success)
    assert (story.state.status, story.state.result) == ("succeeded", "receipt")
    assert story.send(EXECUTE) == []


def test_a_success_is_recorded_although_the_proposal_was_withdrawn_after_its_claim():
    story = Story(EXECUTE, m.Attempted(FIRST, NOT_SENT), m.Withdraw(Sender(actor="agent")))
    assert story.send(m.Attempted(FIRST, PAID)) == ["late_success"]


def event(type, **data):
    return Link.of(AuditEvent(type, data=data), "p", 99, NOW)


DISAGREEMENTS = {
    "answers a claim that no longer held": [event("not_sent", status="approved", claim=1, attempt=1)],
    "is a second claim": [event("claimed", status="executing", claim=3)],
    "is not the next claim": [
        event("not_sent", status="approved", claim=2, attempt=1),
        event("claimed", status="executing", claim=4),
    ],
    "is not the next attempt": [event("retried", claim=2, attempt=3)],
    "an attempt that was never made": [event("unclear", claim=2, attempt=2)],
    "a second time": [event("unclear", claim=2, attempt=1)] * 2,
    "nothing was done, after a retry": [
        event("retried", claim=2, attempt=2),
        event("failed", status="failed", via="execute", claim=2, attempt=2),
    ],
    "a success under a second claim": [
        event("succeeded", status="succeeded", claim=1, attempt=1),
        event("late_reply", ending="succeeded", claim=2, attempt=1),
    ],
    "can't follow the status executing": [event("withdrawn", status="withdrawn")],
    "its stored claim disagrees": [event("retried", claim=2, attempt=2)],
}


@pytest.mark.parametrize(("finding", "more"), DISAGREEMENTS.items(), ids=DISAGREEMENTS)
def test_verify_finds_claims_attempts_and_endings_that_disagree(finding, more):
    story = Story(EXECUTE, m.Attempted(FIRST, NOT_SENT), EXECUTE)
    with pytest.raises(Disagreement, match=finding):
        check_claims([*story.links, *more], story.state)


def test_the_database_refuses_a_second_claim_if_the_lifecycle_lets_one_through(local, order):
    permit = local.gate("agent").claim(local.propose(order, 100, action="self_run").id)
    with pytest.raises(sa.exc.IntegrityError), local.service.ledger.writing() as writer:
        mistaken = writer.get(permit.proposal_id).model_copy(update={"status": Status.APPROVED})
        local.service.apply(writer, mistaken, m.Execute(PASSES, HOUR))


def on_its_loop(local, work):
    return asyncio.run_coroutine_threadsafe(work, local.local._loop).result()


def test_a_signal_that_is_overtaken_by_its_retraction_approves_nothing(local, order, monkeypatch):
    proposal, delayed = local.propose(order, plan="two"), []
    deliver = local.local._open.deliver

    async def keep_a_copy(envelope):
        delayed.append(door.seal("decide", "lead", proposal.id, proposal.digest, envelope.content))
        await deliver(envelope)

    door = local.local._open.door
    with monkeypatch.context() as patched:
        patched.setattr(local.local._open, "deliver", keep_a_copy)
        local.approve(proposal)
    local.retract(proposal)
    on_its_loop(local, deliver(delayed[0]))
    assert local.get(proposal).votes == []
    assert [vote.approver for vote in local.approve(proposal).votes] == ["lead"]


def test_a_second_retraction_voids_an_approval_that_is_still_on_its_way(local, order):
    proposal = local.retract(local.approve(local.propose(order, plan="two")))
    body = {"decision": "approve", "retractions": 1}
    delayed = local.local._open.door.seal("decide", "lead", proposal.id, proposal.digest, body)
    local.retract(proposal)
    on_its_loop(local, local.local._open.deliver(delayed))
    assert local.get(proposal).votes == []


def repeatable(local, by, method, path, **options):
    """Sends one request each time that it is called, as a client does that got no answer."""
    return lambda: local.http(method, path, by, headers={REQUEST_ID: "one request"}, **options)


def test_a_repeated_approval_does_not_undo_its_retraction(local, order):
    proposal = local.propose(order, plan="two")
    body = {"decision": "approve", "digest": proposal.digest}
    approve = repeatable(local, "lead", "POST", f"/v1/proposals/{proposal.id}/decisions", json=body)
    assert len(approve().json()["votes"]) == 1
    local.retract(proposal)
    assert approve().json()["votes"] == []


def test_a_repeated_retraction_does_not_take_the_next_approval_back(local, order):
    proposal = local.approve(local.propose(order, plan="two"))
    retract = repeatable(local, "lead", "POST", f"/v1/proposals/{proposal.id}/retraction")
    assert retract().json()["votes"] == []
    local.approve(proposal)
    assert len(retract().json()["votes"]) == 1


def test_a_repeated_resume_does_not_lift_the_next_pause(local):
    resume = repeatable(local, "operator", "DELETE", "/v1/pauses")
    local.gate("operator").pause()
    assert resume().json()["items"] == []
    local.gate("everything").pause()
    assert [pause["by"] for pause in resume().json()["items"]] == ["everything"]


def test_a_repeated_absence_does_not_bring_back_a_delegate(local):
    ends = (local.local.now + HOUR).isoformat()
    go_away = repeatable(local, "lead", "POST", "/v1/absences", json={"ends": ends, "delegate": "outsider"})
    made = go_away().json()
    local.advance("1m")
    assert go_away().json() == made
    local.gate("lead").end_absence(made["id"])
    assert go_away().is_success
    assert local.http("GET", "/v1/absences", "lead").json()["items"] == []


def test_the_client_gives_each_try_of_a_request_the_same_id():
    script, other = calls.retract("p_1"), calls.retract("p_1")
    first = next(script)
    script.send(SignoffError("unavailable", "No answer."))
    assert next(script).headers[REQUEST_ID] == first.headers[REQUEST_ID] != next(other).headers[REQUEST_ID]
