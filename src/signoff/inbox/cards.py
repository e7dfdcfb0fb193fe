"""The page of one proposal, and the decisions that a person can send from it."""

from dataclasses import dataclass, replace
from typing import Literal

from fastapi import Response
from starlette.datastructures import FormData

from signoff import lifecycle
from signoff.card_layout import CardLayout
from signoff.inbox.lists import layout_of
from signoff.inbox.passkeys import proof_of
from signoff.inbox.web import Form, Me, Visit, is_poll, pages, redirect, text
from signoff.lifecycle import messages as m
from signoff.lifecycle.questions import option_for
from signoff.model.callers import NOBODY_WAITS
from signoff.model.errors import HTTP_STATUS, SignoffError
from signoff.model.state import Sender, State, Status
from signoff.model.values import JsonObject
from signoff.policy.approvers import awaited
from signoff.service import callers, commands, queries
from signoff.service.commands import Acknowledgement
from signoff.service.precedents import precedents_of

router = pages()

_PRECEDENTS = 5
_YES = {"yes": True, "no": False}
_UNCOUNTED = "Stored, but not counted yet. It may still be refused; the card will show it."


@dataclass(frozen=True)
class Card:
    layout: CardLayout
    waiting_for: list[str]
    why_not: str | None  # why the viewer can't decide
    can: set[str]
    acts_for: str | None  # whose authority the viewer's vote would use, if not their own


async def card_of(me: Visit, state: State) -> Card:
    """Try each message on the lifecycle, so that the page offers only what would be accepted."""
    live, by, now = me.door.live, Sender(actor=me.name), me.door.now()
    directory = me.door.directory
    tries: dict[str, m.Message] = {
        "decide": m.Decide(by, "approve", state.digest, passkey={}),
        "answer": m.Answer(by, state.digest, "cancel"),
        "revise": m.Revise(by, state.digest, {}, live.settings.max_revisions),
        "comment": m.GiveComment(by, ""),
        "ask": m.GiveComment(by, "", needs_reply=True),
        "withdraw": m.Withdraw(by),
        "retract": m.Retract(by),
        "feedback": m.GiveFeedback(by, True),
        "settle": m.Settle(by, True, ""),
    }
    steps = {name: lifecycle.step(state, message, directory, now) for name, message in tries.items()}
    can = {name for name, step in steps.items() if not (step.refusal or step.repeat)}
    can -= {"revise"} if state.erased_at else set()  # An erased proposal has no arguments to edit.
    asked = steps[
        "settle" if state.status is Status.UNKNOWN else "answer" if state.kind == "question" else "decide"
    ]
    why_not = asked.refusal.detail if asked.refusal else "You have approved it." if asked.repeat else None
    waiting = awaited(state, directory) if state.status is Status.PENDING else ()
    shows_why = state.status in (Status.PENDING, Status.UNKNOWN)
    cast = asked.state.votes[len(state.votes) :]
    acts_for, why_not = cast[0].acting_for if cast else None, why_not if shows_why else None
    predecessor = await queries.proposal_unchecked(me.door, state.supersedes) if state.supersedes else None
    return Card(layout_of(me, state, predecessor), sorted(waiting), why_not, can, acts_for)


@router.api_route("/proposals/{proposal_id}", methods=["GET", "HEAD"])
async def show_card(me: Me, proposal_id: str, seen: str = "") -> Response:
    return await _card_page(me, proposal_id, seen=seen)


async def _card_page(
    me: Visit, proposal_id: str, *, seen: str = "", typed: str = "", error: SignoffError | None = None
) -> Response:
    state, events = await queries.with_events(me.door, me.name, proposal_id)
    pauses = [] if state.final else await queries.pauses(me.door)
    nobody_waits = await callers.nobody_waits(me.door, state)
    version = f"{len(events)}.{len(pauses)}" + ".gone" * nobody_waits
    if is_poll(me.request) and seen == version:
        return Response(status_code=204)
    return await me.large_page(
        "card.html",
        HTTP_STATUS[error.code] if error else 200,
        card=await card_of(me, state),
        events=events,
        precedents=await precedents_of(me.door, me.name, state.request.action, _PRECEDENTS, state),
        pauses=pauses,
        warning=NOBODY_WAITS if nobody_waits else None,
        version=version,
        typed=typed,
        error=error,
    )


def flash_acknowledgement(me: Visit, acknowledgement: Acknowledgement, done: str) -> None:
    me.flash(done if acknowledgement.counted else _UNCOUNTED, "done" if acknowledgement.counted else "warn")


def decision_body(form: FormData, digest: str) -> JsonObject:
    decision, comment = text(form, "decision"), text(form, "comment").strip()
    if decision == "reject" and not comment:
        raise SignoffError("invalid_arguments", "To reject, give a reason; the requester will read it.")
    return {"decision": decision, "digest": digest, "comment": comment or None}


@router.post("/proposals/{proposal_id}/{kind}")
async def act(
    me: Me,
    form: Form,
    proposal_id: str,
    kind: Literal["decide", "answer", "comment", "retract", "feedback", "withdraw", "settle"],
) -> Response:
    comment = text(form, "comment").strip()
    body: JsonObject
    try:
        if not comment and (kind in ("comment", "settle") or text(form, "choice") == "text"):
            raise SignoffError("invalid_arguments", "Write something in the box first.")
        if kind == "decide" and "grant_for" in form:
            body = {"decision": "approve", "comment": comment or None}
            body |= {name: text(form, name) for name in ("digest", "grant_for")}
            done = "Your approval and your grant are counted."
        elif kind == "decide":
            body, done = decision_body(form, text(form, "digest")), "Your decision is counted."
        elif kind == "answer":
            option = option_for(await queries.proposal_unchecked(me.door, proposal_id), text(form, "choice"))
            body = {"option": option, "text": comment or None, "digest": text(form, "digest")}
            done = "Your answer is counted."
        elif kind == "comment":
            body = {"text": comment, "needs_reply": "ask" in form}
            done = "Your question is sent." if "ask" in form else "Your comment is added."
        elif kind == "retract":
            body, done = {"comment": comment or None}, "Your approval is taken back."
        elif kind == "feedback":
            body, done = {"right": _YES.get(text(form, "right")), "comment": comment or None}, "Noted."
        elif kind == "settle":
            body, done = {"applied": _YES.get(text(form, "applied")), "comment": comment}, "Settled."
        else:
            body, done = {"comment": comment or None}, "Withdrawn. Nothing will run."
        if kind == "decide" and "passkey" in form:
            body["passkey"] = await proof_of(me, form, proposal_id)
        # A form that is sent again, as by the browser's reload button, makes no second comment.
        door = replace(me.door, request_id=text(form, "version") or None) if kind == "comment" else me.door
        acknowledgement = await commands.send(door, kind, me.name, proposal_id, body)
    except SignoffError as refusal:
        return await _card_page(me, proposal_id, typed=text(form, "comment"), error=refusal)
    flash_acknowledgement(me, acknowledgement, done)
    return redirect(f"/proposals/{proposal_id}")
