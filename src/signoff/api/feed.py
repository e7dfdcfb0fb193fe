"""The feed of every proposal's events."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from signoff.api.openapi import refuses
from signoff.api.proposals import Cursor, PageSize
from signoff.api.requests import ApiDoor, Caller
from signoff.model import views
from signoff.service import queries

router = APIRouter(tags=["events"])

MAX_WAIT_SECONDS = 60

FeedWait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_SECONDS, description="How many seconds to wait if there is no new event.")
]


@router.get("/v1/events", responses=refuses())
async def feed(
    door: ApiDoor,
    caller: Caller,
    request: Request,
    cursor: Cursor = "",
    limit: PageSize = 100,
    wait: FeedWait = 0,
) -> views.EventPage:
    """List the events of all the proposals that you may read, oldest first.

    If you pass each `next_cursor` back as `cursor`, you miss no event.
    """
    return await queries.feed(
        door,
        caller,
        after=int(cursor or 0),
        size=limit,
        seconds=wait,
        is_closing=lambda: request.app.state.closing,
    )
