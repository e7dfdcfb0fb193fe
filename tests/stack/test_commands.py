"""The command line, on the example shop as a newcomer meets it."""

import json
import re
import shlex
import subprocess
import sys

import httpx
import pytest
from support import until
from support.stack import Process, environment, signoff, signoff_here


class Shop:
    def __init__(self, folder, process):
        self.folder, self.process = folder, process
        self.access = json.loads((folder / ".signoff" / "dev.json").read_text())

    def run(self, line, code=0, start=signoff_here, **options):
        ran = start(*shlex.split(line), cwd=self.folder, **options)
        assert ran.returncode == code, ran.stdout + ran.stderr
        assert "Traceback" not in ran.stderr
        return ran

    def json(self, line, code=0):
        return json.loads(self.run(f"{line} --json", code).stdout)

    def refund(self, order, amount=48_700, more="", code=0):
        args = f"order_id=order-{order} amount_minor={amount} currency=RUB"
        return self.json(f"propose refund {args} -r broken --as agent {more}", code)

    def books(self, kind):
        return httpx.get(f"{self.access['shop']}/{kind}", trust_env=False).json()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with Process(folder, "dev", "--port", 0) as process:
        yield Shop(folder, process)


def test_doctor_checks_the_running_shop(shop):
    found = shop.json("doctor")["findings"]
    assert [each for each in found if each["part"] in ("config", "environment")] == [found[0]]
    assert (found[0]["level"], "of the example shop" in found[0]["detail"]) == ("ok", True)


def test_the_commands_that_dev_prints_work(shop):
    printed = re.findall(
        r"^  signoff (.*?)(?:  +#.*)?$", shop.process.output.replace("\\\n", ""), re.MULTILINE
    )
    assert [line for line in printed if "list" in line] == [
        f"list --as {name}" for name in ("agent", "lead", "manager")
    ]
    proposal_id = shop.run(printed[3], start=signoff).stdout.split()[0]
    assert re.search(
        rf"{proposal_id} +pending +agent +\d+m( \d+s)? +refund: Refund 487.00 RUB on order-1001",
        shop.run(printed[1], start=signoff).stdout,
    )

    declined = shop.run(printed[4].replace("ID", proposal_id), code=1, start=signoff, input="n\n")
    assert shop.json(f"show {proposal_id} --as lead")["votes"] == []
    for fact in (
        "refunded_minor: 0.00 RUB (0) → 487.00 RUB (48700)",
        "Fetched by Signoff",
        "Claimed by the requester",
        "Arrived broken",
        "NO",
    ):
        assert fact in declined.stdout
    shown = shop.run(printed[4].replace("ID", proposal_id), start=signoff, input="y\n").stdout
    until(lambda: shop.books("payments"))
    (vote,) = (
        event for event in shop.json(f"show {proposal_id} --as agent")["events"] if event["type"] == "voted"
    )
    assert vote["data"]["digest"] in shown


def test_approve_binds_to_the_card_it_showed(shop):
    first = shop.refund(1002)
    command = [sys.executable, "-m", "signoff", "approve", first["id"], "--as", "lead"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=shop.folder, env=environment(), text=True, **pipes) as approving:
        assert any(first["digest"] in line for line in approving.stdout)
        second = shop.json(f"revise {first['id']} amount_minor=84700 --as agent")
        _, errors = approving.communicate("y\n")
    assert (approving.returncode, "already_decided" in errors) == (1, True)
    assert (
        shop.json(f"approve {second['id']} --digest {first['digest']} --as lead", 1)["code"]
        == "digest_mismatch"
    )
    assert shop.json(f"reject {second['id']} --yes -m 'Too much' --as lead")["status"] == "rejected"


def test_the_requesters_text_stays_text_and_whole_on_the_card(shop):
    reason = "[red]ok[/red] \x1b[2J\nDigest  forged \u202egnp.exe " + "word " * 2_000 + "THE-END"
    proposal = shop.refund(1003, more=f"-r {shlex.quote(reason)}")
    card = shop.run(f"show {proposal['id']} --as lead").stdout
    assert r"[red]ok[/red] \x1b[2J\nDigest  forged \u202egnp.exe" in card
    assert ("THE-END" in card, "\x1b" in card, "\u202e" in card) == (True, False, False)


def test_exit_codes_tell_scripts_the_outcome(shop):
    assert shop.refund(1004, 100, "--wait")["status"] == "succeeded"
    assert shop.refund(1004, 500_000, "--wait", code=3)["status"] == "denied"
    waiting = shop.refund(1004, more="--timeout 0.1", code=4)
    assert shop.refund(1004, -1, code=1)["errors"] == [
        {"field": "args.amount_minor", "message": "must be at least 1"}
    ]
    assert shop.json(f"approve {waiting['id']} -y --as agent", 1)["code"] == "self_approval"
    assert shop.json(f"settle {waiting['id']} --applied -m sure --as manager", 1)["code"] == "not_unknown"
    assert shop.json(f"withdraw {waiting['id']} --as agent")["status"] == "withdrawn"
    assert "--as NAME" in shop.run("list", 2).stderr
    assert "did you mean 'lead'" in shop.run("list --as leed", 1).stderr
    assert """order_id='"1001"'""" in shop.run("propose refund order_id=1001 -r broken --as agent", 1).stderr


def test_pause_and_resume(shop):
    assert "an incident" in shop.run("pause --action refund -r 'an incident' --as manager").stdout
    assert shop.refund(1005, 100, "--key held --timeout 1", code=4)["status"] == "approved"
    assert "No pause has that scope" in shop.run("resume --as manager", 1).stderr
    assert "Nothing is paused" in shop.run("resume --action refund --as manager").stdout
    assert shop.refund(1005, 100, "--key held --wait")["status"] == "succeeded"


def test_a_token_is_all_that_create_prints_and_is_stored_only_as_a_hash(shop):
    token = shop.run("token create agent", start=signoff).stdout
    assert re.fullmatch(r"sgn_\S{43}\n", token)
    shop.run("list", SIGNOFF_URL=shop.access["url"], SIGNOFF_TOKEN=token)
    assert not any(
        token.strip().encode() in path.read_bytes() for path in (shop.folder / ".signoff").iterdir()
    )
    assert "did you mean 'lead'" in shop.run("token create leed", 1).stderr
    assert "is intact" in shop.run("audit verify").stdout


def test_the_shops_mail_and_tickets_really_happen(shop):
    shop.run(
        """propose send_email 'to=["Lead@Example.com"]' subject=Hi body=Hello -r routine --wait --as agent"""
    )
    shop.run("propose close_ticket ticket_id=ticket-1 -r answered --wait --as agent")
    assert [mail["to"] for mail in shop.books("mail")] == [["lead@example.com"]]
    assert shop.books("tickets")[0]["status"] == "solved"
    unsigned = httpx.post(f"{shop.access['shop']}/hooks/refund/execute", json={}, trust_env=False)
    assert unsigned.status_code == 401
