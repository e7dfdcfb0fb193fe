"""The routes of feedback, reviews, precedents and learned thresholds."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from signoff.api.openapi import refuses, takes
from signoff.api.proposals import Cursor, PageSize, ProposalId, acknowledged
from signoff.api.requests import ApiDoor, Caller, JsonBody
from signoff.model import bodies, views
from signoff.model.errors import invalid
from signoff.service import commands, queries
from signoff.service import feedback as learned
from signoff.service.precedents import precedents_of

router = APIRouter(prefix="/v1", tags=["feedback"])

_NAME = r"^[^\x00-\x1f]{1,128}$"
ActionScope = Annotated[str | None, Query(pattern=_NAME, description="Include only this action.")]
RequesterScope = Annotated[str | None, Query(pattern=_NAME, description="Include only this requester.")]


@router.post(
    "/proposals/{proposal_id}/feedback", **takes(bodies.FeedbackBody, "self_approval", "not_gradable")
)
async def feedback(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Say afterwards whether an action was right. Each proposal takes feedback only once."""
    return acknowledged(await commands.send(door, "feedback", caller, proposal_id, body), response)


@router.get("/reviews", responses=refuses())
async def list_reviews(
    door: ApiDoor, caller: Caller, cursor: Cursor = "", limit: PageSize = 50
) -> views.ProposalPage:
    """List the actions that were sampled for review and wait for your feedback, newest first."""
    return await queries.reviews(door, caller, cursor=cursor, size=limit)


@router.get("/precedents", responses=refuses("unknown_action"))
async def list_precedents(
    door: ApiDoor,
    caller: Caller,
    action: Annotated[str, Query(description="The action's name.")],
    limit: PageSize = 20,
) -> views.PrecedentList:
    """List people's past decisions on an action, newest first.

    The list has only proposals that you may read.
    """
    return views.PrecedentList(items=await precedents_of(door, caller, door.live.action(action).name, limit))


@router.get("/thresholds", responses=refuses())
async def list_thresholds(
    door: ApiDoor, caller: Caller, action: ActionScope = None, requester: RequesterScope = None
) -> views.ThresholdList:
    """List the confidence thresholds that graded rules have learned.

    There is one item for each pair of action and requester that has had feedback.
    """
    return views.ThresholdList(items=await learned.thresholds(door, caller, action, requester))


@router.delete("/thresholds", responses=refuses("not_eligible", "unknown_action"))
async def reset_thresholds(
    door: ApiDoor,
    caller: Caller,
    request: Request,
    action: ActionScope = None,
    requester: RequesterScope = None,
) -> views.ThresholdList:
    """Reset learned thresholds to their configured values, and discard their samples.

    Only an operator may do this. With no parameters, it resets all thresholds.
    """
    # Without this check, a misspelt parameter would reset every threshold.
    for name in request.query_params.keys() - {"action", "requester"}:
        raise invalid({name[:80]: "is neither `action` nor `requester`"})
    await learned.reset_thresholds(door, caller, action, requester)
    return await list_thresholds(door, caller, action, requester)
