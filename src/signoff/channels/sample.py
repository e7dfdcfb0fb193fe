"""A made-up notice, for trying a channel. It is in no ledger, so its buttons decide nothing."""

import secrets
from datetime import UTC, datetime, timedelta

from signoff.channels import Notice
from signoff.model.views import Event, Proposal

SAMPLE = "p_sample_"


def sample() -> Notice:
    now, proposal_id = datetime.now(UTC), f"{SAMPLE}{secrets.token_hex(4)}"
    absent = ("on_behalf_of", "confidence", "inspection", "rule", "policy_version", "ended_at", "result")
    proposal = Proposal.model_validate(
        dict.fromkeys((*absent, "supersedes", "superseded_by", "reference", "parent"))
        | {
            name: []
            for name in ("evidence", "approver_roles", "votes", "editors", "needs", "children", "steps")
        }
        | {"id": proposal_id, "kind": "action", "status": "pending", "final": False, "action": "sample"}
        | {"args": {"amount_minor": 48_700}, "digest": "sample", "requester": "signoff channel test"}
        | {"explanation": "This is a sample; nothing will run.", "reason": "To try this channel."}
        | {
            "effect": "require_approval",
            "quorum": 1,
            "run_by": "signoff",
            "received_at": now,
            "expires_at": now + timedelta(minutes=30),
        }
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
    return Notice(event, proposal, {"sample": {"amount_minor": "EUR"}})
