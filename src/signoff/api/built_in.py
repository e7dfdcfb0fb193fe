"""The routes of questions, plans and notices. Each is a proposal too, and can be read or withdrawn as one."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from signoff.api import proposals
from signoff.api.openapi import creates, refuses, takes
from signoff.api.proposals import KEY_HELP, ProposalId, RequiredKey, Wait, acknowledged, bare_key
from signoff.api.requests import ApiDoor, Caller, JsonBody, Trace
from signoff.model import bodies, views
from signoff.model.errors import SignoffError, invalid
from signoff.model.kinds import NOTICE, PLAN, QUESTION
from signoff.model.values import Json
from signoff.service import commands, proposing
from signoff.service.commands import Acknowledgement
from signoff.service.door import Door

router = APIRouter(prefix="/v1")

OptionalKey = Annotated[
    str | None, Header(description=f"{KEY_HELP} Without a key, every request makes a new proposal.")
]
_ARGS: dict[str, type[bodies.Body]] = {
    QUESTION: bodies.QuestionArgs,
    PLAN: bodies.PlanArgs,
    NOTICE: bodies.NoticeArgs,
}


async def _propose(
    door: Door, caller: str, key: str | None, action: str, body: Json, trace: Json = None, **more: str
) -> Acknowledgement:
    own = _ARGS[action].model_fields
    args = {name: value for name, value in body.items() if name in own}
    rest = {name: value for name, value in body.items() if name not in own}
    key = secrets.token_hex(16) if key is None else bare_key(key)
    try:
        return await proposing.propose(
            door, caller, key, {"action": action, "args": args, **rest, **more}, trace
        )
    except SignoffError as error:  # These routes take the arguments at the top of the body, not under `args`.
        if error.errors:
            raise invalid({name.removeprefix("args."): why for name, why in error.errors.items()}) from None
        detail = error.detail.removeprefix("args.")
        raise SignoffError(error.code, detail, retry_after=error.retry_after) from None


def _question(proposal: views.Proposal) -> views.Question:
    if proposal.choices is None:
        raise SignoffError("not_found", f"That is not a question; see /v1/proposals/{proposal.id}.")
    return views.Question.of(proposal)


@router.post("/questions", tags=["questions"], **creates(bodies.QuestionBody, "unknown_action"))
async def ask(
    door: ApiDoor, caller: Caller, body: JsonBody, response: Response, idempotency_key: OptionalKey = None
) -> views.Question:
    """Ask the people who hold a role to answer a question."""
    bodies.QuestionBody.read(body)
    acknowledgement = await _propose(door, caller, idempotency_key, QUESTION, body)
    response.headers["Location"] = f"/v1/questions/{acknowledgement.state.id}"
    return _question(acknowledged(acknowledgement, response, 201))


@router.get("/questions/{proposal_id}", tags=["questions"], responses=refuses("not_found"))
async def get_question(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, request: Request, wait: Wait = 0
) -> views.Question:
    """Get a question.

    With `wait`, Signoff responds as soon as the question is answered or has ended in another way.
    """
    if wait:  # Refuse a proposal that isn't a question before waiting for it.
        _question(await proposals.get_proposal(door, caller, proposal_id, request))
    return _question(await proposals.get_proposal(door, caller, proposal_id, request, wait, "approved"))


@router.post(
    "/questions/{proposal_id}/answer",
    tags=["questions"],
    **takes(bodies.AnswerBody, "self_approval", "expired", "wrong_kind"),
)
async def answer(
    door: ApiDoor, caller: Caller, proposal_id: ProposalId, body: JsonBody, response: Response
) -> views.Question:
    """Answer a question. The first answer that Signoff counts closes the question."""
    return _question(acknowledged(await commands.send(door, "answer", caller, proposal_id, body), response))


@router.post("/plans", tags=["plans"], **creates(bodies.PlanBody, "unknown_action"))
async def propose_plan(
    door: ApiDoor,
    caller: Caller,
    body: JsonBody,
    response: Response,
    trace: Trace,
    idempotency_key: RequiredKey,
) -> views.Proposal:
    """Propose several actions as one plan, which is approved as a whole.

    Use the routes under `/v1/proposals` to read, decide or revise the plan.
    """
    bodies.PlanBody.read(body)
    acknowledgement = await _propose(door, caller, idempotency_key, PLAN, body, trace)
    response.headers["Location"] = f"/v1/proposals/{acknowledgement.state.id}"
    return acknowledged(acknowledgement, response, 201)


@router.post("/notices", tags=["notices"], **creates(bodies.NoticeBody))
async def notify(
    door: ApiDoor, caller: Caller, body: JsonBody, response: Response, idempotency_key: OptionalKey = None
) -> views.Proposal:
    """Send a status message to the people who hold a role. It needs no reply."""
    bodies.NoticeBody.read(body)
    acknowledgement = await _propose(door, caller, idempotency_key, NOTICE, body, reason="A status notice.")
    return acknowledged(acknowledgement, response, 201)
