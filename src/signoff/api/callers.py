"""The routes by which the MCP proxy speaks of its clients. They are no part of the public API."""

from fastapi import APIRouter

from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model.callers import CallerStates, CallerView
from signoff.service import callers, queries

router = APIRouter(prefix="/v1/callers", include_in_schema=False)


@router.post("")
async def keep_callers(door: ApiDoor, caller: Caller, body: JsonBody) -> CallerView:
    await callers.keep(door, caller, CallerStates.read(body))
    return CallerView()


@router.get("/{proposal_id}")
async def get_caller(door: ApiDoor, caller: Caller, proposal_id: str) -> CallerView:
    return CallerView(state=await callers.state_of(door, await queries.proposal(door, caller, proposal_id)))
