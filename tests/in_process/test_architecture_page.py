"""The toy channel of docs/architecture.md works as the page says, from its one file."""

import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from signoff import channels
from signoff.channels.sample import sample
from signoff.cli import main
from signoff.service.relay import Relay
from signoff.service.sending import senders_for

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


@pytest.fixture
def written(tmp_path, monkeypatch):
    """The file that the toy channel writes."""
    (folder := tmp_path / "channels").mkdir()
    (folder / "textfile.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    monkeypatch.setattr(channels, "__path__", [*channels.__path__, str(folder)])
    monkeypatch.setenv("SIGNOFF_TEXTFILE", str(tmp_path / "out.txt"))
    yield tmp_path / "out.txt"
    sys.modules.pop("signoff.channels.textfile", None)


def test_the_toy_channel_sends_a_sample(local, written):
    config = str(local.folder / "signoff.yaml")
    result = CliRunner().invoke(main, ["channel", "test", "textfile", "lead", "--config", config])
    assert result.exit_code == 0, result.output
    assert written.read_text().startswith("lead sample ")


def test_the_toy_channel_tells_those_who_are_asked(local, order, written):
    known = channels.channels_in(local.service.live)
    relay, (sender,) = Relay(local.service, known), senders_for(local.service, known)
    local.local._do(relay.begin())
    proposal = local.propose(order, plan="managed")
    for step in (relay.relay_a_batch, sender.send_the_due, lambda: sender.stop(60)):
        local.local._do(step())
    assert sorted(written.read_text().splitlines()) == [
        f"{name} asked {proposal.id}" for name in ("everything", "manager")
    ]


def test_the_sample_looks_like_a_proposal_that_waits():
    proposal = sample().proposal
    assert (proposal.status, proposal.effect, proposal.quorum) == ("pending", "require_approval", 1)
