"""Scripts: client calls written as generators without I/O, so that Gate and AsyncGate share them."""

from __future__ import annotations

import secrets
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from signoff.model import views
from signoff.model.errors import SignoffError
from signoff.model.values import Json, JsonObject, exact

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
V = TypeVar("V", bound=views.View)

_RETRY_PAUSES_SECONDS = (0.25, 0.5, 1.0)
_GATEWAY_ERRORS = (502, 503, 504)


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    body: Json = None
    params: JsonObject = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    slow_seconds: float = 0  # on top of the client's timeout


@dataclass(frozen=True)
class Run:
    """A step that asks the transport to call the user's function, and to answer with a `Ran`."""

    permit: views.Permit


@dataclass(frozen=True)
class Ran:
    value: Any = None
    error: Exception | None = None


Script: TypeAlias = Generator[HttpRequest | Run | float, Any, T]
Args: TypeAlias = Mapping[str, Any] | BaseModel
Evidence: TypeAlias = Sequence[str | Mapping[str, Any]]


def send(request: HttpRequest) -> Script[httpx.Response]:
    """Retry a few times while Signoff is unavailable. Every request is safe to repeat."""
    request = replace(request, headers={views.REQUEST_ID: secrets.token_hex(16)} | request.headers)
    for pause in (*_RETRY_PAUSES_SECONDS, None):
        answer = yield request
        if not isinstance(answer, SignoffError) and answer.is_success:
            return answer  # type: ignore[no-any-return]
        error = answer if isinstance(answer, SignoffError) else _error_in(answer)
        is_brief = error.code == "rate_limited" and (error.retry_after or 0) <= 1
        if not (is_brief or error.code == "unavailable") or pause is None:
            break
        yield max(pause, is_brief)
    raise error


def _error_in(response: httpx.Response) -> SignoffError:
    try:
        problem = views.Problem.model_validate_json(response.content)
    except ValidationError:
        status = response.status_code
        code = "unavailable" if status in _GATEWAY_ERRORS else "unexpected_response"
        return SignoffError(code, f"The server answered {status}, but the response is not from Signoff.")
    where = f" (Signoff at {response.url.netloc.decode()})" if problem.status == 401 else ""
    errors = {found.field: found.message for found in problem.errors}
    wait = response.headers.get("Retry-After", "")
    return SignoffError(
        problem.code, problem.detail + where, errors, retry_after=int(wait) if wait.isdecimal() else None
    )


def as_view(view: type[V], response: httpx.Response) -> V:
    try:
        return view.model_validate_json(response.content)
    except ValidationError:
        raise _error_in(response) from None


def fetch(view: type[V], request: HttpRequest) -> Script[V]:
    return as_view(view, (yield from send(request)))


def query(view: type[V], path: str, method: str = "GET", **params: object) -> Script[V]:
    """Send a request that has no body. Parameters that are None are left out."""
    return fetch(view, HttpRequest(method, path, params=given(**params)))


def path_of(proposal_id: str, tail: str = "", under: str = "proposals") -> str:
    if not isinstance(proposal_id, str):
        raise TypeError(f"Pass the proposal's id, not a {type(proposal_id).__name__}.")
    if proposal_id.strip(".") == "":
        raise SignoffError("not_found", f"{proposal_id!r} is not a proposal's id.")
    return f"v1/{under}/{quote(proposal_id, safe='', errors='replace')}{tail}"


def send_to(
    proposal_id: str, route: str, body: JsonObject, under: str = "proposals"
) -> Script[views.Acknowledged]:
    response = yield from send(HttpRequest("POST", path_of(proposal_id, route, under), exact(body)))
    return views.Acknowledged(**dict(as_view(views.Proposal, response)), counted=response.status_code != 202)


def plain(args: Args) -> JsonObject:
    if isinstance(args, BaseModel):
        return args.model_dump(mode="json", by_alias=True, round_trip=True)
    return dict(args)


def given(**values: object) -> JsonObject:
    return {name: value for name, value in values.items() if value is not None}
