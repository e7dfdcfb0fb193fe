"""The signed envelope of every start and signal. Temporal itself doesn't say who sent one."""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from signoff.model.directory import Directory, Key
from signoff.model.errors import SignoffError
from signoff.model.state import Sender
from signoff.model.values import Frozen, Json, JsonObject, canonical, exact, fingerprint, has_a_zone, parse

MessageKind = Literal[
    "propose",
    "decide",
    "answer",
    "revise",
    "withdraw",
    "settle",
    "claim",
    "report",
    "retract",
    "feedback",
    "comment",
    "absence",
    "check",
]
Label = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,128}$")]

TEMPORAL_DOOR = "temporal"
CHECK = "check"  # stands for the proposal's id where none is made


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Envelope(Frozen):
    model_config = ConfigDict(strict=True)

    v: Literal[1]
    deployment: Label
    key_id: Label
    message_id: Label
    kind: MessageKind
    proposal_id: Label
    digest: Annotated[str, Field(max_length=128)] | None
    actor: Label
    door: Label
    issued_at: Annotated[Label, AfterValidator(has_a_zone)]  # kept as text: these very characters are signed
    body: Annotated[JsonObject, AfterValidator(exact)]
    signature: Label

    @classmethod
    def read(cls, raw: bytes) -> Self:
        try:
            return cls.model_validate(parse(raw))
        except SignoffError as error:
            raise unverified(f"it is not an envelope ({error.detail})") from None
        except ValidationError as error:
            fields = sorted({str(found["loc"][0]) for found in error.errors() if found["loc"]})
            known = [name for name in fields if name in cls.model_fields]
            raise unverified(f"it is not an envelope{'; check ' * bool(known)}{', '.join(known)}") from None

    @property
    def sender(self) -> Sender:
        return Sender(actor=self.actor, door=self.door, message_id=self.message_id)

    @property
    def content(self) -> JsonObject:
        return {name: value for name, value in self.body.items() if name != "salt"}

    def raw(self) -> bytes:
        return self.model_dump_json().encode()

    def statement(self) -> JsonObject:
        """What is signed. The body enters by its hash, so that the signature can outlive an erasure."""
        return {**self.model_dump(exclude={"signature", "body"}), "body": fingerprint(self.body)}

    def verify(
        self, directory: Directory, deployment: str, proposal_id: str, *, recorded: bool = False
    ) -> Key:
        """Return the key that vouches for the actor. A retired key vouches only for what is `recorded`."""
        key, owner = directory.keys.get(self.key_id, (None, None))
        if key is None or not is_sealed(self.statement(), {**dict(key), "signature": self.signature}):
            raise unverified("no key in the directory signed it")
        if key.status == "revoked" or (key.status == "retired" and not recorded):
            raise unverified(f"its key is {key.status}")
        if (self.deployment, self.proposal_id) != (deployment, proposal_id):
            raise unverified("it was signed for another deployment or proposal")
        if owner is not None and (self.actor, self.door) != (owner, TEMPORAL_DOOR):
            raise unverified(f"its key signs only for its owner, at the door {TEMPORAL_DOOR!r}")
        if self.actor not in directory:
            raise unverified("its actor is not in the directory")
        return key


def is_sealed(statement: JsonObject, by: Mapping[str, Json]) -> bool:
    """Whether the key that `by` names signed it. The caller decides whether to trust that key."""
    try:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(by["public_key"], validate=True))
        key.verify(base64.b64decode(by["signature"], validate=True), canonical(statement))
    except (InvalidSignature, ValueError, TypeError, KeyError, RecursionError):
        return False
    return True


def unverified_sender(raw: bytes) -> Sender:
    """The sender under which an unverified message is filed, so that a forger can't use up a real id."""
    return Sender(door=TEMPORAL_DOOR, message_id=hashlib.sha256(raw).hexdigest())


def unverified(why: str) -> SignoffError:
    return SignoffError("unverified", f"The message was ignored: {why}.")


@dataclass(frozen=True)
class SigningKey:
    _key: Ed25519PrivateKey = field(default_factory=Ed25519PrivateKey.generate)

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise ValueError("this is not an unencrypted Ed25519 private key in PEM form")
        return cls(key)

    def pem(self) -> bytes:
        return self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    @cached_property
    def public(self) -> Key:
        return Key(public_key=_base64(self._key.public_key().public_bytes_raw()))

    def sign(self, statement: JsonObject) -> dict[str, str]:
        """Each kind of statement has a `format` of its own, so that one can't pass for another."""
        signature = _base64(self._key.sign(canonical(statement)))
        return {"public_key": self.public.public_key, "signature": signature}

    def secret_for(self, purpose: str) -> str:
        return hmac.digest(self._key.private_bytes_raw(), purpose.encode(), "sha256").hex()

    def seal(
        self,
        kind: MessageKind,
        body: JsonObject,
        *,
        deployment: str,
        proposal_id: str,
        digest: str | None,
        actor: str,
        door: str,
        now: datetime,
        message_id: str | None = None,
    ) -> Envelope:
        unsigned = Envelope(
            v=1,
            deployment=deployment,
            key_id=self.public.id,
            message_id=message_id or secrets.token_hex(16),
            kind=kind,
            proposal_id=proposal_id,
            digest=digest,
            actor=actor,
            door=door,
            issued_at=now.isoformat(),
            body={**body, "salt": secrets.token_hex(16)},
            signature="-",
        )
        return unsigned.model_copy(update={"signature": self.sign(unsigned.statement())["signature"]})
