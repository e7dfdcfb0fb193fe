"""A proposal's arrival, and what follows from policy's ruling on it."""

from dataclasses import replace

from signoff.lifecycle import clock, oversight, routing
from signoff.lifecycle.draft import BY_SYSTEM, Draft, Transition
from signoff.lifecycle.messages import Admit
from signoff.lifecycle.preconditions import why_not_covered
from signoff.model.directory import Directory
from signoff.model.kinds import CALLS_UNDER, KINDS
from signoff.model.ruling import Ruling
from signoff.model.state import AuditEvent, Parent, Progress, Request, State, Status, child_id
from signoff.model.values import JsonObject
from signoff.policy import approvers, calendars


def receive(state: State) -> Transition:
    data: JsonObject = {
        "status": state.status.value,
        "action": state.request.action,
        "requester": state.requester,
    }
    if state.supersedes:
        data |= {
            "supersedes": state.supersedes,
            "editors": list(state.editors),
            "adjusters": list(state.adjusters),
        }
    if state.parent:
        data |= {"parent": state.parent.model_dump(mode="json"), "editors": list(state.editors)}
    said = state.request.model_dump(mode="json", exclude={"action"})
    return Transition(state, (AuditEvent("received", state.origin, data, said),))


def request_at(parent: State, index: int) -> Request:
    """What a plan's step, a question's option or an alternative asks for. Alternatives count from 1."""
    request = parent.request
    if parent.kind == "action":
        call = {"action": request.action, **request.alternatives[index - 1]}
    else:
        call = request.args[CALLS_UNDER[request.action]][index]
    return request.model_copy(update={"action": call["action"], "args": call["args"], "alternatives": ()})


def generated_at(parent: State, index: int) -> tuple[tuple[str | int, ...], ...]:
    within = (CALLS_UNDER.get(parent.request.action), index, "args")
    return tuple(path[3:] for path in parent.generated if path[:3] == within)


def new_child(draft: Draft, request: Request, index: int, after: Status | None = None) -> Draft:
    """A proposal in the parent's requester's name. The caller adds it to `draft.children`."""
    parent = draft.state
    chooser = None if parent.kind == "plan" else parent.votes[-1].sender.actor
    child = State(
        id=child_id(parent.id, len(parent.children)),
        requester=parent.requester,
        requester_roles=parent.requester_roles,
        on_behalf_of_roles=parent.on_behalf_of_roles,
        request=request,
        generated=() if request.action in KINDS else generated_at(parent, index),
        masking=parent.masking if parent.kind == "action" else parent.masking.of_call(request.action),
        origin=BY_SYSTEM,
        trace=parent.trace,
        received_at=draft.now,
        expires_at=draft.now + (parent.expires_at - parent.received_at),
        editors=parent.editors,
        revision=parent.revision if parent.kind == "action" else 0,
        parent=Parent(id=parent.id, kind=parent.kind, index=index, chosen_by=chooser, after=after),
    )
    draft.set(children=(*parent.children, child.id))
    return Draft(child, draft.directory, draft.now, list(receive(child).events))


def admit(draft: Draft, message: Admit, progress: tuple[Progress, ...] = ()) -> None:
    if draft.state.status is not Status.RECEIVED:
        return None
    plan, link = message.plan, draft.state.parent
    if plan is None or link is None:
        return _apply_ruling(draft, message, progress)
    # A step takes its plan's requirements. The last check then applies them, and the plan's approvers can
    # read the step.
    as_step = replace(message, ruling=message.ruling.model_copy(update={"demands": plan.demands}))
    if message.ruling.effect == "deny":
        return _apply_ruling(draft, as_step, plan.progress)
    gap = why_not_covered(plan, link.index, message.inspection, draft.now)
    if gap is None and link.after in (None, Status.FAILED):
        return _cover(draft, as_step, plan)
    if gap and link.after is None:
        seen, proof = _keep_ruling(draft, as_step, plan.progress)
        return draft.move(
            "stale", f"Stale, and nothing ran: {gap.why}", details=seen, cause=gap.cause, **proof
        )
    # A person chose to retry a step that the plan's approval doesn't cover, so policy judges it alone.
    return _apply_ruling(draft, requiring_approval(plan, message) if plan.editors else message, ())


def requiring_approval(old: State, admit: Admit) -> Admit:
    """An approver's revision always asks people, or the approver could run what they wrote themselves."""
    if admit.ruling.effect != "allow" or old.ruling is None:
        return admit
    changes = {"message": "an approver's revision always needs another person's approval", "level": None}
    # People were asked only because the requester was unsure, so the rule's limit still applies.
    if old.ruling.effect == "allow":
        kept = {"demands": old.ruling.demands, "adjustable": old.ruling.adjustable}
        return replace(admit, ruling=admit.ruling.model_copy(update=changes | kept))
    return replace(admit, ruling=old.ruling.model_copy(update=changes | {"grant": None, "grant_value": None}))


