"""Describe a route's body and errors for OpenAPI. The results are arguments for its decorator."""

from collections import defaultdict
from typing import Any

from signoff.model import views
from signoff.model.bodies import Body
from signoff.model.errors import HTTP_STATUS
from signoff.model.values import Json, JsonObject

PROBLEM = "application/problem+json"


def refuses(*codes: str) -> dict[int | str, dict[str, Any]]:
    by_status = defaultdict(list)
    for code in ("unauthenticated", "invalid_arguments", *codes, "unavailable"):
        by_status[HTTP_STATUS[code]].append(f"`{code}`")
    content = {PROBLEM: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    described: dict[int | str, dict[str, Any]] = {
        status: {"description": ", ".join(found), "content": content}
        for status, found in sorted(by_status.items())
    }
    return described | {"default": {"description": "Any other error.", "model": views.Problem}}


def reads(body: type[Body], *codes: str, required: bool = True, creates: type | None = None) -> JsonObject:
    """A route that has a `JsonBody`."""
    schema = body.model_json_schema()
    parts = schema.pop("$defs", {})

    def inline(value: Json) -> Json:  # A local $ref would not resolve inside the OpenAPI document.
        if isinstance(value, dict) and "$ref" in value:
            return inline(parts[value["$ref"].rpartition("/")[2]])
        if isinstance(value, dict):
            return {name: inline(item) for name, item in value.items()}
        return list(map(inline, value)) if isinstance(value, list) else value

    content = {"application/json": {"schema": inline(schema)}}
    repeat = (
        {200: {"model": creates, "description": "The request repeats an earlier one."}} if creates else {}
    )
    return {
        "status_code": 201 if creates else 200,
        "openapi_extra": {"requestBody": {"required": required, "content": content}},
        "responses": repeat | refuses("invalid_json", "too_large", *codes),
    }


def takes(body: type[Body], *codes: str, **options: Any) -> JsonObject:
    """A route that takes a message to a proposal."""
    return _or_uncounted(
        reads(body, "not_found", "not_eligible", "already_decided", "rate_limited", *codes, **options)
    )


def creates(body: type[Body], *codes: str) -> JsonObject:
    """A route that makes a proposal."""
    codes = ("invalid_key", *codes, "key_reused", "rate_limited", "too_many_pending")
    return _or_uncounted(reads(body, *codes, creates=views.Proposal))


def _or_uncounted(route: JsonObject) -> JsonObject:
    uncounted = {
        "model": views.Proposal,
        "description": "The request is stored, but no worker has handled it yet.",
    }
    return route | {"responses": route["responses"] | {202: uncounted}}
