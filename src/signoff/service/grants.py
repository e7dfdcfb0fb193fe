"""List and end grants. `evaluate.py` applies them, and `signatures.py` checks them again."""

from signoff.ledger import grants, needs
from signoff.ledger.grants import GrantRow
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.lifecycle.grants import givers
from signoff.model import views
from signoff.model.errors import SignoffError
from signoff.model.state import AuditEvent, Sender, State
from signoff.policy import approvers
from signoff.policy.readers import may_read
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.service.presenting import grant_offer


async def listed(door: Door, actor: str) -> list[views.Grant]:
    return [grant for grant, _, _ in await _in_force(door, actor)]


async def end(door: Door, actor: str, grant_id: str) -> None:
    found = next((each for each in await _in_force(door, actor) if each[0].id == grant_id), None)
    if found is None:
        raise SignoffError("not_found", "There is no such grant; it may have ended.")
    grant, row, origin = found
    is_concerned = actor in (origin.requester, *grant.given_by) or door.directory.is_operator(actor)
    if not (is_concerned or approvers.capacities(origin, actor, door.directory)):
        raise await door.refuse(
            actor, "end_grant", "Only its requester, an approver of its rule or an operator may end a grant."
        )

    await _end(door.service, row, door.sender(actor))


async def end_the_void(service: Service) -> None:
    """So that none comes back when its rule, or its giver's role, does."""

    def find(reader: Reader) -> list[GrantRow]:
        rows = grants.running(reader, service.ledger.now())
        return [row for row in rows if not _givers(service, reader.get(row.proposal_id))]

    for row in await service.ledger.read(find):
        await _end(service, row, Sender())


async def _end(service: Service, row: GrantRow, by: Sender) -> None:
    def change(writer: Writer) -> None:
        if grants.end(writer, row):
            writer.note(writer.get(row.proposal_id), AuditEvent("grant_ended", by))

    await service.ledger.write(change, needs.to_change(row.proposal_id))


def _givers(service: Service, origin: State) -> list[str]:
    is_its_rule = origin.ruling and origin.ruling.source in service.live.policy.source
    return (
        givers(origin, origin, origin.votes, service.directory, service.ledger.now()) if is_its_rule else []
    )


async def _in_force(door: Door, actor: str) -> list[tuple[views.Grant, GrantRow, State]]:
    def read(reader: Reader) -> list[tuple[views.Grant, GrantRow, State]]:
        found, directory, now = [], door.directory, door.now()
        for row in grants.running(reader, now):
            origin = reader.get(row.proposal_id)
            offer, names = grant_offer(origin), _givers(door.service, origin)
            if offer and names and row.used < offer.count and may_read(origin, actor, directory):
                grant = views.Grant(
                    id="g" + origin.id.removeprefix("p"),
                    proposal_id=origin.id,
                    requester=origin.requester,
                    covers=offer.covers,
                    given_by=names,
                    expires_at=row.expires_at,
                    used=row.used,
                    count=offer.count,
                )
                found.append((grant, row, origin))
        return found

    return await door.service.ledger.read(read)
