"""Check what a person's own device has signed with WebAuthn. No key of Signoff's can sign for it."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from signoff.model.directory import Base64Url, Directory, Passkey
from signoff.model.errors import SignoffError
from signoff.model.values import Frozen, JsonObject, canonical, has_a_zone

_LOCAL = "localhost"


class Assertion(Frozen):
    passkey: Passkey
    at: Annotated[str, Field(max_length=40), AfterValidator(has_a_zone)]  # it is part of the challenge
    client_data: Base64Url
    authenticator_data: Base64Url
    signature: Base64Url

    @property
    def origin(self) -> str:
        return str(json.loads(decoded(self.client_data))["origin"])


class Countersignature(Frozen):
    by: str
    assertion: Assertion


class PasskeyProof(Frozen):
    """All that it takes to check an approval, with neither the ledger nor the API's key."""

    assertion: Assertion
    countersignature: Countersignature | None = None  # unless the config lists the passkey
    grant_for: str | None = None
    retractions: int = 0  # so that an approval that was taken back can't be sent again


@dataclass(frozen=True)
class Site:
    """Where the inbox is. A browser signs only for the site that it is on."""

    host: str
    origin: str | None  # None for any port of localhost

    @classmethod
    def at(cls, public_url: str | None) -> Self:
        """WebAuthn takes no IP address, so loopback is called localhost."""
        url = urlsplit(public_url or f"http://{_LOCAL}")
        if url.hostname is None or (url.scheme == "http" and url.hostname in (_LOCAL, "127.0.0.1", "::1")):
            return cls(_LOCAL, None)
        return cls(url.hostname, f"{url.scheme}://{url.netloc.lower().removesuffix(':443')}")

    def origin_for(self, seen: str) -> str:
        return self.origin or (seen if re.fullmatch(rf"http://{_LOCAL}(:\d+)?", seen) else f"http://{_LOCAL}")


def decoded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def approval(
    deployment: str,
    proposal_id: str,
    digest: str | None,
    approver: str,
    grant_for: str | None,
    retractions: int,
) -> JsonObject:
    return {
        "format": "signoff.approval/1",
        "deployment": deployment,
        "proposal_id": proposal_id,
        "digest": digest,
        "decision": "approve",
        "approver": approver,
        "grant_for": grant_for,
        "retractions": retractions,
    }


def ownership(deployment: str, owner: str, passkey: Passkey) -> JsonObject:
    return {"format": "signoff.passkey/1", "deployment": deployment, "owner": owner, **passkey.model_dump()}


def challenge(statement: JsonObject, at: str) -> bytes:
    return hashlib.sha256(canonical(statement | {"at": at})).digest()


def check_assertion(assertion: Assertion, statement: JsonObject, site: Site) -> None:
    from webauthn import verify_authentication_response  # slow to load
    from webauthn.helpers.exceptions import WebAuthnException

    passkey = assertion.passkey
    response = {
        "clientDataJSON": assertion.client_data,
        "authenticatorData": assertion.authenticator_data,
        "signature": assertion.signature,
    }
    try:
        verify_authentication_response(
            credential={"id": passkey.id, "rawId": passkey.id, "type": "public-key", "response": response},
            expected_challenge=challenge(statement, assertion.at),
            expected_rp_id=site.host,
            expected_origin=site.origin_for(assertion.origin),
            credential_public_key=decoded(passkey.public_key),
            credential_current_sign_count=0,  # one assertion is checked several times
            require_user_verification=True,
        )
    except (WebAuthnException, ValueError, LookupError, TypeError) as error:
        raise refusal(f"The passkey's signature does not hold: {str(error)[:200]}") from None


def check_signatures(
    proof: PasskeyProof, site: Site, deployment: str, proposal_id: str, digest: str | None, approver: str
) -> None:
    """The caller decides whether to trust the passkeys."""
    statement = approval(deployment, proposal_id, digest, approver, proof.grant_for, proof.retractions)
    check_assertion(proof.assertion, statement, site)
    if vouched := proof.countersignature:
        check_assertion(vouched.assertion, ownership(deployment, approver, proof.assertion.passkey), site)


def counts(passkey: Passkey, owner: str, vouched: Countersignature | None, directory: Directory) -> bool:
    """Whether the config lists it, or else the passkey of the operator who has countersigned it."""
    if owner not in directory.people:
        return False
    if vouched is None:
        return passkey in directory.people[owner].passkeys
    is_listed = (
        directory.is_operator(vouched.by)
        and vouched.assertion.passkey in directory.people[vouched.by].passkeys
    )
    return is_listed and directory.was_here_since(owner, datetime.fromisoformat(vouched.assertion.at))


def refusal(why: str) -> SignoffError:
    return SignoffError("passkey_required", why)
