"""The feed of every proposal's events."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from signoff.api.problems import refuses
from signoff.api.proposals import MAX_PAGE
from signoff.api.requests import Caller, TheDoor
from signoff.desk.presenting import present_event
from signoff.ledger.reader import Reader
from signoff.model import views
from signoff.model.errors import invalid

router = APIRouter(tags=["events"])

MAX_WAIT_SECONDS = 60


@router.get("/v1/events", responses=refuses())
async def feed(
    door: TheDoor,
    caller: Caller,
    request: Request,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The last `next_cursor`.")] = "",
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="If there is nothing yet.")] = 0,
) -> views.EventPage:
    """The events of the proposals that you may read, oldest first. Following the cursor skips none."""
    after = int(cursor or 0)

    def page(reader: Reader) -> views.EventPage:
        nonlocal after
        links, looked_to = reader.feed(readable_by=door.readable_by(caller), after=after, size=limit)
        if looked_to < after:  # it would otherwise skip everything until the ledger caught up
            raise invalid(
                {"cursor": "is past the last event: it is another ledger's, or this one was restored"}
            )
        after, states = looked_to, {chain: reader.get(chain) for chain in {link.chain for link in links}}
        items = [present_event(link, states[link.chain]) for link in links]
        return views.EventPage(items=items, next_cursor=str(looked_to))

    return await door.desk.ledger.watch(
        "", page, lambda found: found.items or request.app.state.closing, wait
    )
