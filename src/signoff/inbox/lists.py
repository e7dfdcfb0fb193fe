"""The lists: my queue, what I requested, history, and outcomes to settle."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Query, Response

from signoff.desk.presenting import present
from signoff.facts import Facts
from signoff.inbox.web import Me, Visit, is_poll, pages
from signoff.ledger import tags
from signoff.ledger.listing import Listing, count, select
from signoff.ledger.reader import Reader
from signoff.model.kinds import KINDS
from signoff.model.state import State, Status
from signoff.model.values import fingerprint

router = pages()

PAGE_SIZE = 50
View = Literal["queue", "review", "mine", "history", "unknown"]
Words = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]


def facts_of(me: Visit, state: State) -> Facts:
    return Facts(present(state), me.door.desk.live.money)


def _listing(me: Visit, view: View) -> Listing:
    readable = me.door.readable_by(me.name)
    if view in ("queue", "review"):
        mine = tags.awaiting(me.name, me.door.desk.directory, review=view == "review")
        queue = Listing(None, [Status.PENDING], only=mine, due_after=datetime.now(UTC))
        return queue if view == "queue" else Listing(None, only=mine)
    if view == "mine":
        return Listing(readable, requester=me.name)
    return Listing(readable, [Status.UNKNOWN] if view == "unknown" else [])


@router.api_route("/", methods=["GET", "HEAD"])
async def show_list(
    me: Me,
    view: View = "queue",
    q: Words = "",
    action: Words = "",
    status: Status | Literal[""] = "",
    page: Annotated[int, Query(ge=1, le=100_000)] = 1,
    seen: str = "",
) -> Response:
    whole, directory = _listing(me, view), me.door.desk.directory
    listing = replace(
        whole, action=action or None, words=q, statuses=whole.statuses or ([status] if status != "" else [])
    )

    def read(reader: Reader) -> tuple[list[State], dict[str, int], int | None]:
        reader.hold_still()  # so that the counts are of the very list that is shown
        badges = {"queue": count(reader, whole if view == "queue" else _listing(me, "queue"))}
        badges |= {
            "unknown": count(reader, _listing(me, "unknown")),
            "review": count(reader, _listing(me, "review")),
        }
        total = (badges[view] if listing == whole else count(reader, listing)) if view in badges else None
        return select(reader, listing, skip=(page - 1) * PAGE_SIZE, size=PAGE_SIZE + 1), badges, total

    states, badges, total = await me.door.desk.ledger.read(read)
    pauses = await me.door.desk.ledger.read(Reader.pauses)
    version = fingerprint([[[state.id, state.version] for state in states], badges, total, len(pauses)])[-16:]
    if is_poll(me.request) and seen == version:
        return Response(status_code=204)

    def link(**changes: object) -> str:
        given = {"view": view, "q": q, "action": action, "status": status, "page": page, **changes}
        return "/?" + urlencode({name: value for name, value in given.items() if value})

    return me.page(
        "list.html",
        view=view,
        items=[facts_of(me, state) for state in states[:PAGE_SIZE]],
        badges=badges,
        total=total,
        pauses=pauses,
        covers=directory.delegators(me.name),
        is_away=me.name in directory.away,
        filters={"q": q, "action": action, "status": status},
        actions=[*sorted(me.door.desk.live.actions), *KINDS],
        statuses=list(Status),
        poll=link(seen=version),
        earlier=link(page=page - 1) if page > 1 else None,
        later=link(page=page + 1) if len(states) > PAGE_SIZE else None,
    )
