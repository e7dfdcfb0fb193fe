"""What earlier releases stored must replay, open, verify and finish. `tests/saved/record.py` made it."""

import asyncio
import json
from datetime import datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.provider import Order
from support.stack import Stack, signoff_here
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from signoff import Gate
from signoff.ledger import migrations
from signoff.ledger.engines import create_engine
from signoff.ledger.tokens import hash_of
from signoff.model.state import Status
from signoff.worker.workers import WORKFLOWS, sandbox

SAVED = sorted(path.parent for path in (Path(__file__).parents[1] / "saved").glob("*/ledger.sql"))
PROOFS = SAVED[0].with_name("v1_proofs")  # the first release made these from its ledger
RELEASED_TOKEN = "sgn_of_the_first_release"


def load(saved, url):
    """Put the saved rows into the tables of their own format. Returns those of the events."""
    source, target = sa.create_engine("sqlite://"), create_engine(url)
    with source.connect() as rows, target.begin() as connection:
        rows.connection.executescript((saved / "ledger.sql").read_text("utf-8"))
        migrations.upgrade(connection, migrations.revision_of(rows))
        (tables := sa.MetaData()).reflect(rows)
        for table in tables.sorted_tables:
            connection.execute(table.delete())
            if found := rows.execute(table.select()).mappings().all():
                connection.execute(table.insert(), found)
        if "seal" not in tables.tables["tokens"].c:  # the saved tokens' secrets weren't kept
            token = {"hash": hash_of(RELEASED_TOKEN), "name": "lead", "created_at": datetime.now()}  # noqa: DTZ005
            connection.execute(tables.tables["tokens"].insert(), token)
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SELECT setval('charges_id_seq', max(id)) FROM charges")
        events = rows.execute(sa.text("SELECT * FROM events ORDER BY seq")).all()
    source.dispose(), target.dispose()
    return events


def check_the_features(stack, features):
    asked = stack.get(features["needs_a_reply"])
    assert (asked.needs_reply, asked.comments[0].text) == (True, "Is there a receipt?")
    with Gate(stack.url, token=features["token_from_scim"]) as staff:
        staff.reject(asked.id, digest=asked.digest)
    stack.reaches(asked, "rejected")
    signed = stack.get(features["approved_with_a_passkey"])
    stack.provider.orders[signed.args["order_id"]] = Order(signed.args["order_id"])
    stack.gate("operator").resume(action="retried")
    stack.reaches(signed, "succeeded")
    covered = stack.reaches(stack.propose(stack.provider.order(), plan="granted"), "succeeded")
    assert covered.granted_on == features["gave_a_grant"]


@pytest.mark.parametrize("saved", SAVED, ids=lambda folder: folder.name)
def test_the_histories_replay(saved):
    assert {path.stem for path in (SAVED[-1] / "histories").iterdir()} == set(Status)

    async def replay():
        replayer = Replayer(workflows=WORKFLOWS, workflow_runner=sandbox())
        for status, proposal in json.loads((saved / "proposals.json").read_text()).items():
            text = (saved / "histories" / f"{status}.json").read_text()
            history = WorkflowHistory.from_json(proposal["id"], text)
            result = await replayer.replay_workflow(history, raise_on_replay_failure=False)
            assert result.replay_failure is None, status

    asyncio.run(replay())


@pytest.mark.parametrize(
    ("saved", "database"),
    [(saved, database) for saved in SAVED for database in ("postgres", "sqlite")],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_ledger_opens_whole_and_its_open_proposals_finish(saved, database, tmp_path, provider, request):
    def read(name):
        return json.loads((saved / name).read_text().replace("${PROVIDER_URL}", provider.url))

    url = (
        f"sqlite:///{tmp_path}/ledger.db"
        if database == "sqlite"
        else request.getfixturevalue("new_database")()
    )
    events = load(saved, url)
    stack, proposals = Stack(tmp_path, provider, url), read("proposals.json")
    stack.settings, stack.rules = read("signoff.yaml") | {"ledger": url}, read("policy.yaml")
    stack.save()
    actions = {status: each for status, each in proposals.items() if "order_id" in each["args"]}
    orders = {status: Order(proposal["args"]["order_id"]) for status, proposal in actions.items()}
    provider.orders.update({order.id: order for order in orders.values()})
    for status in ("executing", "unknown"):
        orders[status].payments.append({"key": proposals[status]["id"], "args": proposals[status]["args"]})

    with stack.dev:
        if saved == SAVED[0]:
            with Gate(stack.url, token=RELEASED_TOKEN) as lead:
                assert lead.get(proposals["pending"]["id"]).status == "pending"
        for status, old in proposals.items():
            new = stack.get(old["id"]).model_dump(mode="json")
            kept = old.keys() if old["final"] else {"args", "votes", "received_at", "expires_at"}
            assert {name: new[name] for name in kept} == {name: old[name] for name in kept}, status
            assert old["digest"] in (None, new["digest"])
        after_a_cursor = [getattr(row, "id", f"e_{row.seq}") for row in events[40:] if row.chain != "gate"]
        page = stack.gate("auditor").feed(cursor="40", limit=len(after_a_cursor))
        assert [event.id for event in page.items] == after_a_cursor
        for old in actions.values():
            key = old["args"]["order_id"]
            again = stack.gate("agent").propose(old["action"], old["args"], key=key, reason=old["reason"])
            assert again.id == old["id"]
        stack.gate("operator").resume(action="credit")
        stack.approve(stack.get(proposals["pending"]["id"]), "lead2")
        for status in ("received", "pending", "approved", "executing", "unknown"):
            stack.reaches(proposals[status]["id"], "succeeded")
            assert len(orders[status].paid) == 1
        stack.answer(proposals["running"]["children"][-1], "cancel")
        stack.reaches(proposals["running"]["id"], "partial")
        if saved != SAVED[0]:
            check_the_features(stack, read("features.json"))
    stack.check_clean_ending(stack.dev)
    if saved == SAVED[0]:
        keys = [(PROOFS / "auditor.pub").read_text().strip(), stack.settings["api_keys"][0]["public_key"]]
        trust = [word for key in keys for word in ("--public-key", key)]
        for words in (
            ("verify", "--checkpoint", PROOFS / "checkpoint.json"),
            ("verify-receipt", PROOFS / "receipt.json"),
        ):
            done = signoff_here("audit", *words, *trust, cwd=tmp_path)
            assert done.returncode == 0, done.stdout + done.stderr
