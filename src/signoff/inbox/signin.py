"""Signing in, by OpenID Connect or by token. Either proves only who it is; the directory gives roles."""

import secrets
from typing import Any, cast
from urllib.parse import urlencode

import structlog
from fastapi import Request, Response

from signoff.config.settings import OidcSettings
from signoff.inbox import web
from signoff.inbox.claims import person_with, what_to_configure
from signoff.inbox.web import Form, inbox, local_path, page, pages, redirect, text
from signoff.model.errors import SignoffError
from signoff.service.door import hash_of

router = pages()
log = structlog.get_logger()

_OTHER_TABS = 2  # whose attempts at single sign-on are kept; a cookie holds only 4 KB
_LONGEST_KEPT_PATH = 200


def oidc_client(settings: OidcSettings | None) -> Any:
    if settings is None:
        return None
    from authlib.integrations.starlette_client import OAuth  # slow to load

    scope = "openid email" + " profile" * (settings.subject_claim != "sub")  # Entra needs it for `oid`
    return OAuth().register(
        "oidc",
        client_id=settings.client_id,
        client_secret=settings.client_secret,
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": 10},
    )


def _form_page(request: Request, back: str, problem: str | None = None) -> Response:
    values = {"back": local_path(back), "oidc": inbox(request).oidc is not None, "problem": problem}
    return page(request, "signin.html", 401 if problem else 200, **values)


async def _admit(
    request: Request, name: str | None, back: str, otherwise: str, token: str | None = None
) -> Response:
    if name is None or name not in inbox(request).door.current_directory().people:
        log.warning("signin.refused", name=name, why=otherwise)
        return _form_page(request, back, otherwise)
    await web.begin_session(request, name, token)
    return redirect(local_path(back))


@router.api_route("/signin", methods=["GET", "HEAD"])
async def show_signin(request: Request, next: str = "", dev: str = "") -> Response:
    if dev:  # Only `signoff dev` makes such links. A real token never belongs in a URL.
        name = inbox(request).local_tokens(dev)
        return await _admit(request, name, next, "That link is from an earlier `signoff dev`.")
    if next and await web.signed_in_as(request):  # in another tab
        return redirect(local_path(next))
    return _form_page(request, next)


@router.post("/signin")
async def by_token(request: Request) -> Response:
    form = await web.unchecked_form(request)
    if not web.is_our_own(request, form):  # Most likely another tab has signed in since this one was opened.
        request.session["notice"] = ["warn", "That sign-in form was out of date, so it was not used."]
        return redirect(f"/signin?{urlencode({'next': local_path(text(form, 'next'))})}")
    hashed = hash_of(text(form, "token").strip())
    problem = "That is not the token of a person in the directory, or it has expired."
    name = await web.token_owner(inbox(request).door, hashed)
    return await _admit(request, name, text(form, "next"), problem, hashed)


@router.post("/signout")
async def sign_out(request: Request, _: Form) -> Response:
    await web.end_session(request)
    return redirect("/signin")


def _provider(request: Request) -> Any:
    if inbox(request).oidc is None:
        raise SignoffError("not_found", "Single sign-on is not set up here.")
    return inbox(request).oidc


@router.get("/signin/oidc")
async def to_provider(request: Request, next: str = "/") -> Response:
    provider = _provider(request)
    callback = f"{inbox(request).door.live.settings.public_url}/signin/callback"
    session, state, back = request.session, secrets.token_urlsafe(24), local_path(next)
    # Authlib drops every earlier attempt, also that of another tab.
    others = [(key, value) for key, value in session.items() if key.startswith(web.SIGNING_IN)][-_OTHER_TABS:]
    try:
        response: Response = await provider.authorize_redirect(request, callback, state=state)
    except Exception as error:  # Authlib lets its HTTP client's and its parser's errors through
        return _provider_failed(request, error, back)
    own = session.pop(_key_of(state))
    own["data"].pop("url", None)  # It is long, and is never read.
    for key in [key for key in session if key.startswith(web.SIGNING_IN)]:
        del session[key]
    kept = back if len(back) <= _LONGEST_KEPT_PATH else back.partition("?")[0][:_LONGEST_KEPT_PATH]
    session.update([*others, (_key_of(state), own | {"next": kept})])
    return response


def _key_of(state: str) -> str:
    return f"{web.SIGNING_IN}oidc_{state}"


@router.get("/signin/callback")
async def from_provider(request: Request, state: str = "") -> Response:
    backs = {
        key: value.get("next", "/")
        for key, value in request.session.items()
        if key.startswith(web.SIGNING_IN)
    }
    # A provider that denies the sign-in may leave the state out.
    provider, back = _provider(request), backs.get(_key_of(state)) or next(reversed(backs.values()), "/")
    try:
        token = await provider.authorize_access_token(request)
        claims = dict(token["userinfo"])
    except Exception as error:
        return _provider_failed(request, error, back)
    door = inbox(request).door
    settings = cast(OidcSettings, door.live.settings.oidc)
    if (name := person_with(claims, door.live.directory, settings)) is None:
        claims = await with_user_info(provider, token, claims)
        name = person_with(claims, door.live.directory, settings)
    return await _admit(request, name, back, what_to_configure(claims, settings))


async def with_user_info(provider: Any, token: Any, claims: dict[str, Any]) -> dict[str, Any]:
    """Okta's ID token leaves most claims to the UserInfo endpoint."""
    try:
        more = dict(await provider.userinfo(token=token))
    except Exception as error:
        log.warning("signin.no_user_info", cause=f"{type(error).__name__}: {error}")
        return claims
    # A flag in one of the two must not vouch for another address in the other.
    is_the_same = more.get("sub") == claims["sub"] and claims.get("email") in (None, more.get("email"))
    return more | claims if is_the_same else claims


def _provider_failed(request: Request, error: Exception, back: str) -> Response:
    log.warning("signin.provider_failed", cause=f"{type(error).__name__}: {error}")
    return _form_page(request, back, "Single sign-on did not complete. Try again.")
