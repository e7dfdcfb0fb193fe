"""Tokens of the HTTP API. Only their hashes are kept, each signed by the API's key."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import sqlalchemy as sa

from signoff.ledger import seals
from signoff.ledger import tables as t
from signoff.ledger.chain import GATE
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model.directory import Key
from signoff.model.envelope import SigningKey
from signoff.model.state import AuditEvent
from signoff.model.values import JsonObject

_T = t.tokens.c
_UNSIGNED = "unsigned tokens"  # set by the migration that brought signatures
SIGNER = "signer of tokens"  # only so that a command can tell that it has the wrong key
BY_HASH = sa.select(t.tokens).where(_T.hash == sa.bindparam("hash"))


@dataclass(frozen=True)
class Token:
    hash: str
    name: str
    created_at: datetime
    expires_at: datetime | None
    seal: str | None = None

    @property
    def id(self) -> str:
        return f"t_{self.hash[:12]}"

    def holds_at(self, now: datetime) -> bool:
        return self.expires_at is None or now < self.expires_at

    def statement(self, deployment: str) -> JsonObject:
        times = [it and it.astimezone(UTC).isoformat() for it in (self.created_at, self.expires_at)]
        about = {"hash": self.hash, "name": self.name, "lasts": times}
        return {"format": "signoff.token/1", "deployment": deployment, **about}


@lru_cache(4096)
def is_signed(token: Token, deployment: str, api_keys: tuple[Key, ...]) -> bool:
    return seals.holds(token.seal, token.statement(deployment), api_keys)


def hash_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def create(writer: Writer, key: SigningKey, name: str, lasts: timedelta | None = None) -> str:
    secret = "sgn_" + secrets.token_urlsafe(32)
    token = Token(hash_of(secret), name, writer.now, writer.now + lasts if lasts else None)
    writer.connection.execute(t.tokens.insert(), vars(token) | {"seal": _seal(writer, key, token)})
    ends = token.expires_at and token.expires_at.isoformat()
    writer.note_on_the_gate(
        AuditEvent("token_created", data={"name": name, "token": token.id, "expires_at": ends})
    )
    return secret


def await_signing(reader: Reader) -> bool:
    return reader.setting(_UNSIGNED) is not None and bool(listed(reader))


def set_signer(writer: Writer, key: SigningKey, *, may_sign_old_tokens: bool) -> None:
    """Earlier releases signed no token. Theirs are signed once, and only if the ledger has no signed one."""
    writer.lock(GATE)
    writer.set(SIGNER, key.public.public_key)
    if writer.setting(_UNSIGNED) is None:
        return
    writer.unset(_UNSIGNED)
    if may_sign_old_tokens and (found := listed(writer)) and not any(token.seal for token in found):
        for token in found:
            writer.connection.execute(
                t.tokens.update().where(_T.hash == token.hash).values(seal=_seal(writer, key, token))
            )
        writer.note_on_the_gate(
            AuditEvent("tokens_signed", data={"tokens": {it.id: it.name for it in found}})
        )


def _seal(writer: Writer, key: SigningKey, token: Token) -> str:
    return seals.make(key, token.statement(str(writer.setting("deployment"))))


def find(reader: Reader, hashed: str) -> Token | None:
    rows = reader.rows(BY_HASH, hash=hashed)
    return Token(*rows[0]) if rows else None


def listed(reader: Reader) -> list[Token]:
    rows = reader.connection.execute(sa.select(t.tokens).order_by(_T.name, _T.created_at))
    return [Token(**row) for row in rows.mappings()]


def revoke(writer: Writer, token: Token) -> None:
    writer.lock(GATE)
    if writer.connection.execute(t.tokens.delete().where(_T.hash == token.hash)).rowcount:
        writer.note_on_the_gate(AuditEvent("token_revoked", data={"name": token.name, "token": token.id}))
