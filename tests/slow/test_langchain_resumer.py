"""An agent or a resumer is killed, and another process finishes the thread."""

import json
import signal

import pytest
from support import langchain_agent
from support.langchain_agent import (
    call,
    end_of_feed,
    on_disk,
    script,
)
from support.provider import SECRET
from support.resuming import World, python


@pytest.fixture
def world(shared):
    return World(shared, end_of_feed(shared.gate("agent")))


def process(world, folder, mode, given):
    words = ("-P", langchain_agent.__file__, mode, world.app, given)
    return python(*words, cwd=folder, url=world.server.url, token=world.server.tokens["agent"])


def test_a_run_that_is_killed_while_it_waits_finishes_in_a_new_process_with_one_effect(
    world, provider, tmp_path
):
    calls = [call(provider.order(), 7000, id="a"), call(provider.order(), 8000, id="b")]
    with process(world, tmp_path, "start", json.dumps(script(calls))) as first:
        waiting = map(world.server.get, first.stdout.readline().split())
    assert first.returncode == -signal.SIGKILL
    paid, refused = sorted(waiting, key=lambda proposal: proposal.args["amount_minor"])
    world.server.approve(paid)
    world.server.reject(refused, comment="Уже возвращено 🙅")
    with process(world, tmp_path, "resume", world.cursor) as second:
        said = json.loads(second.stdout.readline())
    assert said.startswith('REJECTED: Rejected by lead and nothing ran: "Уже возвращено 🙅"')
    assert ((tmp_path / "effects").read_text(), world.server.get(paid).status) == ("7000\n", "succeeded")


def test_a_resumer_that_is_killed_after_the_effect_is_taken_over(world, order, tmp_path):
    graph = world.agent(saver=on_disk(tmp_path / "threads.db"))
    world.server.approve(proposal := world.pause(graph, order))
    with process(world, tmp_path, "hang", world.cursor) as first:
        assert first.stdout.readline() == "thinking\n"
        assert world.resumer(graph).webhook(*world.delivery(proposal, "approved"), secret=SECRET) == 503
    with world.following(graph, takeover_after=0.5):
        assert world.ending().startswith("DONE:")
    assert ((tmp_path / "effects").read_text(), world.runs) == ("48700\n", [])
