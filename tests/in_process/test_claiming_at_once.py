"""`claim: true` proposes and claims in one request."""

import uuid

import httpx
import pytest
from support import project
from support.api import body, post, problem

WITH_AND_WITHOUT_INSPECT = pytest.mark.parametrize("action", ["self_run", "own_words"])


def claiming(shared, order, action="own_words", amount=100, key=None, **args):
    return post(shared, body(shared, order, amount=amount, **args) | {"action": action, "claim": True}, key)


@WITH_AND_WITHOUT_INSPECT
def test_it_gives_the_one_permit_and_leaves_the_usual_trail(shared, order, action):
    first, again = (claiming(shared, order, action, key=order.id) for _ in range(2))
    claimed = first.json()
    assert (first.status_code, claimed["status"], claimed["call"]["idempotency_key"]) == (
        201,
        "executing",
        claimed["id"],
    )
    assert (again.status_code, again.json()["id"], "permit" in again.json()) == (200, claimed["id"], False)
    report = {"permit": claimed["permit"], "outcome": "succeeded", "result": {"text": "Paid"}}
    assert (
        shared.http("POST", f"/v1/proposals/{claimed['id']}/report", json=report).json()["status"]
        == "succeeded"
    )
    assert [event.type for event in shared.events(claimed["id"])] == [
        "received",
        "allowed",
        "claimed",
        "succeeded",
    ]


@WITH_AND_WITHOUT_INSPECT
@pytest.mark.parametrize(("amount", "status"), [(48_700, "pending"), (500_000, "denied")])
def test_what_policy_does_not_allow_gets_none(shared, order, action, amount, status):
    answer = claiming(shared, order, action, amount)
    assert (answer.status_code, answer.json()["status"], "permit" in answer.json()) == (201, status, False)


def test_an_action_that_signoff_runs_gets_none(shared, order):
    assert "permit" not in (answer := claiming(shared, order, "credit").json())
    assert (shared.reaches(answer["id"], "succeeded").run_by, order.paid) == ("signoff", [100])


@WITH_AND_WITHOUT_INSPECT
def test_a_repeat_gets_it_once_a_pause_has_ended(shared, order, action):
    with shared.paused(action=action):
        held = claiming(shared, order, action, key=order.id).json()
    assert (held["status"], held["held_for"], "permit" in held) == ("approved", "paused", False)
    again = claiming(shared, order, action, key=order.id)
    assert (again.status_code, again.json()["status"], "permit" in again.json()) == (200, "executing", True)


def test_the_field_is_no_part_of_the_proposal(shared, order):
    first = post(shared, body(shared, order, amount=100) | {"action": "own_words"}, order.id).json()
    assert claiming(shared, order, key=order.id).json()["call"]["proposal_id"] == first["id"]


def test_only_the_call_has_a_sensitive_argument_unmasked(make_local, provider, order):
    actions = project.config(provider.url)["actions"]
    actions["own_words"]["sensitive"] = ["note"]
    local = make_local(actions=actions)
    request = body(local, order, amount=100, note="IBAN-1234") | {"action": "own_words", "claim": True}
    claimed = local.http("POST", "/v1/proposals", json=request, headers={"Idempotency-Key": "one"}).json()
    assert (claimed.pop("call")["args"]["note"], "IBAN-1234" in str(claimed)) == ("IBAN-1234", False)


def test_it_must_be_a_boolean(shared, order):
    assert problem(post(shared, body(shared, order) | {"claim": "yes"})) == (422, "invalid_arguments")


@pytest.mark.parametrize("knows_the_field", [True, False])
def test_a_guarded_call_takes_two_requests_and_works_with_the_first_release(
    shared, monkeypatch, knows_the_field
):
    sent, send = [], httpx.Client.send

    def server(client, request):
        sent.append(request.url.path.rpartition("/")[2])
        if not knows_the_field and b'"claim":' in request.content:
            refusal = {"title": "Unprocessable Entity", "status": 422, "code": "invalid_arguments"}
            errors = [{"field": "claim", "message": "is not a known field"}]
            return httpx.Response(422, json=refusal | {"detail": "claim", "errors": errors}, request=request)
        return send(client, request)

    @shared.gate("agent").guard("own_words")
    def refund(order_id, amount_minor, currency):
        return {"text": "Paid"}

    monkeypatch.setattr(httpx.Client, "send", server)
    assert refund(uuid.uuid4().hex, 100, "RUB") == {"text": "Paid"}
    assert sent == ["proposals", *([] if knows_the_field else ["proposals", "claim"]), "report"]
