"""Events get an id and a position of their own, and signals that are still to be sent get a table."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _events()
    _requesters()
    op.create_table(
        "signals",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("actor", sa.Text, primary_key=True),
        sa.Column("message_id", sa.Text, primary_key=True),
        sa.Column("due_at", sa.DateTime, nullable=False),
    )
    op.create_index("signals_by_time", "signals", ["due_at"])


def _events() -> None:
    op.add_column("events", sa.Column("id", sa.Text))
    op.add_column("events", sa.Column("position", sa.BigInteger))
    op.add_column("events", sa.Column("position_hash", sa.Text))
    op.execute("UPDATE events SET id = 'e_' || seq, position = seq")
    with op.batch_alter_table("events") as events:
        # An older process that is still running gives no id, and so can change nothing.
        events.alter_column("id", existing_type=sa.Text, nullable=False)
    op.create_index("events_by_position", "events", ["position"], unique=True)
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE SEQUENCE event_numbers INCREMENT BY 16 OWNED BY events.seq")
        op.execute("SELECT setval('event_numbers', coalesce(max(seq), 0) + 1, false) FROM events")


def _requesters() -> None:
    old = sa.table(
        "requesters", sa.column("name"), sa.column("paid_off_at", sa.DateTime), sa.column("open_at_most")
    )
    rows = op.get_bind().execute(sa.select(old)).all()
    op.drop_table("requesters")
    new = op.create_table(
        "requesters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("paid_off_us", sa.BigInteger, nullable=False),
        sa.Column("open_at_most", sa.BigInteger, nullable=False),
    )
    for name, at, most in rows:
        micros = (at.replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
        op.get_bind().execute(new.insert(), {"name": name, "paid_off_us": micros, "open_at_most": most})
