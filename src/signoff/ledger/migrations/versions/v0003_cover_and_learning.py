"""Absences, each day's interruptions, and learned thresholds."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "absences",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("ends_at", sa.DateTime, nullable=False),
        sa.Column("envelope", sa.Text, nullable=False),
    )
    op.create_table(
        "interruptions",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("day", sa.Text, nullable=False),
        sa.Column("cards", sa.Integer, nullable=False),
    )
    op.create_table(
        "thresholds",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("action", "requester", "configured")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("present", "samples", "moves")),
    )
