"""The ledger on both databases: its format, its lock, and what `audit verify` finds."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner
from support.stack import signoff_here

from signoff import lifecycle
from signoff.cli import main
from signoff.config.files import load_config
from signoff.config.places import SHOP_CONFIG
from signoff.ledger import migrations, tables, tokens
from signoff.ledger.store import Ledger
from signoff.ledger.verify import verify
from signoff.ledger.writer import Signed
from signoff.lifecycle import messages as m
from signoff.lifecycle.admission import receive
from signoff.model.directory import Directory, Person
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError
from signoff.model.hooks import Ending, Inspection, Reply
from signoff.model.ruling import LimitUsage, Requirement, Ruling
from signoff.model.state import Attempt, Request, Sender, State
from signoff.model.values import fingerprint

ASKS = Ruling(
    effect="require_approval", policy_version="v", rule="rule 1", demands=(Requirement(role="lead"),)
)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    return (
        f"sqlite:///{tmp_path}/ledger.db"
        if request.param == "sqlite"
        else request.getfixturevalue("new_database")()
    )


@pytest.fixture
def ledger(url):
    with closing(Ledger(url)) as opened:
        opened.prepare("default")
        yield opened


def arrive(writer, proposal_id):
    request = Request(action="refund", args={"amount": 48_700}, reason="Arrived broken")
    times = {"received_at": writer.now, "expires_at": writer.now + timedelta(hours=1)}
    state = State(id=proposal_id, requester="agent", request=request, origin=Sender(actor="agent"), **times)
    writer.save(None, receive(state))


def apply(writer, proposal_id, message, signed=None):
    state = writer.get(proposal_id)
    writer.save(
        state,
        lifecycle.step(state, message, Directory({"lead": Person(roles=("lead",))}), writer.now),
        signed,
    )


def pay(writer, proposal_id):
    key, seen = SigningKey(), Inspection(version=7)
    arrive(writer, proposal_id)
    apply(writer, proposal_id, m.Admit(seen, ASKS))
    digest = writer.get(proposal_id).digest
    who = {"deployment": "default", "actor": "lead", "door": "api", "now": writer.now}
    envelope = key.seal("decide", {"decision": "approve"}, proposal_id=proposal_id, digest=digest, **who)
    apply(
        writer,
        proposal_id,
        m.Decide(envelope.sender, "approve", digest, "Fine"),
        Signed(envelope, key.public),
    )
    apply(writer, proposal_id, m.Execute(m.LastCheck("v"), timedelta(hours=1)))
    apply(
        writer,
        proposal_id,
        m.Attempted(Attempt(1, 1), Reply(ending=Ending.SUCCEEDED, result={"payment": "first"})),
    )


def test_the_migrations_give_todays_tables(ledger):
    with ledger.reading() as reader:
        assert compare_metadata(MigrationContext.configure(reader.connection), tables.metadata) == []


def test_processes_that_start_together_migrate_once_and_number_events_without_gaps(url):
    def start_and_write(number):
        with closing(Ledger(url)) as own:
            own.prepare("default")
            for each in range(5):
                with own.writing() as writer:
                    arrive(writer, f"p_{number}_{each}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start_and_write, range(4)))
    with closing(Ledger(url)) as ledger, ledger.reading() as reader:
        assert reader.place_events() == 20
        rows = reader.connection.execute(sa.select(tables.events).order_by("position")).all()
    assert [row.position for row in rows] == list(range(1, 21))
    assert [row.at for row in rows] == sorted(row.at for row in rows)


def test_another_deployments_ledger_and_a_newer_format_are_refused(ledger):
    with pytest.raises(SetupError, match="belongs to deployment 'default'"):
        ledger.prepare("staging")
    with ledger.writing() as writer:
        writer.connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="from a newer Signoff"):
        ledger.prepare("default")


def test_a_failed_transaction_leaves_nothing_and_tells_nobody(url, ledger):
    told = []
    with closing(Ledger(url, lambda *event: told.append(event))) as watched:
        with pytest.raises(ZeroDivisionError), watched.writing() as writer:
            arrive(writer, "p_1")
            raise ZeroDivisionError
        with watched.reading() as reader:
            assert (reader.find("p_1"), reader.links("p_1"), told) == (None, [], [])


def test_usage_is_counted_within_the_window_the_group_and_the_order_of_arrival(ledger):
    share = LimitUsage(limit="l", rule="mine", group="g", amount=10)
    others = [
        share.model_copy(update=change) for change in ({"group": "h"}, {"limit": "k"}, {"rule": "theirs"})
    ]
    with ledger.writing() as writer:
        for number, charge in enumerate([share, share, *others, None]):
            arrive(writer, f"p_{number}")
            if charge:
                writer.reserve(f"p_{number}", charge)
        earlier = writer.now - timedelta(microseconds=1)
        assert [writer.used(writer.get(f"p_{n}"), share, earlier, {"theirs"}) for n in (0, 1, 5)] == [
            0,
            10,
            20,
        ]
        assert writer.used(writer.get("p_5"), share, earlier, set()) == 30
        assert writer.used(writer.get("p_5"), share, writer.now, set()) == 0


def changed(table, column, old, new):
    return [f"UPDATE {table} SET {column} = replace({column}, '{old}', '{new}')"]


# Event 1 is a token's; p_1 has 2 to 7, and p_2 has 8 to 13.
TAMPERING = {
    "an actor": changed("events", "actor", "lead", "manager"),
    "a time": changed("events", "at", "+00:00", "+01:00"),
    "a rule": changed("events", "data", "rule 1", "rule 2"),
    "an amount in the details": changed("event_details", "details", "48700", "84700"),
    "details removed": ["DELETE FROM event_details WHERE seq = 7"],
    "an event removed": ["DELETE FROM events WHERE position = 4"],
    "the last event removed": ["DELETE FROM events WHERE position = 13"],
    "events swapped": [
        "UPDATE events SET seq = -seq WHERE position IN (4, 5)",
        "UPDATE events SET seq = -seq + CASE position WHEN 4 THEN 1 ELSE -1 END WHERE seq < 0",
    ],
    "two proposals' events swapped in the feed": [
        f"UPDATE events SET position = {new} WHERE position = {old}"
        for old, new in ((7, 99), (8, 7), (99, 8))
    ],
    "an event's id": ["UPDATE events SET id = 'e_5' WHERE position = 4"],
    "the gate's event edited": changed("events", "data", '"name":"agent"', '"name":"lead"'),
    "an amount in the state": changed("proposals", "state", "48700", "84700"),
    "an approver in the state": changed("proposals", "state", '"actor":"lead"', '"actor":"manager"'),
    "a vote's time": changed("proposals", "state", '"approve","at":"2', '"approve","at":"1'),
    "the time of its end": changed("proposals", "state", '"ended_at":"2', '"ended_at":"1'),
    "its door": changed("proposals", "state", '"agent","door":null', '"agent","door":"inbox"'),
    "a late success": changed("proposals", "state", '"late_success":false', '"late_success":true'),
    "the number of attempts": changed("proposals", "state", '"attempts":1', '"attempts":2'),
    "a result in the state": changed("proposals", "state", "first", "second"),
    "a quorum in the state": changed("proposals", "state", '"quorum":1', '"quorum":0'),
    "a status everywhere": changed("proposals", "state", "succeeded", "failed")
    + changed("proposals", "status", "succeeded", "failed"),
    "a status column": changed("proposals", "status", "succeeded", "failed"),
    "a state that is not JSON": ["UPDATE proposals SET state = 'gone'"],
    "a signed message": changed("messages", "envelope", "approve", "reject"),
    "a signed message removed": ["DELETE FROM messages"],
    "a proposal removed": ["DELETE FROM proposals WHERE id = 'p_2'"],
    "a proposal removed with its events": [
        "DELETE FROM proposals WHERE id = 'p_1'",
        "DELETE FROM events WHERE chain = 'p_1'",
    ],
}


@pytest.mark.parametrize("statements", TAMPERING.values(), ids=TAMPERING)
def test_audit_verify_finds(ledger, url, tmp_path, statements):
    def audit():
        (tmp_path / "signoff.yaml").write_text(f"policy: none.yaml\nledger: {url}")
        return CliRunner().invoke(main, ["audit", "verify", "--config", str(tmp_path / "signoff.yaml")])

    with ledger.writing() as writer:
        tokens.create(writer, SigningKey(), "agent")
        pay(writer, "p_1")
        pay(writer, "p_2")
    with ledger.reading() as reader:
        reader.place_events()  # as every API and worker does, twice a second
    assert (audit().exit_code, audit().stdout) == (0, "The ledger is intact. Proposals: 2. Events: 13.\n")
    with ledger.writing() as writer:
        for statement in statements:
            writer.connection.exec_driver_sql(statement)
    assert (audit().exit_code, "is NOT intact" in audit().stdout) == (1, True)


def test_a_proposal_whose_provider_is_unreachable_verifies(ledger):
    allowed = Ruling(effect="allow", policy_version="v")
    with ledger.writing() as writer:
        arrive(writer, "p_1")
        apply(writer, "p_1", m.Admit(None, allowed))
        apply(writer, "p_1", m.Execute(m.LastCheck("v"), timedelta(hours=1)))
        apply(writer, "p_1", m.Attempted(Attempt(1, 1), Reply(ending=Ending.NOT_SENT)))
    with ledger.reading() as reader:
        assert verify(reader).findings == []


def test_the_chain_holds_no_ones_words(ledger):
    with ledger.writing() as writer:
        pay(writer, "p_1")
        arrive(writer, "p_2")
        share = LimitUsage(limit="l", rule="r", group="a guessable hash", amount=1)
        apply(writer, "p_2", m.Admit(None, Ruling(effect="allow", policy_version="v", charge=share)))
        chain = str(writer.connection.execute(sa.select(tables.events)).all())
    assert not any(words in chain for words in ("Arrived broken", "Fine", "first", "guessable"))


@pytest.mark.parametrize(
    ("setting", "has_the_key", "signed"),
    [({}, True, True), ({"sign_old_tokens": False}, True, False), ({}, False, False)],
)
def test_old_tokens_are_signed_only_by_the_apis_key_and_if_the_config_allows(
    tmp_path, setting, has_the_key, signed
):
    config = {"policy": "policy.yaml", "people": {"lead": {}}, **setting}
    (tmp_path / "signoff.yaml").write_text(json.dumps(config))
    (tmp_path / "policy.yaml").write_text("[]")
    assert signoff_here("token", "create", "lead", cwd=tmp_path).returncode == 0
    for name in ["tokens.signed"] if has_the_key else ["tokens.signed", "api.key", "api.pub"]:
        (tmp_path / ".signoff" / name).unlink()
    url = load_config(tmp_path / "signoff.yaml").ledger_url(tmp_path / ".signoff")
    with closing(Ledger(url)) as ledger:
        with ledger.writing() as writer:
            writer.connection.execute(tables.tokens.update().values(seal=None))
            writer.set("unsigned tokens", "1")
            writer.unset(tokens.SIGNER)
        assert (signoff_here("token", "create", "lead", cwd=tmp_path).returncode == 0) is has_the_key
        with ledger.reading() as reader:
            assert (tokens.listed(reader)[0].seal is not None) is signed


def test_a_leaked_token_is_revoked_by_itself_and_not_printed_again(tmp_path):
    def token(*words):
        return (
            CliRunner().invoke(main, ["token", *words, "--config", SHOP_CONFIG, "--state", tmp_path]).output
        )

    leaked, _ = token("create", "agent").strip(), token("create", "agent")
    assert token("revoke", leaked) == f"Revoked t_{tokens.hash_of(leaked)[:12]}.\n"
    assert token("list").count("agent") == 1


def test_a_stored_state_changes_its_shape_only_with_the_ledgers_format():
    """An older process can't read a new field. A new revision, even an empty one, keeps it away."""
    schema = State.model_json_schema()
    fields = {name: sorted(part.get("properties") or part["enum"]) for name, part in schema["$defs"].items()}
    shape = fingerprint([sorted(schema["properties"]), fields])[-8:]
    assert (migrations.REVISIONS[-1], shape) == ("0012", "698eeeea")


def test_a_restored_ledger_gives_no_events_id_again(ledger):
    def next_id(proposal_id):
        with suppress(InterruptedError), ledger.writing() as writer:
            arrive(writer, proposal_id)
            (link,) = writer.links(proposal_id)
            raise InterruptedError  # it is lost, as in a restore
        return link.id

    assert next_id("p_1") != next_id("p_1")
