"""The examples in the guides to people and passkeys, read from their pages."""

import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from string import Template

import httpx
import pytest
from support.authenticator import Authenticator
from support.stack import signoff_here

from signoff.service import commands
from signoff.testing import LocalGate

ROOT = Path(__file__).parents[2]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def example(guide):
    return (ROOT / "docs" / "guides" / f"{guide}.md").read_text().split("\n## ")[1]


def lines(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The README's action and policy. The action writes its log to the working folder."""
    readme = (ROOT / "README.md").read_text()
    save(tmp_path, blocks(readme, "python")[0], blocks(readme, "yaml")[1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_actions", raising=False)
    yield tmp_path
    sys.modules.pop("my_actions", None)


def save(folder, *files):
    for text in files:
        (folder / text.split()[1]).write_text(text)


def run(gate, folder, words, id=None):
    """`--as` works only with `signoff dev`, so it becomes that identity's token."""
    _, *words, _, name = (id if word == "ID" else word for word in words)
    return signoff_here(*words, cwd=folder, input="y\n", SIGNOFF_URL=gate.url, SIGNOFF_TOKEN=gate.token(name))


def proposed(gate, folder, words):
    id = re.search(r"p_[0-9a-f]{24}", run(gate, folder, words).stdout)[0]
    return gate.client("agent").get(id)


def curl(words, user_id="", **variables):
    _, url, *options = (Template(word).substitute(variables).replace("USER_ID", user_id) for word in words)
    given = dict(zip(options[::2], options[1::2], strict=True))
    headers = {"Authorization": f"Bearer {given['--oauth2-bearer']}"}
    answer = httpx.post(url, json=json.loads(given["--json"]), headers=headers, trust_env=False)
    assert answer.status_code == 201, answer.text
    return answer.json()


def test_the_people_example_lets_a_user_from_scim_approve(folder):
    save(folder, *blocks(example("people"), "yaml"))
    setup, provisioning, deciding = blocks(example("people"), "sh")
    (user, group), (propose, approve) = lines(provisioning), lines(deciding)
    create = re.search(r"IDP_TOKEN=\$\(signoff (.*)\)", setup)[1].split()
    assert signoff_here(*create, cwd=folder).stdout.startswith("sgn_")
    with LocalGate(folder / "signoff.yaml") as gate:  # it has a ledger and tokens of its own
        variables = {"SIGNOFF_URL": gate.url, "IDP_TOKEN": gate.token("idp")}
        curl(group, curl(user, **variables)["id"], **variables)
        proposal = proposed(gate, folder, propose)
        assert proposal.status == "pending"
        approved = run(gate, folder, approve, proposal.id)
        assert approved.returncode == 0, approved.stderr
    assert "A-1" in (folder / "refunds.log").read_text()


def test_the_passkeys_example_runs_the_refund_only_once_the_device_has_signed(folder):
    """tests/slow/test_inbox_passkeys.py does the steps that need a browser."""
    device, (policy, config) = Authenticator("lead"), blocks(example("passkeys"), "yaml")
    save(
        folder,
        policy,
        config.replace("# paste the passkeys line here", f"passkeys: {json.dumps(device.listed)}"),
    )
    propose, approve = lines(*blocks(example("passkeys"), "sh"))
    with LocalGate(folder / "signoff.yaml") as gate:
        proposal = proposed(gate, folder, propose)
        assert "passkey_required" in run(gate, folder, approve, proposal.id).stderr
        assert not (folder / "refunds.log").exists()

        inbox = replace(gate._open.door, name="inbox")
        body = device.approval("lead", proposal, gate.now)
        gate._do(commands.send(inbox, "decide", "lead", proposal.id, body))
    assert "A-1" in (folder / "refunds.log").read_text()
