"""How a guarded function's call becomes arguments and back, and `LocalGate` as its users see it."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from signoff import GuardError, NotDone
from signoff.model.errors import SetupError
from signoff.model.values import coerce_result
from signoff.policy.results import FailureTest
from signoff.testing import LocalGate

CONFIG = """
policy: policy.yaml
people: {lead: {roles: [lead]}, manager: {roles: [lead]}}
services: {agent: {}}
actions_from: [more.yaml]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "signoff.yaml").write_text(CONFIG)
    (tmp_path / "more.yaml").write_text("actions: {pay: {args: {properties: {via: {default: card}}}}}")
    (tmp_path / "policy.yaml").write_text("- {action: pay, effect: require_approval, approver_role: lead}")
    return tmp_path / "signoff.yaml"


@pytest.fixture
def gate(config):
    with LocalGate(config) as running:
        yield running


def call_changed(gate, function, *args, change, **options):
    """Call it, have a person change its arguments, and return what the call then gives."""
    guarded = gate.client("agent").guard("pay", **options)(function)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(guarded, *args)
        (proposal,) = gate.pending(at_least=1)
        gate.approve(
            gate.client("lead").revise(proposal.id, change(proposal.args), digest=proposal.digest),
            by="manager",
        )
        return call.result()


def test_changed_arguments_come_back_in_their_own_types(gate):
    def pay(amount: Decimal, on: date, *items: int, db=object(), **rest):  # noqa: B008
        return amount, on, items, rest

    got = call_changed(
        gate,
        pay,
        Decimal("9.10"),
        date(2030, 1, 1),
        1,
        2,
        change=lambda a: a | {"amount": "4.20"},
        ignore=["db"],
    )
    assert got == (Decimal("4.20"), date(2030, 1, 1), (1, 2), {"via": "card"})


def test_a_single_model_is_proposed_by_its_fields(gate):
    class Payment(BaseModel):
        amount: int

    assert call_changed(gate, lambda p: p, Payment(amount=9), change=lambda a: a | {"amount": 4}) == Payment(
        amount=4
    )


@pytest.mark.parametrize(
    "change",
    [lambda a: a | {"via": "cash"}, lambda a: a | {"amount": "x"}, lambda a: {}],
    ids=["new", "odd", "gone"],
)
def test_a_function_that_cannot_take_what_was_approved_does_not_run(gate, change):
    def pay(amount: int = 1):
        pytest.fail("it ran")

    with pytest.raises(NotDone, match="can't take the approved arguments"):
        call_changed(gate, pay, 9, change=change)
    assert gate.client("agent").list().items[0].status == "failed"


def test_the_callers_later_changes_do_not_reach_the_function(gate):
    items = [1]
    assert call_changed(gate, lambda items: items, items, change=lambda a: items.append(2) or a) == [1]


def test_methods_keys_and_reasons(gate, refused):
    class Shop:
        @gate.client("agent").guard("pay", key=lambda _, order: f"pay-{order}", reason="Asked for", timeout=0)
        def pay(self, order):
            return order

    for _ in range(2):
        with pytest.raises(GuardError):
            Shop().pay("A")
    (proposal,) = gate.pending()
    assert (proposal.args, proposal.reason) == ({"order": "A", "via": "card"}, "Asked for")
    assert gate.client("agent").find("pay-A").id == proposal.id
    assert gate.client("lead").find("pay-A") is None
    with refused("invalid_arguments"):
        Shop().pay(object())


def test_the_clock_stands_still_until_it_is_moved(config):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    with LocalGate(config, now=start) as gate:
        proposal = gate.client("agent").propose("pay", {}, key="k", reason="r")
        gate.advance(timedelta(minutes=30, microseconds=-1))
        assert gate.pending() == [proposal]
        gate.advance("1h")
        assert gate.client("agent").get(proposal.id).ended_at == start + timedelta(minutes=30)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("actions: {pay: {args: {}, failed_when: reslt.x}}", r"more.yaml:1.*did you mean 'result'"),
        ("actions:\n  signoff.plan: {args: {}}", r"more.yaml:2.*kept for Signoff"),
        ("[]", "more.yaml.*must be a mapping"),
    ],
)
def test_a_mistake_in_a_file_of_actions_is_located(config, text, problem):
    config.with_name("more.yaml").write_text(text)
    with pytest.raises(SetupError, match=problem), LocalGate(config):
        pass


def test_it_leaves_no_thread_file_or_output_behind(config):
    program = (
        "import threading; from signoff.testing import LocalGate\nwith LocalGate() as g: g.advance('1h')\n"
    )
    program += "print(threading.active_count(), end='')"
    before = set(config.parent.iterdir())
    ran = subprocess.run([sys.executable, "-c", program], cwd=config.parent, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr, set(config.parent.iterdir())) == ("1", "", before)


class Login(BaseModel):
    user: str
    dry_run: bool = Field(False, exclude=True)


@pytest.mark.parametrize(
    "value", [SecretStr("hunter22"), {"at": [SecretStr("x")]}, Login(user="a", dry_run=True)]
)
def test_a_value_that_people_would_not_see_is_refused(gate, refused, value):
    with refused("invalid_arguments"):
        gate.client("agent").guard("pay", timeout=0)(lambda value: None)(value)
    assert gate.pending() == []


def test_sets_are_in_order_an_unpassed_none_is_left_out_and_the_key_may_be_positional(gate):
    @gate.client("agent").guard("pay", timeout=0)
    def pay(tags, idempotency_key, note=None):
        return idempotency_key, note

    with pytest.raises(GuardError) as waiting:
        pay(set("gfedcba"), "k")
    assert waiting.value.proposal.args == {"tags": list("abcdefg"), "via": "card"}
    gate.approve(waiting.value.proposal, by="lead")
    assert pay(set("abcdefg"), "k") == (waiting.value.proposal.id, None)


@pytest.mark.parametrize(
    ("told", "result", "outcome"),
    [
        ("unknown", {"exception": "Error: copied half"}, "unknown"),
        ("unknown", "Error: no such order", "failed"),
        ("succeeded", "Error: " + "x" * 300_000, "failed"),
        ("succeeded", "x" * 300_000 + "Error", "unknown"),
    ],
    ids=["raised", "returned", "cut", "cut before it"],
)
def test_failed_when_judges_only_what_it_can_know(told, result, outcome):
    assert FailureTest.of('text.contains("Error")').outcome(told, coerce_result(result)) == outcome


def test_a_hook_may_call_the_gate_and_a_module_of_the_same_name_is_not_taken_for_ours(
    config, tmp_path_factory
):
    module = "import signoff, pydantic\nclass A(pydantic.BaseModel): ...\n"
    module += "@signoff.action\ndef pay(_: A): return run()"
    config.write_text(CONFIG.replace("more.yaml", "calling_back"))
    config.with_name("calling_back.py").write_text(module)
    with LocalGate(config) as gate:
        agent = gate.client("agent")
        sys.modules["calling_back"].run = lambda: agent.notify("Paying", role="lead", key="n").status
        assert gate.approve(agent.propose("pay", {}, key="k", reason="r"), by="lead").result == "notified"
    other = shutil.copytree(config.parent, tmp_path_factory.mktemp("other") / "copy")
    with pytest.raises(SetupError, match="already imported from"), LocalGate(other / "signoff.yaml"):
        pass
