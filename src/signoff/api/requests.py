"""What every route needs from a request: who sent it, and its body within the limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import structlog
from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from signoff.desk.door import Door
from signoff.model.bodies import Body
from signoff.model.errors import SignoffError
from signoff.model.values import MAX_BYTES, Json, exact, parse, too_large

_bearer = HTTPBearer(auto_error=False, description="From `signoff token create NAME`.")


@dataclass(frozen=True)
class Context:
    door: Door
    other_tokens: Callable[[str], str | None]


def context(request: Request) -> Context:
    found: Context = request.app.state.context
    return found


async def _door(request: Request) -> Door:
    return context(request).door


async def _caller(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    if given is None:
        raise SignoffError("unauthenticated", "Send a token: Authorization: Bearer TOKEN.")
    desk, token = context(request).door.desk, given.credentials
    name = context(request).other_tokens(token) or await desk.ledger.read(
        lambda reader: reader.token_owner(token)
    )
    if name is None or name not in desk.live.directory:
        raise SignoffError("unauthenticated", "The token is unknown, or its owner has left the directory.")
    request.state.caller = name
    structlog.contextvars.bind_contextvars(proposal_id=request.path_params.get("proposal_id"))
    return name


Caller = Annotated[str, Depends(_caller)]
TheDoor = Annotated[Door, Depends(_door)]


async def _body(request: Request, _: Caller) -> Json:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MAX_BYTES:
        raise too_large()
    data = bytearray()
    try:
        async for chunk in request.stream():
            data += chunk
            if len(data) > MAX_BYTES:
                raise too_large()
    except ClientDisconnect:
        raise SignoffError("invalid_json", "The body was cut off.") from None
    return exact(parse(bytes(data))) if data else {}


# Read here and not by FastAPI, whose parser has no size limit, takes NaN and keeps the last of repeated keys.
JsonBody = Annotated[Json, Depends(_body)]


def takes(body: type[Body], *, required: bool = True) -> dict[str, Any]:
    """The OpenAPI description of a `JsonBody`."""
    content = {"application/json": {"schema": body.model_json_schema()}}
    return {"requestBody": {"required": required, "content": content}}
