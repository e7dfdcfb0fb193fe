"""The ledger's tables as they are today. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime

import sqlalchemy as sa

metadata = sa.MetaData()


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so none is stored in either database."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


settings = sa.Table(
    "settings",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

# `state` is the proposal. The other columns serve lookups, and `seq` is that of its first event.
proposals = sa.Table(
    "proposals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("requester", sa.Text, nullable=False),
    sa.Column("received_at", Moment, nullable=False),
    sa.Column("expires_at", Moment, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("recovered_at", Moment),  # when an unclear attempt turned out to have succeeded
    sa.Column("head", sa.Text, nullable=False),  # the hash of its last event
    sa.Column("state", sa.Text, nullable=False),
    sa.Index("proposals_by_seq", "seq", unique=True),
    sa.Index("proposals_by_status", "status", "seq"),
    sa.Index("proposals_by_deadline", "status", "expires_at", "seq"),
    sa.Index("proposals_by_requester", "requester", "seq"),
    sa.Index("proposals_by_content", "content", "recovered_at"),
)

# Some of what a proposal's readers see, case-folded. A search reads every row, so the rows are kept small.
search_texts = sa.Table(
    "search_texts",
    metadata,
    sa.Column(
        "seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    sa.Column("text", sa.Text, nullable=False),
)

# What lists find proposals by; see `tags.py`.
tags = sa.Table(
    "tags",
    metadata,
    sa.Column("tag", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
)

# `chain` is a proposal's id, or "gate". `seq` rises along each chain. For the last two, see `positions.py`.
events = sa.Table(
    "events",
    metadata,
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("chain", sa.Text, nullable=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("at", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("door", sa.Text),
    sa.Column("message_id", sa.Text),
    sa.Column("data", sa.Text, nullable=False),
    sa.Column("commitments", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("position", sa.BigInteger),
    sa.Column("position_hash", sa.Text),
    sa.Index("events_by_chain", "chain", "seq"),
    sa.Index("events_by_position", "position", unique=True),
)

event_details = sa.Table(
    "event_details",
    metadata,
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("details", sa.Text, nullable=False),
)

# Each message that has been dealt with, so that it counts once. Unverified ones have no envelope.
# Requests about the gate itself, such as a pause, stand under the id "gate" and have none either.
messages = sa.Table(
    "messages",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("actor", sa.Text, primary_key=True),
    sa.Column("message_id", sa.Text, primary_key=True),
    sa.Column("envelope", sa.Text),
    sa.Column("refusal", sa.Text),
)

# See `signals.py`. The key is that of the message to be sent, if there is one.
signals = sa.Table(
    "signals",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("actor", sa.Text, primary_key=True),
    sa.Column("message_id", sa.Text, primary_key=True),
    sa.Column("due_at", Moment, nullable=False),
    sa.Index("signals_by_time", "due_at"),
)

# The claim that each proposal holds or has used. It backs up the lifecycle's rule of one claim at a time.
claims = sa.Table(
    "claims",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, nullable=False),
)

charges = sa.Table(
    "charges",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("proposal_id", sa.Text, nullable=False),
    sa.Column("limit_id", sa.Text, nullable=False),
    sa.Column("rule", sa.Text, nullable=False),
    sa.Column("group_id", sa.Text, nullable=False),
    sa.Column("amount", sa.Double, nullable=False),
    sa.Column("at", Moment, nullable=False),
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Index("charges_by_group", "limit_id", "group_id", "at"),
    sa.Index("charges_by_proposal", "proposal_id"),
)

# `turn` goes up whenever a resource is taken or given back.
resources = sa.Table(
    "resources",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text),
    sa.Column("turn", sa.BigInteger, nullable=False),
)

# See `waiting.py`.
waiting = sa.Table(
    "waiting",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),  # of the event by which it got its place
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("hook", sa.Text, nullable=False),
    sa.Column("requester", sa.Text, nullable=False),
    sa.Column("resource", sa.Text),
    sa.Column("held_for", sa.Text),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("due_at", Moment),  # it is not woken before this
    sa.Column("turn_until", Moment),  # until then, a worker is taken to be dealing with it
    sa.Index("waiting_by_hook", "action", "hook", "held_for", "failures", "seq"),
    sa.Index("waiting_by_resource", "resource", "seq"),
)

# See `outbox.py`.
outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("queue", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("event", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("queued_at", Moment, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("due_at", Moment, nullable=False),
    sa.Index("outbox_by_time", "queue", "due_at", "event"),
)

# An empty `action` or `requester` stands for all.
pauses = sa.Table(
    "pauses",
    metadata,
    sa.Column("action", sa.Text, primary_key=True),
    sa.Column("requester", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text),
    sa.Column("operator", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
)

# The chat cards that were posted, so that they can be kept up to date. `event` is the one that caused it.
cards = sa.Table(
    "cards",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("person", sa.Text, primary_key=True),
    sa.Column("event", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("card", sa.Text, nullable=False),
    sa.Column("shows", sa.Text),  # the fingerprint of its content, if that is known
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("expires_at", Moment),
    sa.Column("seal", sa.Text),
)

# See `scim_records.py`.
scim_records = sa.Table(
    "scim_records",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
    sa.Column("seal", sa.Text, nullable=False),
    sa.Index("scim_records_by_version", "version"),
)

# See `members.py`.
members = sa.Table(
    "members",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("entry", sa.Text, nullable=False),
)

# See `passkeys.py`.
passkeys = sa.Table(
    "passkeys",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("public_key", sa.Text, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("countersignature", sa.Text),
)

# See `callers.py`.
callers = sa.Table(
    "callers",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("at", Moment, nullable=False),
)

# See `grants.py`.
grants = sa.Table(
    "grants",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("expires_at", Moment, nullable=False),
    sa.Column("used", sa.Integer, nullable=False, server_default="0"),
    sa.Column("ended", sa.Boolean, nullable=False),
    sa.Index("grants_by_scope", "scope", "expires_at"),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("expires_at", Moment, nullable=False),
    sa.Index("sessions_by_name", "name"),
)

# Each is kept as the envelope that a door signed, so that a worker can't make anyone a delegate.
absences = sa.Table(
    "absences",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("ends_at", Moment, nullable=False),
    sa.Column("envelope", sa.Text, nullable=False),
)

# The cards that a person with a budget got on their latest day.
interruptions = sa.Table(
    "interruptions",
    metadata,
    sa.Column("person", sa.Text, primary_key=True),
    sa.Column("day", sa.Text, nullable=False),
    sa.Column("cards", sa.Integer, nullable=False),
)

# Keyed by the configured thresholds too, so that editing those starts afresh. The rest is JSON.
thresholds = sa.Table(
    "thresholds",
    metadata,
    sa.Column("action", sa.Text, primary_key=True),
    sa.Column("requester", sa.Text, primary_key=True),
    sa.Column("configured", sa.Text, primary_key=True),
    sa.Column("present", sa.Text, nullable=False),
    sa.Column("samples", sa.Text, nullable=False),
    sa.Column("moves", sa.Text, nullable=False),
)

# What each version of the shadow policy made of a proposal. `verdicts` is set where that differs.
shadows = sa.Table(
    "shadows",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("verdicts", sa.Text),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("task_queue", sa.Text, primary_key=True),
    sa.Column("seen_at", Moment, nullable=False),
    sa.Column("running", sa.Boolean, nullable=False),
)

# See `rate_limits.py`.
requesters = sa.Table(
    "requesters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("paid_off_us", sa.BigInteger, nullable=False),  # microseconds since 1970
    sa.Column("open_at_most", sa.BigInteger, nullable=False),
)
