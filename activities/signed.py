"""The activity behind `Signer.claim` and `Signer.report`."""

import structlog
from temporalio import activity

from signoff.activities.retries import refusal
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.service import signed
from signoff.service.core import Service
from signoff.service.presenting import present_permit
from signoff.service.workflow_steps import outcome_of
from signoff.workflows import wire

_PATIENCE_SECONDS = 20


class SignedActivity:
    def __init__(self, service: Service) -> None:
        self._service = service

    @activity.defn(name=wire.TAKE_SIGNED)
    async def take(self, message: bytes) -> wire.Counted:
        try:
            envelope = Envelope.read(message)
            structlog.contextvars.bind_contextvars(proposal_id=envelope.proposal_id)
            answer = await signed.take(self._service, envelope, _PATIENCE_SECONDS)
            if not answer.counted:
                raise SignoffError("unavailable", "No worker counted it in time; send it again.")
        except SignoffError as error:
            raise refusal(error) from None
        state = answer.state
        is_its_claim = (
            envelope.kind == "claim" and state.claim and state.claim.permit == envelope.body["permit_hash"]
        )
        return wire.Counted(
            outcome_of(state), present_permit(state, "").model_dump_json() if is_its_claim else None
        )
