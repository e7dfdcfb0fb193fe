"""The HTTP service."""

import asyncio
from collections.abc import Callable

from fastapi import FastAPI

from signoff.api import (
    absences,
    built_in,
    callers,
    feed,
    feedback,
    grants,
    health,
    pauses,
    policy,
    problems,
    proposals,
    report,
    scim,
)
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.version import VERSION


def create_health_app(service: Service, metrics: Callable[[], bytes]) -> FastAPI:
    """Build the app that a worker serves: health checks and metrics only."""
    app = FastAPI(
        title="Signoff",
        version=VERSION,
        summary="A durable human-approval gate.",
        docs_url=None,  # FastAPI's viewers load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.metrics = service, metrics
    app.state.closing = False  # Shutdown sets this, so that long polls answer instead of being cut off.
    problems.install(app)
    app.include_router(health.router)
    return app


def create_app(
    service: Service, door: Door, metrics: Callable[[], bytes], other_tokens: Callable[[str], str | None]
) -> FastAPI:
    """`other_tokens` returns the owner of a token that isn't in the ledger, such as a dev token."""
    app = create_health_app(service, metrics)
    app.state.door, app.state.other_tokens = door, other_tokens
    app.state.scim_turn = asyncio.Lock()
    for routes in (
        proposals,
        built_in,
        feed,
        pauses,
        absences,
        feedback,
        grants,
        callers,
        policy,
        report,
        scim,
    ):
        app.include_router(routes.router)
    return app
