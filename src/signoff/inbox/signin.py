"""Signing in, by OpenID Connect or by token. Either proves only who it is; the directory gives roles."""

import re
from collections.abc import Mapping
from typing import Any

import structlog
from fastapi import Request, Response

from signoff.config.settings import OidcSettings
from signoff.inbox.web import Form, begin_session, inbox, page, pages, redirect, text, token_owner
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.service.door import hash_of

router = pages()
log = structlog.get_logger()


def oidc_client(settings: OidcSettings | None) -> Any:
    if settings is None:
        return None
    from authlib.integrations.starlette_client import OAuth  # slow to load

    return OAuth().register(
        "oidc",
        client_id=settings.client_id,
        client_secret=settings.client_secret,
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
    )


def _local_path(path: str) -> str:
    """Allow only our own pages, so that a sign-in link can't redirect to another site."""
    return path if re.fullmatch(r"(/[A-Za-z0-9_]+)+", path) else "/"


def _form_page(request: Request, back: str, problem: str | None = None) -> Response:
    values = {"back": _local_path(back), "oidc": inbox(request).oidc is not None, "problem": problem}
    return page(request, "signin.html", 401 if problem else 200, **values)


def _admit(request: Request, name: str | None, back: str, otherwise: str) -> Response:
    if name is None or name not in inbox(request).door.current_directory().people:
        log.warning("signin.refused", name=name)
        return _form_page(request, back, otherwise)
    begin_session(request, name)
    return redirect(_local_path(back))


@router.api_route("/signin", methods=["GET", "HEAD"])
async def show_signin(request: Request, next: str = "/", dev: str = "") -> Response:
    if dev:  # Only `signoff dev` makes such links. A real token never belongs in a URL.
        return _admit(
            request, inbox(request).local_tokens(dev), next, "That link is from an earlier `signoff dev`."
        )
    return _form_page(request, next)


@router.post("/signin")
async def by_token(request: Request, form: Form) -> Response:
    hashed = hash_of(text(form, "token").strip())
    problem = "That is not the token of a person in the directory, or it has expired."
    name = await token_owner(inbox(request).door, hashed)
    response = _admit(request, name, text(form, "next"), problem)
    if name and request.session.get("name") == name:
        request.session["token"] = hashed
    return response


@router.post("/signout")
async def sign_out(request: Request, _: Form) -> Response:
    request.session.clear()
    return redirect("/signin")


def _provider(request: Request) -> Any:
    if inbox(request).oidc is None:
        raise SignoffError("not_found", "Single sign-on is not set up here.")
    return inbox(request).oidc


@router.get("/signin/oidc")
async def to_provider(request: Request, next: str = "/") -> Response:
    provider = _provider(request)
    callback = f"{inbox(request).door.live.settings.public_url}/signin/callback"
    request.session.clear()  # abandoned attempts would otherwise pile up in the cookie
    request.session["next"] = _local_path(next)
    try:
        response: Response = await provider.authorize_redirect(request, callback)
    except Exception as error:  # Authlib lets its HTTP client's and its parser's errors through
        return _provider_failed(request, error)
    return response


@router.get("/signin/callback")
async def from_provider(request: Request) -> Response:
    provider = _provider(request)
    try:
        claims = (await provider.authorize_access_token(request))["userinfo"]
    except Exception as error:
        return _provider_failed(request, error)
    name = person_with(claims, inbox(request).door.live.directory)
    problem = "Your account is not in the directory, or its e-mail address is not verified."
    return _admit(request, name, request.session.get("next", "/"), problem)


def _provider_failed(request: Request, error: Exception) -> Response:
    log.warning("signin.provider_failed", cause=f"{type(error).__name__}: {error}")
    return _form_page(request, "/", "Single sign-on did not complete. Try again.")


def person_with(claims: Mapping[str, Any], directory: Directory) -> str | None:
    """Match by subject if the directory has one, else by verified e-mail. Two matches count as none."""
    email = str(claims.get("email", "")).lower() if claims.get("email_verified") is True else ""
    found = [
        name
        for name, person in directory.people.items()
        if (
            person.oidc_subject == claims.get("sub")
            if person.oidc_subject
            else email and email == (person.email or "").lower()
        )
    ]
    return found[0] if len(found) == 1 else None
