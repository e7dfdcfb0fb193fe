"""The client calls that list, add and end absences."""

from datetime import date
from urllib.parse import quote

from signoff.client.scripts import HttpRequest, Script, fetch, given, query
from signoff.model import views
from signoff.model.values import exact


def away(
    *,
    ends: date | str,
    starts: date | str | None = None,
    delegate: str | None = None,
    person: str | None = None,
) -> Script[views.Absence]:
    """Say when you are away, by whole days or by times with a zone, and who may decide for you."""
    times = {
        name: when.isoformat() if isinstance(when, date) else when
        for name, when in given(starts=starts, ends=ends).items()
    }
    body = exact(times | given(delegate=delegate, person=person))
    return fetch(views.Absence, HttpRequest("POST", "v1/absences", body))


def absences() -> Script[list[views.Absence]]:
    """List current and future absences."""
    return (yield from query(views.AbsenceList, "v1/absences")).items


def end_absence(absence_id: str) -> Script[list[views.Absence]]:
    """End or cancel an absence. Returns those that remain."""
    path = f"v1/absences/{quote(absence_id.strip('.') or '-', safe='', errors='replace')}"
    return (yield from query(views.AbsenceList, path, "DELETE")).items
