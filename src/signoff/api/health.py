"""Liveness, readiness and metrics. They may have no token, so they name no proposal and no path."""

import asyncio
import hmac
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from signoff.model.errors import LedgerDown, SignoffError
from signoff.service import queries
from signoff.service.core import Service

router = APIRouter(tags=["operations"])

Only = Annotated[
    Literal["ledger"] | None,
    Query(description="With `ledger`, the HTTP status says only whether reads work. The body is the same."),
]


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """Check that the process is alive."""
    return {"status": "ok"}


@router.get(
    "/readyz", responses={503: {"description": "Signoff is not ready. The body says which part is at fault."}}
)
async def readyz(request: Request, response: Response, only: Only = None) -> dict[str, str]:
    """Check that Signoff is ready to do its work.

    It is ready if the policy and the directory are current, the ledger and Temporal respond, and the main
    task queue has a worker.
    """
    service: Service = request.app.state.service
    seconds = 0.8 if only else 3  # a Kubernetes probe waits only 1 s
    (ledger, idle), temporal = await asyncio.gather(_ledger(service, seconds), _temporal(service, seconds))
    main = service.workflows.task_queue
    workers = "unknown" if ledger == "unreachable" else "none" if main in idle else "ok"
    parts, idle = (
        {"ledger": ledger, "temporal": temporal, "workers": workers},
        [each for each in idle if each != main],
    )
    if door := getattr(request.app.state, "door", None):  # a worker has no key
        parts["signing_key"] = "ok" if door.is_trusted else "not active"
    is_current = service.live.is_current
    ready = is_current and set(parts.values()) == {"ok"}
    response.status_code = 200 if (is_current and ledger != "unreachable" if only else ready) else 503
    others = f"no worker for {', '.join(idle)}" if idle else "ok"
    config = "a broken edit is being ignored; see the log" if service.live.problems else "ok"
    config = config if is_current else "the policy or the directory can't be read; see the log"
    return {"status": "ok" if ready else "not ready", **parts, "other_queues": others, "config": config}


async def _ledger(service: Service, seconds: float) -> tuple[str, list[str]]:
    """How it stands, and the task queues that have no worker."""
    try:
        async with asyncio.timeout(seconds):
            idle = await queries.idle_queues(service)
            return "read-only" if await queries.is_read_only(service) else "ok", idle
    except (LedgerDown, TimeoutError):
        return "unreachable", []


async def _temporal(service: Service, seconds: float) -> str:
    try:
        await asyncio.wait_for(service.workflows.ping(), seconds)
    except (SignoffError, TimeoutError):
        return "unreachable"
    return "ok"


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Get the Prometheus metrics. If the config has a `metrics_token`, send it as a bearer token."""
    if token := request.app.state.service.live.settings.metrics_token:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
            raise SignoffError("unauthenticated", "Send the config's `metrics_token` as a bearer token.")
    return Response(request.app.state.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
