"""Liveness, readiness and metrics. They need no token, so they name no proposal and no path."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from signoff.desk import Desk
from signoff.ledger.store import LedgerDown
from signoff.model.errors import SignoffError

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"description": "A part is missing; the body names it."}})
async def readyz(request: Request, response: Response) -> dict[str, str]:
    """The ledger and Temporal answer, and Temporal has lately seen a worker."""
    desk: Desk = request.app.state.desk
    parts = {"ledger": "ok", "temporal": "ok", "workers": "unknown"}
    try:
        await desk.ledger.read(lambda reader: reader.setting("deployment"))
    except LedgerDown:
        parts["ledger"] = "unreachable"
    try:
        parts["workers"] = "ok" if await desk.courier.has_workers() else "none"
    except SignoffError:
        parts["temporal"] = "unreachable"
    if context := getattr(request.app.state, "context", None):  # a worker has no key
        parts["signing_key"] = "ok" if context.door.is_trusted else "not active"
    ready = set(parts.values()) == {"ok"}
    response.status_code = 200 if ready else 503
    config = "a broken edit is being ignored; see the log" if desk.live.problems else "ok"
    return {"status": "ok" if ready else "not ready", **parts, "config": config}


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(request.app.state.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
