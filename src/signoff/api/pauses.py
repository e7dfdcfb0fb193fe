"""The routes under /v1/pauses."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from signoff.api.openapi import reads, refuses
from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model import views
from signoff.model.bodies import PauseBody
from signoff.model.values import exact
from signoff.service import commands, queries

router = APIRouter(prefix="/v1/pauses", tags=["pauses"])

PausedAction = Annotated[str | None, Query(min_length=1, description="The pause's action, if it has one.")]
PausedRequester = Annotated[
    str | None, Query(min_length=1, description="The pause's requester, if it has one.")
]


@router.get("", responses=refuses())
async def list_pauses(door: ApiDoor, caller: Caller) -> views.PauseList:
    """List the active pauses."""
    return views.PauseList(items=await queries.pauses(door))


@router.post("", **reads(PauseBody, "not_eligible", "unknown_action", required=False))
async def pause(door: ApiDoor, caller: Caller, body: JsonBody) -> views.PauseList:
    """Stop actions from starting, even approved ones. Only an operator may do this.

    Give `action`, `requester` or both to narrow the pause. With neither, it applies to everything.
    """
    await commands.set_pause(door, caller, PauseBody.read(body), paused=True)
    return await list_pauses(door, caller)


@router.delete("", responses=refuses("not_eligible"))
async def resume(
    door: ApiDoor,
    caller: Caller,
    request: Request,
    action: PausedAction = None,
    requester: PausedRequester = None,
) -> views.PauseList:
    """Lift the pause that has exactly this `action` and `requester`.

    Only an operator may do this. The response lists the pauses that remain.
    """
    # The whole query, so that a misspelt scope is refused rather than lifting the pause on everything.
    await commands.set_pause(door, caller, PauseBody.read(exact(dict(request.query_params))), paused=False)
    return await list_pauses(door, caller)
