"""The routes that show what a policy would do."""

from fastapi import APIRouter

from signoff.api.problems import BAD_BODY, refuses
from signoff.api.proposals import Cursor, PageSize
from signoff.api.requests import ApiDoor, Caller, JsonBody, request_body
from signoff.model import bodies, views
from signoff.service import commands, queries

router = APIRouter(prefix="/v1", tags=["policy"])


@router.post(
    "/check", openapi_extra=request_body(bodies.ProposalBody), responses=refuses(*BAD_BODY, "unknown_action")
)
async def check(door: ApiDoor, caller: Caller, body: JsonBody) -> views.Check:
    """What would become of this proposal, and why. It is inspected, but nothing is created or reserved."""
    return await commands.dry_run(door, caller, body)


@router.get("/shadow", responses=refuses("not_eligible"))
async def list_differences(
    door: ApiDoor,
    caller: Caller,
    cursor: Cursor = "",
    limit: PageSize = 50,
) -> views.ShadowPage:
    """Where the present shadow policy would have ruled otherwise, newest first."""
    return await queries.shadow_differences(door, caller, cursor=cursor, size=limit)
