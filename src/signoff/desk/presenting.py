"""A stored proposal as callers see it."""

from signoff.model import views
from signoff.model.state import State


def present(state: State) -> views.Proposal:
    ruling, stage = state.ruling, state.asking
    shared = {"id", "kind", "status", "explanation", "digest", "requester", "editors", "inspection", "result"}
    shared |= {"received_at", "expires_at", "ended_at", "supersedes", "superseded_by"}
    return views.Proposal(
        **state.model_dump(include=shared),
        **state.request.model_dump(),
        final=state.final,
        effect=ruling.effect if ruling else None,
        rule=ruling.rule if ruling else None,
        policy_version=ruling.policy_version if ruling else None,
        approver_roles=list(dict.fromkeys(stage.roles(state.escalations))) if stage else [],
        quorum=stage.quorum if stage else 0,
        votes=[
            views.Vote(
                approver=vote.sender.actor,
                door=vote.sender.door,
                **vote.model_dump(include={"decision", "at", "comment", "acting_for"}),
            )
            for vote in state.votes
        ],
    )
