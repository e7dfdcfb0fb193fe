"""What is stored, as callers see it. Everything that leaves the ledger is masked here."""

from datetime import datetime

from signoff.ledger.chain import Link
from signoff.model import views
from signoff.model.state import Ask, State, StepRun
from signoff.model.values import JsonObject

_AS_STORED = {"id", "status", "digest", "requester", "editors", "supersedes", "superseded_by"}
_AS_STORED |= {"run_by", "children"}
_TIMES = {"received_at", "expires_at", "ended_at"}


def present(state: State) -> views.Proposal:
    ruling, shown, hide = state.ruling, state.shown(), state.masking.hide
    alike = {(ask.roles, ask.stage.quorum): ask for ask in state.asks}  # steps may differ only in timers
    needs = [_need(state, ask) for ask in alike.values()] if state.kind != "notice" else []
    return views.Proposal(
        **state.model_dump(include=_AS_STORED | _TIMES),
        **shown,
        kind=state.kind,
        parent=state.parent.id if state.parent else None,
        steps=_steps(state, shown["args"]["steps"]) if state.kind == "plan" else [],
        reference=state.request.reference,
        final=state.final,
        explanation=hide(state.explanation),
        result=hide(state.result),
        confidence=state.request.confidence,
        effect=ruling.effect if ruling else None,
        rule=ruling.rule if ruling else None,
        policy_version=ruling.policy_version if ruling else None,
        approver_roles=list(state.roles) if needs else [],
        quorum=max((need.quorum for need in needs), default=0),
        needs=needs,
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


def _need(state: State, ask: Ask) -> views.Need:
    counted = [v.sender.actor for v in state.votes if v.decision == "approve" and ask.index in v.stages]
    return views.Need(roles=list(ask.roles), quorum=ask.stage.quorum, approved_by=counted)


def _steps(state: State, calls: list[JsonObject]) -> list[views.Step]:
    runs = state.steps or [StepRun(status="cancelled" if state.final else "waiting")] * len(calls)
    return [
        views.Step(**call, status=run.status, proposal_id=run.proposal_id)
        for call, run in zip(calls, runs, strict=True)
    ]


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
