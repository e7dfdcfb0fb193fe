"""A proposal's card, and all that a person can do from it. It all goes through the door, as in the API."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Query, Response
from starlette.datastructures import FormData

from signoff import lifecycle
from signoff.card_layout import CardLayout, Row
from signoff.inbox import forms
from signoff.inbox.lists import layout_of
from signoff.inbox.web import Form, Me, Visit, go, is_poll, pages, text
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import check_kind
from signoff.lifecycle.questions import option_for
from signoff.model.errors import HTTP_STATUS, SignoffError, invalid
from signoff.model.state import Sender, State, Status
from signoff.model.values import JsonObject, canonical
from signoff.policy.approvers import awaited
from signoff.service import commands, queries
from signoff.service.commands import Acknowledgement
from signoff.service.precedents import precedents_of

router = pages()

MAX_BATCH = 50
_PRECEDENTS = 5
_YES = {"yes": True, "no": False}
_UNCOUNTED = "Stored, but not counted yet. It may still be refused; the card will show it."


@dataclass(frozen=True)
class Card:
    facts: CardLayout
    waiting_for: list[str]
    why_not: str | None  # why the viewer can't decide
    can: set[str]
    acts_for: str | None  # whose authority the viewer's vote would use, if not their own
    replaced: list[Row]  # the arguments that a revision changed, as they were


async def _card(me: Visit, state: State) -> Card:
    """What is offered is what the lifecycle would accept now, so the page can't disagree with the rules."""
    live, by, now = me.door.live, Sender(actor=me.name), datetime.now(UTC)
    directory = me.door.directory
    tries: dict[str, m.Message] = {
        "decide": m.Decide(by, "approve", state.digest),
        "answer": m.Answer(by, state.digest, "cancel"),
        "revise": m.Revise(by, state.digest, {}, live.settings.max_revisions),
        "withdraw": m.Withdraw(by),
        "retract": m.Retract(by),
        "feedback": m.GiveFeedback(by, True),
        "settle": m.Settle(by, True, ""),
    }
    steps = {name: lifecycle.step(state, message, directory, now) for name, message in tries.items()}
    can = {name for name, step in steps.items() if not (step.refusal or step.repeat)}
    can -= {"revise"} if state.erased_at else set()  # the form would have nothing to start from
    asked = steps[
        "settle" if state.status is Status.UNKNOWN else "answer" if state.kind == "question" else "decide"
    ]
    why_not = asked.refusal.detail if asked.refusal else "You have approved it." if asked.repeat else None
    waiting = awaited(state, directory) if state.status is Status.PENDING else ()
    shows_why = state.status in (Status.PENDING, Status.UNKNOWN)
    cast = asked.state.votes[len(state.votes) :]
    acts_for, why_not = cast[0].acting_for if cast else None, why_not if shows_why else None
    return Card(layout_of(me, state), sorted(waiting), why_not, can, acts_for, await _replaced(me, state))


async def _replaced(me: Visit, state: State) -> list[Row]:
    if state.supersedes is None:
        return []
    old, new = (
        layout_of(me, await queries.proposal_unchecked(me.door, state.supersedes)),
        layout_of(me, state),
    )
    kept = {(row.path, canonical(row.value)) for row in new.rows(new.proposal.args)}
    return [row for row in old.rows(old.proposal.args) if (row.path, canonical(row.value)) not in kept]


@router.api_route("/proposals/{proposal_id}", methods=["GET", "HEAD"])
async def show_card(me: Me, proposal_id: str, seen: str = "") -> Response:
    state, events = await queries.with_events(me.door, me.name, proposal_id)
    if is_poll(me.request) and seen == str(len(events)):
        return Response(status_code=204)
    card = await _card(me, state)
    precedents = await precedents_of(me.door, me.name, state.request.action, _PRECEDENTS, state)
    return me.page("card.html", card=card, events=events, precedents=precedents)


def _decision(form: FormData, digest: str) -> JsonObject:
    decision, comment = text(form, "decision"), text(form, "comment").strip()
    if decision == "reject" and not comment:
        raise invalid({"comment": "give a reason for the rejection; the requester will read it"})
    return {"decision": decision, "digest": digest, "comment": comment or None}


