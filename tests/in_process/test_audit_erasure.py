"""What `audit erase` takes, what it leaves working, and that tampering can't pass for it."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from fastapi import FastAPI
from fastapi.testclient import TestClient
from support.auditing import WORDS, Auditor, story
from support.local import Local

from signoff.cli import main
from signoff.inbox import add_inbox
from signoff.ledger import engines, scans
from signoff.model.envelope import SigningKey
from signoff.policy_tools.history import read_ledger
from signoff.policy_tools.tally import Remarks
from signoff.service.door import Door


@pytest.fixture(scope="module")
def told(tmp_path_factory, provider):
    """The gate is left running on the erased ledger; `before` is a copy from before."""
    with Local(tmp_path_factory.mktemp("story"), provider) as gate:
        made = story(gate)
        made.gate, made.audit = gate, Auditor.of(gate)
        made.before = made.audit.copy(tmp_path_factory.mktemp("before"))
        made.checkpoint = made.audit.checkpoint()
        made.audit.run("erase", "--mentioning", WORDS.upper(), "--ticket", "T-1", "--yes")
        made.erased = [each for each in gate.gate("auditor").list(limit=100).items if each.erased_at]
        yield made


@pytest.fixture
def audit(told, tmp_path):
    return told.before.copy(tmp_path)


def shown(output):
    return {line.split()[0] for line in output.splitlines() if line.startswith("p_")}


def test_no_copy_is_left_in_sqlites_files_while_the_gate_runs(told):
    ledger = Path(told.audit.url.removeprefix("sqlite:///"))
    files = b"".join(file.read_bytes() for file in ledger.parent.glob("ledger.db*")).lower()
    words = [WORDS.lower(), *(order.id for order in told.orders[:7])]
    assert [word for word in words if word.encode() in files] == []
    assert (told.orders[7].id.encode() in files, told.gate.get(told.other)) == (True, told.other)


def test_no_copy_is_left_in_postgresql(told, tmp_path, new_database, monkeypatch):
    monkeypatch.setattr(scans, "_PAGE", 5)
    audit = told.before.copy(tmp_path, new_database())
    audit.sql("ANALYZE")
    kept = audit.checkpoint()
    assert shown(audit.run("erase", "--mentioning", WORDS, "--yes")) == {each.id for each in told.erased}
    with audit.connected() as connection:
        statistics = connection.exec_driver_sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'public'")
        assert WORDS.lower() not in str(statistics.all()).lower()
    assert WORDS.lower() not in (audit.dump() + audit.run("export", "--since", "2024-01-01")).lower()
    assert f"Erased: {len(told.erased)}." in audit.run("verify", "--checkpoint", kept)
    audit.check(audit.receipt(told.step))


def test_earlier_checkpoints_and_new_receipts_verify(told):
    audit = told.audit
    assert "Erased: 14." in audit.run("verify", "--checkpoint", told.checkpoint)
    for proposal in told.erased:
        assert "Erased at" in audit.check(audit.receipt(proposal))
    last = json.loads(audit.run("export", "--proposal", told.quoting.id).splitlines()[-1])
    assert (last["type"], last["data"]["basis"], last["data"]["ticket"]) == ("erased", "request", "T-1")


def test_erased_proposals_still_read(told):
    gate, paid = told.gate, told.gate.get(told.paid)
    assert (paid.status, paid.digest, paid.args, paid.result) == ("succeeded", told.paid.digest, {}, None)
    assert gate.gate("outsider").get(paid.id).votes[0].approver == "lead"
    assert gate.gate("agent").question(told.question.id).answered_by == "lead"
    assert gate.gate("agent").question(told.unsure.id).status == "answered"
    decisions = {each.decision for each in gate.gate("lead").precedents("refund")}
    assert decisions == {"approved", "rejected", "changed"}
    access = ["--url", gate.local.url, "--token", gate.local.token("auditor")]
    for proposal in (paid, told.plan, told.question, told.unsure, told.notice):
        done = CliRunner().invoke(main, ["show", proposal.id, *access], catch_exceptions=False)
        assert (done.exit_code, "[erased]" in done.output) == (0, True)
    assert CliRunner().invoke(main, ["list", *access], catch_exceptions=False).exit_code == 0


def test_the_inbox_shows_them_as_erased(told):
    app = FastAPI()
    add_inbox(app, Door(told.gate.service, SigningKey(), "inbox"), lambda name: name, https=False)
    with TestClient(app) as browser:
        browser.get("/signin?dev=everything")
        for proposal in told.erased:
            assert "Who decided, and when, remains" in browser.get(f"/proposals/{proposal.id}").text
        for path in ("/?view=history", "/insights", f"/proposals/{told.waiting.id}"):
            assert browser.get(path).status_code == 200
        assert told.paid.id not in browser.get("/", params={"view": "history", "q": WORDS}).text
        assert "has been erased" in browser.get(f"/revise/{told.plan.id}").text


def test_its_key_never_runs_again_and_the_repeat_is_not_kept(told, refused):
    with refused("key_reused") as caught:
        told.gate.gate("agent").propose("discreet", told.args, key=f"key-{WORDS}", reason=WORDS)
    assert ("ended as succeeded" in caught.value.detail, len(told.orders[0].paid)) == (True, 1)
    assert WORDS not in told.audit.dump()


def test_it_is_neither_proposed_again_nor_backtested(told, refused):
    with refused("already_decided") as caught:
        told.gate.gate("agent").revise(told.paid.id, told.args, digest=told.paid.digest)
    assert "erased" in caught.value.detail
    replayed = {attempt.where for attempt in read_ledger(told.audit.url, Remarks())}
    assert (told.other.id in replayed, replayed & {each.id for each in told.erased}) == (True, set())


def test_what_is_said_later_verifies_and_can_be_erased_in_turn(told):
    told.gate.gate("auditor").feedback(told.step.id, right=False, comment="Later words")
    told.audit.run("verify")
    assert shown(told.audit.run("erase", told.plan.id, "--yes")) == {told.step.id}
    assert "Later words" not in told.audit.dump()
    assert "Erased: 0." in told.audit.run("erase", told.plan.id, "--yes")


def test_it_shows_the_relatives_and_asks_first(audit, told):
    before, family = audit.dump(), {told.rejected.id, told.quoting.id}
    assert shown(audit.run("erase", told.rejected.id, input="n\n", code=1)) == family
    assert shown(audit.run("erase", told.revision.id, "--dry-run")) == {told.revision.id, told.replaced.id}
    assert "no proposal 'p_0'" in audit.run("erase", told.paid.id, "p_0", "--yes", code=1)
    assert "still pending" in audit.run("erase", told.waiting.id, "--yes", code=1)
    for words in ((), ("--mentioning", " "), ("--older-than", "soon"), (told.paid.id, "--older-than", "1d")):
        audit.run("erase", *words, "--yes", code=2)
    assert audit.dump() == before
    assert "Erased: 2." in audit.run("erase", told.rejected.id, input="y\n")


def test_by_age_a_family_waits_for_its_youngest(make_local, provider):
    gate = make_local(now=datetime.now(UTC) - timedelta(days=40))
    old, lapsed = gate.propose(provider.order(), 100), gate.propose(provider.order())
    gate.advance("35d")
    gate.withdraw(gate.get(gate.revise(lapsed, amount_minor=40_000).id))
    audit = Auditor.of(gate)
    assert shown(audit.run("erase", "--older-than", "30d", "--yes")) == {old.id}
    assert len(shown(audit.run("erase", "--older-than", "1d", "--yes"))) == 2


def test_it_waits_while_a_repeat_needs_it_to_be_stopped(local, order):
    order.script["execute"].append("drop")
    first = local.propose(order, action="looked_up")
    second = local.propose(order, action="looked_up")
    assert local.approve(first).status == "succeeded"
    assert f"{second.id} is open" in Auditor.of(local).run("erase", first.id, "--yes", code=1)


def test_nothing_more_can_be_taken_out_under_an_erasures_cover(audit, told):
    audit.run("erase", told.paid.id, "--yes")
    audit.sql(
        f"DELETE FROM event_details WHERE seq = (SELECT seq FROM proposals WHERE id = '{told.paid.id}')",
        """UPDATE proposals SET state = replace(state, '"outsider"', 'null')""",
    )
    assert "its stored on_behalf_of disagrees" in audit.run("verify", code=1)


def test_tampering_does_not_pass_for_an_erasure(audit, told):
    stranger = SigningKey()
    (audit.folder / "stranger.pem").write_bytes(stranger.pem())
    warned = audit.run("erase", told.notice.id, "--yes", "--key", audit.folder / "stranger.pem")
    assert f"--erasure-key {stranger.public.public_key}" in warned
    assert "not trusted" in audit.run("verify", code=1)
    assert "Nothing was signed" in audit.run("checkpoint", code=1)
    accepting = ("--erasure-key", stranger.public.public_key)
    audit.run("verify", *accepting, "--checkpoint", audit.checkpoint("after.json", *accepting))
    trusting = ("verify", "--public-key", stranger.public.public_key)
    audit.run(*trusting)
    assert "the erasure in event" in audit.check(audit.receipt(told.notice), code=1)
    audit.sql(
        f"UPDATE proposals SET state = replace(state, '[erased]', 'All fine') WHERE id = '{told.notice.id}'",
        f"DELETE FROM event_details WHERE seq IN (SELECT seq FROM events WHERE chain = '{told.other.id}')",
    )
    said = audit.run(*trusting, code=1)
    assert ("no erasure accounts" in said, f"{told.notice.id}: its stored" in said) == (True, True)
    assert "would hide a finding" in audit.run("erase", told.other.id, "--yes", code=1)


def test_a_reader_that_pins_the_log_is_reported_and_a_second_run_finishes(audit, told, monkeypatch):
    monkeypatch.setattr(engines, "_LOCK_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(audit.folder / "ledger.db")) as slow:
        slow.execute("BEGIN")
        slow.execute("SELECT count(*) FROM events").fetchall()
        assert "run this again" in audit.run("erase", "--mentioning", WORDS, "--yes", code=1)
        slow.rollback()
        assert "Erased: 0." in audit.run("erase", "--mentioning", WORDS, "--yes")
        assert not any(WORDS.encode() in file.read_bytes() for file in audit.folder.glob("ledger.db*"))
