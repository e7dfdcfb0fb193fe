"""The cool-down: what a person has just turned down is not put to people again."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from signoff.ledger.reader import Reader
from signoff.lifecycle.draft import saying
from signoff.model.durations import spell_duration
from signoff.model.state import State, Status


@dataclass(frozen=True)
class CoolDown:
    why: str
    quotes: str | None  # the proposal whose words `why` repeats


def cool_down_of(reader: Reader, state: State, now: datetime, cool_down: timedelta) -> CoolDown | None:
    """Why this request is denied for now, if it is. An approver's own revision is exempt."""
    if not cool_down or (state.supersedes and state.origin.actor != state.requester):
        return None
    for earlier in reader.turned_down(state.content):
        revisions = _revisions(reader, earlier)
        edits = [
            one for one in revisions if one.origin.actor != one.requester and one.content != earlier.content
        ]
        is_a_no = earlier.status is Status.REJECTED and earlier.votes[-1].option != "retry"
        last = edits[-1] if edits else earlier
        if (is_a_no or edits) and (left := (last.ended_at or now) + cool_down - now) > timedelta(0):
            # Others may not read that proposal, so they get none of its words.
            is_own = (
                earlier.requester == state.requester
                and earlier.request.on_behalf_of == state.request.on_behalf_of
            )
            fate = _fate(last, bool(edits)) if is_own else "a person has just turned down the same request"
            why = f"it can't be proposed again for {spell_duration(left)}, because {fate}"
            return CoolDown(why, last.id if is_own else None)
    return None


def _revisions(reader: Reader, state: State) -> Iterator[State]:
    """The proposals that replaced this one, including an alternative that a person chose."""
    while state.superseded_by:
        yield (state := reader.get(state.superseded_by))


def _fate(last: State, changed: bool) -> str:
    if not changed:
        vote = last.votes[-1]
        said = saying(last.masking.hide(vote.comment))
        return f"{vote.sender.actor} rejected the same request, {last.id}{said}"
    args = json.dumps(last.shown()["args"], ensure_ascii=False)
    became = f"that one, {last.id}, has the status {last.status}"
    who = last.parent.chosen_by if last.parent else last.origin.actor
    return f"{who} changed the same request to {args}, and {became}"
