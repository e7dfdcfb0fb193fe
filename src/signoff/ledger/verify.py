"""Check that the ledger is as Signoff wrote it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from signoff.ledger import migrations
from signoff.ledger import tables as t
from signoff.ledger.chain import GATE, Link, commit
from signoff.ledger.reader import LINKS, Reader
from signoff.ledger.writer import columns
from signoff.model.errors import SetupError, SignoffError
from signoff.model.ruling import Ruling
from signoff.model.state import DELIVERY_EVENTS, Sender, State
from signoff.model.values import Json, canonical

MAX_FINDINGS = 100
_PAGE = 500


@dataclass
class Audit:
    proposals: int = 0
    events: int = 0
    findings: list[str] = field(default_factory=list)


class _Broken(Exception):
    pass


def verify(reader: Reader) -> Audit:
    reader.hold_still()
    if not migrations.is_current(reader.connection):
        raise SetupError(
            "This is not a ledger in today's format; starting the gate on it once would make it one."
        )
    audit = Audit()
    audit.events, last = reader.connection.execute(
        sa.select(sa.func.count(), sa.func.max(t.events.c.seq))
    ).one()
    if audit.events != (last or 0):
        audit.findings.append(f"events are missing: the last is number {last}, but there are {audit.events}")
    _check(audit, reader, GATE, reader.setting(GATE), None)
    for row in _proposal_rows(reader):
        audit.proposals += 1
        if len(audit.findings) < MAX_FINDINGS:
            _check(audit, reader, row["id"], row["head"], row)
    orphans = sa.select(t.events.c.chain).where(
        t.events.c.chain != GATE, ~sa.exists().where(t.proposals.c.id == t.events.c.chain)
    )
    for chain in reader.connection.scalars(orphans.distinct().limit(MAX_FINDINGS)):
        audit.findings.append(f"{chain}: it has events, but the proposal is gone")
    return audit


def _proposal_rows(reader: Reader) -> Iterator[Mapping[Any, Any]]:
    query = sa.select(t.proposals).order_by(t.proposals.c.id).limit(_PAGE)
    rows = reader.connection.execute(query).mappings().all()
    while rows:
        yield from rows
        rows = reader.connection.execute(query.where(t.proposals.c.id > rows[-1]["id"])).mappings().all()


def _check(audit: Audit, reader: Reader, chain: str, head: str | None, row: Mapping[Any, Any] | None) -> None:
    try:
        links = _intact_links(reader, chain, head)
        if row is not None:
            _check_signatures(reader, links)
            _check_state(row, links)
    except _Broken as finding:
        audit.findings.append(f"{chain}: {finding}")
    except (ValueError, TypeError, LookupError, AttributeError, SignoffError) as error:
        audit.findings.append(f"{chain}: a stored value can't be read ({type(error).__name__})")


def _intact_links(reader: Reader, chain: str, head: str | None) -> list[Link]:
    links, previous = [], None
    rows = reader.connection.execute(LINKS.where(t.events.c.chain == chain).order_by(t.events.c.seq))
    for row in rows.mappings().all():
        link = Link.from_row(row)
        if link.hash(previous) != row["hash"]:
            raise _Broken(f"event {link.seq} was edited, or the one before it was removed or moved")
        if commit(link.salted) != link.commitments:
            raise _Broken(f"the details of event {link.seq} were edited or removed")
        links.append(link)
        previous = row["hash"]
    if previous != head:
        raise _Broken("its last events were removed or replaced")
    return links


def _check_signatures(reader: Reader, links: list[Link]) -> None:
    for link in (link for link in links if "signature" in link.data):
        verdict = reader.verdict(link.chain, Sender(actor=link.actor, message_id=link.message_id))
        envelope = verdict.envelope if verdict else None
        if not (
            envelope
            and envelope.signature == link.data["signature"]
            and envelope.signed_by(link.data["public_key"])
        ):
            raise _Broken(f"the signed message behind event {link.seq} was edited or removed")


def _check_state(row: Mapping[Any, Any], links: list[Link]) -> None:
    state = State.model_validate_json(row["state"])
    if any(
        row[name] != value for name, value in {**columns(state), "id": state.id, "seq": links[0].seq}.items()
    ):
        raise _Broken("its row disagrees with its stored state")
    told = _as_told(links)
    for name, value in _as_stored(state).items():
        if canonical(value) != canonical(told.get(name)):
            raise _Broken(f"its stored {name} disagrees with its events")
    if state.ruling and state.ruling != Ruling.model_validate(
        {**state.ruling.model_dump(), **told["terms"], "charge": told.get("charge")}
    ):
        raise _Broken("its stored ruling disagrees with its events")
    if state.digest not in (None, state.compute_digest()):
        raise _Broken("its content no longer matches its digest")


def _as_told(links: list[Link]) -> dict[str, Json]:
    told: dict[str, Json] = {
        "args": {},
        "editors": [],
        "adjusters": [],
        "votes": [],
        "steps": [],
        "children": [],
        "received_at": datetime.fromisoformat(links[0].at).isoformat(),
    }
    for link in links:
        if link.type == "voted":
            vote = [link.actor, link.door, link.data["decision"], link.details.get("comment")]
            told["votes"].append([*vote, link.data.get("acting_for"), link.details.get("option")])
        elif link.type == "retracted":
            told["votes"] = [vote for vote in told["votes"] if vote[0] not in link.data["voters"]]
        elif link.type == "feedback":
            told["feedback"] = [link.actor, link.data["right"], link.details.get("comment")]
        elif link.type == "late_failure":
            told["explanation"] = link.details["explanation"]
        elif link.type not in ("refused", "unclear", "not_sent", "late_reply", *DELIVERY_EVENTS):
            told["result"] = None if link.type == "late_success" else told.get("result")
            told |= link.data | link.details
    return told


def _as_stored(state: State) -> dict[str, Json]:
    ruling = state.ruling
    stored = {
        **state.request.model_dump(mode="json"),
        **state.model_dump(mode="json", include={"status", "requester", "digest", "inspection", "result"}),
        **state.model_dump(include={"supersedes", "superseded_by", "editors", "adjusters", "review_by"}),
        **state.model_dump(mode="json", include={"parent", "children", "steps"}),
        "received_at": state.received_at.isoformat(),
        "feedback": state.feedback
        and [state.feedback.sender.actor, state.feedback.right, state.feedback.comment],
        "votes": [vote.as_told() for vote in state.votes],
    }
    if ruling:
        stored |= {"rule": ruling.rule, "rule_source": ruling.source, "policy_version": ruling.policy_version}
        stored["expires_at"] = state.expires_at.isoformat()
    if state.final:
        stored["explanation"] = state.explanation
    return stored
