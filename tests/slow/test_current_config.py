"""A process follows its policy and directory whatever else is stuck, and does nothing while it can't."""

import copy
import os
import socket
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

import httpx
import pytest
from support import until
from support.proxy import PostgresProxy, reserve_port
from support.stack import Stack

from signoff.ledger.store import Ledger
from signoff.model.state import Sender

PROMISED_SECONDS = 5  # an edit that is older than this holds, or else nothing runs


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.fixture(scope="module")
def postgres(database):
    with PostgresProxy(database) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def mail_port():
    holder, port = reserve_port()
    with holder:
        yield port


@pytest.fixture(scope="module")
def running(tmp_path_factory, provider, postgres, mail_port):
    """Only the managers get mail."""
    stack = Stack(
        tmp_path_factory.mktemp("current"),
        provider,
        postgres.url,
        public_url="http://127.0.0.1",
        mail={"host": "127.0.0.1", "port": mail_port, "security": "none", "sender": "signoff@example.com"},
        notify={"support_manager": ["mail"], "support_lead": [], "operator": []},
    )
    for number in range(12):
        name = f"manager{number}"
        stack.settings["people"][name] = {"roles": ["support_manager"], "email": f"{name}@example.com"}
    stack.save()
    with stack.dev:
        yield stack
    stack.check_clean_ending()  # without its log: a transaction that went silent fails, and the log says so


@pytest.fixture
def gate(running):
    """A test may edit the files, which are put back after it."""
    before = copy.deepcopy((running.settings, running.rules))
    yield running
    leavers = running.leavers()
    running.settings, running.rules = before
    reloads = len(running.dev.lines("config.reloaded"))
    running.save()
    until(lambda: len(running.dev.lines("config.reloaded")) > reloads, what="the reload")
    running.renew_tokens(leavers)


def approver_removed(gate):
    del gate.settings["people"]["lead"]


def now_denied(gate):
    gate.rules.insert(0, {"action": "refund", "effect": "deny", "message": "Refunds are frozen."})


def paused_approval(gate, order):
    gate.gate("operator").pause(action="refund")
    return gate.held(gate.approve(gate.propose(order)), "paused")


def resume_from_another_process(database):
    with closing(Ledger(database)) as ledger, ledger.writing() as writer:
        writer.resume("refund", None, Sender(actor="operator", door="api"))


@contextmanager
def until_it_must_hold(gate, event):
    """After the block's change to the files, wait for the log's `event`, but no longer than is promised."""
    before = len(gate.dev.lines(event))
    yield
    with suppress(TimeoutError):
        until(lambda: len(gate.dev.lines(event)) > before, PROMISED_SECONDS + 0.5)


@contextmanager
def the_mail_server_is_silent(gate, port):
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(60)
        gate.propose(gate.provider.order(), action="credit", plan="managed")
        with server.accept()[0]:
            yield


@pytest.mark.parametrize(("edit", "cause"), [(approver_removed, "authority"), (now_denied, "policy")])
def test_a_silent_mail_server_does_not_keep_an_edit_from_stopping_an_effect(
    gate, mail_port, order, edit, cause
):
    proposal = paused_approval(gate, order)
    with the_mail_server_is_silent(gate, mail_port):
        with until_it_must_hold(gate, "config.reloaded"):
            edit(gate)
            gate.save()
        gate.gate("operator").resume(action="refund")
        gate.reaches(proposal, "stale")
    assert gate.events(proposal, "stale")[0].data["cause"] == cause
    assert order.paid == []


def test_an_edit_is_taken_up_while_the_database_connections_are_silent(gate, postgres):
    before = len(gate.dev.lines("config.reloaded"))
    with postgres.silent():
        approver_removed(gate)
        now_denied(gate)
        gate.save()
        assert until(lambda: gate.dev.lines("config.reloaded")[before:], what="the reload")
    assert gate.http("GET", "/v1/proposals", by="lead").status_code == 401


