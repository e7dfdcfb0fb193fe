"""Users and groups from SCIM, the audited directory, passkeys, and signatures on tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("seal", sa.Text))
    op.execute(
        "INSERT INTO settings (name, value) SELECT 'unsigned tokens', '1' WHERE EXISTS (SELECT 1 FROM tokens)"
    )
    op.create_table(
        "scim_records",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("seal", sa.Text, nullable=False),
    )
    op.create_index("scim_records_by_version", "scim_records", ["version"])
    op.create_table(
        "members",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("entry", sa.Text, nullable=False),
    )
    op.create_table(
        "passkeys",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("public_key", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("countersignature", sa.Text),
    )
