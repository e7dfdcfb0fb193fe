"""The page from which an auditor takes the report."""

from fastapi import Response
from fastapi.responses import StreamingResponse

from signoff.inbox.web import Me, pages
from signoff.service import report

router = pages()


@router.api_route("/report", methods=["GET", "HEAD"])
async def show_report(
    me: Me, download: str = "", since: str = "", until: str = "", action: str = "", person: str = ""
) -> Response:
    rows = report.report(me.door, me.name, since=since, until=until, action=action, person=person.strip())
    if download:
        return StreamingResponse(rows, headers=report.HEADERS, media_type=report.MEDIA_TYPE)
    return me.page("report.html", actions=sorted(me.door.live.actions))
