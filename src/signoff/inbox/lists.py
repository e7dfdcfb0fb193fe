"""The lists: my queue, what I requested, history, and outcomes to settle."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Query, Response

from signoff.card_layout import CardLayout
from signoff.inbox.web import Me, Visit, is_poll, pages
from signoff.model.kinds import KINDS
from signoff.model.state import State, Status
from signoff.model.values import fingerprint
from signoff.service import queries
from signoff.service.presenting import present, present_predecessor
from signoff.service.queries import ListName, Page

router = pages()

PAGE_SIZE = 50
SearchText = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]


def layout_of(me: Visit, state: State, predecessor: State | None = None) -> CardLayout:
    live = me.door.live
    return CardLayout(
        present(state),
        live.money,
        present_predecessor(predecessor, state) if predecessor else None,
        live.described,
    )


@router.api_route("/", methods=["GET", "HEAD"])
async def show_list(
    me: Me,
    view: ListName = "queue",
    q: SearchText = "",
    action: SearchText = "",
    status: Status | Literal[""] = "",
    page: Annotated[int, Query(ge=1, le=100_000)] = 1,
    before: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
    seen: str = "",
) -> Response:
    found = await queries.inbox_list(
        me.door,
        me.name,
        view,
        words=q,
        action=action,
        status=status or None,
        at=Page(page, before),
        size=PAGE_SIZE,
    )
    states, badges, total, directory = found.states, found.badges, found.total, me.door.directory
    pauses = await queries.pauses(me.door)
    version = fingerprint(
        [[[state.id, state.version] for state in states], badges, total, list(map(str, pauses))]
    )[-16:]
    if is_poll(me.request) and seen == version:
        return Response(status_code=204)

    def link(to: Page, **more: str) -> str:
        given = {"view": view, "q": q, "action": action, "status": status, **to._asdict(), **more}
        return "/?" + urlencode({name: value for name, value in given.items() if value})

    return me.page(
        "list.html",
        view=view,
        items=[layout_of(me, state) for state in states],
        badges=badges,
        total=total,
        pauses=pauses,
        delegators=directory.delegators(me.name),
        is_away=me.name in directory.away,
        filters={"q": q, "action": action, "status": status},
        actions={name: name for name in sorted(me.door.live.actions)}
        | {name: f"All {kind}s" for name, kind in KINDS.items()},
        statuses=list(Status),
        poll=link(Page(page, before), seen=version),
        earlier=found.earlier and link(found.earlier),
        later=found.later and link(found.later),
    )
