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

PauseScope = Annotated[str | None, Query(min_length=1)]


@router.get("", responses=refuses())
async def list_pauses(door: ApiDoor, caller: Caller) -> views.PauseList:
    """The pauses in force."""
    return views.PauseList(items=await queries.pauses(door))


@router.post("", **reads(PauseBody, "not_eligible", "unknown_action", required=False))
async def pause(door: ApiDoor, caller: Caller, body: JsonBody) -> views.PauseList:
    """An operator holds every effect, or those of an action, a requester, or one requester's action."""
    await commands.set_pause(door, caller, PauseBody.read(body), paused=True)
    return await list_pauses(door, caller)


@router.delete("", responses=refuses("not_eligible"))
async def resume(
    door: ApiDoor, caller: Caller, request: Request, action: PauseScope = None, requester: PauseScope = None
) -> views.PauseList:
    """Lift the pause that has exactly this scope, and answer with those that remain."""
    # The whole query, so that a misspelt scope is refused rather than lifting the pause on everything.
    await commands.set_pause(door, caller, PauseBody.read(exact(dict(request.query_params))), paused=False)
    return await list_pauses(door, caller)
