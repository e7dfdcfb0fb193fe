"""The Insights page, over the proposals that the viewer may read."""

import asyncio
from datetime import datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from fastapi import Response

from signoff.inbox import figures
from signoff.inbox.web import Form, Me, pages, redirect, text
from signoff.model.values import JsonObject
from signoff.service import feedback, queries

router = pages()

MAX_PROPOSALS = 5000


@router.api_route("/insights", methods=["GET", "HEAD"])
async def show_insights(me: Me, days: Literal["7", "30"] = "7") -> Response:
    now, zone = me.door.now(), ZoneInfo(me.door.live.directory.people[me.name].time_zone)
    first = now.astimezone(zone).date() - timedelta(days=int(days) - 1)
    asked, levels = await queries.oversight(
        me.door, me.name, datetime.combine(first, time(), zone), MAX_PROPOSALS
    )

    def work_out() -> JsonObject:
        return {
            "asked": len(asked),
            "is_cut": len(asked) == MAX_PROPOSALS,
            "approvers": figures.approvers(asked),
            "waits": figures.waits(asked),
            "timing": figures.days(asked, first, now, zone),
        }

    learned = await feedback.thresholds(me.door, me.name, None, None)
    shown = await asyncio.to_thread(work_out)  # The computation would block the event loop.
    return me.page("insights.html", days=days, zone=zone, learned=learned, levels=levels, **shown)


@router.post("/insights")
async def reset_thresholds(me: Me, form: Form) -> Response:
    await feedback.reset_thresholds(me.door, me.name, text(form, "action"), text(form, "requester"))
    me.flash("Those thresholds are back as they were configured.")
    return redirect("/insights")
