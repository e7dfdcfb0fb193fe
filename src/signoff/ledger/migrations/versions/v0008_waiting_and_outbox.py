"""Held proposals and deliveries wait in tables. A chat card remembers what it shows. Search has its table."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "waiting",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("hook", sa.Text, nullable=False),
        sa.Column("requester", sa.Text, nullable=False),
        sa.Column("resource", sa.Text),
        sa.Column("held_for", sa.Text),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime),
        sa.Column("turn_until", sa.DateTime),
    )
    op.create_index("waiting_by_hook", "waiting", ["action", "hook", "held_for", "failures", "seq"])
    op.create_index("waiting_by_resource", "waiting", ["resource", "seq"])
    op.create_table(
        "outbox",
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("event", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("queued_at", sa.DateTime, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
    )
    op.create_index("outbox_by_time", "outbox", ["queue", "due_at", "event"])
    op.add_column("cards", sa.Column("shows", sa.Text))
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "search_texts",
        sa.Column("seq", number, primary_key=True, autoincrement=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.execute("INSERT INTO search_texts SELECT seq, replace(search, '\u0451', '\u0435') FROM proposals")
    op.drop_column("proposals", "search")
