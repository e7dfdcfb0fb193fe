"""Turn every error into an RFC 9457 document with a stable `code`."""

import asyncio
import math
from collections.abc import Mapping
from http import HTTPStatus
from time import monotonic

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from signoff.api.openapi import PROBLEM
from signoff.model import views
from signoff.model.errors import HTTP_STATUS, LedgerDown, SignoffError, field_path, invalid, invalid_key
from signoff.service import queries
from signoff.service.presenting import present

log = structlog.get_logger()

_REFUSALS_PER_SECOND, _BURST_SECONDS, _LONGEST_WAIT_SECONDS = 20, 10, 1
_BYTES_OF_A_REFUSAL = 25_000  # reading this much costs about as much as refusing a small request
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def _respond(
    error: SignoffError, proposal: views.Proposal | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    status = HTTP_STATUS[error.code]
    problem = views.Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=error.detail,
        errors=[views.FieldProblem(field=field, message=message) for field, message in error.errors.items()],
        proposal=proposal,
    )
    body = problem.model_dump_json(exclude=None if proposal else {"proposal"})
    if error.retry_after is not None:
        headers = {"Retry-After": str(math.ceil(error.retry_after))}
    return Response(body, status, headers or _HEADERS.get(status), PROBLEM)


class _Pace:
    """A sender that is refused again and again waits for each answer, and so can't take the whole CPU."""

    def __init__(self) -> None:
        self._free_at: dict[str, float] = {}

    async def wait(self, sender: str, size_bytes: int) -> None:
        now = monotonic()
        turn = min(max(self._free_at.get(sender, 0), now - _BURST_SECONDS), now + _LONGEST_WAIT_SECONDS)
        self._free_at[sender] = turn + (1 + size_bytes / _BYTES_OF_A_REFUSAL) / _REFUSALS_PER_SECOND
        await asyncio.sleep(turn - now)


def install(app: FastAPI) -> None:
    pace = _Pace()

    @app.exception_handler(SignoffError)
    async def refused(request: Request, error: SignoffError) -> Response:
        if HTTP_STATUS[error.code] < HTTPStatus.INTERNAL_SERVER_ERROR and error.code != "held":
            await pace.wait(getattr(request.state, "caller", ""), getattr(request.state, "body_bytes", 0))
        if HTTP_STATUS[error.code] == HTTPStatus.CONFLICT and "proposal_id" in request.path_params:
            try:  # A caller who lost a race is shown who won, if they may read the proposal.
                state = await queries.proposal(
                    request.app.state.door, request.state.caller, request.path_params["proposal_id"]
                )
                return _respond(error, present(state))
            except (SignoffError, LedgerDown) as failure:
                log.info("conflict.proposal_not_attached", cause=type(failure).__name__)
        return _respond(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        if any(found["loc"][-1] == "idempotency-key" for found in error.errors()):
            return _respond(invalid_key())
        return _respond(invalid({field_path(*found["loc"][1:]): found["msg"] for found in error.errors()}))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        code = "method_not_allowed" if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED else "not_found"
        return _respond(SignoffError(code, "No such route; /openapi.json lists them."), headers=error.headers)

    @app.exception_handler(LedgerDown)
    async def ledger_down(_: Request, error: LedgerDown) -> Response:
        log.error("ledger.down", cause=str(error))
        return _respond(SignoffError("unavailable", "The ledger did not answer; repeat the request."))

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> Response:
        return _respond(SignoffError("internal", "Signoff failed; its log says why. Repeating is safe."))
