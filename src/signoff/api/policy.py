"""The routes that show what the policy would do, and which fields are money."""

from fastapi import APIRouter

from signoff.api.openapi import reads, refuses
from signoff.api.proposals import Cursor, PageSize
from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model import bodies, views
from signoff.model.money import MoneyList
from signoff.service import commands, queries

router = APIRouter(prefix="/v1")


@router.post("/check", tags=["policy"], **reads(bodies.ProposalBody, "unknown_action", "rate_limited"))
async def check(door: ApiDoor, caller: Caller, body: JsonBody) -> views.Check:
    """Show what the policy would decide about a proposal, and why.

    Signoff calls the action's `inspect` hook, but it creates no proposal and uses up none of a rule's
    limit.
    """
    return await commands.dry_run(door, caller, body)


@router.get("/shadow", tags=["policy"], responses=refuses("not_eligible"))
async def list_differences(
    door: ApiDoor, caller: Caller, cursor: Cursor = "", limit: PageSize = 50
) -> views.ShadowPage:
    """List the proposals on which the current shadow policy disagrees with the live one, newest first."""
    return await queries.shadow_differences(door, caller, cursor=cursor, size=limit)


@router.get("/money", tags=["money"], responses=refuses())
async def list_money(door: ApiDoor, _: Caller) -> MoneyList:
    """List the fields of each action that hold amounts of money."""
    return MoneyList(actions=door.live.money)
