"""Absence and delegation, as people set them through a door."""

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import structlog

from signoff.ledger import people
from signoff.ledger.chain import GATE
from signoff.ledger.writer import Writer
from signoff.model.bodies import AbsenceBody
from signoff.model.errors import SignoffError, invalid, suggest
from signoff.model.state import AuditEvent
from signoff.model.values import fingerprint
from signoff.model.views import Absence
from signoff.service.door import Door

log = structlog.get_logger()

LONGEST = timedelta(days=366)
MOST_EACH = 20


async def listed(door: Door, actor: str) -> list[Absence]:
    """People may see each other's absences. A service may not, or it could learn when nobody is watching."""
    service = door.service
    if actor not in service.live.directory.people and not service.live.directory.reads_everything(actor):
        raise SignoffError("not_eligible", "Only people and auditors may read absences.")
    return await service.ledger.read(
        lambda reader: service.availability.absences(reader, service.ledger.now())
    )


async def add(door: Door, actor: str, body: AbsenceBody) -> tuple[Absence, bool]:
    """Store an absence, and say whether it is new."""
    service, person = door.service, body.person or actor
    if actor not in service.live.directory.people:
        raise await door.refuse(actor, "absence", "Only a person can be away.")
    if person != actor and (body.delegate or not service.live.directory.is_operator(actor)):
        raise await door.refuse(
            actor,
            "absence",
            "Only an operator may mark someone else away, and only the absent person may name a delegate.",
        )
    absence = _read(door, actor, person, body)
    service.allowances.take(actor, "messages")
    envelope = door.seal("absence", actor, GATE, None, absence.model_dump(mode="json", exclude={"by"}))

    def keep(writer: Writer) -> tuple[Absence, bool]:
        own = [each for each in service.availability.absences(writer, writer.now) if each.person == person]
        for other in (
            each for each in own if each.starts_at < absence.ends_at and absence.starts_at < each.ends_at
        ):
            same_start = other.starts_at == absence.starts_at or (
                not body.starts and other.starts_at <= writer.now
            )
            if same_start and (other.ends_at, other.delegate) == (absence.ends_at, absence.delegate):
                return other, False
            raise SignoffError(
                "overlap", f"{person} is away for some of that time already; end {other.id} first."
            )
        if len(own) >= MOST_EACH:
            raise invalid({"person": f"may have at most {MOST_EACH} absences ahead"})
        people.drop_absence(writer, absence.id)  # one whose signature no longer holds
        people.keep_absence(writer, absence.id, absence.ends_at, envelope.model_dump_json())
        writer.note_on_the_gate(AuditEvent("absence_set", envelope.sender, absence.model_dump(mode="json")))
        return absence, True

    made = await door.write_once(door.sender(actor, "absence", body.model_dump()), keep)
    await _take_effect(door)
    return made or await _made_earlier(door, absence)


async def _made_earlier(door: Door, asked: Absence) -> tuple[Absence, bool]:
    """The absence that an earlier copy of this request made, or the one asked for if that has ended."""
    same = (asked.person, asked.ends_at, asked.delegate)
    found = (
        each for each in await listed(door, asked.by) if (each.person, each.ends_at, each.delegate) == same
    )
    return next(found, asked), False


async def end(door: Door, actor: str, absence_id: str) -> None:
    service = door.service
    found = next((each for each in await listed(door, actor) if each.id == absence_id), None)
    if found is None:
        raise SignoffError("not_found", "There is no such absence; it may have ended.")
    if actor not in (found.person, found.delegate) and not service.live.directory.is_operator(actor):
        raise await door.refuse(
            actor, "absence", "Only the absent person, their delegate or an operator may end an absence."
        )

    by = door.sender(actor, "end absence", found.id)

    def drop(writer: Writer) -> None:
        if people.drop_absence(writer, found.id):
            writer.note_on_the_gate(AuditEvent("absence_ended", by, found.model_dump(mode="json")))

    await door.write_once(by, drop)
    await _take_effect(door)


async def _take_effect(door: Door) -> None:
    await door.service.refresh()
    try:
        await door.service.workflows.sweep_now()  # so that pending proposals follow the change at once
    except SignoffError as error:
        log.warning("sweep.not_triggered", cause=str(error.__cause__), advice="the next sweep will do")


def _read(door: Door, actor: str, person: str, body: AbsenceBody) -> Absence:
    known, now = door.service.live.directory.people, door.service.ledger.now()
    for field, name in (("person", person), ("delegate", body.delegate)):
        if name is not None and name not in known:
            raise invalid({field: f"must name a person in the directory{suggest(name, known)}"})
    if body.delegate == person:
        raise invalid({"delegate": "must be someone else"})
    zone = ZoneInfo(known[person].time_zone)
    starts_at = _moment("starts", body.starts, zone, 0) if body.starts else now
    ends_at = _moment("ends", body.ends, zone, 1)
    if ends_at <= max(starts_at, now):
        raise invalid({"ends": "must be in the future, and after the start"})
    if ends_at - starts_at > LONGEST:
        raise invalid({"ends": f"must be at most {LONGEST.days} days after the start"})
    absence_id = "a_" + fingerprint([person, starts_at.isoformat(), ends_at.isoformat()])[-16:]
    return Absence(
        id=absence_id, person=person, delegate=body.delegate, starts_at=starts_at, ends_at=ends_at, by=actor
    )


def _moment(field: str, text: str, zone: ZoneInfo, days_on: int) -> datetime:
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            day = date.fromisoformat(text.strip()) + timedelta(days=days_on)
            return datetime.combine(day, time(), zone).astimezone(UTC)
        if (moment := datetime.fromisoformat(text.strip())).tzinfo:
            return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise invalid(
        {field: "must be a day such as 2030-07-14, or a time with its zone such as 2030-07-14T13:00Z"}
    )
