"""What a hook is sent, which outcome its answer gives, and what may be claimed."""

import json

import pytest
from support import project


def test_the_hook_gets_the_contracts_body_and_key(shared, order):
    proposal = shared.reaches(shared.propose(order, 100), "succeeded")
    (call,) = order.calls["execute"]
    assert call.pop("headers")["Idempotency-Key"] == proposal.id
    assert call == {
        "proposal_id": proposal.id,
        "action": "refund",
        "args": proposal.args,
        "idempotency_key": proposal.id,
        "expected_version": 7,
        "not_after": proposal.model_dump(mode="json")["expires_at"],
        "requester": "agent",
        "requester_roles": [],
        "on_behalf_of": None,
        "on_behalf_of_roles": [],
    }


@pytest.mark.parametrize(
    ("codes", "status"),
    [
        ((200, 201, 204), "succeeded"),
        ((412,), "stale"),
        ((400, 401, 402, 404, 422), "failed"),
        ((202, 206, 302, 307, 408, 409, 425, 429, 500, 503), "unknown"),
    ],
)
def test_the_providers_status_decides_the_outcome(shared, provider, codes, status):
    orders = {code: provider.order(always={"execute": (code, {"said": code})}) for code in codes}
    made = {code: shared.propose(order, 100, action="blind") for code, order in orders.items()}
    for code, proposal in made.items():
        shared.reaches(proposal, status)
        replies = [event.data["result"] for event in shared.events(proposal) if "result" in event.data]
        assert replies == ([] if code == 204 else [{"said": code}])
        assert len(orders[code].calls["execute"]) == 1


def test_only_an_unknown_can_be_settled(shared, order, refused):
    with refused("not_unknown"):
        shared.settle(shared.propose(order), applied=True)


class TestPythonActions:
    def paid(self, shared, order):
        books = shared.folder / f"{order.id}.paid"
        return [json.loads(line) for line in books.read_text().splitlines()] if books.exists() else []

    def test_the_function_gets_the_normalised_values_that_were_shown(self, shared, order):
        proposal = shared.propose(order, action="in_python", currency=" rub ")
        assert proposal.args["currency"] == "RUB"
        shared.approve(proposal)
        assert shared.reaches(proposal, "succeeded").result == {"key": proposal.id, "version": "v1"}
        assert self.paid(shared, order) == [proposal.args]

    @pytest.mark.parametrize(
        ("note", "status"),
        [("declined", "failed"), ("moved", "stale"), ("crash", "unknown"), ("closed", "denied")],
    )
    def test_only_the_documented_exceptions_are_certain(self, shared, order, note, status):
        shared.reaches(shared.propose(order, 100, action="in_python", note=note), status)

    def test_async_hooks_and_lookup(self, shared, order):
        assert shared.reaches(shared.propose(order, 100, action="in_asyncio"), "succeeded").result == "found"
        assert len(self.paid(shared, order)) == 1


class TestRunByTheRequester:
    def test_the_claim_makes_the_last_check(self, shared, order, refused):
        proposal = shared.propose(order, 100, action="self_run")
        with shared.paused(), refused("held"):
            shared.gate("agent").claim(proposal.id)
        order.version = 8
        with refused("stale"):
            shared.gate("agent").claim(proposal.id)
        assert shared.get(proposal).status == "stale"

    def test_an_unclaimed_one_expires(self, shared, order, refused):
        proposal = shared.propose(order, action="self_run", plan="brief_allow")
        shared.advance("3s")
        shared.reaches(proposal, "expired")
        with refused("expired"):
            shared.gate("agent").claim(proposal.id)

    def test_what_signoff_runs_cannot_be_claimed(self, shared, order, refused):
        with shared.paused(), refused("not_claimable"):
            shared.gate("agent").claim(shared.propose(order, 100).id)


@pytest.mark.parametrize(("options", "status"), [({}, "errored"), ({"errors_are_unknown": True}, "unknown")])
def test_an_error_ends_a_call_unless_its_action_must_know_what_it_did(
    make_local, provider, order, options, status
):
    gate = make_local(
        actions={
            "refund": project.config(provider.url)["actions"]["refund"],
            "tool": {"args": project.ARGS, **options},
        }
    )
    agent = gate.gate("agent")
    limited = [gate.propose(order, 100 + n, action="tool", plan="limited") for n in range(3)]
    for permit in [agent.claim(each.id) for each in limited]:
        assert [agent.report(permit, "errored", result="No").status for _ in range(2)] == [status] * 2
    # It may have had its effect, so it still counts against the limit.
    assert gate.propose(order, 99, action="tool", plan="limited").status == "pending"
