"""Whether an effect's target is still as the approvers saw it."""

from collections.abc import Iterator
from datetime import datetime

from signoff.lifecycle.messages import Objection
from signoff.model.errors import field_path
from signoff.model.hooks import Inspection
from signoff.model.state import State
from signoff.model.values import Json, canonical

_MOST_NAMED = 5


def why_not_covered(plan: State, index: int, fresh: Inspection | None, now: datetime) -> Objection | None:
    """Why a plan's approval no longer covers one of its steps."""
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
        return what_changed(seen, fresh)
    # An earlier step has changed the target's version, so we compare only the change that this step would
    # make.
    compared = ("resource", "diff") if seen.diff else ("resource", "diff", "summary", "records")
    if _part(seen, *compared) != _part(fresh, *compared):
        return Objection("precondition", "it would no longer make the change that was shown with its plan")
    return None


def what_changed(seen: Inspection, fresh: Inspection) -> Objection | None:
    details = {"seen_version": seen.version, "present_version": fresh.version}
    if fresh.refuse is not None:
        why = f"the system now refuses it: {fresh.refuse}"
    elif seen.version != fresh.version:
        why = f"its target moved from version {seen.version} to version {fresh.version}"
    elif _precondition(seen) != _precondition(fresh):
        names = list(dict.fromkeys(_differences(seen, fresh)))
        listed = ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
        why = "its target is no longer as it was shown" + (f" ({listed} changed)" if names else "")
    else:
        return None
    return Objection("precondition", why, details | {"present_inspection": fresh.model_dump(mode="json")})


def _differences(seen: Inspection, fresh: Inspection) -> Iterator[str]:
    if seen.resource != fresh.resource:
        yield "the resource"
    old, new = ({change.field: change for change in each.diff} for each in (seen, fresh))
    yield from (name[:80] for name in old | new if old.get(name) != new.get(name))
    yield from _differing_fields(seen.records, fresh.records)


def _differing_fields(old: Json, new: Json, *at: str | int) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differing_fields(old.get(name, ()), new.get(name, ()), *at, name)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differing_fields(*pair, *at, index)
    elif old != new:
        yield field_path(*at) if at else "whether it exists" if None in (old, new) else "the record"


def _precondition(inspection: Inspection) -> bytes:
    return _part(inspection, "resource", *(("diff", "records") if inspection.version is None else ()))


def _part(inspection: Inspection, *names: str) -> bytes:
    return canonical(inspection.model_dump(mode="json", include=set(names)))
