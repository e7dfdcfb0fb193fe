"""The last look before an attempt: does the clearance still hold?"""

from dataclasses import dataclass, field

from signoff.lifecycle.draft import Draft
from signoff.lifecycle.messages import Recheck
from signoff.model.hooks import Inspection
from signoff.model.ruling import Ruling, Stage
from signoff.model.values import JsonObject, canonical
from signoff.policy import approvers


@dataclass(frozen=True)
class Objection:
    cause: str
    why: str
    details: JsonObject = field(default_factory=dict)


def objection(draft: Draft, recheck: Recheck) -> Objection | None:
    state = draft.state
    if state.ruling is None or state.digest != state.compute_digest():
        return Objection("digest", "its stored content no longer matches its digest")
    if recheck.flaw:
        return Objection("request", recheck.flaw)
    if moved := _moved(state.inspection or Inspection(), recheck.inspection or Inspection()):
        return moved
    if state.asking and not _has_quorum(draft, recheck, state.asking, state.escalations):
        return Objection(
            "authority", "an approver has lost the authority, or the key, that they approved with"
        )
    return _tightened(draft, recheck, state.ruling)


def _moved(seen: Inspection, fresh: Inspection) -> Objection | None:
    details = {"seen_version": seen.version, "present_version": fresh.version}
    if fresh.refuse is not None:
        why = f"the system now refuses it: {fresh.refuse}"
    elif seen.version != fresh.version:
        why = f"its target moved from version {seen.version} to version {fresh.version}"
    elif _precondition(seen) != _precondition(fresh):
        why = "its target is no longer as it was shown"
    else:
        return None
    return Objection("precondition", why, details | {"present_inspection": fresh.model_dump(mode="json")})


def _precondition(inspection: Inspection) -> bytes:
    compared = {"resource"} if inspection.version is not None else {"resource", "diff", "records"}
    return canonical(inspection.model_dump(mode="json", include=compared))


def _has_quorum(draft: Draft, recheck: Recheck, stage: Stage, escalations: int) -> bool:
    eligible = approvers.eligible(draft.state, stage, escalations, draft.directory)
    return len(draft.state.approvers & recheck.signed & eligible) >= stage.quorum


def _tightened(draft: Draft, recheck: Recheck, original: Ruling) -> Objection | None:
    state, present = draft.state, recheck.ruling
    rule, waited = present.rule or "policy", draft.now - state.received_at
    if present.effect == "deny":
        return Objection(
            "policy", f"{rule} now denies it" + (f": {present.message}" if present.message else "")
        )
    if present.effect == original.effect and waited >= present.expires_in:
        return Objection("policy", f"{rule} now gives it an earlier deadline, which has passed")
    for stage in present.stages:
        due = approvers.escalations_due(state, stage, waited, draft.directory)
        if state.asking and stage.roles(state.escalations) == state.asking.roles(state.escalations):
            due = max(due, state.escalations)  # backups who were called early stay called
        if not _has_quorum(draft, recheck, stage, due):
            return Objection("policy", f"{rule} now needs approval by {stage.quorum} of {stage.role}")
    return None
