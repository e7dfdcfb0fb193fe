"""The pages on which a person decides several proposals at once."""

import asyncio
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Response

from signoff.card_layout import CardLayout
from signoff.inbox.cards import card_of, decision_body
from signoff.inbox.lists import layout_of
from signoff.inbox.web import Form, Me, Visit, pages, redirect, text
from signoff.model.errors import HTTP_STATUS, SignoffError, invalid
from signoff.service import commands, queries
from signoff.service.commands import Acknowledgement
from signoff.service.presenting import present

router = pages()
MAX_BATCH = 50
_STOP_POLLING = 286  # a status that htmx knows
Ids = Annotated[list[str] | None, Query(alias="id", max_length=MAX_BATCH)]


@router.api_route("/batch", methods=["GET", "HEAD"])
async def show_batch(me: Me, ids: Ids = None) -> Response:
    if not ids:
        me.flash("Select the proposals to review first.", "warn")
        return redirect("/")
    return await _batch_page(me, ids)


async def _batch_page(
    me: Visit, ids: list[str], error: SignoffError | None = None, typed: str = ""
) -> Response:
    cards, problems = [], [error.detail] if error else []
    for proposal_id in dict.fromkeys(ids):
        try:
            cards.append(await card_of(me, await queries.proposal(me.door, me.name, proposal_id)))
        except SignoffError as missing:
            problems.append(f"{proposal_id[:40]}: {missing.detail}")
    status = 404 if not cards else HTTP_STATUS[error.code] if error else 200
    pauses = await queries.pauses(me.door)
    return await me.large_page(
        "batch.html", status, cards=cards, problems=problems, typed=typed, pauses=pauses
    )


@router.post("/batch")
async def decide_batch(me: Me, form: Form) -> Response:
    """Each item is a decision of its own, bound to the digest that its card showed."""
    items = dict(str(item).partition(" ")[::2] for item in form.getlist("item"))
    if not 0 < len(items) <= MAX_BATCH:
        raise invalid({"item": f"select between 1 and {MAX_BATCH} proposals"})
    try:
        bodies = {proposal_id: decision_body(form, digest) for proposal_id, digest in items.items()}
    except SignoffError as error:
        return await _batch_page(me, list(items), error, text(form, "comment"))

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

    results, pauses = await asyncio.gather(*map(decide, items)), await queries.pauses(me.door)
    poll = "/batch/outcomes?" + urlencode(
        [("id", proposal_id) for proposal_id, layout, _ in results if layout]
    )
    return me.page("results.html", results=results, poll=poll, pauses=pauses, typed=text(form, "comment"))


@router.get("/batch/outcomes")
async def show_outcomes(me: Me, ids: Ids = None) -> Response:
    """What the page of results asks for, until every proposal on it has ended."""
    found = [present(await queries.proposal(me.door, me.name, each)) for each in ids or ()]
    status = _STOP_POLLING if all(each.final for each in found) else 200
    return me.page("outcomes.html", status, proposals=found, pauses=await queries.pauses(me.door))
