"""The routes of feedback, reviews, precedents and learned thresholds."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from signoff.api.openapi import refuses, takes
from signoff.api.proposals import Cursor, PageSize, acknowledged
from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model import bodies, views
from signoff.model.errors import invalid
from signoff.service import commands, queries
from signoff.service import feedback as learned
from signoff.service.precedents import precedents_of

router = APIRouter(prefix="/v1", tags=["hindsight"])

ThresholdScope = Annotated[str | None, Query(pattern=r"^[^\x00-\x1f]{1,128}$")]


@router.post(
    "/proposals/{proposal_id}/feedback", **takes(bodies.FeedbackBody, "self_approval", "not_gradable")
)
async def feedback(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """Say whether the action was right. Each proposal is graded once."""
    return acknowledged(await commands.send(door, "feedback", caller, proposal_id, body), response)


@router.get("/reviews", responses=refuses())
async def list_reviews(
    door: ApiDoor, caller: Caller, cursor: Cursor = "", limit: PageSize = 50
) -> views.ProposalPage:
    """Sampled actions that wait for your feedback, newest first."""
    return await queries.reviews(door, caller, cursor=cursor, size=limit)


@router.get("/precedents", responses=refuses("unknown_action"))
async def list_precedents(
    door: ApiDoor, caller: Caller, action: str, limit: PageSize = 20
) -> views.PrecedentList:
    """What people decided on the proposals of an action that you may read, newest first."""
    return views.PrecedentList(items=await precedents_of(door, caller, door.live.action(action).name, limit))


@router.get("/thresholds", responses=refuses())
async def list_thresholds(
    door: ApiDoor, caller: Caller, action: ThresholdScope = None, requester: ThresholdScope = None
) -> views.ThresholdList:
    """For each action and requester that has had feedback."""
    return views.ThresholdList(items=await learned.thresholds(door, caller, action, requester))


@router.delete("/thresholds", responses=refuses("not_eligible", "unknown_action"))
async def reset_thresholds(
    door: ApiDoor,
    caller: Caller,
    request: Request,
    action: ThresholdScope = None,
    requester: ThresholdScope = None,
) -> views.ThresholdList:
    """An operator puts them back as configured, and their samples are forgotten."""
    # Without this check, a misspelt parameter would reset every threshold.
    for name in request.query_params.keys() - {"action", "requester"}:
        raise invalid({name[:80]: "is neither `action` nor `requester`"})
    await learned.reset_thresholds(door, caller, action, requester)
    return await list_thresholds(door, caller, action, requester)
