"""The page on which a person edits a proposal."""

from fastapi import Response
from starlette.datastructures import FormData

from signoff.inbox import forms
from signoff.inbox.cards import card_of, flash_acknowledgement
from signoff.inbox.web import Form, Me, Visit, pages, redirect, text
from signoff.lifecycle.draft import check_kind
from signoff.model.errors import HTTP_STATUS, SignoffError
from signoff.service import commands, queries

router = pages()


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
    return await me.large_page(
        "revise.html",
        status,
        card=await card_of(me, state),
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
        acknowledgement = await commands.send(me.door, "revise", me.name, proposal_id, body)
    except SignoffError as refusal:
        return await _revision_page(me, proposal_id, form, forms.as_on_the_page(refusal, live, state, form))
    flash_acknowledgement(me, acknowledgement, "This is the new proposal. It starts with no votes.")
    return redirect(f"/proposals/{acknowledgement.state.superseded_by or proposal_id}")
