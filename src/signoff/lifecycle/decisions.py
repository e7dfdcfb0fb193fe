"""Approval, rejection and withdrawal."""

from typing import Literal

from signoff.lifecycle import clock
from signoff.lifecycle.draft import Draft, check_kind, saying
from signoff.lifecycle.messages import Decide, Withdraw
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.model.state import UNCLAIMED, Sender, State, Status, Vote
from signoff.policy import approvers


def decide(draft: Draft, message: Decide) -> None:
    state, actor = draft.state, message.sender.actor
    check_separation(state, draft.directory, actor, "decide")
    check_kind(state, "approved or rejected", "action", "plan")
    if state.covered:  # the votes that it holds were cast on its plan
        raise draft.too_late()
    if any((vote.sender.actor, vote.decision) == (actor, message.decision) for vote in state.votes):
        check_digest(state, message.digest)
        draft.repeat = True
        return
    check_turn(draft, actor, "decide")
    check_digest(state, message.digest)

    cast(draft, message.sender, message.decision, message.comment)
    if message.decision == "reject":
        draft.move(
            "rejected", f"Rejected by {actor} and nothing ran{saying(message.comment)}", message.sender
        )
    elif not approvers.unmet(state, state.asks, draft.state.approvers, draft.directory):
        counted = sorted(draft.state.approvers & approvers.eligible_now(state, draft.directory))
        explanation = f"It has not run yet, but is {cleared_by(draft.state)}"
        draft.move("approved", explanation, message.sender, by_all=counted)
    else:
        draft.set(explanation=clock.waiting_for(draft))


def check_turn(draft: Draft, actor: str, verb: str) -> None:
    state = draft.state
    if state.asks and actor not in approvers.eligible_now(state, draft.directory):
        what = "proposal" if state.kind == "action" else state.kind
        roles = " or ".join(state.roles)
        raise SignoffError("not_eligible", f"{actor} may not {verb} this {what}; it asks for {roles}.")
    if state.status not in (Status.RECEIVED, Status.PENDING):
        raise draft.too_late()


def cast(
    draft: Draft, by: Sender, decision: Literal["approve", "reject", "answer"], comment: str | None
) -> None:
    state = draft.state
    held = draft.directory.roles_of(by.actor)
    stages = tuple(ask.index for ask in state.asks if held.intersection(ask.roles))
    vote = Vote(sender=by, decision=decision, at=draft.now, comment=comment, stages=stages)
    draft.set(votes=(*state.votes, vote))
    draft.note("voted", by, {"comment": comment}, decision=decision, digest=state.digest)


def withdraw(draft: Draft, message: Withdraw) -> None:
    state, actor = draft.state, message.sender.actor
    if actor != state.requester and not draft.directory.is_operator(actor):
        raise SignoffError("not_eligible", "Only the requester or an operator may withdraw a proposal.")
    if state.status is Status.WITHDRAWN:
        draft.repeat = True
    elif state.status in UNCLAIMED:
        explanation = f"Withdrawn by {actor} and nothing ran{saying(message.comment)}"
        draft.move("withdrawn", explanation, message.sender, {"comment": message.comment})
    else:
        raise SignoffError("already_decided", draft.too_late().detail)


def check_separation(state: State, directory: Directory, actor: str, verb: str) -> None:
    if actor in approvers.barred(state):
        raise SignoffError(
            "self_approval",
            f"{actor} may not {verb} a proposal that they requested, edited or are acted for in.",
        )
    if actor not in directory.people:
        raise SignoffError("not_eligible", f"Only a person in the directory may {verb} a proposal.")


def check_digest(state: State, digest: str | None) -> None:
    if digest != state.digest or state.status is Status.RECEIVED:
        raise SignoffError("digest_mismatch", "That is not this proposal's digest; read the proposal again.")


def cleared_by(state: State) -> str:
    votes = [vote.sender.actor + (f' ("{vote.comment}")' if vote.comment else "") for vote in state.votes]
    return (
        f"approved by {' and '.join(votes)}" if votes else f"allowed by {state.ruling and state.ruling.rule}"
    )
