"""The page of grants."""

from fastapi import Response

from signoff.inbox.web import Form, Me, pages, redirect, text
from signoff.service import grants

router = pages()


@router.api_route("/grants", methods=["GET", "HEAD"])
async def show_grants(me: Me) -> Response:
    return me.page("grants.html", grants=await grants.listed(me.door, me.name))


@router.post("/grants")
async def end_grant(me: Me, form: Form) -> Response:
    await grants.end(me.door, me.name, text(form, "end"))
    me.flash("That grant has ended. People are asked again.")
    return redirect("/grants")
