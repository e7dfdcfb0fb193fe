"""Comments between a proposal's requester and its approvers. None is a vote, or moves the deadline."""

from signoff.lifecycle import routing
from signoff.lifecycle.draft import Draft
from signoff.lifecycle.messages import GiveComment
from signoff.model.errors import SignoffError, invalid
from signoff.model.state import GivenComment, Status
from signoff.policy import approvers

MOST_EACH = 20


def comment(draft: Draft, message: GiveComment) -> None:
    state, actor = draft.state, message.sender.actor
    if actor != state.requester and not approvers.may_revise(state, actor, draft.directory):
        raise SignoffError(
            "not_eligible", "Only the requester and those who may decide a proposal may comment."
        )
    if message.needs_reply and actor == state.requester:
        raise invalid({"needs_reply": "is for an approver's question to the requester"})
    said = [(each.sender.actor, each.text, each.needs_reply) for each in state.comments]
    if said[-1:] == [(actor, message.text, message.needs_reply)]:
        draft.repeat = True
    elif state.final or (message.needs_reply and state.status is not Status.PENDING):
        raise draft.too_late()
    elif sum(name == actor for name, _, _ in said) >= MOST_EACH:
        raise SignoffError("comment_limit", f"Nobody may make more than {MOST_EACH} comments on a proposal.")
    else:
        is_for_approvers = actor == state.requester
        others = {name for name, _, _ in said} - {actor}
        add(
            draft,
            message,
            others if is_for_approvers else {state.requester} if message.needs_reply else set(),
        )


def add(draft: Draft, message: GiveComment, tell: set[str]) -> None:
    given = GivenComment(
        sender=message.sender, text=message.text, needs_reply=message.needs_reply, at=draft.now
    )
    draft.set(comments=(*draft.state.comments, given))
    draft.note(
        "commented", message.sender, {"comment": given.text}, needs_reply=given.needs_reply, to=sorted(tell)
    )
    if draft.state.status is Status.PENDING:
        draft.set(explanation=routing.waiting_for(draft.state))
