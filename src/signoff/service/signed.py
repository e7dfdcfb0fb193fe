"""Take an envelope that its sender signed, from a broker or a Temporal caller, and say what came of it."""

from signoff.ledger.writer import Signed
from signoff.model.envelope import TEMPORAL_DOOR, Envelope, unverified
from signoff.service import commands, proposing
from signoff.service.commands import Acknowledgement
from signoff.service.core import Service
from signoff.service.door import unavailable_if_out_of_date


async def take(service: Service, envelope: Envelope, patience_seconds: float) -> Acknowledgement:
    """Once it returns, the message is durable. It raises the message's refusal."""
    with unavailable_if_out_of_date():
        service.live.require_current()
    key = envelope.verify(service.live.directory, service.deployment, envelope.proposal_id)
    if envelope.door != TEMPORAL_DOOR:
        raise unverified("only a person's or a service's own key can sign here")
    if envelope.kind == "propose":
        return await proposing.store(service, Signed(envelope, key))
    state = await service.get(envelope.proposal_id)
    return await commands.deliver(service, Signed(envelope, key), state, patience_seconds)
