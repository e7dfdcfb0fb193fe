"""A proposal's arrival, and what follows from policy's ruling on it."""

from dataclasses import replace

from signoff.lifecycle import clock
from signoff.lifecycle.draft import BY_SYSTEM, Draft, Step
from signoff.lifecycle.messages import Admit
from signoff.lifecycle.recheck import beyond_the_plan
from signoff.model.kinds import CALLS_UNDER, KINDS
from signoff.model.ruling import Ruling
from signoff.model.state import Event, Parent, Progress, Request, State, Status, child_id
from signoff.model.values import JsonObject
from signoff.policy import approvers


def receive(state: State) -> Step:
    data: JsonObject = {
        "status": state.status.value,
        "action": state.request.action,
        "requester": state.requester,
    }
    if state.supersedes:
        data |= {"supersedes": state.supersedes, "editors": list(state.editors)}
    if state.parent:
        data |= {"parent": state.parent.model_dump(mode="json"), "editors": list(state.editors)}
    said = state.request.model_dump(mode="json", exclude={"action"})
    return Step(state, (Event("received", state.origin, data, said),))


def request_at(parent: State, index: int) -> Request:
    """What a plan's step or a question's option asks for."""
    call = parent.request.args[CALLS_UNDER[parent.request.action]][index]
    return parent.request.model_copy(update={"action": call["action"], "args": call["args"]})


def generated_at(parent: State, index: int) -> tuple[tuple[str | int, ...], ...]:
    within = (CALLS_UNDER[parent.request.action], index, "args")
    return tuple(path[3:] for path in parent.generated if path[:3] == within)


def new_child(draft: Draft, request: Request, index: int, after: Status | None = None) -> Draft:
    """A proposal in the parent's requester's name. The caller adds it to `draft.children`."""
    parent = draft.state
    child = State(
        id=child_id(parent.id, len(parent.children)),
        requester=parent.requester,
        request=request,
        generated=() if request.action in KINDS else generated_at(parent, index),
        masking=parent.masking.of_call(request.action),
        origin=BY_SYSTEM,
        received_at=draft.now,
        expires_at=draft.now + (parent.expires_at - parent.received_at),
        editors=parent.editors,
        parent=Parent(id=parent.id, kind=parent.kind, index=index, after=after),
    )
    draft.set(children=(*parent.children, child.id))
    return Draft(child, draft.directory, draft.now, list(receive(child).events))


def admit(draft: Draft, message: Admit, progress: tuple[Progress, ...] = ()) -> None:
    if draft.state.status is not Status.RECEIVED:
        return None
    plan, link = message.plan, draft.state.parent
    if plan is None or link is None:
        return _rule(draft, message, progress)
    # With its plan's stages, so that the last check holds it to them, and the plan's approvers can read it.
    as_step = replace(message, ruling=message.ruling.model_copy(update={"stages": plan.stages}))
    if message.ruling.effect == "deny":
        return _rule(draft, as_step, plan.progress)
    gap = beyond_the_plan(plan, link.index, message.inspection, draft.now)
    if gap is None and link.after in (None, Status.FAILED):
        return _cover(draft, as_step, plan)
    if gap and link.after is None:
        seen, proof = _take(draft, as_step, plan.progress)
        return draft.move(
            "stale", f"Stale, and nothing ran: {gap.why}", details=seen, cause=gap.cause, **proof
        )
    # A person chose to retry what the plan's approval doesn't reach, so it stands on its own.
    return _rule(draft, never_allowed(plan, message) if plan.editors else message, ())


def never_allowed(old: State, admit: Admit) -> Admit:
    """An approver could otherwise run what they wrote themselves. The rule that asked before asks again."""
    if admit.ruling.effect != "allow" or old.ruling is None:
        return admit
    note = "an approver's revision always needs another person's approval"
    return replace(admit, ruling=old.ruling.model_copy(update={"message": note}))


def _rule(draft: Draft, message: Admit, progress: tuple[Progress, ...]) -> None:
    ruling = message.ruling
    if ruling.effect != "deny":
        draft.set(expires_at=draft.state.received_at + ruling.expires_in)
    seen, proof = _take(draft, message, progress)
    asked = sorted(approvers.eligible_now(draft.state, draft.directory))
    if denial := _denial(draft, ruling):
        draft.move("denied", denial, details=seen, **proof)
    elif draft.state.kind == "notice":
        explanation = f"Sent to {draft.state.roles[0]}; no reply will come"
        draft.move("notified", explanation, details=seen, to=asked, **proof)
    elif ruling.effect == "allow":
        draft.move("allowed", f"Allowed by {ruling.rule}; it has not run yet", details=seen, **proof)
    else:
        draft.move("asked", clock.waiting_for(draft), details=seen, to=asked, **proof)
    clock.catch_up(draft)


def _cover(draft: Draft, message: Admit, plan: State) -> None:
    draft.set(covered=True, expires_at=plan.expires_at, votes=plan.votes)
    seen, proof = _take(draft, message, plan.progress)
    seen["votes"] = [vote.as_told() for vote in plan.votes]
    explanation = f"It has not run yet, but is cleared as a step of the plan {plan.id}"
    draft.move("covered", explanation, details=seen, plan_digest=plan.digest, **proof)


def _take(draft: Draft, message: Admit, progress: tuple[Progress, ...]) -> tuple[JsonObject, JsonObject]:
    """Keep the inspection and the ruling. Returns the details and the data of the event that proves them."""
    ruling = message.ruling
    progress = progress or tuple(Progress() for _ in ruling.stages)
    draft.set(inspection=message.inspection, ruling=ruling, progress=progress, run_by=message.run_by)
    draft.set(digest=draft.state.compute_digest())
    proof: JsonObject = {
        "digest": draft.state.digest,
        "rule": ruling.rule,
        "rule_source": ruling.source,
        "terms": ruling.model_dump(mode="json", include={"effect", "stages", "expires_in"}),
        "policy_version": ruling.policy_version,
        "expires_at": draft.state.expires_at.isoformat(),
    }
    seen: JsonObject = {"inspection": message.inspection and message.inspection.model_dump(mode="json")}
    # Made of arguments, so kept out of the chain.
    return seen | {"charge": ruling.charge and ruling.charge.model_dump()}, proof


def _denial(draft: Draft, ruling: Ruling) -> str | None:
    if ruling.effect == "deny":
        return "Denied" + (f" by {ruling.rule}" if ruling.rule else "") + _because(ruling.message)
    if shortage := missing_approvers(draft, draft.state):
        return f"Denied, because {shortage}"
    return None


def _because(message: str | None) -> str:
    return f": {message}" if message else ""


def missing_approvers(draft: Draft, state: State) -> str | None:
    verb = {"question": "answer", "notice": "read"}.get(state.kind, "approve")
    for stage in state.stages:
        if not approvers.ever_approvable(state, stage, draft.directory):
            roles = " or ".join(dict.fromkeys(stage.roles(len(stage.escalate))))
            return (
                f"nobody could ever {verb} it: it needs {stage.quorum} of {roles}, not counting"
                " its requester, the person it acts for and its editors"
            )
    return None
