"""Checkpoints, exports and receipts, through the commands."""

import copy
import csv
import io
import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from support.auditing import SECRET, WORDS, Auditor, story
from support.local import Local
from support.project import KEYS

from signoff.audit import documents, export, receipts
from signoff.ledger import scans, tables, tokens
from signoff.ledger.chain import Link, event_id
from signoff.ledger.store import Ledger
from signoff.model.envelope import SigningKey
from signoff.model.text import spreadsheet_cell


@pytest.fixture(scope="module")
def told(tmp_path_factory, provider):
    with Local(tmp_path_factory.mktemp("story"), provider, now=datetime(2024, 3, 1, tzinfo=UTC)) as gate:
        made = story(gate)
        gate.advance("2d")
        made.audit = Auditor.of(gate).copy(tmp_path_factory.mktemp("copy"))
    return made


@pytest.fixture
def audit(told, tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_PAGE", 5)
    monkeypatch.setattr(export, "_PAGE", 20)
    return told.audit.copy(tmp_path)


def add_an_event(audit):
    with closing(Ledger(audit.url)) as ledger, ledger.writing() as writer:
        tokens.create(writer, SigningKey(), "agent")


def rehash(audit, chain):
    """As someone with the database could, after editing its events."""
    with audit.connected() as connection:
        e, previous = tables.events, None
        for row in connection.execute(sa.select(e).filter_by(chain=chain).order_by(e.c.seq)).mappings().all():
            previous = Link.from_row({**row, "details": None}).hash(previous)
            connection.execute(
                e.update().filter_by(seq=row.seq).values(hash=previous, id=event_id(row.seq, previous))
            )
        connection.execute(tables.proposals.update().filter_by(id=chain).values(head=previous))


def test_checkpoints_hold_as_the_ledger_grows_and_find_a_cut_off_tail(audit):
    first = audit.checkpoint("first.json")
    add_an_event(audit)
    second = audit.checkpoint("second.json")
    both = ("verify", "--checkpoint", first, "--checkpoint", second)
    assert (first.stat().st_size < 500, "Checkpoints: 2." in audit.run(*both)) == (True, True)
    cut_the_last_token(audit)
    audit.run("verify", "--checkpoint", first)
    (finding,) = json.loads(audit.run(*both, "--json", code=1))["findings"]
    assert ("second.json" in finding, "cut off" in finding) == (True, True)
    add_an_event(audit)
    assert "removed or rewritten" in audit.run(*both, code=1)


def cut_the_last_token(audit):
    audit.sql(
        "DELETE FROM events WHERE seq = (SELECT max(seq) FROM events)",
        "DELETE FROM settings WHERE name = 'gate'",
        "INSERT INTO settings SELECT 'gate', hash FROM events WHERE chain = 'gate' ORDER BY seq DESC LIMIT 1",
    )


def test_only_a_checkpoint_finds_a_rewritten_chain(audit, told):
    kept = audit.checkpoint()
    audit.sql("UPDATE events SET actor = 'manager' WHERE type = 'refused' AND message_id IS NULL")
    assert "not intact" in audit.run("checkpoint", "-o", audit.folder / "no.json", code=1)
    assert "not intact" in audit.run("receipt", told.paid.id, code=1)
    assert not (audit.folder / "no.json").exists()
    rehash(audit, told.paid.id)
    audit.run("verify")
    assert "removed or rewritten" in audit.run("verify", "--checkpoint", kept, code=1)


def test_only_a_checkpoint_finds_that_the_newest_proposal_is_gone(audit, told):
    kept, gone = audit.checkpoint(), told.waiting.id
    audit.sql(f"DELETE FROM events WHERE chain = '{gone}'", f"DELETE FROM proposals WHERE id = '{gone}'")
    audit.run("verify")
    audit.run("verify", "--checkpoint", kept, code=1)


def test_the_verifier_says_whose_checkpoints_count(audit):
    own = SigningKey()
    (audit.folder / "own.pem").write_bytes(own.pem())
    theirs, ours = audit.checkpoint("theirs.json", "--key", audit.folder / "own.pem"), audit.checkpoint()
    trusting = ("--public-key", own.public.public_key)
    assert "not trusted" in audit.run("verify", "--checkpoint", theirs, code=1)
    audit.run("verify", "--checkpoint", theirs, *trusting)
    assert "not trusted" in audit.run("verify", "--checkpoint", ours, *trusting, code=1)
    theirs.write_text(json.dumps(json.loads(theirs.read_text()) | {"seq": 1}))
    ours.write_text("[")
    said = audit.run("verify", "--checkpoint", theirs, "--checkpoint", ours, *trusting, code=1)
    assert ("changed after it was signed" in said, "not valid JSON" in said) == (True, True)
    assert "File exists" in audit.run("checkpoint", "-o", ours, code=1)
    assert ours.read_text() == "["


def test_the_export_tells_the_whole_story_and_no_secret(audit, told):
    text = audit.run("export")
    records = [json.loads(line) for line in text.splitlines()]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert f"Events: {len(records)}." in audit.run("verify")
    own = {record["type"]: record for record in records if record["proposal_id"] == told.paid.id}
    assert (own["received"]["data"]["args"], own["received"]["data"]["evidence"]) == (
        told.paid.args,
        told.paid.evidence,
    )
    assert own["asked"]["data"]["rule_source"]["approver_role"] == "support_lead"
    assert own["voted"]["policy_version"] == told.paid.policy_version
    assert (own["voted"]["actor"], own["voted"]["door"], own["refused"]["actor"]) == ("lead", "http", "agent")
    assert own["succeeded"]["data"]["result"] == told.paid.result
    assert SECRET not in text + audit.run("export", "--format", "csv")


def test_the_export_is_filtered_by_time_and_proposal(audit, told):
    def types(*filters):
        return [json.loads(line)["type"] for line in audit.run("export", *filters).splitlines()]

    assert types("--since", "2024-03-01T03:01+03:00", "--until", "2024-03-02") == ["expired"]
    assert types("--until", "2024-03-01") == []
    assert types("--proposal", told.quoting.id) == ["received", "denied"]
    assert "is not a date" in audit.run("export", "--since", "yesterday", code=2)
    assert "no proposal" in audit.run("export", "--proposal", "p_0", code=1)


def test_cells_stay_text(audit):
    audit.run("export", "-o", audit.folder / "trail.csv")
    rows = list(csv.DictReader(io.StringIO((audit.folder / "trail.csv").read_text("utf-8-sig"))))
    assert f'\'=HYPERLINK("{WORDS}")' in [row["comment"] for row in rows]
    assert all(isinstance(json.loads(row["data"]), dict) for row in rows)
    risky = ["+1", "-1", "@x", "\t=1", " =1", "＝1", "007", "1/2", "'a", -5, True, "March 1"]
    assert [cell for cell in map(spreadsheet_cell, risky) if cell[0] != "'"] == []


def test_every_receipt_verifies_without_the_ledger_and_holds_no_secret(audit):
    with audit.connected() as connection:
        ids = connection.scalars(sa.select(tables.proposals.c.id)).all()
        salted = [json.loads(row) for row in connection.scalars(sa.select(tables.event_details.c.details))]
    salts = [salt for row in salted for salt, value in row.values() if SECRET in json.dumps(value)]
    made = [audit.receipt(each) for each in ids]
    (audit.folder / "signoff.yaml").unlink()
    (audit.folder / "ledger.db").unlink()
    assert [json.loads(audit.check(each, "--json"))["proposal"]["id"] for each in made] == ids
    text = json.dumps(made)
    assert (len(salts) > 3, [each for each in (SECRET, *salts) if each in text]) == (True, [])


def test_a_steps_receipt_has_its_plans_votes_and_needs_the_key_that_signed_them(audit, told):
    receipt = audit.receipt(told.step)
    said = audit.check(receipt)
    assert ("Vote: approve, by lead, through http" in said, f"Plan: {told.plan.id}" in said) == (True, True)
    issuer, voters = audit.keys
    assert "not trusted for" in audit.check(receipt, keys=[issuer], code=1)
    assert "not trusted for" in audit.check(receipt, "--own-key", "lead", voters, keys=[issuer], code=1)
    assert "which is not trusted." in audit.check(receipt, keys=[voters], code=1)
    assert "its format is not" in audit.check(json.loads(audit.run("checkpoint")), code=1)


def test_a_vote_with_ones_own_key_needs_that_key_under_that_name(local, order):
    proposal, key = local.propose(order), KEYS["lead"]
    sent = {"deployment": "default", "proposal_id": proposal.id, "digest": proposal.digest}
    vote = key.seal(
        "decide", {"decision": "approve"}, actor="lead", door="temporal", now=local.local.now, **sent
    )
    local.local._do(local.local._open.deliver(vote))
    audit = Auditor.of(local)
    receipt = audit.receipt(proposal)
    assert "by lead, through temporal" in audit.check(receipt, "--own-key", "lead", key.public.public_key)
    assert "not trusted for lead" in audit.check(receipt, "--own-key", "lead2", key.public.public_key, code=1)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        if isinstance(value[key], dict | list) and value[key]:
            yield from places(value[key])
        else:
            yield value, key


def test_a_change_to_any_value_of_a_receipt_is_found(audit, told):
    receipt, trust, count = audit.receipt(told.rejected), receipts.Trust(audit.keys, {}), 0
    for holder, key in places(receipt):
        holder[key], was, count = "changed", holder[key], count + 1
        with pytest.raises(documents.Unproven):
            receipts.check(json.dumps(receipt).encode(), trust)
        holder[key] = was
    assert (count > 100, receipts.check(json.dumps(receipt).encode(), trust)["plan"]) == (True, None)


def test_a_receipts_issuer_cannot_state_what_its_events_and_signatures_do_not(audit, told):
    def vote(receipt):
        return next(event for event in receipt["plan"]["events"] if event["type"] == "voted")

    honest = {name: value for name, value in audit.receipt(told.step).items() if name != "seal"}
    lies = {
        "its status disagrees": lambda r: r["proposal"].update(status="failed"),
        "does not match its digest": lambda r: r["proposal"]["args"].update(amount_minor=1),
        "its votes disagree": lambda r: r["proposal"]["votes"][0].update(approver="manager"),
        "its plan is another": lambda r: r.update(plan=None),
        "not the next link": lambda r: r["events"].pop(1),
        "did not sign": lambda r: vote(r)["message"].update(digest="sha256:0"),
        "not the one that lead signed": lambda r: vote(r)["body"].update(decision="reject"),
        "not those in its chain": lambda r: vote(r)["salted"]["comment"].reverse(),
        "not those of a receipt": lambda r: r.update(events=7),
    }
    for finding, lie in lies.items():
        lie(receipt := copy.deepcopy(honest))
        signed = documents.write(receipts.FORMAT, receipt, audit.key)
        assert finding in audit.check(json.loads(signed), code=1)
