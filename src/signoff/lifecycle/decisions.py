"""Approval, rejection, taking an approval back, and withdrawal."""

from datetime import timedelta
from typing import Literal

from signoff.lifecycle import grants, routing
from signoff.lifecycle.draft import Draft, check_kind, saying
from signoff.lifecycle.messages import Decide, Retract, Voting, Withdraw
from signoff.model.directory import Directory
from signoff.model.durations import spell_duration
from signoff.model.errors import SignoffError
from signoff.model.state import UNCLAIMED, CountedVote, Sender, State, Status
from signoff.model.values import JsonObject
from signoff.policy import approvers


def decide(draft: Draft, message: Decide) -> None:
    state, actor = draft.state, message.sender.actor
    check_separation(state, draft.directory, actor, "decide")
    check_kind(state, "approved or rejected", "action", "plan")
    # A plan's step has the plan's votes, and takes none of its own.
    if state.covered:
        raise draft.too_late()
    if any((vote.sender.actor, vote.decision) == (actor, message.decision) for vote in state.votes):
        check_digest(state, message.digest)
        if message.grant_for and not any(
            v.sender.actor == actor and v.grant_for == message.grant_for for v in state.votes
        ):
            raise SignoffError(
                "already_decided", f"{actor} has already approved it, and can't add or change a grant now."
            )
        draft.repeat = True
        return
    check_eligible(draft, actor, "decide")
    check_digest(state, message.digest)
    if message.decision == "approve":
        if message.grant_for:
            grants.check_offer(state, message.grant_for)
        approve(draft, message, message.comment, grant_for=message.grant_for, passkey=message.passkey)
    else:
        who = cast(draft, message.sender, "reject", message.comment)
        draft.move("rejected", f"Rejected by {who} and nothing ran{saying(message.comment)}", message.sender)


def approve(
    draft: Draft,
    message: Voting,
    comment: str | None,
    option: str | None = None,
    grant_for: timedelta | None = None,
    passkey: JsonObject | None = None,
) -> None:
    by = message.sender
    if _predates_a_retraction(draft.state, message):
        raise SignoffError(
            "already_decided", f"{by.actor}'s approval was taken back after this was sent; approve it again."
        )
    for ask in approvers.needed_later(draft.state, {by.actor, _voting_as(draft, by.actor)}, draft.directory):
        needed = f"a later stage can't be met without them ({ask}), and a person counts once"
        raise SignoffError("not_eligible", f"Someone other than {by.actor} must approve first: {needed}.")
    if draft.state.ruling and draft.state.ruling.passkey and passkey is None:
        raise SignoffError(
            "passkey_required", "This rule needs a passkey, so approve it on its card in the inbox."
        )
    cast(draft, by, "approve", comment, option, grant_for, passkey)
    routing.reroute(draft, by)


def _predates_a_retraction(state: State, message: Voting) -> bool:
    seen = message.retractions
    return seen is not None and seen < state.retracted.count(message.sender.actor)


def check_eligible(draft: Draft, actor: str, verb: str) -> None:
    state = draft.state
    if state.asks and not approvers.capacities(state, actor, draft.directory):
        what = "proposal" if state.kind == "action" else state.kind
        wanted = " or ".join(dict.fromkeys(map(str, state.open_asks)))
        first = " first" * (len(state.open_asks) < len(state.asks))
        raise SignoffError(
            "not_eligible", f"{actor} may not {verb} this {what}; it asks for {wanted}{first}."
        )
    if state.status not in (Status.RECEIVED, Status.PENDING):
        raise draft.too_late()


def _voting_as(draft: Draft, actor: str) -> str:
    """Whose authority a vote uses: the voter's own, unless a delegator's would meet more requirements."""
    state, directory = draft.state, draft.directory
    have = approvers.counted(state, directory)
    return max(
        approvers.capacities(state, actor, directory),
        key=lambda name: approvers.places_filled(state, have | {name}, directory),
    )


def cast(
    draft: Draft,
    by: Sender,
    decision: Literal["approve", "reject", "answer"],
    comment: str | None,
    option: str | None = None,
    grant_for: timedelta | None = None,
    passkey: JsonObject | None = None,
) -> str:
    """Record a vote, and return the voter as an explanation names them."""
    state, principal = draft.state, _voting_as(draft, by.actor)
    acting_for = None if principal == by.actor else principal
    vote = CountedVote(
        sender=by,
        decision=decision,
        at=draft.now,
        comment=comment,
        option=option,
        acting_for=acting_for,
        grant_for=grant_for,
    )
    draft.set(votes=(*state.votes, vote))
    said, more = {"comment": comment, "option": option}, {"acting_for": acting_for} if acting_for else {}
    more |= {"grant_for": spell_duration(grant_for)} if grant_for else {}
    proof = {"roles": sorted(draft.directory.roles_of(principal))} | ({"passkey": passkey} if passkey else {})
    draft.note("voted", by, said, decision=decision, digest=state.digest, **more, **proof)
    return by.actor + (f" for {acting_for}" if acting_for else "")


def retract(draft: Draft, message: Retract) -> None:
    """A person takes back their own approval, or one that a delegate gave in their name."""
    state, actor = draft.state, message.sender.actor
    own = [
        vote
        for vote in state.votes
        if vote.decision == "approve" and actor in (vote.sender.actor, vote.principal)
    ]
    if state.covered or state.status not in UNCLAIMED:
        raise draft.too_late()
    if _predates_a_retraction(state, message):
        draft.repeat = True
        return
    # A second retraction is acknowledged too, so it must also void an approval that is still on its way.
    if not own and actor not in state.retracted:
        raise SignoffError("no_vote", f"{actor} has no approval on this proposal to take back.")
    names = {actor, *(name for vote in own for name in (vote.sender.actor, vote.principal))}
    draft.set(retracted=(*state.retracted, *sorted(names)))
    voters = [vote.sender.actor for vote in own]
    draft.note("retracted", message.sender, {"comment": message.comment}, voters=voters)
    routing.drop_votes(draft, own, f"{actor} took an approval back", message.sender)
    if draft.state.status is Status.PENDING:
        routing.reroute(draft)


def withdraw(draft: Draft, message: Withdraw) -> None:
    state, actor = draft.state, message.sender.actor
    if actor != state.requester and not draft.directory.is_operator(actor):
        raise SignoffError("not_eligible", "Only the requester or an operator may withdraw a proposal.")
    if state.status is Status.WITHDRAWN:
        draft.repeat = True
    elif state.status in UNCLAIMED:
        explanation = f"Withdrawn by {actor} and nothing ran{saying(message.comment)}"
        draft.move("withdrawn", explanation, message.sender, {"comment": message.comment})
    elif state.status is Status.RUNNING:
        raise SignoffError(
            "already_decided", f"The plan has started. To stop it, withdraw {state.children[-1]}."
        )
    else:
        raise SignoffError("already_decided", draft.too_late().detail)


def check_separation(state: State, directory: Directory, actor: str, verb: str) -> None:
    if actor in approvers.barred(state):
        raise SignoffError(
            "self_approval",
            f"{actor} may not {verb} a proposal that they requested or edited, or one made on their behalf.",
        )
    if actor not in directory.people:
        raise SignoffError("not_eligible", f"Only a person in the directory may {verb} a proposal.")


def check_digest(state: State, digest: str | None) -> None:
    if digest != state.digest or state.status is Status.RECEIVED:
        raise SignoffError("digest_mismatch", "That is not this proposal's digest; read the proposal again.")
