"""The route that tells a client which fields are money, so that it can show and read them."""

from fastapi import APIRouter

from signoff.api.problems import refuses
from signoff.api.requests import ApiDoor, Caller
from signoff.model.money import MoneyList

router = APIRouter(prefix="/v1", tags=["money"])


@router.get("/money", responses=refuses())
async def list_money(door: ApiDoor, _: Caller) -> MoneyList:
    """The money fields of each action that has any."""
    return MoneyList(actions=door.live.money)
