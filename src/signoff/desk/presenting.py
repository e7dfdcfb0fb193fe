"""What is stored, as callers see it. Everything that leaves the ledger is masked here."""

from datetime import datetime

from signoff.ledger.chain import Link
from signoff.model import views
from signoff.model.state import State

_AS_STORED = {"id", "kind", "status", "digest", "requester", "editors", "supersedes", "superseded_by"}
_TIMES = {"received_at", "expires_at", "ended_at"}


def present(state: State) -> views.Proposal:
    ruling, stage, hide = state.ruling, state.asking, state.masking.hide
    return views.Proposal(
        **state.model_dump(include=_AS_STORED | _TIMES),
        **state.shown(),
        final=state.final,
        explanation=hide(state.explanation),
        result=hide(state.result),
        confidence=state.request.confidence,
        effect=ruling.effect if ruling else None,
        rule=ruling.rule if ruling else None,
        policy_version=ruling.policy_version if ruling else None,
        approver_roles=list(dict.fromkeys(stage.roles(state.escalations))) if stage else [],
        quorum=stage.quorum if stage else 0,
        votes=[
            views.Vote(
                approver=vote.sender.actor,
                door=vote.sender.door,
                comment=hide(vote.comment),
                **vote.model_dump(include={"decision", "at", "acting_for"}),
            )
            for vote in state.votes
        ],
    )


def present_event(link: Link, state: State) -> views.Event:
    stored = link.details
    details = state.masking.hide(stored)
    if "args" in stored:
        details["args"] = state.masking.args(stored["args"])
    if state.masking.names:  # a limit's amount or group may be made of them
        details.pop("charge", None)
    return views.Event(
        id=f"e_{link.seq}",
        proposal_id=state.id,
        type=link.type,
        at=datetime.fromisoformat(link.at),
        actor=link.actor,
        door=link.door,
        data=link.data | details,
    )
