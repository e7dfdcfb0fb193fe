"""The routes under /v1/proposals."""

import asyncio
from time import monotonic
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Path, Query, Request, Response

from signoff.api.openapi import creates, refuses, takes
from signoff.api.requests import ApiDoor, Caller, JsonBody, Trace
from signoff.model import bodies, views
from signoff.model.errors import check_key, invalid, suggest
from signoff.model.state import State, Status
from signoff.model.state import proposal_id as id_for
from signoff.service import commands, proposing, queries
from signoff.service.commands import Acknowledgement
from signoff.service.presenting import present, present_permit

router = APIRouter(prefix="/v1/proposals", tags=["proposals"])

MAX_WAIT_SECONDS = 3600
MAX_PAGE = 500
_SLICE_SECONDS = 5  # A long poll checks this often whether its caller is still connected.
KEY_HELP = (
    "A key of your choice, with up to 255 characters. If you repeat the request with the same key,"
    " you get the same proposal. Keys never expire."
)

ProposalId = Annotated[str, Path(description="The proposal's `id`.")]
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most items to return.")]
Cursor = Annotated[
    str, Query(pattern=r"^[0-9]{0,18}$", description="The `next_cursor` of the previous page.")
]
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="The longest time to wait, in seconds.")]
Until = Annotated[
    Literal["final", "approved"],
    Query(
        description="What to wait for. `final` waits until the proposal has ended or is `unknown`."
        " `approved` also stops waiting once the action may run."
    ),
]
RequiredKey = Annotated[str, Header(description=KEY_HELP)]


def bare_key(header: str) -> str:
    return header[1:-1] if len(header) > 1 and header[0] == header[-1] == '"' else header


def acknowledged(
    acknowledgement: Acknowledgement, response: Response, first_time: int = 200
) -> views.Proposal:
    response.status_code = (
        202 if not acknowledgement.counted else 200 if acknowledgement.repeat else first_time
    )
    return present(acknowledgement.state)


@router.post("", **creates(bodies.ProposalBodyWithClaim, "unknown_action"))
async def propose(
    door: ApiDoor,
    caller: Caller,
    body: JsonBody,
    response: Response,
    trace: Trace,
    idempotency_key: RequiredKey,
) -> views.Claimed | views.Proposal:
    """Propose an action.

    Signoff creates the proposal even if the policy denies it, so read its `status`. If you send `claim`,
    run the action only if the response has a `permit`.
    """
    acknowledgement = await proposing.propose(door, caller, bare_key(idempotency_key), body, trace)
    response.headers["Location"] = f"{router.prefix}/{acknowledgement.state.id}"
    proposal = acknowledged(acknowledgement, response, 201)
    if acknowledgement.permit is None:
        return proposal
    call = dict(present_permit(acknowledgement.state, acknowledgement.permit))
    return views.Claimed(
        **dict(proposal), permit=call.pop("permit"), report_by=call.pop("report_by"), call=call
    )


@router.get("", responses=refuses())
async def list_proposals(
    door: ApiDoor,
    caller: Caller,
    status: Annotated[
        list[str] | None, Query(description="List only these statuses. Repeat the parameter, or use commas.")
    ] = None,
    action: Annotated[
        str, Query(pattern=r"^[!-~]{0,128}$", description="List only this action's proposals.")
    ] = "",
    cursor: Cursor = "",
    limit: PageSize = 50,
    key: Annotated[
        str | None, Query(description="List only the proposal that you made with this idempotency key.")
    ] = None,
) -> views.ProposalPage:
    """List the proposals that you may read, newest first."""
    only = None if key is None else id_for(door.live.settings.deployment, caller, check_key(key))
    return await queries.proposals(
        door, caller, statuses=_statuses(status or []), action=action, id=only, cursor=cursor, size=limit
    )


def _statuses(given: list[str]) -> list[Status]:
    words = [word.strip() for text in given for word in text.split(",") if word]
    known = list(map(str, Status))
    for word in words:
        if word not in known:
            raise invalid({"status": f"{word[:40]!r} is not a status{suggest(word, known)}"})
    return list(map(Status, words))


