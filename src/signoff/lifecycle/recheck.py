"""The last check before an attempt: does the clearance still hold?"""

from dataclasses import dataclass, field, replace
from datetime import datetime

from signoff.lifecycle.draft import Draft
from signoff.lifecycle.messages import Recheck
from signoff.model.hooks import Inspection
from signoff.model.ruling import Demand, Ruling
from signoff.model.state import Ask, Progress, State
from signoff.model.values import JsonObject, canonical
from signoff.policy import approvers, calendars, escalation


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
    if approvers.unmet(
        state, state.asks, approvers.counted(state, draft.directory, recheck.signed), draft.directory
    ):
        return Objection(
            "authority", "an approver has lost the authority, or the key, that they approved with"
        )
    return _tightened(draft, recheck, state.ruling)


def beyond_the_plan(plan: State, index: int, fresh: Inspection | None, now: datetime) -> Objection | None:
    """Why a plan's approval doesn't reach one of its steps, as that is now."""
    if now >= plan.expires_at:
        return Objection("deadline", "its plan's deadline has passed")
    shown = (
        [Inspection.model_validate(found or {}) for found in plan.inspection.records]
        if plan.inspection
        else []
    )
    seen, fresh = shown[index], fresh or Inspection()
    changed = {
        found.resource for found, step in zip(shown, plan.steps, strict=True) if step.status == "succeeded"
    }
    if seen.resource is None or seen.resource not in changed:
        return _moved(seen, fresh)
    # The plan itself has moved the version, so what is left to hold the step to is what it would change.
    compared = ("resource", "diff") if seen.diff else ("resource", "diff", "summary", "records")
    if _part(seen, *compared) != _part(fresh, *compared):
        return Objection("precondition", "it would no longer make the change that was shown with its plan")
    return None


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
    return _part(inspection, "resource", *(("diff", "records") if inspection.version is None else ()))


def _part(inspection: Inspection, *names: str) -> bytes:
    return canonical(inspection.model_dump(mode="json", include=set(names)))


def _tightened(draft: Draft, recheck: Recheck, original: Ruling) -> Objection | None:
    state, present = draft.state, recheck.ruling
    rule = present.rule or "policy"
    if present.effect == "deny":
        return Objection(
            "policy", f"{rule} now denies it" + (f": {present.message}" if present.message else "")
        )
    if present.effect == original.effect and draft.now >= calendars.deadline(present, state.received_at):
        return Objection("policy", f"{rule} now gives it an earlier deadline, which has passed")
    asks = [_as_it_would_stand(draft, index, demand) for index, demand in enumerate(present.demands)]
    may_adjust = original.adjustable.items() <= present.adjustable.items()
    signed = recheck.signed if may_adjust else recheck.signed - set(state.adjusters)
    for ask in approvers.unmet(
        state, asks, approvers.counted(state, draft.directory, signed), draft.directory
    ):
        return Objection("policy", f"{rule} now needs approval by {ask.demand.quorum} of {ask}")
    return None


def _as_it_would_stand(draft: Draft, index: int, demand: Demand) -> Ask:
    """A demand of the present policy, had it been there from the start."""
    state, progress = draft.state, Progress(opened_at=draft.state.received_at)
    for old in state.open_asks:  # backups who were called early stay called
        called = old.progress.escalations
        if (demand.people, demand.roles(called)) == (
            old.demand.people,
            old.roles,
        ) and called >= progress.escalations:
            progress = Progress(opened_at=old.progress.opened_at, escalations=called)
    ask, directory = Ask(index, demand, progress), replace(draft.directory, over_budget=frozenset())
    while escalation.cause_of_next(state, ask, directory, draft.now):
        ask = escalation.widened(ask)
    return ask
