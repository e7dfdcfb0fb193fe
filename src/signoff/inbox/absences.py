"""The page on which people say when they are away, and who decides for them."""

from fastapi import Response
from starlette.datastructures import FormData

from signoff.card_layout.words import delegate_warning
from signoff.inbox.web import Form, Me, Visit, pages, redirect, text
from signoff.model.bodies import AbsenceBody
from signoff.model.errors import HTTP_STATUS, SignoffError
from signoff.service import delegation

router = pages()


async def _page(me: Visit, typed: FormData, error: SignoffError | None = None) -> Response:
    people, zone = me.door.live.directory.people, me.zone
    absences = await delegation.listed(me.door, me.name)
    return me.page(
        "absences.html",
        HTTP_STATUS[error.code] if error else 200,
        absences=[(each, delegate_warning(each, absences)) for each in absences],
        others=sorted(people.keys() - {me.name}),
        zone=zone,
        now=me.door.now().astimezone(zone),
        typed=typed,
        error=error,
    )


@router.api_route("/cover", methods=["GET", "HEAD"])
async def show_absences(me: Me) -> Response:
    return await _page(me, FormData())


@router.post("/cover")
async def change_absences(me: Me, form: Form) -> Response:
    try:
        if ending := text(form, "end"):
            await delegation.end(me.door, me.name, ending)
        else:
            given = {name: text(form, name) for name in ("starts", "ends", "delegate") if text(form, name)}
            await delegation.add(me.door, me.name, AbsenceBody.read(given))
    except SignoffError as refusal:
        return await _page(me, form, refusal)
    me.flash(
        "That absence has ended."
        if ending
        else "Saved. This also applies to proposals that are already pending."
    )
    return redirect("/cover")
