"""The routes under /v1/absences."""

from fastapi import APIRouter, Response

from signoff.api.openapi import reads, refuses
from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model import views
from signoff.model.bodies import AbsenceBody
from signoff.service import delegation

router = APIRouter(prefix="/v1/absences", tags=["absences"])


@router.get("", responses=refuses("not_eligible"))
async def list_absences(door: ApiDoor, caller: Caller) -> views.AbsenceList:
    """Those in force, and those to come."""
    return views.AbsenceList(items=await delegation.listed(door, caller))


@router.post("", **reads(AbsenceBody, "not_eligible", "overlap", creates=views.Absence))
async def add_absence(door: ApiDoor, caller: Caller, body: JsonBody, response: Response) -> views.Absence:
    """Say when you are away, and who may decide for you."""
    absence, is_new = await delegation.add(door, caller, AbsenceBody.read(body))
    response.status_code = 201 if is_new else 200
    return absence


@router.delete("/{absence_id}", responses=refuses("not_found", "not_eligible"))
async def end_absence(door: ApiDoor, caller: Caller, absence_id: str) -> views.AbsenceList:
    """End or cancel it, and answer with those that remain."""
    await delegation.end(door, caller, absence_id)
    return await list_absences(door, caller)
