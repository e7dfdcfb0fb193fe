"""What people made of earlier proposals, and what has been learned from that, as far as a reader may know."""

from collections.abc import Callable

from signoff.desk.door import Door
from signoff.ledger import learning, listing, tags
from signoff.ledger.reader import Reader
from signoff.lifecycle.draft import refused
from signoff.model import views
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import State, Status
from signoff.policy.readers import may_read


async def precedents(
    door: Door, actor: str, action: str, limit: int, but: State | None = None
) -> list[views.Precedent]:
    """Newest first."""
    wanted = listing.Listing(door.readable_by(actor), only=tags.among([tags.decided(action)]))

    def is_readable(state: State) -> bool:
        return may_read(state, actor, door.desk.directory)

    def read(reader: Reader) -> list[views.Precedent]:
        states = listing.select(reader, wanted, skip=0, size=limit + 1)
        return [
            found
            for state in states
            if not but or state.id != but.id
            for found in _told(reader, state, is_readable)
        ][:limit]

    return await door.desk.ledger.read(read)


def _told(reader: Reader, state: State, is_readable: Callable[[State], bool]) -> list[views.Precedent]:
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
        and state.origin.actor != state.requester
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


async def thresholds(
    door: Door, actor: str, action: str | None, requester: str | None
) -> list[views.Thresholds]:
    """A service reads only its own."""
    directory = door.desk.live.directory
    found = await door.desk.ledger.read(lambda reader: learning.listed(reader, action, requester))
    sees_all = actor in directory.people or directory.reads_everything(actor)
    return [each for each in found if sees_all or each.requester == actor]


async def reset_thresholds(door: Door, actor: str, action: str | None, requester: str | None) -> None:
    live, by = door.desk.live, door.sender(actor, "reset", action, requester)
    if action is not None:
        live.action(action)
    if requester is not None and requester not in live.directory:
        raise invalid({"requester": "must name a person or a service in the directory"})
    is_own = any(each.requester == actor for each in await thresholds(door, actor, action, requester))
    if is_own or not live.directory.is_operator(actor):
        refusal = SignoffError("not_eligible", "Only an operator may reset thresholds, and never their own.")
        await door.desk.ledger.write(lambda writer: writer.announce(refused(by, "reset", refusal)))
        raise refusal
    await door.write_once(by, lambda writer: learning.reset(writer, action, requester, by))
