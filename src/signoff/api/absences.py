"""The routes under /v1/absences."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from signoff.api.openapi import reads, refuses
from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model import views
from signoff.model.bodies import AbsenceBody
from signoff.service import delegation

router = APIRouter(prefix="/v1/absences", tags=["absences"])


@router.get("", responses=refuses("not_eligible"))
async def list_absences(door: ApiDoor, caller: Caller) -> views.AbsenceList:
    """List the current and future absences."""
    return views.AbsenceList(items=await delegation.listed(door, caller))


@router.post("", **reads(AbsenceBody, "not_eligible", "overlap", creates=views.Absence))
async def add_absence(door: ApiDoor, caller: Caller, body: JsonBody, response: Response) -> views.Absence:
    """Record when you are away, and who may decide for you during that time."""
    absence, is_new = await delegation.add(door, caller, AbsenceBody.read(body))
    response.status_code = 201 if is_new else 200
    return absence


@router.delete("/{absence_id}", responses=refuses("not_found", "not_eligible"))
async def end_absence(
    door: ApiDoor, caller: Caller, absence_id: Annotated[str, Path(description="The absence's `id`.")]
) -> views.AbsenceList:
    """End a current absence or cancel a future one. The response lists the absences that remain."""
    await delegation.end(door, caller, absence_id)
    return await list_absences(door, caller)
