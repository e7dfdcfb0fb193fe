"""Tokens that end, workers' heartbeats, and requesters' limits."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("expires_at", sa.DateTime))
    op.create_table(
        "workers",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("id", "task_queue")),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.Column("running", sa.Boolean, nullable=False),
    )
    op.create_table(
        "requesters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("paid_off_at", sa.DateTime, nullable=False),
        sa.Column("open_at_most", sa.BigInteger, nullable=False),
    )
