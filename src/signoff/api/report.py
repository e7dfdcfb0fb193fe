"""The auditor's report."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from signoff.api.openapi import refuses
from signoff.api.requests import ApiDoor, Caller
from signoff.service import report

router = APIRouter(tags=["audit"])

_TIME = "Give a day, which counts in full and in UTC, or an RFC 3339 time."
SinceFilter = Annotated[str, Query(max_length=40, description=f"The start of the period. {_TIME}")]
UntilFilter = Annotated[str, Query(max_length=40, description=f"The end of the period. {_TIME}")]
ActionFilter = Annotated[str, Query(max_length=128, description="Include only this action's proposals.")]
PersonFilter = Annotated[
    str,
    Query(
        max_length=128,
        description="Include only proposals that this person or service requested, revised or decided,"
        " or that were made on their behalf.",
    ),
]
_CSV = {200: {"description": "The report, as CSV.", "content": {"text/csv": {"schema": {"type": "string"}}}}}


@router.get("/v1/report", response_class=StreamingResponse, responses=refuses("not_eligible") | _CSV)
async def get_report(
    door: ApiDoor,
    caller: Caller,
    since: SinceFilter = "",
    until: UntilFilter = "",
    action: ActionFilter = "",
    person: PersonFilter = "",
) -> StreamingResponse:
    """Download a CSV report with one row for each proposal, newest first.

    Only auditors and operators may do this.
    """
    rows = report.report(door, caller, since=since, until=until, action=action, person=person)
    return StreamingResponse(rows, headers=report.HEADERS, media_type=report.MEDIA_TYPE)
