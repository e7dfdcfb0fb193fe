"""The Insights page, over the proposals that the viewer may read."""

from datetime import datetime, time, timedelta
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from fastapi import Response

from signoff.desk import hindsight
from signoff.inbox import figures
from signoff.inbox.web import Form, Me, go, pages, text
from signoff.ledger import tags
from signoff.ledger.listing import Listing, count, select
from signoff.ledger.reader import Reader
from signoff.model.ruling import Level
from signoff.model.values import JsonObject

router = pages()

MOST_PROPOSALS = 5000


@router.api_route("/insights", methods=["GET", "HEAD"])
async def show_insights(me: Me, days: Literal["7", "30"] = "7") -> Response:
    desk, readable = me.door.desk, me.door.readable_by(me.name)
    now, zone = desk.ledger.now(), ZoneInfo(desk.live.directory.people[me.name].time_zone)
    first = now.astimezone(zone).date() - timedelta(days=int(days) - 1)

    def tagged(tag: str) -> Listing:
        return Listing(readable, only=tags.has_any([tag]), since=datetime.combine(first, time(), zone))

    def read(reader: Reader) -> JsonObject:
        asked = select(reader, tagged(tags.ASKED), skip=0, size=MOST_PROPOSALS)
        return {
            "asked": len(asked),
            "is_cut": len(asked) == MOST_PROPOSALS,
            "approvers": figures.approvers(asked),
            "waits": figures.waits(asked),
            "timing": figures.days(asked, first, now, zone),
            "levels": {level: count(reader, tagged(tags.at_level(level))) for level in get_args(Level)},
        }

    learned = await hindsight.thresholds(me.door, me.name, None, None)
    return me.page("insights.html", days=days, zone=zone, learned=learned, **await desk.ledger.read(read))


@router.post("/insights")
async def reset_thresholds(me: Me, form: Form) -> Response:
    await hindsight.reset_thresholds(me.door, me.name, text(form, "action"), text(form, "requester"))
    me.say("Those thresholds are back as they were configured.")
    return go("/insights")
