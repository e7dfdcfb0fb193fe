"""How long the work that a worker held lay still after its death."""

from dataclasses import dataclass
from itertools import pairwise

TARGET_SECONDS = 10
_ATTEMPTS = ("claimed", "retried")


@dataclass(frozen=True)
class Death:
    at: float
    attempts: set[tuple[str, int, int]]  # all that it had begun, as (proposal id, claim, attempt)


def attempts_in(log_lines):
    events = [f"proposal.{name}" for name in _ATTEMPTS]
    return {_attempt(line["proposal_id"], line) for line in log_lines if line["event"] in events}


def _attempt(proposal_id, data):
    """Each claim counts its attempts from 1."""
    return proposal_id, data.get("claim"), data.get("attempt", 1)


def seconds_to_recover(deaths, ledger):
    """For each attempt that was under way in a worker when it died, the time until the ledger's next step."""
    times = []
    for entry in ledger:
        steps = [event for event in entry.events if event.type != "refused"]
        for last, following in pairwise(steps):
            attempt = _attempt(entry.id, last.data)
            times += [
                following.at - death.at
                for death in deaths
                if last.type in _ATTEMPTS and attempt in death.attempts and last.at <= death.at < following.at
            ]
    return times
