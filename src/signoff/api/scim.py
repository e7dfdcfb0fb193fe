"""The routes under /scim/v2. The `scim2-server` library speaks the protocol."""

import asyncio
import json
import re
from functools import cache
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from signoff.api.requests import ApiDoor, Caller
from signoff.http_bodies import raw_body
from signoff.model.scim import ENTERPRISE
from signoff.model.values import JsonObject
from signoff.service.provisioning import Provisioning, check_the_caller

if TYPE_CHECKING:  # The library is slow to load, and most gates never need it.
    from scim2_server.requests import ScimRequest
    from scim2_server.responses import ScimResponse
    from scim2_server.service import ScimService

router = APIRouter(include_in_schema=False)

_MANAGER = f"{ENTERPRISE}:manager"
_BY_MANAGER = re.compile(rf'("(?:[^"\\]|\\.)*")|(?<![\w:.])(?:{ENTERPRISE}:)?manager(?= eq )', re.IGNORECASE)
_MOST_BYTES = 8 * 2**20  # a group may come with all its members
_TRIES = 5


@router.api_route("/scim/v2/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def scim(door: ApiDoor, caller: Caller, request: Request, path: str) -> Response:
    check_the_caller(door, caller)
    root = f"{door.live.settings.public_url or str(request.base_url).rstrip('/')}/scim/v2"
    body, provisioning = await raw_body(request, _MOST_BYTES), Provisioning(door, caller)

    def serve() -> "ScimResponse":
        from scim2_server.requests import ScimRequest

        query = dict(request.query_params)
        if "filter" in query:
            query["filter"] = _BY_MANAGER.sub(lambda it: it[1] or f"{_MANAGER}.value", query["filter"])
        asked = ScimRequest(request.method, root, f"/{path}", query, request.headers, _as_standard(body))
        return _serve(asked, provisioning)

    async with request.app.state.scim_turn:  # so that a large sync takes one thread, and leaves votes theirs
        answer = await asyncio.to_thread(serve)
    if answer.body is None:
        return Response(None, answer.status, answer.headers)
    return JSONResponse(answer.body, answer.status, answer.headers)


def _as_standard(body: bytes) -> bytes:
    """Entra gives a manager as a bare id or in a list, where the standard has an object."""

    def mended(part: JsonObject) -> JsonObject:
        part = {name: it for name, it in part.items() if (name, it) != ("profileUrl", "")}
        if str(part.get("path")).lower() in ("manager", _MANAGER.lower()):
            part["path"] = _MANAGER
            if isinstance(part.get("value"), list) and len(part["value"]) == 1:
                part["value"] = part["value"][0]
        is_its_value = str(part.get("path")).lower().endswith("manager")
        names = [name for name in part if name.lower().endswith("manager")] + ["value"] * is_its_value
        return part | {name: {"value": part[name]} for name in names if isinstance(part.get(name), str)}

    try:
        return json.dumps(json.loads(body, object_hook=mended)).encode()
    except (ValueError, RecursionError):
        return body  # the library says what is wrong with it


def _serve(request: "ScimRequest", provisioning: Provisioning) -> "ScimResponse":
    from scim2_models import PreconditionFailedException, SCIMException
    from scim2_server.handler import ScimHandler

    from signoff.api.scim_storage import Storage

    service, tries = _service(), 0
    while True:
        try:
            return ScimHandler(service, Storage(service.provider, provisioning)).handle(request)
        except SCIMException as error:
            # Another replica has changed the record, and the sender didn't ask us to mind that.
            is_a_race = isinstance(error, PreconditionFailedException) and not request.header("If-Match")
            if not is_a_race or (tries := tries + 1) == _TRIES:
                return service.error_response(error)


@cache
def _service() -> "ScimService":
    from scim2_models import ScimPolicy, ScimProvider, ServiceProviderConfig
    from scim2_server.service import ScimService
    from scim2_server.utils import load_default_resource_types, load_default_schemas

    offered = {
        name: {"supported": name in ("patch", "etag")} for name in ("patch", "etag", "sort", "changePassword")
    }
    token = {
        "type": "oauthbearertoken",
        "name": "Bearer token",
        "description": "From `signoff token create`.",
    }
    config = ServiceProviderConfig.model_validate(
        offered
        | {
            "filter": {"supported": True, "maxResults": 200},
            "bulk": {"supported": False, "maxOperations": 0, "maxPayloadSize": 0},
            "authenticationSchemes": [token],
        }
    )
    # Entra sends attributes of its own, names the members to remove in `value`, and fills in by a filter.
    policy = ScimPolicy(
        unknown=ScimPolicy.Unknown.ignore,
        remove_value_as_filter=ScimPolicy.RemoveValue.apply,
        unmatched_path_filter=ScimPolicy.UnmatchedPathFilter.create,
    )
    schemas, kinds = load_default_schemas().values(), load_default_resource_types().values()
    return ScimService(ScimProvider.from_discovery(schemas, kinds, config=config, policy=policy))
