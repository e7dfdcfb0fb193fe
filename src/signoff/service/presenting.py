"""What is stored, as callers see it. Everything that leaves the ledger is masked here."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from urllib.parse import quote

from signoff.ledger.chain import Link
from signoff.lifecycle.questions import options
from signoff.model import views
from signoff.model.durations import spell_duration
from signoff.model.state import CountedVote, State, StepRun
from signoff.model.values import JsonObject

_AS_STORED = {"id", "status", "digest", "requester", "editors", "supersedes", "superseded_by"}
_AS_STORED |= {"run_by", "children", "adjusters", "review_by", "granted_on", "granted_by"}
_TIMES = {"received_at", "expires_at", "ended_at", "erased_at"}


def present(state: State) -> views.Proposal:
    ruling, shown, hide = state.ruling, state.shown(), state.masking.hide
    needs, feedback = _needs(state), state.feedback
    return views.Proposal(
        **state.model_dump(include=_AS_STORED | _TIMES),
        **shown,
        kind=state.kind,
        held_for=state.held_for or state.step_waits_for,
        comments=[
            views.Comment(
                by=each.sender.actor, text=hide(each.text), needs_reply=each.needs_reply, at=each.at
            )
            for each in state.comments
        ],
        passkey_required=bool(ruling and ruling.passkey),
        grant_offer=grant_offer(state),
        needs_reply=bool(state.open_questions),
        chosen_by=state.parent.chosen_by if state.parent else None,
        parent=state.parent.id if state.parent else None,
        steps=_steps(state, shown["args"]["steps"]) if state.kind == "plan" else [],
        doubt=hide(state.request.doubt),
        alternatives=_alternatives(state, state.request.alternatives),
        choices=_choices(state, shown),
        level=state.level,
        over_budget=bool(ruling and ruling.over_budget),
        adjustable=dict(ruling.adjustable) if ruling else {},
        feedback=feedback
        and views.Feedback(
            right=feedback.right, by=feedback.sender.actor, at=feedback.at, comment=hide(feedback.comment)
        ),
        reference=hide(state.request.reference),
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
        votes=_votes(state, state.votes),
        lapsed_votes=_votes(state, state.lapsed),
    )


def present_predecessor(old: State, new: State) -> views.Proposal:
    """For the card of its revision, whose new secrets must not show in earlier comments."""
    shown = present(old)
    comments = [each.model_copy(update={"text": new.masking.hide(each.text)}) for each in shown.comments]
    return shown.model_copy(update={"comments": comments})


def grant_offer(state: State) -> views.GrantOffer | None:
    ruling = state.ruling
    if not (ruling and ruling.grant and ruling.grant_value):
        return None
    terms = ruling.grant
    # The value may be made of a sensitive argument.
    value = "the same as here" if state.masking.names else ruling.grant_value
    covers = f"what {state.requester} proposes under {ruling.rule}, where {terms.by} is {value}"
    return views.GrantOffer(covers=covers, at_most=spell_duration(terms.at_most), count=terms.count)


def _votes(state: State, votes: Iterable[CountedVote]) -> list[views.Vote]:
    return [
        views.Vote(
            approver=vote.sender.actor,
            door=vote.sender.door,
            comment=state.masking.hide(vote.comment),
            grant_for=spell_duration(vote.grant_for) if vote.grant_for else None,
            **vote.model_dump(include={"decision", "at", "acting_for", "option"}),
        )
        for vote in votes
    ]


def _needs(state: State) -> list[views.Need]:
    """The requirements for display. Steps of a plan that ask for the same people are shown once."""
    groups: list[list[views.Need]] = []
    for _, asks in groupby(state.asks if state.kind != "notice" else (), lambda ask: ask.demand.group):
        group = [
            views.Need(
                stage=ask.demand.stage + 1,
                open=ask.is_open,
                roles=list(ask.roles),
                people=list(ask.demand.people),
                quorum=ask.demand.quorum,
                approved_by=list(ask.progress.seated),
            )
            for ask in asks
        ]
        groups += [] if group in groups else [group]
    return [need for group in groups for need in group]


def _alternatives(state: State, given: Iterable[JsonObject]) -> list[JsonObject]:
    masking = state.masking
    return [
        each
        | {"label": masking.hide(each["label"])}
        | ({"args": masking.args(each["args"])} if "args" in each else {})
        for each in given
    ]


def _choices(state: State, shown: JsonObject) -> list[JsonObject] | None:
    if state.kind == "question":
        return list(shown["args"]["options"])
    return _alternatives(state, options(state)) if state.takes_answers else None


def _steps(state: State, calls: list[JsonObject]) -> list[views.Step]:
    runs = state.steps or [StepRun(status="cancelled" if state.final else "waiting")] * len(calls)
    return [
        views.Step(**call, status=run.status, proposal_id=run.proposal_id)
        for call, run in zip(calls, runs, strict=True)
    ]


def shown_details(link: Link, state: State) -> JsonObject:
    stored = link.details
    details: JsonObject = dict(state.masking.hide(stored))
    if "args" in stored:
        details["args"] = state.masking.args(stored["args"])
    if "alternatives" in stored:
        details["alternatives"] = _alternatives(state, stored["alternatives"])
    if state.masking.names:  # a limit's amount or group may be made of them
        details.pop("charge", None)
    return details


def present_event(link: Link, state: State) -> views.Event:
    return views.Event(
        id=link.id,
        proposal_id=state.id,
        type=link.type,
        at=datetime.fromisoformat(link.at),
        actor=link.actor,
        door=link.door,
        data=link.data | shown_details(link, state),
    )


def cloud_event(event: views.Event, deployment: str, more: JsonObject | None = None) -> JsonObject:
    data = event.model_dump(mode="json")
    return {
        "specversion": "1.0",
        "id": event.id,
        "source": f"urn:signoff:{quote(deployment, safe='')}",
        "type": f"signoff.proposal.{event.type}",
        "subject": event.proposal_id,
        "time": data["at"],
        "datacontenttype": "application/json",
        "data": data | (more or {}),
    }


def present_permit(state: State, permit: str | None) -> views.Permit:
    report_by = state.claim and state.claim.report_by
    return views.Permit.model_validate(
        {"permit": permit, "report_by": report_by, **state.call().model_dump()}
    )
