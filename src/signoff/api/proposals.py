"""The routes under /v1/proposals."""

import asyncio
from time import monotonic
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response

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
KEY_HELP = "Names this request for ever; up to 255 characters."

PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Cursor = Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The last `next_cursor`.")]
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)]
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
    """Propose an action. A denial is a proposal too: look at `status`.

    With `claim`, run the action only if the answer has a `permit`.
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
    status: Annotated[list[str] | None, Query(description="One or more, repeated or with commas.")] = None,
    action: Annotated[str, Query(pattern=r"^[!-~]{0,128}$")] = "",
    cursor: Cursor = "",
    limit: PageSize = 50,
    key: Annotated[str | None, Query(description="Only your own proposal with this idempotency key.")] = None,
) -> views.ProposalPage:
    """The proposals that you may read, newest first."""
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
    proposal_id: str,
    request: Request,
    wait: Wait = 0,
    until: Literal["final", "approved"] = "final",
    questions: Annotated[bool, Query(description="Also answer while `needs_reply` is true.")] = False,
) -> views.Proposal:
    """With `wait`, answer as soon as it is final or `unknown`; with `until=approved`, once it is cleared."""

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
async def list_events(door: ApiDoor, caller: Caller, proposal_id: str) -> views.EventList:
    """The audit trail, oldest first."""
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
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """Approve or reject exactly the proposal that has this digest."""
    return acknowledged(await commands.send(door, "decide", caller, proposal_id, body), response)


@router.post(
    "/{proposal_id}/comments", **takes(bodies.CommentBody, "comment_limit", "expired", creates=views.Proposal)
)
async def comment(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """An approver asks or remarks, and the requester replies. It is never a vote."""
    return acknowledged(await commands.send(door, "comment", caller, proposal_id, body), response, 201)


@router.post(
    "/{proposal_id}/retraction", **takes(bodies.WithdrawalBody, "no_vote", "expired", required=False)
)
async def retract(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """Take your approval back, until the claim."""
    return acknowledged(await commands.send(door, "retract", caller, proposal_id, body), response)


@router.post(
    "/{proposal_id}/revisions",
    **takes(bodies.RevisionBody, "digest_mismatch", "revision_limit", "no_approver", creates=views.Proposal),
)
async def revise(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """Replace the proposal, and answer with the new one. A 202 still carries the old one."""
    acknowledgement = await commands.send(door, "revise", caller, proposal_id, body)
    if acknowledgement.counted and acknowledgement.state.superseded_by:
        acknowledgement = Acknowledgement(
            await queries.proposal_unchecked(door, acknowledgement.state.superseded_by),
            repeat=acknowledgement.repeat,
        )
    return acknowledged(acknowledgement, response, 201)


@router.post("/{proposal_id}/withdrawal", **takes(bodies.WithdrawalBody, required=False))
async def withdraw(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """After a 200 there will never be an effect."""
    return acknowledged(await commands.send(door, "withdraw", caller, proposal_id, body), response)


@router.post("/{proposal_id}/settlement", **takes(bodies.SettlementBody, "self_approval", "not_unknown"))
async def settle(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """An operator ends an `unknown`, having asked the provider."""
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
async def claim(door: ApiDoor, caller: Caller, proposal_id: str) -> views.Permit:
    """The requester takes the one permit to run an approved action itself."""
    claimed = await commands.claim(door, caller, proposal_id)
    return present_permit(claimed.state, claimed.permit)


@router.post("/{proposal_id}/report", **takes(bodies.ReportBody, "invalid_permit"))
async def report(
    door: ApiDoor, caller: Caller, proposal_id: str, body: JsonBody, response: Response
) -> views.Proposal:
    """The permit's holder says how it went."""
    return acknowledged(await commands.send(door, "report", caller, proposal_id, body), response)
