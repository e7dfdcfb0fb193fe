"""One claim at a time for each proposal."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "claims",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
    )
