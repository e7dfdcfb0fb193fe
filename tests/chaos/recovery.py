"""How long the work that a worker held lay still after its death."""

from dataclasses import dataclass
from itertools import pairwise

TARGET_SECONDS = 10
_ATTEMPTS = ("claimed", "retried")


@dataclass(frozen=True)
class Death:
    at: float
    attempts: set[tuple[str, int]]  # all that it had begun, as (proposal id, number)


def attempts_in(log_lines):
    events = [f"proposal.{name}" for name in _ATTEMPTS]
    return {(line["proposal_id"], line.get("attempt", 1)) for line in log_lines if line["event"] in events}


def seconds_to_recover(deaths, ledger):
    """For each attempt that was under way in a worker when it died, the time until the ledger's next step."""
    times = []
    for entry in ledger:
        steps = [event for event in entry.events if event.type != "refused"]
        for last, following in pairwise(steps):
            attempt = (entry.id, last.data.get("attempt", 1))
            times += [
                following.at - death.at
                for death in deaths
                if last.type in _ATTEMPTS and attempt in death.attempts and last.at <= death.at < following.at
            ]
    return times
