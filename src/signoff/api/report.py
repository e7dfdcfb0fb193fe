"""The auditor's report."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from signoff.api.openapi import refuses
from signoff.api.requests import ApiDoor, Caller
from signoff.service import report

router = APIRouter(tags=["audit"])

TimeQuery = Annotated[str, Query(max_length=40, description="A whole day in UTC, or a time in RFC 3339.")]
NameQuery = Annotated[str, Query(max_length=128)]
_CSV = {200: {"description": "CSV.", "content": {"text/csv": {"schema": {"type": "string"}}}}}


@router.get("/v1/report", response_class=StreamingResponse, responses=refuses("not_eligible") | _CSV)
async def get_report(
    door: ApiDoor,
    caller: Caller,
    since: TimeQuery = "",
    until: TimeQuery = "",
    action: NameQuery = "",
    person: NameQuery = "",
) -> StreamingResponse:
    """For auditors and operators: one row for each proposal, newest first."""
    rows = report.report(door, caller, since=since, until=until, action=action, person=person)
    return StreamingResponse(rows, headers=report.HEADERS, media_type=report.MEDIA_TYPE)
