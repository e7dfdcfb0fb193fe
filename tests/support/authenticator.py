"""A passkey in software, for tests that need no browser. Chromium's own is tested in the slow layer."""

import hashlib
import json

import cbor2
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signoff.model import passkeys
from signoff.model.directory import Passkey
from signoff.model.passkeys import Assertion, Countersignature, PasskeyProof, encoded

_PRESENT, _VERIFIED = 1, 4


class Authenticator:
    def __init__(self, seed):
        self._key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(seed.encode()).digest())
        cose = cbor2.dumps({1: 1, 3: -8, -1: 6, -2: self._key.public_key().public_bytes_raw()})
        self.passkey = Passkey(id=encoded(seed.encode()), public_key=encoded(cose))
        self.listed = [self.passkey.model_dump()]

    def sign(self, statement, at, *, host="localhost", origin="http://localhost", verified=True):
        challenge = encoded(passkeys.challenge(statement, at.isoformat()))
        client = json.dumps({"type": "webauthn.get", "challenge": challenge, "origin": origin}).encode()
        data = hashlib.sha256(host.encode()).digest() + bytes([_PRESENT | _VERIFIED * verified, 0, 0, 0, 0])
        return Assertion(
            passkey=self.passkey,
            at=at.isoformat(),
            client_data=encoded(client),
            authenticator_data=encoded(data),
            signature=encoded(self._key.sign(data + hashlib.sha256(client).digest())),
        )

    def countersign(self, by, owner, passkey, at):
        return Countersignature(by=by, assertion=self.sign(passkeys.ownership("default", owner, passkey), at))

    def approval(self, name, proposal, at, *, vouched=None, grant_for=None, retractions=0, **how):
        """The body that the inbox makes."""
        statement = passkeys.approval("default", proposal.id, proposal.digest, name, grant_for, retractions)
        proof = PasskeyProof(
            assertion=self.sign(statement, at, **how),
            countersignature=vouched,
            grant_for=grant_for,
            retractions=retractions,
        )
        body = {"decision": "approve", "digest": proposal.digest, "passkey": proof.model_dump()}
        return body | ({"grant_for": grant_for} if grant_for else {})
