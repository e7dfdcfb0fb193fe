"""The routes under /v1/grants."""

from fastapi import APIRouter

from signoff.api.openapi import refuses
from signoff.api.requests import ApiDoor, Caller
from signoff.model import views
from signoff.service import grants

router = APIRouter(prefix="/v1/grants", tags=["grants"])


@router.get("", responses=refuses())
async def list_grants(door: ApiDoor, caller: Caller) -> views.GrantList:
    """Those in force that were given on proposals which you may read."""
    return views.GrantList(items=await grants.listed(door, caller))


@router.delete("/{grant_id}", responses=refuses("not_found", "not_eligible"))
async def end_grant(door: ApiDoor, caller: Caller, grant_id: str) -> views.GrantList:
    """End it, and answer with those that remain. What it has covered but is not claimed yet goes stale."""
    await grants.end(door, caller, grant_id)
    return await list_grants(door, caller)
