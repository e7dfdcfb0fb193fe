"""The HTTP service."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI

from signoff.api import (
    absences,
    built_in,
    feed,
    health,
    hindsight,
    money,
    pauses,
    problems,
    proposals,
    trials,
)
from signoff.api.requests import Context
from signoff.desk import Desk
from signoff.desk.door import Door


def create_health_app(desk: Desk, metrics: Callable[[], bytes]) -> FastAPI:
    """All that a worker serves."""
    app = FastAPI(
        title="Signoff",
        version=version("signoff"),
        summary="A durable human-approval gate.",
        docs_url=None,  # FastAPI's viewers load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.desk, app.state.metrics = desk, metrics
    app.state.closing = False  # set at shutdown, so that long polls answer instead of being cut off
    problems.install(app)
    app.include_router(health.router)
    return app


def create_app(
    door: Door, metrics: Callable[[], bytes], other_tokens: Callable[[str], str | None]
) -> FastAPI:
    """`other_tokens` names the owner of a token that the ledger doesn't keep."""
    app = create_health_app(door.desk, metrics)
    app.state.context = Context(door, other_tokens)
    for routes in (proposals, built_in, feed, pauses, absences, hindsight, trials, money):
        app.include_router(routes.router)
    return app
