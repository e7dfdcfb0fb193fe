"""Take what people and providers said out of a finished proposal. Its links stay, and one more says so."""

import json

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import ERASED, Link, dumps, erasure_statement, without_body
from signoff.ledger.store import Ledger
from signoff.ledger.writer import Writer
from signoff.lifecycle.draft import Transition
from signoff.model.envelope import Envelope, SigningKey
from signoff.model.hooks import Inspection
from signoff.model.kinds import MOVES, PROCEED
from signoff.model.masking import Masking
from signoff.model.state import AuditEvent, Request, State
from signoff.model.values import Json, JsonObject

GONE = "[erased]"
_UNSCRUBBED = "unscrubbed"  # set while the database's files may still hold what was erased
_BUILT_IN_OPTIONS = (*MOVES, PROCEED)


def is_kept(link: Link, name: str, value: Json) -> bool:
    """Whether a detail survives erasure. `on_behalf_of` decides who may read; the rest aren't free text."""
    is_built_in = name == "option" and value in _BUILT_IN_OPTIONS
    return link.type == ERASED or name in ("on_behalf_of", "confidence") or is_built_in


def erase(writer: Writer, old: State, key: SigningKey, why: JsonObject) -> None:
    new = _blanked(old).model_copy(update={"erased_at": writer.now, "version": old.version + 1})
    _erase_details(writer, old.id)
    _erase_messages(writer, old.id)
    writer.connection.execute(t.grants.delete().where(t.grants.c.proposal_id == old.id))
    # The eraser signs what is left, so that nobody can remove more and blame the erasure.
    left = new.request.model_dump(mode="json", exclude={"action", "reference", "doubt"})
    left |= new.model_dump(mode="json", include={"explanation", "inspection"})
    # A step's votes were cast on its plan, so only this event records them from now on.
    if new.covered:
        left["votes"] = [vote.audited_fields() for vote in new.votes]
    own = t.proposals.c.id == old.id
    head = writer.connection.scalar(sa.select(t.proposals.c.head).where(own))
    data = why | {"seal": key.sign(erasure_statement(old.id, head, why, left))}
    writer.save(old, Transition(new, (AuditEvent(ERASED, data=data, details=left),)))
    writer.set(_UNSCRUBBED, str(writer.last_seq()))


def _blanked(old: State) -> State:
    request = Request(
        action=old.request.action,
        args=_outline(old),
        reason=GONE,
        on_behalf_of=old.request.on_behalf_of,
        confidence=old.request.confidence,
    )
    votes = tuple(
        vote.model_copy(
            update={"comment": None, "option": vote.option if vote.option in _BUILT_IN_OPTIONS else None}
        )
        for vote in old.votes
    )
    records = [{"summary": GONE} for _ in request.args["steps"]] if old.kind == "plan" else None
    late = ", though it took effect after all" * old.late_success
    return old.model_copy(
        update={
            "request": request,
            "explanation": f"It ended as {old.status}{late}; its details have been erased.",
            "inspection": old.inspection and Inspection(summary=GONE, records=records),
            "ruling": old.ruling
            and old.ruling.model_copy(update={"message": None, "charge": None, "grant_value": None}),
            "feedback": old.feedback and old.feedback.model_copy(update={"comment": None}),
            "votes": votes,
            "lapsed": tuple(vote.model_copy(update={"comment": None}) for vote in old.lapsed),
            "comments": (),
            "masking": Masking(),
            "generated": (),
            "held": None,
            "trace": None,
            "result": None,
        }
    )


def _outline(state: State) -> JsonObject:
    """Empty arguments in the shape that the code for each kind of proposal expects."""
    args = state.request.args
    match state.kind:
        case "plan":
            return {"steps": [{"action": step["action"], "args": {}} for step in args["steps"]]}
        case "question":
            return {"question": GONE, "role": args["role"], "options": [], "blocking": args["blocking"]}
        case "notice":
            return {"message": GONE, "role": args["role"]}
        case "action":
            return {}


def _erase_details(writer: Writer, proposal_id: str) -> None:
    """The salt goes with each value, so its commitment can't be used to test a guess."""
    for link in writer.links(proposal_id):
        kept = {name: pair for name, pair in link.salted.items() if is_kept(link, name, pair[1])}
        if kept != link.salted:
            own = t.event_details.c.seq == link.seq
            change = (
                t.event_details.update().values(details=dumps(kept)) if kept else t.event_details.delete()
            )
            writer.connection.execute(change.where(own))


def _erase_messages(writer: Writer, proposal_id: str) -> None:
    """Each row stays, so that its message still counts only once."""
    m = t.messages.c
    for row in writer.connection.execute(sa.select(t.messages).where(m.proposal_id == proposal_id)).all():
        envelope = row.envelope and without_body(Envelope.model_validate_json(row.envelope)).model_dump_json()
        refusal = row.refusal and dumps([json.loads(row.refusal)[0], GONE])
        own = (m.proposal_id == proposal_id, m.actor == row.actor, m.message_id == row.message_id)
        writer.connection.execute(t.messages.update().where(*own).values(envelope=envelope, refusal=refusal))


def scrub(ledger: Ledger) -> bool:
    """Have the database drop its old copies of rows. False if a reader held on to some; try again then."""
    with ledger.reading() as reader:
        if (mark := reader.setting(_UNSCRUBBED)) is None:
            return True
    with ledger.reading() as reader:
        connection = reader.connection
        if connection.dialect.name == "sqlite":
            # `secure_delete` would miss the pages that each earlier version of a state left behind.
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                return False
        else:  # ANALYZE, because the planner's statistics quote rows
            connection.exec_driver_sql("VACUUM (ANALYZE) proposals, search_texts, event_details, messages")
    with ledger.writing() as writer:
        if writer.setting(_UNSCRUBBED) == mark:
            writer.unset(_UNSCRUBBED)
    return True
