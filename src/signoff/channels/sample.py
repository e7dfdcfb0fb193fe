"""A made-up notification, for trying a channel. It is in no ledger, so its buttons decide nothing."""

import secrets
from datetime import UTC, datetime, timedelta

from signoff.model.money import Money
from signoff.model.state import Request, Sender, State, Status
from signoff.model.views import Event
from signoff.service.channel import Notification
from signoff.service.presenting import present

SAMPLE = "p_sample_"


def sample() -> Notification:
    now, proposal_id = datetime.now(UTC), f"{SAMPLE}{secrets.token_hex(4)}"
    state = State(
        id=proposal_id,
        status=Status.PENDING,
        explanation="This is a sample; nothing will run.",
        requester="signoff channel test",
        request=Request(action="sample", args={"amount_minor": 48_700}, reason="To try this channel."),
        origin=Sender(),
        received_at=now,
        expires_at=now + timedelta(minutes=30),
        digest="sample",
    )
    about = {"id": f"e_{proposal_id}", "proposal_id": proposal_id}
    event = Event(**about, type="sample", at=now, actor="system", door=None, data={})
    proposal = present(state).model_copy(update={"effect": "require_approval", "quorum": 1})
    return Notification(event, proposal, {"sample": Money(fields={"amount_minor": "EUR"})})
