"""What keeps a gate quick for thousands of approvers and their open pages."""

import asyncio
import cProfile
import pstats

import pytest
from support.local import Local

from signoff.inbox import polls
from signoff.inbox.display import names
from signoff.lifecycle import step
from signoff.lifecycle.messages import Decide
from signoff.model.state import Sender


def calls_for_one_vote_of_two(folder, provider, people):
    folder.mkdir()
    crowd = {f"lead{number}": {"roles": ["support_lead"]} for number in range(3, people)}
    with Local(folder, provider, people=crowd) as gate:
        first, second = (gate.propose(provider.order(), plan="two") for _ in range(2))
        gate.approve(first)
        state = gate.local._do(gate.service.get(second.id))
        vote = Decide(Sender(actor="lead"), "approve", state.digest)
        with cProfile.Profile() as profile:
            assert len(step(state, vote, gate.service.directory, gate.local.now).state.votes) == 1
    return pstats.Stats(profile).total_calls


def test_counting_a_vote_makes_no_call_for_each_person(tmp_path, provider):
    few, many = (calls_for_one_vote_of_two(tmp_path / str(size), provider, size) for size in (50, 1000))
    assert many < 1.5 * few


@pytest.mark.parametrize(
    ("count", "ending"), [(2, "lead0, lead1"), (20, "lead19"), (5000, "lead19 and 4,980 more")]
)
def test_a_page_names_at_most_twenty_people(count, ending):
    assert names([f"lead{number}" for number in range(count)]).endswith(ending)


def test_open_pages_are_answered_one_at_a_time():
    async def run():
        turns, inside, most = polls.Polls(), 0, 0

        async def poll():
            nonlocal inside, most
            async with turns.turn():
                most = max(most, inside := inside + 1)
                await asyncio.sleep(0)
                inside -= 1

        await asyncio.gather(*(poll() for _ in range(200)))
        return most

    assert asyncio.run(run()) == 1