@router.get("/{proposal_id}", responses=refuses("not_found"))
async def get_proposal(
    door: ApiDoor,
    caller: Caller,
    proposal_id: ProposalId,
    request: Request,
    wait: Wait = 0,
    until: Until = "final",
    questions: Annotated[
        bool, Query(description="Also stop waiting if an approver's question needs a reply.")
    ] = False,
) -> views.Proposal:
    """Get a proposal.

    With `wait`, Signoff responds as soon as the proposal reaches the point that `until` names, or else when
    the time is up.
    """

    def is_reached(state: State) -> bool:
        if request.app.state.closing or (questions and state.open_questions):
            return True
        if until == "approved":
            return state.status not in (Status.RECEIVED, Status.PENDING)
        return state.final or state.status is Status.UNKNOWN or state.step_waits_for == "step_unknown"

    deadline, state = monotonic() + wait, await queries.proposal(door, caller, proposal_id)
    if (
        state.step_waits_for == "step_unknown"
    ):  # Earlier clients ask again at once, since it is still running.
        await asyncio.sleep(min(wait, 1))
    while (
        not is_reached(state) and (left := deadline - monotonic()) > 0 and not await request.is_disconnected()
    ):
        state = await queries.wait_for(door, state, is_reached, min(left, _SLICE_SECONDS))
    return present(state)


@router.get("/{proposal_id}/events", responses=refuses("not_found"))
async def list_events(door: ApiDoor, caller: Caller, proposal_id: ProposalId) -> views.EventList:
    """List a proposal's events, oldest first. They are its audit trail."""
    _, events = await queries.with_events(door, caller, proposal_id)
    return views.EventList(items=events)


@router.post(
    "/{proposal_id}/decisions",
    **takes(
        bodies.DecisionBody,
        "self_approval",
        "digest_mismatch",
        "expired",
        "wrong_kind",
        "no_grant",
        "passkey_required",
    ),
)
async def decide(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Approve or reject a proposal. The decision counts only if `digest` matches the proposal's."""
    return acknowledged(await commands.send(door, "decide", caller, proposal_id, body), response)


@router.post(
    "/{proposal_id}/comments", **takes(bodies.CommentBody, "comment_limit", "expired", creates=views.Proposal)
)
async def comment(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Add a comment to a proposal.

    An approver can make a remark or ask a question, and the requester can reply. A comment never counts as
    a decision.
    """
    return acknowledged(await commands.send(door, "comment", caller, proposal_id, body), response, 201)


@router.post(
    "/{proposal_id}/retraction", **takes(bodies.WithdrawalBody, "no_vote", "expired", required=False)
)
async def retract(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Take back your approval. You can do this until the action starts to run."""
    return acknowledged(await commands.send(door, "retract", caller, proposal_id, body), response)


@router.post(
    "/{proposal_id}/revisions",
    **takes(bodies.RevisionBody, "digest_mismatch", "revision_limit", "no_approver", creates=views.Proposal),
)
async def revise(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Replace a proposal with one that has other arguments.

    The response is the new proposal. If the status is 202, it is still the old one.
    """
    acknowledgement = await commands.send(door, "revise", caller, proposal_id, body)
    if acknowledgement.counted and acknowledgement.state.superseded_by:
        acknowledgement = Acknowledgement(
            await queries.proposal_unchecked(door, acknowledgement.state.superseded_by),
            repeat=acknowledgement.repeat,
        )
    return acknowledged(acknowledgement, response, 201)


@router.post("/{proposal_id}/withdrawal", **takes(bodies.WithdrawalBody, required=False))
async def withdraw(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Withdraw a proposal that has not started to run.

    Only the requester or an operator may do this. After a 200, the action never runs.
    """
    return acknowledged(await commands.send(door, "withdraw", caller, proposal_id, body), response)


@router.post("/{proposal_id}/settlement", **takes(bodies.SettlementBody, "self_approval", "not_unknown"))
async def settle(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Record whether an action whose status is `unknown` took effect.

    Only an operator may do this, and should check with the provider first.
    """
    return acknowledged(await commands.send(door, "settle", caller, proposal_id, body), response)


@router.post(
    "/{proposal_id}/claim",
    responses=refuses(
        "not_found",
        "not_eligible",
        "not_claimable",
        "not_approved",
        "already_claimed",
        "held",
        "stale",
        "expired",
    ),
)
async def claim(door: ApiDoor, caller: Caller, proposal_id: ProposalId) -> views.Permit:
    """Get the permit to run an approved action yourself.

    Only the requester may do this, and Signoff gives only one permit for a proposal.
    """
    claimed = await commands.claim(door, caller, proposal_id)
    return present_permit(claimed.state, claimed.permit)


@router.post("/{proposal_id}/report", **takes(bodies.ReportBody, "invalid_permit"))
async def report(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Proposal:
    """Report the outcome of an action that you ran with a permit."""
    return acknowledged(await commands.send(door, "report", caller, proposal_id, body), response)
