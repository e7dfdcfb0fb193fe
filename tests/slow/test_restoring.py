"""The steps of deploy/backups.md, read from that page and run."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from sqlalchemy import create_engine
from support import project, until
from support.postgres import postgres_programs
from support.stack import Process, deployment, environment, signoff, together

from signoff.ledger import migrations
from signoff.serving import free_port

ROOT = Path(__file__).parents[2]


def follow(heading, folder, **env):
    page = (ROOT / "deploy" / "backups.md").read_text()
    script = re.search(rf"## {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), env.pop("programs", ""), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment(PATH=path, **env), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_ledger_from_before_an_effect_starts_paused_and_pays_nothing_twice(
    tmp_path, provider, dev, new_database
):
    stack = deployment(tmp_path, provider, dev, ledger := new_database())
    api, worker = Process(tmp_path, "api", "--port", stack.port), Process(tmp_path, "worker")
    names = ("paid", "blind", "rejected", "untouched", "later")
    orders = {name: provider.order(deduplicates=False, version=None) for name in names}
    tools = {"programs": str(postgres_programs())}

    def propose(name, amount=48_700):
        action = "blind" if name == "blind" else "looked_up"
        return stack.propose(orders[name], amount, action=action, key=name)

    with together(api, worker):
        made = {name: propose(name) for name in names[:4]}
        follow("Back up", tmp_path, SIGNOFF_LEDGER_URL=ledger, **tools)
        stack.approve(made["paid"]), stack.approve(made["blind"]), stack.reject(made["rejected"])
        made["later"] = propose("later", 100)
        for name in ("paid", "blind", "rejected", "later"):
            stack.finished_history(made[name])

    stack.settings["ledger"] = "${SIGNOFF_LEDGER_URL}"
    stack.save()
    api.env = worker.env = {"SIGNOFF_LEDGER_URL": new_database()}
    assert "Everything is paused." in follow("Restore", tmp_path, **api.env, **tools)
    with together(api, worker):
        assert len(stack.gate("operator").pauses()) == 1
        stack.reaches(made["paid"], "succeeded")  # `lookup` finds it
        stack.reaches(made["rejected"], "stale")
        stack.settle(stack.reaches(made["blind"], "unknown"), applied=True)
        stack.gate("operator").resume()
        assert stack.reaches(propose("later", 100), "succeeded").id == made["later"].id
        stack.reaches(stack.approve(made["untouched"]), "succeeded")
    assert {name: len(order.paid) for name, order in orders.items()} == dict.fromkeys(names, 1) | {
        "rejected": 0
    }
    stack.settings["ledger"] = api.env["SIGNOFF_LEDGER_URL"]
    stack.save()
    stack.check_clean_ending(api, worker)


def test_a_worker_notices_a_restore_that_nobody_told_it_of(tmp_path, provider, dev, order):
    stack = deployment(tmp_path, provider, dev, None)
    api, worker = Process(tmp_path, "api", "--port", stack.port), Process(tmp_path, "worker")
    with (
        closing(sqlite3.connect(stack.state / "ledger.db")) as ledger,
        closing(sqlite3.connect("")) as backup,
        api,
    ):
        with worker:
            proposal = stack.propose(order, action="blind")
            ledger.backup(backup)
            stack.finished_history(stack.approve(proposal))
        query = f"WorkflowId = '{proposal.id}' AND ExecutionStatus = 'Completed'"
        until(lambda: stack.temporal(lambda client: client.count_workflows(query)).count)
        backup.backup(ledger)
        with worker:
            assert (stack.get(proposal).status, len(stack.gate("operator").pauses())) == ("unknown", 1)
    assert order.paid == [48_700]


def test_a_restore_follows_revisions_and_plans_and_is_not_fooled_by_later_heartbeats(tmp_path, provider, dev):
    stack = deployment(tmp_path, provider, dev, None)
    revised, lost, planned = (provider.order(deduplicates=False, version=None) for _ in range(3))
    declined = provider.order(always={"execute": (402, {})})
    with (
        together(Process(tmp_path, "api", "--port", stack.port), Process(tmp_path, "worker")),
        closing(sqlite3.connect(stack.state / "ledger.db")) as ledger,
        closing(sqlite3.connect("")) as backup,
    ):
        first = stack.propose(revised, action="blind")
        plan = stack.plan(*(("blind", stack.args(order)) for order in (planned, declined)))
        ledger.backup(backup)
        for proposal in (first, stack.propose(lost, action="blind", key="lost")):
            stack.finished_history(stack.approve(stack.revise(proposal, amount_minor=9000)))
        stack.stuck(stack.approve(plan))
        backup.execute("UPDATE workers SET seen_at = ?", ["2999-01-01 00:00:00.000000"]).connection.commit()
        backup.backup(ledger)

        down = stack.cli("migrate", "--restored", "--config", elsewhere(stack))
        assert (down.returncode, "Everything is paused, but Temporal at" in down.stderr) == (1, True)
        assert stack.cli("migrate", "--restored").returncode == 0
        stack.gate("operator").resume()
        for proposal in (first, plan, stack.propose(lost, action="blind", key="lost")):
            assert stack.get(proposal).status == "unknown"
    assert (revised.paid, lost.paid, planned.paid) == ([9000], [9000], [48_700])


def elsewhere(stack):
    temporal = stack.settings["temporal"] | {"address": f"127.0.0.1:{free_port()}"}
    (stack.folder / "down.yaml").write_text(json.dumps(stack.settings | {"temporal": temporal}))
    return "down.yaml"


def test_an_older_ledger_is_refused_until_the_upgrade_steps_are_followed(tmp_path, provider):
    project.write(tmp_path, project.config(provider.url, "sqlite:///old.db"), project.RULES)
    engine = create_engine(f"sqlite:///{tmp_path}/old.db")
    with engine.begin() as connection:
        migrations.upgrade(connection, migrations.REVISIONS[0])
    engine.dispose()
    refusal = signoff("api", "--port", 0, cwd=tmp_path)
    assert (refusal.returncode, "run `signoff migrate`" in refusal.stderr) == (1, True)
    assert "The ledger is intact" in follow("Upgrade", tmp_path)
