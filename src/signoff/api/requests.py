"""What every route needs from a request: who sent it, and its body within the limits."""

from dataclasses import replace
from typing import Annotated

import structlog
from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from signoff.http_bodies import raw_body
from signoff.model.errors import SignoffError, suggest
from signoff.model.values import Json, exact, parse
from signoff.model.views import REQUEST_ID
from signoff.service.door import Door, hash_of

_bearer = HTTPBearer(auto_error=False, description="A token from `signoff token create NAME`.")


async def _door(request: Request) -> Door:
    door: Door = request.app.state.door
    return replace(door, request_id=request.headers.get(REQUEST_ID) or None)


async def _trace(request: Request) -> dict[str, str]:
    return {name: request.headers[name] for name in ("traceparent", "tracestate") if name in request.headers}


async def _caller(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    if given is None:
        raise SignoffError("unauthenticated", "Send a token: Authorization: Bearer TOKEN.")
    door, token = request.app.state.door, given.credentials
    local = request.app.state.other_tokens(token)
    name: str = local or await door.token_owner(hash_of(token))
    directory = door.current_directory()
    if local and name not in directory and len(known := directory.called(name)) == 1:
        name = known.pop()
    if name not in directory:
        near = suggest(name, [*directory.people, *directory.services]) if local else "."
        raise SignoffError("unauthenticated", f"{name[:128]!r} is not in the directory{near}")
    request.state.caller = name
    structlog.contextvars.bind_contextvars(proposal_id=request.path_params.get("proposal_id"))
    return name


Caller = Annotated[str, Depends(_caller)]
Trace = Annotated[dict[str, str], Depends(_trace)]
ApiDoor = Annotated[Door, Depends(_door)]


async def _body(request: Request, _: Caller) -> Json:
    data = await raw_body(request)
    request.state.body_bytes = len(data)
    return exact(parse(data)) if data else {}


# We parse the body, because FastAPI has no size limit, accepts NaN and allows repeated keys.
JsonBody = Annotated[Json, Depends(_body)]
