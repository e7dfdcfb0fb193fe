"""The web inbox: a door for people, rendered on the server."""

from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI
from starlette.middleware.sessions import SessionMiddleware
from starlette.staticfiles import StaticFiles

from signoff.inbox import (
    absences,
    batch,
    cards,
    grants,
    insights,
    lists,
    passkeys,
    pauses,
    report,
    revisions,
    signin,
)
from signoff.inbox.web import Inbox
from signoff.service.access import SESSION_LASTS
from signoff.service.door import Door


def add_inbox(app: FastAPI, door: Door, local_tokens: Callable[[str], str | None], *, https: bool) -> None:
    app.state.inbox = Inbox(door, local_tokens, signin.oidc_client(door.live.settings.oidc))
    app.add_middleware(
        SessionMiddleware,
        secret_key=door.key.secret_for("sessions"),  # the same in every replica of the API
        # Cookies ignore ports, so gates that run side by side need names of their own.
        session_cookie="__Host-signoff" if https else f"signoff_{door.key.public.id}",
        max_age=int(SESSION_LASTS.total_seconds()),
        same_site="lax",
        https_only=https,
    )
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for module in (
        lists,
        cards,
        revisions,
        batch,
        absences,
        grants,
        insights,
        passkeys,
        pauses,
        report,
        signin,
    ):
        app.include_router(module.router, include_in_schema=False)
