"""Make and check receipts. A receipt proves one proposal's history to someone who has only public keys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from signoff.audit import documents
from signoff.audit.documents import Unproven
from signoff.ledger.chain import (
    ERASED,
    Link,
    commit,
    dumps,
    flattened,
    signed_statement,
)
from signoff.ledger.claim_trail import Disagreement
from signoff.ledger.reader import Reader
from signoff.ledger.verify import UNREADABLE, check_erasure, flaw_in
from signoff.model.envelope import TEMPORAL_DOOR, SigningKey, is_sealed
from signoff.model.errors import SetupError, SignoffError
from signoff.model.kinds import PROCEED
from signoff.model.passkeys import PasskeyProof, Site, check_signatures
from signoff.model.state import Sender, State
from signoff.model.values import JsonObject, canonical, fingerprint
from signoff.service.presenting import present, shown_details

FORMAT = "signoff.receipt/1"
_DIGESTED = ("action", "args", "requester", "on_behalf_of", "reason", "evidence", "inspection")
_IN_THE_CHAIN = ("action", "requester", "status", "digest", "rule", "policy_version")
_VOTES = ("decide", "answer")


def make(reader: Reader, proposal_id: str, key: SigningKey, now: datetime) -> str:
    reader.begin_snapshot()
    if (state := reader.find(proposal_id)) is None:
        raise SetupError(f"There is no proposal {proposal_id!r} in this ledger.")
    plan = _history(reader, reader.get(state.plan_id)) if state.plan_id else None
    content = {"deployment": reader.setting("deployment"), "at": now.isoformat(), **_history(reader, state)}
    return documents.write(FORMAT, content | {"plan": plan}, key)


def _history(reader: Reader, state: State) -> JsonObject:
    if flaw := flaw_in(reader, state.id):
        raise SetupError(f"No receipt was made, because the ledger is not intact: {flaw}")
    events, previous = [], None
    for link in reader.links(state.id):
        previous = link.hash(previous)
        events.append(link.hashed() | {"hash": previous} | _disclosed(link, state))
        if "signature" in link.data:
            events[-1] |= _message(reader, link, state)
    return {"proposal": present(state).model_dump(mode="json"), "events": events}


def _disclosed(link: Link, state: State) -> JsonObject:
    """A masked value comes without its salt, because the salt would let a reader test guesses."""
    shown = flattened(shown_details(link, state))
    whole = {name: pair for name, pair in link.salted.items() if name in shown and shown[name] == pair[1]}
    return {"salted": whole, "masked": {name: value for name, value in shown.items() if name not in whole}}


def _message(reader: Reader, link: Link, state: State) -> JsonObject:
    record = reader.message_record(state.id, Sender(actor=link.actor, message_id=link.message_id))
    if record is None or (envelope := record.envelope) is None:
        return {}
    signed, body = signed_statement(envelope, link.data) or {}, envelope.body
    # Only a counted vote's body is shown. Other bodies may hold arguments, permits or replies.
    is_plain = (
        link.type == "voted" and signed["body"] == fingerprint(body) and state.masking.hide(body) == body
    )
    return {"message": signed, "body": body if is_plain else None}


@dataclass(frozen=True)
class Trust:
    keys: Collection[str]  # these may issue receipts, and sign for anyone, as the API does
    own_keys: Mapping[str, str]  # public key: the one name that it signs for, at the Temporal door
    passkeys: Collection[tuple[str, str]] = ()  # a name and a public key, as the config lists them

    def accepts_signer_of(self, link: Link) -> bool:
        key = link.data["public_key"]
        return key in self.keys or (self.own_keys.get(key), TEMPORAL_DOOR) == (link.actor, link.door)


def check(data: bytes, trust: Trust) -> JsonObject:
    """Return the receipt if it is valid. Each signature inside is checked, as well as the issuer's."""
    receipt = documents.read(FORMAT, data, trust.keys)
    try:
        plan = receipt["plan"]
        links = _checked_links(receipt, receipt["deployment"], trust)
        votes = _votes(links)
        if plan:
            of_plan = _checked_links(plan, receipt["deployment"], trust)
            _check_statement(plan["proposal"], of_plan, _votes(of_plan))
        if covered := next((link for link in links if link.type == "covered"), None):
            named = (links[0].data["parent"]["id"], covered.data["plan_digest"])
            _require(
                plan and named == (plan["proposal"]["id"], plan["proposal"]["digest"]), "its plan is another"
            )
            votes = _votes(of_plan)
        _check_statement(receipt["proposal"], links, votes)
    except Disagreement as finding:
        raise Unproven(str(finding)) from None
    except UNREADABLE as error:
        raise Unproven(f"its fields are not those of a receipt ({type(error).__name__})") from None
    return receipt


