"""The signals that commits owe to workflows. Each is stored with its commit, and deleted once it is sent."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.engines import Statement
from signoff.model.envelope import Envelope

DUE_AFTER = timedelta(seconds=3)  # if it hasn't been sent by then, any process sends it

SignalKey = tuple[str, str, str]

_S, _M = t.signals.c, t.messages.c
_KEY = sa.tuple_(*t.signals.primary_key)
_INSERT = t.signals.insert().inline()
# A row that another transaction holds is never waited for. At worst its signal is sent once more.
_FREE = sa.select(*t.signals.primary_key).with_for_update(skip_locked=True).correlate(None)
_DROP_ALL = t.signals.delete().where(_KEY.in_(_FREE.where(_S.proposal_id == sa.bindparam("proposal"))))
_ANY_DUE = sa.select(_S.due_at).where(_S.due_at <= sa.bindparam("now")).limit(1)
_WITH_ENVELOPES = sa.select(*t.signals.primary_key, _M.envelope).outerjoin_from(
    t.signals, t.messages, sa.and_(*(column == _M[column.name] for column in t.signals.primary_key))
)


@dataclass(frozen=True)
class Signal:
    """With no envelope, it only starts the workflow or has it read the ledger anew."""

    key: SignalKey
    envelope: Envelope | None = None

    @classmethod
    def of(cls, envelope: Envelope) -> Self:
        return cls((envelope.proposal_id, envelope.actor, envelope.message_id), envelope)

    @classmethod
    def to_wake(cls, proposal_id: str) -> Self:
        return cls((proposal_id, "", secrets.token_hex(8)))

    @property
    def proposal_id(self) -> str:
        return self.key[0]


def to_store(signal: Signal, now: datetime) -> Statement:
    names = (column.name for column in t.signals.primary_key)
    return _INSERT, {**dict(zip(names, signal.key, strict=True)), "due_at": now + DUE_AFTER}


def to_drop_all(proposal_id: str) -> Statement:
    return _DROP_ALL, {"proposal": proposal_id}


def any_is_due(connection: sa.Connection, now: datetime) -> bool:
    return connection.scalar(_ANY_DUE, {"now": now}) is not None


def take_due(connection: sa.Connection, now: datetime, most: int) -> list[Signal]:
    """They fall due again later, in case this process fails to send them too."""
    due = _WITH_ENVELOPES.where(_S.due_at <= now).order_by(_S.due_at).limit(most)
    rows = connection.execute(due.with_for_update(of=t.signals, skip_locked=True)).all()
    taken = [
        Signal(
            (row.proposal_id, row.actor, row.message_id),
            row.envelope and Envelope.model_validate_json(row.envelope),
        )
        for row in rows
    ]
    later = t.signals.update().where(_KEY.in_([each.key for each in taken])).values(due_at=now + DUE_AFTER)
    connection.execute(later)
    return taken


def forget(connection: sa.Connection, sent: Collection[SignalKey]) -> None:
    connection.execute(t.signals.delete().where(_KEY.in_(_FREE.where(_KEY.in_(sent)))))
