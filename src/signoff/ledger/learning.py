"""Learned thresholds, for each action and requester."""

import json
from typing import Any

import sqlalchemy as sa

from signoff.ledger import tables as t
from signoff.ledger.chain import dumps
from signoff.ledger.reader import Reader
from signoff.ledger.writer import Writer
from signoff.model import views
from signoff.model.ruling import LevelThresholds
from signoff.model.state import AuditEvent, Sender, State
from signoff.model.values import JsonObject, canonical
from signoff.policy import grading

_KEPT_MOVES = 100


def _key(state: State, configured: LevelThresholds) -> JsonObject:
    return {
        "action": state.request.action,
        "requester": state.requester,
        "configured": canonical(configured).decode(),
    }


def _row(reader: Reader, key: JsonObject) -> Any:
    return reader.connection.execute(sa.select(t.thresholds).filter_by(**key)).first()


def thresholds(reader: Reader, state: State, configured: LevelThresholds) -> LevelThresholds:
    row = _row(reader, _key(state, configured))
    return dict(json.loads(row.present)) if row else configured


def learn_from(writer: Writer, state: State) -> None:
    """Learn from the feedback that a graded proposal has just been given."""
    settings, level = state.ruling and state.ruling.grading, state.level
    if not (settings and level and state.feedback):
        return
    key = _key(state, settings.thresholds)
    row = _row(writer, key)
    old = grading.Learned(json.loads(row.present), tuple(json.loads(row.samples))) if row else None
    old = old or grading.Learned(settings.thresholds)
    new, cause = grading.learn(old, grading.sample_of(level, state.feedback.right), settings)
    moves = json.loads(row.moves) if row else []
    if new.thresholds != old.thresholds:
        move = {"cause": cause, "before": old.thresholds, "after": new.thresholds}
        moves = _audited(writer, key, Sender(), moves, move)
        writer.note(state, AuditEvent("thresholds_moved", data=move))
    _keep(writer, key, new, moves)


def reset(writer: Writer, action: str | None, requester: str | None, by: Sender) -> None:
    for found in listed(writer, action, requester):
        key = {"action": found.action, "requester": found.requester}
        key["configured"] = canonical(found.configured).decode()
        if found.samples or found.present != found.configured:
            move = {"cause": "reset", "before": found.present, "after": found.configured}
            moves = _audited(writer, key, by, [each.model_dump(mode="json") for each in found.moves], move)
            _keep(writer, key, grading.Learned(json.loads(dumps(found.configured))), moves)


def listed(reader: Reader, action: str | None, requester: str | None) -> list[views.Thresholds]:
    scope = {
        name: value for name, value in (("action", action), ("requester", requester)) if value is not None
    }
    rows = reader.connection.execute(
        sa.select(t.thresholds).filter_by(**scope).order_by(*t.thresholds.primary_key)
    )
    return [
        views.Thresholds(
            action=row.action,
            requester=row.requester,
            configured=_in_order(row.configured),
            present=_in_order(row.present),
            samples=len(samples := json.loads(row.samples)),
            confident_but_wrong=samples.count("confident_but_wrong"),
            doubtful_but_right=samples.count("doubtful_but_right"),
            moves=json.loads(row.moves),
        )
        for row in rows
    ]


def _in_order(stored: str) -> dict[str, float]:
    found = json.loads(stored)
    return {level: found[level] for level in grading.BOUNDS if level in found}


def _audited(
    writer: Writer, key: JsonObject, by: Sender, moves: list[JsonObject], move: JsonObject
) -> list[JsonObject]:
    writer.note_on_the_gate(
        AuditEvent("thresholds_moved", by, {"action": key["action"], "requester": key["requester"], **move})
    )
    return [*moves, {"at": writer.now.isoformat(), "by": by.actor, **move}][-_KEPT_MOVES:]


def _keep(writer: Writer, key: JsonObject, learned: grading.Learned, moves: list[JsonObject]) -> None:
    values = {"present": dumps(learned.thresholds), "samples": dumps(learned.samples), "moves": dumps(moves)}
    writer.upsert(t.thresholds, key | values)