def summary(receipt: JsonObject) -> list[str]:
    """Describe a receipt that `check` has accepted."""
    stated = receipt["proposal"]
    lines = [
        f"{stated['id']}: {stated['action']}, requested by {stated['requester']}, in {receipt['deployment']}",
        f"Status at {receipt['at']}: {stated['status']}",
        f"Erased at {stated['erased_at']}" if stated["erased_at"] else f"Arguments: {dumps(stated['args'])}",
        stated["rule"] and f"Policy: {stated['rule']}, version {stated['policy_version']}",
        receipt["plan"] and f"Plan: {receipt['plan']['proposal']['id']}",
    ]
    for vote in stated["votes"]:
        covering = f" for {vote['acting_for']}" if vote["acting_for"] else ""
        lines.append(f"Vote: {vote['decision']}, by {vote['approver']}{covering}, through {vote['door']}")
    for event in (*receipt["events"], *(receipt["plan"] or {}).get("events", ())):
        if event["type"] == "voted" and "passkey" in event["data"]:
            proof = PasskeyProof.model_validate(event["data"]["passkey"])
            vouched = proof.countersignature
            by = (
                f", countersigned by {vouched.by} with {vouched.assertion.passkey.fingerprint}"
                if vouched
                else ""
            )
            lines.append(f"Passkey of {event['actor']}: {proof.assertion.passkey.fingerprint}{by}")
    return [line for line in lines if line]


def _checked_links(history: JsonObject, deployment: str, trust: Trust) -> list[Link]:
    links, previous, proposal = list[Link](), None, history["proposal"]
    for event in history["events"]:
        link = Link(**{name: event[name] for name in Link.__dataclass_fields__ if name != "id"})
        if link.type == ERASED:
            check_erasure(link, previous, trust.keys)
        previous = link.hash(previous)
        is_linked = (link.chain, previous) == (proposal["id"], event["hash"])
        _require(is_linked, f"event {link.seq} is not the next link of its chain")
        is_committed = commit(link.salted).items() <= link.commitments.items()
        _require(is_committed, f"the details of event {link.seq} are not those in its chain")
        if "signature" in link.data or link.type == "voted":
            _check_message(link, event, deployment, trust)
        if link.type == "voted":
            _check_vote(link, event, proposal["digest"])
            needs_one = any(each.data.get("terms", {}).get("passkey") for each in links)
            if "passkey" in link.data or (needs_one and link.data["decision"] == "approve"):
                _check_passkey(link, deployment, proposal["digest"], trust)
        links.append(link)
    return links


def _check_message(link: Link, event: JsonObject, deployment: str, trust: Trust) -> None:
    message = event.get("message") or {}
    sent = {"deployment": deployment, "proposal_id": link.chain, "actor": link.actor, "door": link.door}
    fits = (sent | {"message_id": link.message_id}).items() <= message.items()
    _require(fits and is_sealed(message, link.data), f"{link.actor} did not sign event {link.seq}")
    key = link.data["public_key"]
    _require(
        trust.accepts_signer_of(link),
        f"event {link.seq} was signed by {key}, which is not trusted for {link.actor}",
    )


def _check_vote(link: Link, event: JsonObject, digest: str) -> None:
    message, body, decision = event["message"], event["body"], link.data["decision"]
    fits = message["kind"] in _VOTES and message["digest"] == digest
    if body is not None:
        approves = body.get("decision") == "approve" or body.get("option") == PROCEED
        is_an_answer = (message["kind"], decision) == ("answer", "answer")
        fits = fits and fingerprint(body) == message["body"]
        fits = fits and (is_an_answer or approves == (decision == "approve"))
    _require(fits, f"the vote in event {link.seq} is not the one that {link.actor} signed")


def _check_passkey(link: Link, deployment: str, digest: str, trust: Trust) -> None:
    _require("passkey" in link.data, f"the approval in event {link.seq} has no passkey, which its rule needs")
    proof = PasskeyProof.model_validate(link.data["passkey"])
    try:
        check_signatures(proof, Site.at(proof.assertion.origin), deployment, link.chain, digest, link.actor)
    except SignoffError:
        raise Unproven(f"the passkey in event {link.seq} has not signed that approval") from None
    vouched = proof.countersignature
    name, signed = (vouched.by, vouched.assertion) if vouched else (link.actor, proof.assertion)
    is_trusted = not trust.passkeys or (name, signed.passkey.public_key) in trust.passkeys
    _require(
        is_trusted,
        f"event {link.seq} rests on the passkey {signed.passkey.fingerprint} of {name}, which is not trusted",
    )


def _votes(links: list[Link]) -> list[list[str | None]]:
    votes: list[list[str | None]] = []
    for link in links:
        if link.type == "voted":
            votes.append(
                [link.actor, link.door, link.data["decision"], link.data.get("acting_for"), _time(link.at)]
            )
        elif link.type in ("retracted", "lapsed"):
            votes = [vote for vote in votes if vote[0] not in link.data["voters"]]
    return votes


def _check_statement(proposal: JsonObject, links: list[Link], votes: list[list[str | None]]) -> None:
    recorded = {name: link.data[name] for link in links for name in _IN_THE_CHAIN if name in link.data}
    for name in _IN_THE_CHAIN:
        _require(proposal[name] == recorded.get(name), f"its {name} disagrees with its events")
    stated = [
        [v["approver"], v["door"], v["decision"], v["acting_for"], _time(v["at"])] for v in proposal["votes"]
    ]
    _require(canonical(stated) == canonical(votes), "its votes disagree with its events")
    is_erased = any(link.type == ERASED for link in links)
    _require(is_erased == bool(proposal["erased_at"]), "its erased_at disagrees with its events")
    if proposal["digest"] and not is_erased:
        content = {"proposal_id": proposal["id"]} | {name: proposal[name] for name in _DIGESTED}
        _require(fingerprint(content) == proposal["digest"], "its content does not match its digest")


def _time(text: str) -> str:
    return datetime.fromisoformat(text).isoformat()


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unproven(otherwise)