@router.post("/proposals/{proposal_id}/{kind}")
async def act(
    me: Me,
    form: Form,
    proposal_id: str,
    kind: Literal["decide", "answer", "retract", "feedback", "withdraw", "settle"],
) -> Response:
    comment = text(form, "comment").strip()
    try:
        if kind == "decide":
            body, done = _decision(form, text(form, "digest")), "Your decision is counted."
        elif kind == "answer":
            option = option_for(await queries.proposal_unchecked(me.door, proposal_id), text(form, "choice"))
            body = {"option": option, "text": comment or None, "digest": text(form, "digest")}
            done = "Your answer is counted."
        elif kind == "retract":
            body, done = {}, "Your approval is taken back."
        elif kind == "feedback":
            body, done = {"right": _YES.get(text(form, "right")), "comment": comment or None}, "Noted."
        elif kind == "settle":
            body, done = {"applied": _YES.get(text(form, "applied")), "comment": comment}, "Settled."
        else:
            body, done = {"comment": comment or None}, "Withdrawn. Nothing will run."
        answer = await commands.send(me.door, kind, me.name, proposal_id, body)
    except SignoffError as refusal:
        await queries.proposal(me.door, me.name, proposal_id)
        me.say(refusal.detail, "bad")
    else:
        me.say(*((done, "good") if answer.counted else (_UNCOUNTED, "warn")))
    return go(f"/proposals/{proposal_id}")


async def _revision_page(
    me: Visit,
    proposal_id: str,
    form: FormData,
    error: SignoffError | None = None,
    preview: forms.Preview | None = None,
) -> Response:
    state = await queries.proposal(me.door, me.name, proposal_id)
    check_kind(state, "revised", "action", "plan")
    if state.erased_at:
        raise SignoffError("already_decided", "This proposal has been erased; make a new one.")
    groups = forms.groups(me.door.live, state, form)
    status = HTTP_STATUS[error.code] if error else 200
    return me.page(
        "revise.html",
        status,
        card=await _card(me, state),
        groups=groups,
        typed=form,
        preview=preview,
        error=error,
    )


@router.api_route("/revise/{proposal_id}", methods=["GET", "HEAD"])
async def show_revision(me: Me, proposal_id: str) -> Response:
    return await _revision_page(me, proposal_id, FormData())


@router.post("/revise/{proposal_id}")
async def revise(me: Me, form: Form, proposal_id: str) -> Response:
    live, state = me.door.live, await queries.proposal(me.door, me.name, proposal_id)
    try:
        args = forms.read(live, state, form)
    except SignoffError as mistake:
        return await _revision_page(me, proposal_id, form, mistake)
    if preview := forms.preview(live, state, form):
        return await _revision_page(me, proposal_id, form, preview=preview)
    body = {"digest": text(form, "digest") or None, "args": args, "comment": text(form, "comment") or None}
    try:
        answer = await commands.send(me.door, "revise", me.name, proposal_id, body)
    except SignoffError as refusal:
        return await _revision_page(me, proposal_id, form, forms.as_on_the_page(refusal, live, state, form))
    me.say(
        *(
            ("This is the new proposal. It starts with no votes.", "good")
            if answer.counted
            else (_UNCOUNTED, "warn")
        )
    )
    return go(f"/proposals/{answer.state.superseded_by or proposal_id}")


@router.api_route("/batch", methods=["GET", "HEAD"])
async def show_batch(
    me: Me, ids: Annotated[list[str] | None, Query(alias="id", max_length=MAX_BATCH)] = None
) -> Response:
    if not ids:
        me.say("Select the proposals to review first.", "warn")
        return go("/")
    return await _batch_page(me, ids)


async def _batch_page(me: Visit, ids: list[str], error: SignoffError | None = None) -> Response:
    cards, problems = [], [error.detail] if error else []
    for proposal_id in dict.fromkeys(ids):
        try:
            cards.append(await _card(me, await queries.proposal(me.door, me.name, proposal_id)))
        except SignoffError as missing:
            problems.append(f"{proposal_id[:40]}: {missing.detail}")
    status = 404 if not cards else HTTP_STATUS[error.code] if error else 200
    return me.page("batch.html", status, cards=cards, problems=problems)


@router.post("/batch")
async def decide_batch(me: Me, form: Form) -> Response:
    """Each item is a decision of its own, bound to the digest that its card showed."""
    items = dict(str(item).partition(" ")[::2] for item in form.getlist("item"))
    if not 0 < len(items) <= MAX_BATCH:
        raise invalid({"item": f"select between 1 and {MAX_BATCH} proposals"})
    try:
        bodies = {proposal_id: _decision(form, digest) for proposal_id, digest in items.items()}
    except SignoffError as error:
        return await _batch_page(me, list(items), error)

    async def decide(proposal_id: str) -> tuple[str, CardLayout | None, Acknowledgement | SignoffError]:
        try:
            outcome: Acknowledgement | SignoffError = await commands.send(
                me.door, "decide", me.name, proposal_id, bodies[proposal_id]
            )
        except SignoffError as refusal:
            outcome = refusal
        try:
            return proposal_id, layout_of(me, await queries.proposal(me.door, me.name, proposal_id)), outcome
        except SignoffError:
            return proposal_id, None, outcome

    return me.page("results.html", results=await asyncio.gather(*map(decide, items)))
