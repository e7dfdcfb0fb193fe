"""The cool-down: what a person has just turned down is not put to people again."""

import json
from datetime import datetime, timedelta

from signoff.ledger.reader import Reader
from signoff.lifecycle.draft import saying
from signoff.model.durations import spell_duration
from signoff.model.state import State, Status


def cooling(reader: Reader, state: State, now: datetime, cool_down: timedelta) -> str | None:
    """Why this content is denied for now. An approver's own revision never is."""
    if not cool_down or (state.supersedes and state.origin.actor != state.requester):
        return None
    for earlier in reader.turned_down(state.content):
        last = _last_revision(reader, earlier)
        changed = last.editors != earlier.editors and last.content != earlier.content
        if earlier.status is not Status.REJECTED and not changed:
            continue
        if (left := (last.ended_at or now) + cool_down - now) > timedelta(0):
            # Others may not read that proposal, so they get none of its words.
            is_own = (earlier.requester, earlier.request.on_behalf_of) == (
                state.requester,
                state.request.on_behalf_of,
            )
            fate = _fate(last, changed) if is_own else "a person has just turned down the same request"
            return f"it can't be proposed again for {spell_duration(left)}, because {fate}"
    return None


def _last_revision(reader: Reader, state: State) -> State:
    return _last_revision(reader, reader.get(state.superseded_by)) if state.superseded_by else state


def _fate(last: State, changed: bool) -> str:
    if not changed:
        vote = last.votes[-1]
        said = saying(last.masking.hide(vote.comment))
        return f"{vote.sender.actor} rejected the same request, {last.id}{said}"
    args = json.dumps(last.shown()["args"], ensure_ascii=False)
    became = f"that one, {last.id}, has the status {last.status}"
    return f"{last.editors[-1]} changed the same request to {args}, and {became}"
