"""Remember the chat cards that were posted."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "cards",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("proposal_id", "channel", "person")),
        sa.Column("event", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("card", sa.Text, nullable=False),
    )
