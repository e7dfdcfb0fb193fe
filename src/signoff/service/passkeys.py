"""Enrol and countersign passkeys, and check the approvals that they make."""

from datetime import datetime, timedelta

from signoff.config.live import LiveConfig
from signoff.ledger import passkeys as stored
from signoff.ledger.chain import GATE
from signoff.ledger.passkeys import Enrolled as Enrolled
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model import passkeys
from signoff.model.directory import Passkey
from signoff.model.envelope import Envelope
from signoff.model.errors import SignoffError
from signoff.model.passkeys import Assertion, Countersignature, PasskeyProof, Site
from signoff.service.door import Door

INBOX_DOOR = "inbox"
_MOST_EACH = 10
_SIGNED_WITHIN = timedelta(minutes=5)


def site_of(live: LiveConfig) -> Site:
    return Site.at(live.settings.public_url)


def proof_in(live: LiveConfig, envelope: Envelope) -> PasskeyProof | None:
    """It raises unless the vote is the one that a passkey of its sender has signed."""
    if (given := envelope.body.get("passkey")) is None:
        return None
    try:
        proof = PasskeyProof.model_validate(given)
    except ValueError:
        raise passkeys.refusal("That is not a passkey's signature.") from None
    said = [envelope.body.get(name) for name in ("decision", "grant_for", "retractions")]
    # Only the inbox makes sure that a countersigned passkey has not been removed since.
    if envelope.door != INBOX_DOOR or said != ["approve", proof.grant_for, proof.retractions]:
        raise passkeys.refusal("The passkey has signed something else; approve it again on its card.")
    if not passkeys.counts(proof.assertion.passkey, envelope.actor, proof.countersignature, live.directory):
        raise passkeys.refusal(f"That passkey is not known to be {envelope.actor}'s.")
    passkeys.check_signatures(
        proof, site_of(live), envelope.deployment, envelope.proposal_id, envelope.digest, envelope.actor
    )
    return proof


def proof_that_holds(live: LiveConfig, reader: Reader, envelope: Envelope) -> PasskeyProof | None:
    """For the last check."""
    try:
        proof = proof_in(live, envelope)
    except SignoffError:
        return None
    if proof and proof.countersignature:
        kept = [each.countersignature for each in stored.listed(reader, envelope.actor)]
        return proof if proof.countersignature in kept else None
    return proof


async def usable(door: Door, owner: str) -> dict[Passkey, Countersignature | None]:
    directory = door.directory
    found = {
        each.passkey: each.countersignature
        for each in await enrolled(door, owner)
        if passkeys.counts(each.passkey, owner, each.countersignature, directory)
    }
    return found | dict.fromkeys(directory.people[owner].passkeys)


async def enrolled(door: Door, owner: str | None) -> list[Enrolled]:
    return await door.service.ledger.read(lambda reader: stored.listed(reader, owner))


async def enrol(door: Door, actor: str, passkey: Passkey) -> None:
    door.service.allowances.take(actor, "messages")

    def keep(writer: Writer) -> None:
        writer.lock(GATE)
        own = stored.listed(writer, actor)
        if len(own) >= _MOST_EACH:
            raise SignoffError("invalid_arguments", f"You have {_MOST_EACH} passkeys; remove one first.")
        if all(each.passkey.id != passkey.id for each in own):
            stored.keep(writer, Enrolled(actor, passkey, writer.now), door.sender(actor))

    await door.service.ledger.write(keep)


async def countersign(door: Door, actor: str, wanted: Enrolled, assertion: Assertion) -> None:
    vouched = Countersignature(by=actor, assertion=assertion)
    if not passkeys.counts(wanted.passkey, wanted.owner, vouched, door.directory):
        raise await door.refuse(
            actor, "countersign", "Only an operator whose passkey the config lists may countersign."
        )
    statement = passkeys.ownership(door.service.deployment, wanted.owner, wanted.passkey)
    passkeys.check_assertion(assertion, statement, site_of(door.live))

    def keep(writer: Writer) -> None:
        writer.lock(GATE)
        if wanted in stored.listed(writer, wanted.owner):  # so that a late copy brings no removed one back
            stored.keep(
                writer, Enrolled(wanted.owner, wanted.passkey, wanted.created_at, vouched), door.sender(actor)
            )

    await door.service.ledger.write(keep)


async def remove(door: Door, actor: str, wanted: Enrolled) -> None:
    if actor != wanted.owner and not door.directory.is_operator(actor):
        raise await door.refuse(
            actor, "remove_passkey", "Only its owner or an operator may remove a passkey."
        )
    await door.service.ledger.write(lambda writer: stored.remove(writer, wanted, door.sender(actor)))


def check_is_fresh(assertion: Assertion, now: datetime) -> None:
    if abs(now - datetime.fromisoformat(assertion.at)) > _SIGNED_WITHIN:
        raise passkeys.refusal("The passkey's signature is too old; try again.")
