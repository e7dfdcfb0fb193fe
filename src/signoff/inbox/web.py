"""What all pages share: sessions, CSRF checks, security headers and error pages."""

import asyncio
import hmac
import re
import secrets
from collections.abc import Callable, Collection, Coroutine
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode, urlsplit
from zoneinfo import ZoneInfo

import jinja2
import structlog
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import FormData

from signoff.http_bodies import raw_body
from signoff.inbox import code, display
from signoff.inbox.highlighting import Highlighter
from signoff.inbox.polls import Polls
from signoff.model.directory import SyncedPerson
from signoff.model.errors import HTTP_STATUS, LedgerDown, SignoffError, field_path, invalid
from signoff.model.values import MAX_BYTES, exact, fingerprint
from signoff.service import access
from signoff.service.door import Door

log = structlog.get_logger()
SIGNING_IN = "_state_"  # the start of the keys under which Authlib keeps an attempt in the cookie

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
_templates.filters.update(display.FILTERS, is_code=code.is_code, language=code.language_of, draw=code.draw)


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

    @property
    def reads_everything(self) -> bool:
        return self.door.live.directory.reads_everything(self.name)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.door.live.directory.people[self.name].time_zone)

    async def large_page(self, template: str, status: int = 200, **values: Any) -> Response:
        """Diffs and highlighting take long enough to hold up other requests."""
        return await asyncio.to_thread(self.page, template, status, **values)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        roles = sorted(self.door.live.directory.roles_of(self.name))
        return page(self.request, template, status, me=self, roles=roles, **values)

    def flash(self, text: str, kind: str = "done") -> None:
        """Show a message at the top of the next page."""
        self.request.session["notice"] = [kind, text if len(text) <= 200 else text[:200] + "…"]


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    session = request.session
    if "csrf" not in session:
        session["csrf"] = secrets.token_urlsafe(24)
    notice = None if is_poll(request) else session.pop("notice", None)
    code.HIGHLIGHTER.set(Highlighter())
    display.NOW.set(inbox(request).door.now())
    html = _templates.get_template(template).render(
        {"me": None, "pauses": [], **values}, csrf=session["csrf"], notice=notice
    )
    return HTMLResponse(html, status)


def is_poll(request: Request) -> bool:
    return "hx-request" in request.headers


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


async def begin_session(request: Request, name: str, token: str | None = None) -> None:
    """It keeps what other tabs need to finish their own single sign-on."""
    door, session = inbox(request).door, request.session
    await end_session(request, keep=[key for key in session if key.startswith(SIGNING_IN)])
    session.update(id=await access.begin_session(door, name), account=_account(door, name), token=token)
    session["csrf"] = secrets.token_urlsafe(24)


async def end_session(request: Request, keep: Collection[str] = ()) -> None:
    if "id" in request.session:
        await access.end_session(inbox(request).door, request.session["id"])
    for key in request.session.keys() - keep:
        del request.session[key]


def _account(door: Door, name: str) -> str:
    """If this changes, the name may have gone to someone else."""
    directory = door.live.directory
    if isinstance(person := directory.people[name], SyncedPerson):
        return fingerprint([person.scim_id, str(directory.left_at.get(name))])[-32:]
    return fingerprint([name, person.email, person.oidc_subject])[-32:]


async def signed_in_as(request: Request) -> str | None:
    door, session = inbox(request).door, request.session
    name = await access.session_owner(door, session["id"]) if "id" in session else None
    people = door.current_directory().people
    if name is None or name not in people or session["account"] != _account(door, name):
        return None
    # A session ends with the token that began it.
    return name if session["token"] is None or await token_owner(door, session["token"]) == name else None


async def token_owner(door: Door, hashed: str) -> str | None:
    try:
        return await door.token_owner(hashed)
    except SignoffError:
        return None


async def _visit(request: Request) -> Visit:
    if (name := await signed_in_as(request)) is None:
        raise SignoffError("unauthenticated", "Sign in.")
    structlog.contextvars.bind_contextvars(proposal_id=request.path_params.get("proposal_id"))
    return Visit(request, inbox(request).door, name)


async def unchecked_form(request: Request) -> FormData:
    data = await raw_body(request, 4 * MAX_BYTES)  # percent-encoding triples a proposal's size
    try:
        pairs = parse_qsl(data.decode(), keep_blank_values=True, errors="strict", max_num_fields=2000)
    except ValueError:
        raise invalid({"body": "is not a form in UTF-8"}) from None
    return FormData([(exact(name), exact(value.replace("\r\n", "\n"), name)) for name, value in pairs])


def is_our_own(request: Request, form: FormData) -> bool:
    expected = request.session.get("csrf")
    return bool(expected and hmac.compare_digest(text(form, "csrf").encode(), expected.encode()))


async def _form(request: Request) -> FormData:
    if not is_our_own(request, form := await unchecked_form(request)):
        why = (
            "That form is out of date or came from another site, so nothing was counted. Open the page again."
        )
        raise SignoffError("not_eligible", why)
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
                    request,
                    SignoffError(
                        "unavailable",
                        "The ledger did not answer, so that may not have been counted. Try again.",
                    ),
                )
            response.headers.update(_HEADERS)
            return response

        return handle_as_page


def _error_response(request: Request, error: SignoffError) -> Response:
    if error.code != "unauthenticated":
        back = _page_of(request) if request.method == "POST" else None
        return page(request, "error.html", HTTP_STATUS[error.code], error=error, back=back)
    if is_poll(request):
        return Response(status_code=401)  # The page says so, and keeps what was typed into it.
    if request.method == "POST":
        request.session["notice"] = [
            "bad",
            "Your session had ended, so nothing was counted. Sign in, and send it again.",
        ]
    return redirect(f"/signin?{urlencode({'next': _page_of(request)})}")


def _page_of(request: Request) -> str:
    """The page that a request is for, or that its form was on."""
    url = urlsplit(request.headers.get("referer", "")) if request.method == "POST" else request.url
    own = re.sub(r"^(/proposals/[^/]+)/.*", r"\1", url.path or request.url.path)
    return local_path(f"{own}?{url.query}" if url.query else own)


def local_path(path: str) -> str:
    """Allow only our own pages, so that a link can't redirect to another site."""
    is_ours = re.fullmatch(r"(/|(/[A-Za-z0-9_]+)+)(\?[!-~]{0,2000})?", path)
    return path if is_ours and not path.startswith(("/signin", "/signout")) else "/"


def pages() -> APIRouter:
    return APIRouter(route_class=_PageRoute)
