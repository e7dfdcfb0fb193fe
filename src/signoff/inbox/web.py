"""What all pages share: sessions, CSRF checks, security headers and error pages."""

import hmac
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

import jinja2
import structlog
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import FormData

from signoff.http_bodies import raw_body
from signoff.inbox import display
from signoff.inbox.polls import Polls
from signoff.model.errors import HTTP_STATUS, LedgerDown, SignoffError, field_path, invalid
from signoff.model.values import MAX_BYTES, exact
from signoff.service.door import Door

log = structlog.get_logger()
SESSION_SECONDS = 12 * 3600

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("signoff.inbox"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(display.FILTERS)


@dataclass(frozen=True)
class Inbox:
    door: Door
    local_tokens: Callable[[str], str | None]
    oidc: Any
    polls: Polls = field(default_factory=Polls)


def inbox(request: Request) -> Inbox:
    found: Inbox = request.app.state.inbox
    return found


@dataclass(frozen=True)
class Visit:
    """A request by a person who has signed in and is still in the directory."""

    request: Request
    door: Door
    name: str

    @property
    def is_operator(self) -> bool:
        return self.door.live.directory.is_operator(self.name)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        roles = sorted(self.door.live.directory.roles_of(self.name))
        return page(self.request, template, status, me=self, roles=roles, **values)

    def flash(self, text: str, kind: str = "good") -> None:
        """Show a message at the top of the next page."""
        self.request.session["notice"] = [kind, text if len(text) <= 200 else text[:200] + "…"]


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    session = request.session
    if "csrf" not in session:
        session["csrf"] = secrets.token_urlsafe(24)
    notice = None if is_poll(request) else session.pop("notice", None)
    display.NOW.set(inbox(request).door.now())
    html = _templates.get_template(template).render(
        {"me": None, **values}, csrf=session["csrf"], notice=notice
    )
    return HTMLResponse(html, status)


def is_poll(request: Request) -> bool:
    return "hx-request" in request.headers


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def begin_session(request: Request, name: str) -> None:
    request.session.clear()
    request.session.update(name=name, until=time.time() + SESSION_SECONDS, csrf=secrets.token_urlsafe(24))


async def token_owner(door: Door, hashed: str) -> str | None:
    try:
        return await door.token_owner(hashed)
    except SignoffError:
        return None


async def _visit(request: Request) -> Visit:
    door, name = inbox(request).door, request.session.get("name")
    if name not in door.current_directory().people or request.session.get("until", 0) < time.time():
        raise SignoffError("unauthenticated", "Sign in.")
    if "token" in request.session and await token_owner(door, request.session["token"]) != name:
        raise SignoffError("unauthenticated", "Sign in.")  # a session ends with the token that began it
    structlog.contextvars.bind_contextvars(proposal_id=request.path_params.get("proposal_id"))
    return Visit(request, door, str(name))


async def _form(request: Request) -> FormData:
    data = await raw_body(request, 4 * MAX_BYTES)  # percent-encoding triples a proposal's size
    try:
        pairs = parse_qsl(data.decode(), keep_blank_values=True, errors="strict", max_num_fields=2000)
    except ValueError:
        raise invalid({"body": "is not a form in UTF-8"}) from None
    form = FormData([(exact(name), exact(value.replace("\r\n", "\n"), name)) for name, value in pairs])
    expected = request.session.get("csrf")
    if not expected or not hmac.compare_digest(text(form, "csrf").encode(), expected.encode()):
        raise SignoffError(
            "not_eligible", "That form is out of date or came from another site. Open the page again."
        )
    return form


def text(form: FormData, name: str) -> str:
    return str(form.get(name, ""))


Me = Annotated[Visit, Depends(_visit)]
Form = Annotated[FormData, Depends(_form)]


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                async with inbox(request).polls.turn() if is_poll(request) else nullcontext():
                    response = await handle(request)
            except SignoffError as error:
                response = _error_response(request, error)
            except RequestValidationError as error:
                found = {field_path(*each["loc"][1:]): each["msg"] for each in error.errors()}
                response = _error_response(request, invalid(found))
            except LedgerDown as error:
                log.error("ledger.down", cause=str(error))
                response = _error_response(
                    request, SignoffError("unavailable", "The ledger did not answer. Try again.")
                )
            response.headers.update(_HEADERS)
            return response

        return handle_as_page


def _error_response(request: Request, error: SignoffError) -> Response:
    if error.code != "unauthenticated":
        return page(request, "error.html", HTTP_STATUS[error.code], error=error)
    if is_poll(request):
        return Response(status_code=204, headers={"HX-Refresh": "true"})
    back = urlencode({"next": request.url.path}) if request.method != "POST" else ""
    return redirect(f"/signin?{back}")


def pages() -> APIRouter:
    return APIRouter(route_class=_PageRoute)
