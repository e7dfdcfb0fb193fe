"""Who is signed in to the inbox. A session's cookie counts only while its row is here."""

import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer

_S = t.sessions.c
_OWNER = sa.select(_S.name).where(_S.id == sa.bindparam("id"), _S.expires_at > sa.bindparam("now"))


def begin(writer: Writer, name: str, lasts: timedelta) -> str:
    row = {
        "id": secrets.token_hex(16),
        "name": name,
        "created_at": writer.now,
        "expires_at": writer.now + lasts,
    }
    writer.connection.execute(t.sessions.delete().where(_S.name == name, _S.expires_at <= writer.now))
    writer.connection.execute(t.sessions.insert(), row)
    return str(row["id"])


def owner(reader: Reader, session_id: str, now: datetime) -> str | None:
    name: str | None = reader.connection.scalar(_OWNER, {"id": session_id, "now": now})
    return name


def owners(reader: Reader, *, began_before: datetime) -> set[str]:
    return set(reader.connection.scalars(sa.select(_S.name).where(_S.created_at < began_before).distinct()))


def end(writer: Writer, session_id: str) -> None:
    writer.connection.execute(t.sessions.delete().where(_S.id == session_id))


def end_all(writer: Writer, name: str) -> int:
    return writer.connection.execute(t.sessions.delete().where(_S.name == name)).rowcount
