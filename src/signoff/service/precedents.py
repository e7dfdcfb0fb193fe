"""What people decided on earlier proposals of an action, as far as a reader may know."""

from collections.abc import Callable

from signoff.ledger import listing, tags
from signoff.ledger.reader import Reader
from signoff.model import views
from signoff.model.state import State, Status
from signoff.policy.readers import may_read
from signoff.service.door import Door


async def precedents_of(
    door: Door, actor: str, action: str, limit: int, but: State | None = None
) -> list[views.Precedent]:
    """The latest decisions on an action, newest first."""
    wanted = listing.Listing(tags.readable_by(actor, door.directory), only=tags.among([tags.decided(action)]))

    def is_readable(state: State) -> bool:
        return may_read(state, actor, door.service.directory)

    def read(reader: Reader) -> list[views.Precedent]:
        states = listing.select(reader, wanted, skip=0, size=limit + 1)
        return [
            found
            for state in states
            if not but or state.id != but.id
            for found in _precedents_in(reader, state, is_readable)
        ][:limit]

    return await door.service.ledger.read(read)


def _precedents_in(
    reader: Reader, state: State, is_readable: Callable[[State], bool]
) -> list[views.Precedent]:
    found, votes = [], state.votes
    if state.status is Status.REJECTED:
        found.append(_precedent(state, "rejected", [votes[-1].sender.actor], votes[-1].comment))
    elif state.claim and votes:
        comment = next((vote.comment for vote in reversed(votes) if vote.comment), None)
        found.append(_precedent(state, "approved", [vote.sender.actor for vote in votes], comment))
    elif state.children:
        chosen = _precedent(state, "changed", [votes[-1].sender.actor], votes[-1].comment)
        found.append(chosen.model_copy(update={"changed_to": reader.get(state.children[0]).shown()["args"]}))
    if (
        state.supersedes
        and state.origin.actor in state.revisers
        and is_readable(reader.get(state.supersedes))
    ):
        origin = reader.origin(state)
        comment = state.masking.hide(origin.body.get("comment")) if origin else None
        changed = _precedent(reader.get(state.supersedes), "changed", [state.origin.actor], comment)
        found.append(changed.model_copy(update={"changed_to": state.shown()["args"]}))
    return found


def _precedent(state: State, decision: str, by: list[str], comment: str | None) -> views.Precedent:
    shown = state.shown()
    return views.Precedent(
        proposal_id=state.id,
        action=state.request.action,
        args=shown["args"],
        summary=(shown["inspection"] or {}).get("summary"),
        requester=state.requester,
        decision=decision,
        by=by,
        comment=state.masking.hide(comment),
        changed_to=None,
        right=state.feedback and state.feedback.right,
        received_at=state.received_at,
    )
