"""Check that the ledger is as Signoff wrote it, a page at a time."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from signoff.ledger import migrations, positions
from signoff.ledger import tables as t
from signoff.ledger.chain import ERASED, GATE, Link, commit, erasure_statement, event_id, signed_statement
from signoff.ledger.claim_trail import Disagreement, check_claims
from signoff.ledger.reader import LINKS, Reader
from signoff.ledger.scans import StoredRow, paged
from signoff.ledger.unsent import columns
from signoff.model.envelope import is_sealed
from signoff.model.errors import SetupError, SignoffError
from signoff.model.ruling import Ruling
from signoff.model.state import DELIVERY_EVENTS, OPEN, Sender, State
from signoff.model.values import Json, canonical, fingerprint

MAX_FINDINGS = 100
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, SignoffError)


@dataclass
class Audit:
    proposals: int = 0
    events: int = 0
    erased: int = 0
    findings: list[str] = field(default_factory=list)


def verify(reader: Reader, erasers: Collection[str] | None = None) -> Audit:
    """`erasers` are the public keys that may have signed an erasure; None accepts any."""
    reader.begin_snapshot()
    require_todays_format(reader)
    audit = Audit()
    position = t.events.c.position
    audit.events, placed, last = reader.connection.execute(
        sa.select(sa.func.count(), sa.func.count(position), sa.func.max(position))
    ).one()
    if placed != (last or 0):
        audit.findings.append(f"events are missing: the last is number {last}, but there are {placed}")
    _check(audit, reader, GATE, reader.setting(GATE), None, erasers)
    for row in paged(reader, sa.select(t.proposals), t.proposals.c.id):
        audit.proposals += 1
        if len(audit.findings) < MAX_FINDINGS:
            _check(audit, reader, row["id"], row["head"], row, erasers)
    orphans = sa.select(t.events.c.chain).where(
        t.events.c.chain != GATE, ~sa.exists().where(t.proposals.c.id == t.events.c.chain)
    )
    for chain in reader.connection.scalars(orphans.distinct().limit(MAX_FINDINGS)):
        audit.findings.append(f"{chain}: it has events, but the proposal is gone")
    return audit


def flaw_in(reader: Reader, proposal_id: str) -> str | None:
    """What `verify` would find in one proposal that exists."""
    audit, query = Audit(), sa.select(t.proposals).where(t.proposals.c.id == proposal_id)
    row = reader.connection.execute(query).mappings().one()
    _check(audit, reader, proposal_id, row["head"], row, None)
    return next(iter(audit.findings), None)


def require_todays_format(reader: Reader) -> None:
    if not migrations.is_current(reader.connection):
        raise SetupError("This is not a ledger in the current format; run `signoff migrate` first.")


def _check(
    audit: Audit,
    reader: Reader,
    chain: str,
    head: str | None,
    row: StoredRow | None,
    erasers: Collection[str] | None,
) -> None:
    try:
        links = _intact_links(reader, chain, head, erasers)
        if row is None:
            for _ in links:
                pass
        else:
            own = list(links)
            replayed = _replayed(own)
            state = _checked_state(row, replayed)
            _check_vote_times(reader, state, replayed)
            check_claims(own, state)
            audit.erased += state.erased_at is not None
    except Disagreement as finding:
        audit.findings.append(f"{chain}: {finding}")
    except UNREADABLE as error:
        audit.findings.append(f"{chain}: a stored value can't be read ({type(error).__name__})")


def _intact_links(
    reader: Reader, chain: str, head: str | None, erasers: Collection[str] | None
) -> Iterator[Link]:
    previous, gap = None, None  # a gap is tampering, unless an erasure follows
    position = 0.0
    for row in paged(reader, LINKS.where(t.events.c.chain == chain), t.events.c.seq):
        link = Link.from_row(row)
        if link.hash(previous) != row["hash"]:
            raise Disagreement(f"event {link.seq} was edited, or the one before it was removed or moved")
        if link.id not in (event_id(link.seq, row["hash"]), f"e_{link.seq}"):
            raise Disagreement(f"the id of event {link.seq} was edited")
        position = _checked_position(reader, row, position)
        if not commit(link.salted).items() <= link.commitments.items():
            raise Disagreement(f"the details of event {link.seq} were edited")
        if len(link.salted) < len(link.commitments):
            gap = gap or f"the details of event {link.seq} were removed"
        if chain != GATE and "signature" in link.data and not _has_its_message(reader, link):
            gap = gap or f"the body of the signed message behind event {link.seq} was removed"
        if chain != GATE and link.type == ERASED:
            check_erasure(link, previous, erasers)
            gap = None
        yield link
        previous = row["hash"]
    if previous != head:
        raise Disagreement("its last events were removed or replaced")
    if gap:
        raise Disagreement(f"{gap}, and no erasure accounts for that")


def _checked_position(reader: Reader, row: StoredRow, previous: float) -> float:
    """An event that has no position yet comes after all that have one."""
    position, proof = row["position"], row["position_hash"]
    if position is None and proof is None and reader.connection.dialect.name != "sqlite":
        return math.inf
    is_its_own = proof == positions.hash_of(position, row["hash"]) if proof else position == row["seq"]
    if not is_its_own or position <= previous:
        raise Disagreement(f"event {row['seq']} was moved to another position")
    return float(position)


def _has_its_message(reader: Reader, link: Link) -> bool:
    """False if the signature holds, but the body is gone."""
    record = reader.message_record(link.chain, Sender(actor=link.actor, message_id=link.message_id))
    envelope = record.envelope if record else None
    if envelope and envelope.signature == link.data["signature"]:
        signed = signed_statement(envelope, link.data)
        if signed:
            return bool(signed["body"] == fingerprint(envelope.body))
    raise Disagreement(f"the signed message behind event {link.seq} was edited or removed")


def check_erasure(link: Link, previous: str | None, erasers: Collection[str] | None) -> None:
    by = link.data.get("seal", {})
    if not is_sealed(erasure_statement(link.chain, previous, link.data, link.details), by):
        raise Disagreement(f"the erasure in event {link.seq} has no valid signature")
    if erasers is not None and by["public_key"] not in erasers:
        raise Disagreement(
            f"the erasure in event {link.seq} was signed by {by['public_key']}, which is not trusted"
        )


def _checked_state(row: StoredRow, replayed: dict[str, Json]) -> State:
    state = State.model_validate_json(row["state"])
    if any(
        row[name] != value
        for name, value in {**columns(state), "id": state.id, "seq": replayed["seq"]}.items()
    ):
        raise Disagreement("its row disagrees with its stored state")
    for name, value in _as_stored(state).items():
        if canonical(value) != canonical(replayed.get(name)):
            raise Disagreement(f"its stored {name} disagrees with its events")
    if state.ruling and state.ruling != Ruling.model_validate(
        {**state.ruling.model_dump(), **replayed["terms"], "charge": replayed.get("charge")}
    ):
        raise Disagreement("its stored ruling disagrees with its events")
    if state.erased_at is None and state.digest not in (None, state.compute_digest()):
        raise Disagreement("its content no longer matches its digest")
    return state


def _check_vote_times(reader: Reader, state: State, replayed: dict[str, Json]) -> None:
    if state.covered and state.plan_id:
        replayed = _replayed(reader.links(state.plan_id))
    if any((vote.sender.actor, vote.at.isoformat()) not in replayed["voted_at"] for vote in state.votes):
        raise Disagreement("the stored time of a vote disagrees with its events")


def _replayed(links: Iterable[Link]) -> dict[str, Json]:
    replayed: dict[str, Json] = {
        "args": {},
        "editors": [],
        "adjusters": [],
        "votes": [],
        "comments": [],
        "granted_by": [],
        "steps": [],
        "children": [],
        "voted_at": [],
        "late_success": False,
    }
    for link in links:
        at = datetime.fromisoformat(link.at).isoformat()
        if "seq" not in replayed:
            replayed |= {
                "seq": link.seq,
                "received_at": at,
                "origin": [link.actor, link.door, link.message_id],
            }
        if "status" in link.data and link.data["status"] not in OPEN:
            replayed["ended_at"] = at
        replayed["late_success"] |= link.type == "late_success"
        if link.type == "voted":
            replayed["voted_at"].append((link.actor, at))
            vote = [link.actor, link.door, link.data["decision"], link.details.get("comment")]
            replayed["votes"].append([*vote, link.data.get("acting_for"), link.details.get("option")])
        elif link.type in ("retracted", "lapsed"):
            replayed["votes"] = [vote for vote in replayed["votes"] if vote[0] not in link.data["voters"]]
        elif link.type == "commented":
            replayed["comments"].append(
                [link.actor, at, link.details.get("comment"), link.data["needs_reply"]]
            )
        elif link.type == "feedback":
            replayed["feedback"] = [link.actor, link.data["right"], link.details.get("comment")]
        elif link.type == "late_failure":
            replayed["explanation"] = link.details.get("explanation")
        elif link.type == "not_sent":
            replayed["status"] = link.data["status"]
        elif link.type == ERASED:
            replayed |= link.details | {"erased_at": at, "comments": []}
        elif link.type not in ("refused", "unclear", "late_reply", *DELIVERY_EVENTS):
            replayed["result"] = None if link.type == "late_success" else replayed.get("result")
            replayed |= link.data | link.details
    return replayed


def _as_stored(state: State) -> dict[str, Json]:
    ruling = state.ruling
    stored = {
        **state.request.model_dump(mode="json"),
        **state.model_dump(mode="json", include={"status", "requester", "digest", "inspection", "result"}),
        **state.model_dump(include={"supersedes", "superseded_by", "editors", "adjusters", "review_by"}),
        **state.model_dump(include={"granted_on", "granted_by"}),
        **state.model_dump(mode="json", include={"parent", "children", "steps"}),
        "received_at": state.received_at.isoformat(),
        "origin": [state.origin.actor, state.origin.door, state.origin.message_id],
        "ended_at": state.ended_at and state.ended_at.isoformat(),
        "late_success": state.late_success,
        "erased_at": state.erased_at and state.erased_at.isoformat(),
        "feedback": state.feedback
        and [state.feedback.sender.actor, state.feedback.right, state.feedback.comment],
        "votes": [vote.audited_fields() for vote in state.votes],
        "comments": [[it.sender.actor, it.at.isoformat(), it.text, it.needs_reply] for it in state.comments],
    }
    if ruling:
        stored |= {"rule": ruling.rule, "rule_source": ruling.source, "policy_version": ruling.policy_version}
        stored["expires_at"] = state.expires_at.isoformat()
    if state.final:
        stored["explanation"] = state.explanation
    return stored