def _apply_ruling(draft: Draft, message: Admit, progress: tuple[Progress, ...]) -> None:
    ruling = oversight.within_budget(draft, message.ruling)
    if ruling.effect != "deny":
        draft.set(expires_at=calendars.deadline(ruling, draft.state.received_at))
    seen, proof = _keep_ruling(draft, replace(message, ruling=ruling), progress)
    state = draft.state
    if (grounds := grounds_for_denial(state, ruling, draft.directory)) is not None:
        draft.move("denied", f"Denied{grounds}", details=seen, **proof)
    elif state.kind == "notice":
        told = approvers.principals(state, state.asks[0], draft.directory) | approvers.awaited(
            state, draft.directory
        )
        draft.move(
            "notified", f"Sent to {state.asks[0]}; no reply will come", details=seen, to=sorted(told), **proof
        )
    elif ruling.effect == "allow" and not ruling.demands:
        draft.move("allowed", f"Allowed by {ruling.rule}; it has not run yet", details=seen, **proof)
        oversight.alert(draft)
    elif message.grant:
        origin, givers = message.grant
        draft.set(granted_on=origin, granted_by=tuple(givers))
        explanation = f"It has not run yet, but is {routing.cleared_by(draft.state)}"
        draft.move("covered", explanation, details=seen, granted_on=origin, granted_by=givers, **proof)
    else:
        called = routing.ask_people(draft)
        draft.move("asked", routing.waiting_for(draft.state), details=seen, **called, **proof)
    clock.apply_time(draft)


def _cover(draft: Draft, message: Admit, plan: State) -> None:
    draft.set(covered=True, expires_at=plan.expires_at, votes=plan.votes)
    seen, proof = _keep_ruling(draft, message, plan.progress)
    seen["votes"] = [vote.audited_fields() for vote in plan.votes]
    explanation = f"It has not run yet, but is cleared as a step of the plan {plan.id}"
    draft.move("covered", explanation, details=seen, plan_digest=plan.digest, **proof)
    oversight.alert(draft)


def _keep_ruling(
    draft: Draft, message: Admit, progress: tuple[Progress, ...]
) -> tuple[JsonObject, JsonObject]:
    """Keep the inspection and the ruling. Returns the details and the data of the event that proves them."""
    ruling = message.ruling
    progress = progress or tuple(
        Progress(opened_at=None if one.stage else draft.state.received_at) for one in ruling.demands
    )
    draft.set(inspection=message.inspection, ruling=ruling, progress=progress, run_by=message.run_by)
    draft.set(digest=draft.state.compute_digest())
    proof: JsonObject = {
        "digest": draft.state.digest,
        "rule": ruling.rule,
        "rule_source": ruling.source,
        "terms": ruling.terms(),
        "policy_version": ruling.policy_version,
        "expires_at": draft.state.expires_at.isoformat(),
    }
    seen: JsonObject = {"inspection": message.inspection and message.inspection.model_dump(mode="json")}
    # A limit's amount and group come from the arguments, so they must be erasable too.
    return seen | {"charge": ruling.charge and ruling.charge.model_dump()}, proof


def grounds_for_denial(state: State, ruling: Ruling, directory: Directory) -> str | None:
    """The words that follow "denied", or None if it isn't."""
    if ruling.effect == "deny":
        return (f" by {ruling.rule}" if ruling.rule else "") + (
            f": {ruling.message}" if ruling.message else ""
        )
    shortage = missing_approvers(state, directory)
    return shortage and f", because {shortage}"


def missing_approvers(state: State, directory: Directory) -> str | None:
    verb = {"question": "answer", "notice": "read"}.get(state.kind, "approve")
    never = approvers.never_met(state, directory)
    # It is also stuck if everyone who could meet an open stage is needed for a later one.
    if not never and len(state.open_asks) < len(state.asks):
        for ask in state.open_asks:
            anyone = approvers.principals(state, approvers.at_its_widest(ask, ask.progress), directory)
            never += [ask] * all(approvers.needed_later(state, {name}, directory) for name in anyone)
    if not never or (state.kind == "question" and len(never) < len(state.asks)):
        return None
    if (whose := never[0].demand.manager_of) and not never[0].demand.people:
        person = state.requester if whose == "requester" else state.request.on_behalf_of
        cause = f"{person} has no active manager in the directory" if person else "it has no `on_behalf_of`"
        return f"nobody could ever {verb} it: its rule asks a manager, but {cause}"
    others = " besides those who meet its other demands," * (len(state.asks) > 1)
    return (
        f"nobody could ever {verb} it: it needs {never[0].demand.quorum} of {never[0]},{others} not counting"
        " its requester, the person it acts for and its editors"
    )
