"""On SQLite, changes that share a transaction still succeed, fail and are told apart one by one."""

import asyncio
import threading
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
import sqlalchemy as sa

from signoff.ledger import postgresql
from signoff.ledger.store import Ledger
from signoff.ledger.verify import verify
from signoff.lifecycle import step
from signoff.lifecycle.admission import receive
from signoff.lifecycle.messages import Admit
from signoff.model.directory import Directory
from signoff.model.errors import LedgerDown
from signoff.model.ruling import Ruling
from signoff.model.state import AuditEvent, Request, Sender, State


@pytest.fixture
def ledger(tmp_path):
    url = f"sqlite:///{tmp_path}/ledger.db"
    heard = []
    with closing(Ledger(url, lambda _, event: heard.append(event.type))) as opened:
        opened.prepare("default")
        opened.heard = heard
        yield opened


def at_once(ledger, *changes, cancelled=()):
    """They gather while another change holds the writer."""
    holding, release = threading.Event(), threading.Event()

    async def run():
        first = asyncio.create_task(ledger.write(lambda _: (holding.set(), release.wait())))
        await asyncio.to_thread(holding.wait)
        tasks = [asyncio.create_task(ledger.write(change)) for change in changes]
        await asyncio.sleep(0)
        for index in cancelled:
            tasks[index].cancel()
            await asyncio.wait([tasks[index]])
        release.set()
        await first
        return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(run())


def says(name, then=lambda writer: writer.now):
    def change(writer):
        writer.note_on_the_gate(AuditEvent(name))
        return then(writer)

    return change


def stored(ledger):
    with ledger.reading() as reader:
        assert verify(reader).findings == []
        return [link.type for link in reader.links("gate")]


def test_they_commit_together_in_order_and_each_has_its_own_time(ledger):
    times = at_once(ledger, says("a"), says("b"), says("c"))
    assert (stored(ledger), ledger.heard) == (["a", "b", "c"], ["a", "b", "c"])
    assert times[0] < times[1] < times[2]
    assert at_once(ledger, says("d"), lambda _: stored(ledger))[1] == [
        "a",
        "b",
        "c",
    ]  # d is not yet committed


def test_one_that_fails_or_is_cancelled_leaves_nothing_and_takes_no_other_with_it(ledger):
    def breaks_a_key(writer):
        writer.connection.exec_driver_sql("INSERT INTO settings VALUES ('deployment', 'again')")

    changes = says("a"), says("b", lambda _: 1 / 0), says("c"), says("d", breaks_a_key), says("e")
    answers = [type(answer).__name__ for answer in at_once(ledger, *changes, cancelled=[2])]
    assert answers == ["datetime", "ZeroDivisionError", "CancelledError", "IntegrityError", "datetime"]
    assert (stored(ledger), ledger.heard) == (["a", "e"], ["a", "e"])


def test_nobody_is_told_of_success_if_the_commit_fails(ledger, monkeypatch):
    def fail(reader, statements, news):
        if news:
            reader.connection.exec_driver_sql("SELECT * FROM no_such_table")

    monkeypatch.setattr(ledger, "_commit", fail)
    assert [type(answer) for answer in at_once(ledger, says("a"), says("b"))] == [LedgerDown, LedgerDown]
    assert (stored(ledger), ledger.heard) == ([], [])


@pytest.mark.parametrize("stood_idle", [True, False])
def test_a_connection_that_postgresql_has_closed_is_replaced(new_database, monkeypatch, stood_idle):
    monkeypatch.setattr(postgresql, "_TRUSTED_IDLE_SECONDS", -1 if stood_idle else 1000)
    with closing(Ledger(url := new_database())) as ledger, psycopg.connect(url, autocommit=True) as other:
        ledger.prepare("default")
        other.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        if not stood_idle:
            with pytest.raises(LedgerDown):
                asyncio.run(ledger.write(says("lost")))
        asyncio.run(ledger.write(says("a")))
        assert stored(ledger) == ["a"]


def test_a_deadline_that_passes_while_the_others_run_is_not_committed_as_met(ledger):
    def admit(writer):
        state = writer.get("p_1")
        writer.save(
            state,
            step(state, Admit(None, Ruling(effect="allow", policy_version="v")), Directory(), writer.now),
        )
        return writer.now

    def outlast(writer):
        ledger._clock = lambda: deadline

    with ledger.writing() as writer:
        deadline = writer.now + timedelta(minutes=30)
        who = {"requester": "agent", "origin": Sender(actor="agent"), "received_at": writer.now}
        request = Request(action="refund", args={}, reason="Arrived broken")
        writer.save(None, receive(State(id="p_1", request=request, expires_at=deadline, **who)))
    assert at_once(ledger, admit, outlast)[0] == deadline
    assert ledger.heard == ["received", "expired"]


@pytest.mark.parametrize("frozen_after", ["INSERT INTO events", "INSERT INTO event_details"])
def test_a_writer_that_freezes_amid_its_statements_loses_the_lock(new_database, frozen_after):
    url = new_database() + "?options=-c%20idle_in_transaction_session_timeout%3D500ms"
    with closing(Ledger(url)) as frozen, closing(Ledger(url)) as other:
        frozen.prepare("default")

        @sa.event.listens_for(frozen._engine, "after_cursor_execute")
        def let_the_other_write(connection, cursor, statement, *_):
            if statement.startswith(frozen_after):
                with other.writing() as writer:
                    writer.set("written", "yes")

        with pytest.raises(LedgerDown), frozen.writing() as writer:
            writer.note_on_the_gate(AuditEvent("paused", details={"reason": "a drill"}))
        with other.reading() as reader:
            assert (reader.setting("written"), reader.last_seq()) == ("yes", 0)


@pytest.mark.parametrize("text", ["'); DROP TABLE events; --", "100%s %(x)s %%", "\\' \\", "$1 $$ ё"])
def test_text_in_statements_that_go_together_stays_text(ledger, text):
    with ledger.writing() as writer:
        writer.note_on_the_gate(AuditEvent("paused", Sender(actor=text), details={"reason": text}))
    with ledger.reading() as reader:
        assert [(link.actor, link.details) for link in reader.links("gate")] == [(text, {"reason": text})]
