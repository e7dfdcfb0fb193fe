"""A made-up notification, for trying a channel. It is in no ledger, so its buttons decide nothing."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import get_origin

from signoff.model.money import Money
from signoff.model.views import Event, Proposal
from signoff.service.channel import Notification

SAMPLE = "p_sample_"


def sample() -> Notification:
    now, proposal_id = datetime.now(UTC), f"{SAMPLE}{secrets.token_hex(4)}"
    fields = Proposal.model_fields.items()
    empty: dict[str, object] = {
        name: [] if get_origin(one.annotation) is list else None for name, one in fields
    }
    proposal = Proposal.model_validate(
        empty
        | {"id": proposal_id, "kind": "action", "status": "pending", "final": False, "action": "sample"}
        | {"args": {"amount_minor": 48_700}, "digest": "sample", "requester": "signoff channel test"}
        | {"explanation": "This is a sample; nothing will run.", "reason": "To try this channel."}
        | {
            "effect": "require_approval",
            "quorum": 1,
            "run_by": "signoff",
            "over_budget": False,
            "adjustable": {},
        }
        | {"received_at": now, "expires_at": now + timedelta(minutes=30)}
    )
    event = Event(
        id=f"e_{proposal_id}",
        proposal_id=proposal_id,
        type="sample",
        at=now,
        actor="system",
        door=None,
        data={},
    )
    return Notification(event, proposal, {"sample": Money(fields={"amount_minor": "EUR"})})
