"""Questions, notices and plans on the real stack. Their finer rules are in tests/in_process."""

import json
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa
from support import until
from support.stack import Stack

from signoff import SignoffError
from signoff.ledger.engines import create_engine


def test_a_question_over_http_is_answered_and_says_by_whom(dev):
    body = {"question": "Which order?", "reason": "Two match", "role": "support_lead", "options": ["A", "B"]}
    made = dev.http("POST", "/v1/questions", json=body | {"suggestion": "B"})
    path = made.headers["Location"]
    dev.reaches(made.json()["id"], "pending")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(dev.http, "GET", f"{path}?wait=60")
        assert dev.http("POST", f"{path}/answer", json={"option": "A"}).json()["code"] == "self_approval"
        until(lambda: dev.http("POST", f"{path}/answer", "lead", json={"option": "A"}).status_code == 200)
        got = waiting.result().json()
    assert (got["status"], got["final"], got["answered_by"]) == ("answered", True, "lead")
    assert (got["answer"], got["suggestion"], got["blocking"]) == ({"option": "A", "text": None}, "B", True)
    assert [event.type for event in dev.events(got["id"])] == [
        "received",
        "asked",
        "refused",
        "voted",
        "answered",
    ]


def test_of_simultaneous_answers_one_wins_and_only_its_action_is_proposed(stack, order):
    options = [{"label": str(n), "action": "refund", "args": stack.args(order, n)} for n in (100, 200)]
    question = stack.ask(options=options)

    def answer(pair):
        try:
            return stack.answer(question, pair[1], by=pair[0]).result["option"]
        except SignoffError as error:
            return error.code

    with ThreadPoolExecutor(8) as pool:
        told = set(pool.map(answer, [("lead", "100"), ("lead2", "200")] * 4))
    answered = stack.gate("agent").question(question.id)
    assert told == {answered.answer["option"], "already_decided"}
    assert stack.reaches(answered.follow_up, "succeeded").parent == question.id
    assert order.paid == [int(answered.answer["option"])]


def test_expiry_is_no_answer(dev, refused):
    question = dev.ask("Quick?", suggestion="yes")
    ended = dev.gate("agent").question(question.id, timeout=None)
    assert (ended.status, ended.answer, ended.answered_by) == ("expired", None, None)
    with refused("expired"):
        dev.answer(question, text="yes")


def test_the_command_line_and_the_temporal_door_answer_too(dev):
    words = ["ask", "Which\x1b[2J?", "--role", "support_lead", "-r", "Two match", "--option", "A", "--json"]
    asked = dev.reaches(json.loads(dev.cli(*words, "--as", "agent").stdout)["id"], "pending")
    assert "Which\\x1b[2J?" in dev.cli("show", asked.id, "--as", "lead").stdout
    assert "did you mean 'skip'" in dev.cli("answer", asked.id, "skipp", "--as", "lead").stderr
    dev.cli("answer", asked.id, "A", "--as", "lead")
    assert dev.reaches(asked, "answered").result["option"] == "A"

    other = dev.ask()
    dev.signal(other, dev.signer("lead").answer(other.id, digest=other.digest, text="Второй"))
    assert dev.reaches(other, "answered").votes[0].door == "temporal"


def test_a_plan_is_approved_once_and_its_steps_run_in_order(stack, provider):
    one, two = provider.order(), provider.order()
    steps = [("refund", stack.args(one)), ("refund", stack.args(two, 100)), ("refund", stack.args(one, 200))]
    plan = stack.plan(*steps, key=one.id)
    assert (plan.status, one.paid, two.paid) == ("pending", [], [])
    stack.approve(plan)
    done = stack.gate("agent").wait(plan.id)
    children = list(map(stack.get, done.children))
    assert (done.status, one.paid, two.paid) == ("succeeded", [48_700, 200], [100])
    assert [child.ended_at for child in children[:2]] == [child.received_at for child in children[1:]]
    assert stack.plan(*steps, key=one.id) == done
    assert (
        stack.temporal(lambda client: client.get_workflow_handle(plan.id).result())["status"] == "succeeded"
    )
    assert "Step 3 (succeeded)" in stack.cli("show", plan.id, "--as", "lead").stdout


def test_a_plan_whose_steps_use_their_own_task_queue_is_inspected_there(dev, order, refused):
    dev.reaches(dev.plan(("own_queue", dev.args(order, 100)), ("credit", dev.args(order, 200))), "succeeded")
    with refused("invalid_arguments") as caught:
        dev.plan(("own_queue", dev.args(order, 100)), ("refund", dev.args(order, 200)))
    assert "payments, signoff" in caught.value.detail


def test_a_childs_executor_believes_only_what_was_signed_for_its_parent(tmp_path, provider):
    stack, order = Stack(tmp_path, provider), provider.order()

    def forge(proposal_id, old, new):
        with create_engine(stack.ledger_url).begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            change = sa.text("UPDATE proposals SET state = replace(state, :old, :new) WHERE id = :id")
            connection.execute(change, {"id": proposal_id, "old": old, "new": new})

    with stack.dev:
        with stack.paused():
            plans = [stack.approve(stack.plan(("refund", stack.args(order, n)))) for n in (7001, 7002)]
            steps = [stack.held(plan.children[0], "paused") for plan in plans]
            forge(plans[0].id, "7001", "7009")
            forge(steps[1].id, '"actor":"lead"', '"actor":"lead2"')
            options = [{"label": "Pay", "action": "refund", "args": stack.args(order, 100)}]
            question = stack.answer(stack.ask(options=options), "Pay")
            steps.append(stack.held(question.children[0], "paused"))
            forge(question.id, '"actor":"lead"', '"actor":"lead2"')
        causes = [stack.events(stack.reaches(step, "stale"), "stale")[0].data["cause"] for step in steps]
    assert (causes, order.paid) == (["request", "authority", "request"], [])
