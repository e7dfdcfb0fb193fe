"""The routes under /v1/grants."""

from typing import Annotated

from fastapi import APIRouter, Path

from signoff.api.openapi import refuses
from signoff.api.requests import ApiDoor, Caller
from signoff.model import views
from signoff.service import grants

router = APIRouter(prefix="/v1/grants", tags=["grants"])


@router.get("", responses=refuses())
async def list_grants(door: ApiDoor, caller: Caller) -> views.GrantList:
    """List the active grants that were given on proposals that you may read."""
    return views.GrantList(items=await grants.listed(door, caller))


@router.delete("/{grant_id}", responses=refuses("not_found", "not_eligible"))
async def end_grant(
    door: ApiDoor, caller: Caller, grant_id: Annotated[str, Path(description="The grant's `id`.")]
) -> views.GrantList:
    """End a grant. The response lists the grants that remain.

    A proposal that the grant approved becomes `stale` if it has not started to run.
    """
    await grants.end(door, caller, grant_id)
    return await list_grants(door, caller)
