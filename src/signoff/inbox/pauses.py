"""The page of pauses."""

from fastapi import Response

from signoff.inbox.web import Form, Me, pages, redirect, text
from signoff.model.bodies import PauseBody
from signoff.service import commands, queries

router = pages()


@router.api_route("/pauses", methods=["GET", "HEAD"])
async def show_pauses(me: Me) -> Response:
    live, pauses = me.door.live, await queries.pauses(me.door)
    requesters = [*live.directory.services, *live.directory.people]
    return me.page("pauses.html", pauses=pauses, actions=sorted(live.actions), requesters=requesters)


@router.post("/pauses")
async def set_pause(me: Me, form: Form) -> Response:
    paused = text(form, "do") != "resume"
    pause = PauseBody.read({name: text(form, name) or None for name in PauseBody.model_fields})
    await commands.set_pause(me.door, me.name, pause, paused=paused)
    me.flash("Paused. People can still decide, but nothing in that scope runs." if paused else "Resumed.")
    return redirect("/pauses")
