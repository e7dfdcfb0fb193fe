"""Liveness, readiness and metrics. They need no token, so they name no proposal and no path."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from signoff.model.errors import LedgerDown, SignoffError
from signoff.service import queries
from signoff.service.core import Service

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"description": "A part is missing; the body names it."}})
async def readyz(
    request: Request, response: Response, only: Literal["ledger"] | None = None
) -> dict[str, str]:
    """Policy and directory are current, the ledger and Temporal answer, and the main queue has a worker.

    With `only=ledger` the body is the same, but the status says only whether reads work.
    """
    service: Service = request.app.state.service
    parts, idle = {"ledger": "ok", "temporal": "ok", "workers": "unknown"}, []
    try:
        idle = await queries.idle_queues(service)
        parts["workers"] = "none" if (main := service.workflows.task_queue) in idle else "ok"
        idle = [queue for queue in idle if queue != main]
    except LedgerDown:
        parts["ledger"] = "unreachable"
    try:
        # A Kubernetes probe waits only 1 s.
        await asyncio.wait_for(service.workflows.ping(), 0.8 if only else None)
    except (SignoffError, TimeoutError):
        parts["temporal"] = "unreachable"
    if door := getattr(request.app.state, "door", None):  # a worker has no key
        parts["signing_key"] = "ok" if door.is_trusted else "not active"
    is_current = service.live.is_current
    ready = is_current and set(parts.values()) == {"ok"}
    response.status_code = 200 if (is_current and parts[only] == "ok" if only else ready) else 503
    others = f"no worker for {', '.join(idle)}" if idle else "ok"
    config = "a broken edit is being ignored; see the log" if service.live.problems else "ok"
    config = config if is_current else "the policy or the directory can't be read; see the log"
    return {"status": "ok" if ready else "not ready", **parts, "other_queues": others, "config": config}


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(request.app.state.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
