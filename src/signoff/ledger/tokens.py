"""Tokens of the HTTP API. Only their hashes are kept, and a token's id is the start of that."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.state import AuditEvent

_T = t.tokens.c
_BY_HASH = sa.select(t.tokens).where(_T.hash == sa.bindparam("hash"))


@dataclass(frozen=True)
class Token:
    hash: str
    name: str
    created_at: datetime
    expires_at: datetime | None

    @property
    def id(self) -> str:
        return f"t_{self.hash[:12]}"

    def holds_at(self, now: datetime) -> bool:
        return self.expires_at is None or now < self.expires_at


def hash_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def create(writer: Writer, name: str, lasts: timedelta | None = None) -> str:
    secret = "sgn_" + secrets.token_urlsafe(32)
    token = Token(hash_of(secret), name, writer.now, writer.now + lasts if lasts else None)
    writer.connection.execute(t.tokens.insert(), vars(token))
    ends = token.expires_at and token.expires_at.isoformat()
    writer.note_on_the_gate(
        AuditEvent("token_created", data={"name": name, "token": token.id, "expires_at": ends})
    )
    return secret


def find(reader: Reader, hashed: str) -> Token | None:
    rows = reader.connection.execute(_BY_HASH, {"hash": hashed}).all()
    return Token(*rows[0]) if rows else None


def listed(reader: Reader) -> list[Token]:
    rows = reader.connection.execute(sa.select(t.tokens).order_by(_T.name, _T.created_at))
    return [Token(**row) for row in rows.mappings()]


def revoke(writer: Writer, token: Token) -> None:
    writer.lock(GATE)
    if writer.connection.execute(t.tokens.delete().where(_T.hash == token.hash)).rowcount:
        writer.note_on_the_gate(AuditEvent("token_revoked", data={"name": token.name, "token": token.id}))