@pytest.mark.parametrize(("edit", "cause"), [(approver_removed, "authority"), (now_denied, "policy")])
def test_nothing_runs_on_the_old_version_once_a_silent_database_answers(
    gate, postgres, database, order, edit, cause
):
    proposal = paused_approval(gate, order)
    with postgres.silent():
        with until_it_must_hold(gate, "config.reloaded"):
            edit(gate)
            gate.save()
        resume_from_another_process(database)
    gate.reaches(proposal, "stale")
    assert gate.events(proposal, "stale")[0].data["cause"] == cause
    assert order.paid == []


@contextmanager
def policy_is_gone(gate):
    (gate.folder / "policy.yaml").unlink()
    yield
    gate.save()


@contextmanager
def policy_read_hangs(gate):
    """A FIFO takes the file's place, and opening it waits for a writer."""
    fifo, link = gate.folder / "fifo", gate.folder / "link"
    os.mkfifo(fifo)
    os.link(fifo, link)
    link.replace(gate.folder / "policy.yaml")
    yield
    gate.save()
    os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))  # this ends the read that is waiting
    fifo.unlink()


@dataclass(frozen=True)
class Seen:
    readyz: int
    api: int
    inbox: int
    config_ok: float
    paid: list[int]
    logged: set[str]


@pytest.fixture(scope="module", params=[policy_is_gone, policy_read_hangs])
def unreadable(request, running, database):
    """What is seen while the policy is unreadable, with an approval just resumed, and once it is back."""
    gate, order = running, running.provider.order()
    proposal, log_start = paused_approval(gate, order), len(gate.dev.lines())

    def logged():
        return {line["event"] for line in gate.dev.lines()[log_start:]}

    def look(browser):
        return Seen(
            readyz=gate.http("GET", "/readyz").status_code,
            api=gate.http("GET", "/v1/proposals", by="lead").status_code,
            inbox=browser.get("/").status_code,
            config_ok=gate.metric("signoff_config_ok"),
            paid=order.paid,
            logged=logged(),
        )

    with httpx.Client(base_url=gate.url, timeout=60, trust_env=False) as browser:
        browser.get(gate.dev_link("lead"))
        with ExitStack() as broken:
            with until_it_must_hold(gate, "config.out_of_date"):
                broken.enter_context(request.param(gate))
            inspected = len(order.calls["inspect"])
            resume_from_another_process(database)
            # Each try at a claim begins with `inspect`, so a second call shows that the first try is over.
            until(lambda: order.paid or len(order.calls["inspect"]) >= inspected + 2, what="a try at a claim")
            during = look(browser)
        until(lambda: gate.http("GET", "/readyz").status_code == 200, what="readiness")
        gate.when(proposal, lambda now: now.final)
        until(lambda: "config.out_of_date" not in logged() or "config.current_again" in logged())
        return {"during": during, "after": look(browser)}


def test_a_process_is_not_ready_while_it_cannot_read_its_policy(unreadable):
    assert (unreadable["during"].readyz, unreadable["after"].readyz) == (503, 200)


def test_the_api_lets_nobody_in_while_the_policy_cannot_be_read(unreadable):
    assert (unreadable["during"].api, unreadable["after"].api) == (503, 200)


def test_the_inbox_lets_nobody_in_while_the_policy_cannot_be_read(unreadable):
    assert (unreadable["during"].inbox, unreadable["after"].inbox) == (503, 200)


def test_a_resumed_approval_does_not_run_until_the_policy_can_be_read(unreadable):
    assert (unreadable["during"].paid, unreadable["after"].paid) == ([], [48_700])


def test_the_config_metric_is_0_while_the_policy_cannot_be_read(unreadable):
    assert (unreadable["during"].config_ok, unreadable["after"].config_ok) == (0, 1)


def test_the_log_says_when_a_process_is_out_of_date_and_when_it_is_current_again(unreadable):
    assert "config.out_of_date" in unreadable["during"].logged
    assert "config.current_again" in unreadable["after"].logged - unreadable["during"].logged
