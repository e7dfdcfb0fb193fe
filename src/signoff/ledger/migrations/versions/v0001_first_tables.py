"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=True)


def _seq_key() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False)


def _required(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def _optional(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text) for name in names]


def upgrade() -> None:
    op.create_table("settings", _key("name"), *_required("value"))
    op.create_table(
        "proposals",
        _key("id"),
        sa.Column("seq", sa.BigInteger, nullable=False),
        *_required("status", "action", "requester"),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("recovered_at", sa.DateTime),
        *_required("content", "head", "search", "state"),
    )
    op.create_index("proposals_by_seq", "proposals", ["seq"], unique=True)
    op.create_index("proposals_by_status", "proposals", ["status", "seq"])
    op.create_index("proposals_by_deadline", "proposals", ["status", "expires_at", "seq"])
    op.create_index("proposals_by_requester", "proposals", ["requester", "seq"])
    op.create_index("proposals_by_content", "proposals", ["content", "recovered_at"])
    op.create_table("tags", _key("tag"), _seq_key())
    op.create_table(
        "events",
        _seq_key(),
        *_required("chain", "type", "at", "actor"),
        *_optional("door", "message_id"),
        *_required("data", "commitments", "hash"),
    )
    op.create_index("events_by_chain", "events", ["chain", "seq"])
    op.create_table("event_details", _seq_key(), *_required("details"))
    op.create_table(
        "messages", _key("proposal_id"), _key("actor"), _key("message_id"), *_optional("envelope", "refusal")
    )
    op.create_table(
        "charges",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *_required("proposal_id", "limit_id", "rule", "group_id"),
        sa.Column("amount", sa.Double, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("live", sa.Boolean, nullable=False),
    )
    op.create_index("charges_by_group", "charges", ["limit_id", "group_id", "at"])
    op.create_index("charges_by_proposal", "charges", ["proposal_id"])
    op.create_table(
        "resources", _key("id"), *_optional("holder"), sa.Column("turn", sa.BigInteger, nullable=False)
    )
    op.create_table(
        "pauses",
        _key("action"),
        _key("requester"),
        *_optional("reason"),
        *_required("operator"),
        sa.Column("at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "tokens", _key("hash"), *_required("name"), sa.Column("created_at", sa.DateTime, nullable=False)
    )
