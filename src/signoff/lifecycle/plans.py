"""A cleared plan: one child proposal at a time, and a question to people whenever a step doesn't succeed."""

from typing import Any

from signoff.lifecycle import admission
from signoff.lifecycle.draft import Draft, sentence
from signoff.lifecycle.messages import Admit
from signoff.lifecycle.routing import cleared_by
from signoff.model.directory import OPERATOR
from signoff.model.kinds import QUESTION
from signoff.model.ruling import Requirement, Ruling
from signoff.model.state import UNCLAIMED, Progress, State, Status, StepRun
from signoff.model.values import JsonObject


def start_if_cleared(draft: Draft) -> None:
    if draft.state.kind == "plan" and draft.state.status is Status.APPROVED:
        draft.set(steps=tuple(StepRun() for _ in draft.state.request.args["steps"]))
        draft.move("started", f"Started, as {cleared_by(draft.state)}")
        _begin(draft, 0)


def child_ended(draft: Draft, child: State) -> None:
    plan = draft.state
    if plan.status is not Status.RUNNING or child.parent is None or child.id != plan.children[-1]:
        return
    index = child.parent.index
    draft.set(step_waits_for=None)
    if child.took_effect:
        _mark_as_done(draft, index, child)
    if draft.state.steps[index].status == "succeeded":
        _begin(draft, index + 1)
    elif child.kind == "question":
        _follow(draft, index, child)
    elif child.status is Status.WITHDRAWN:
        _end(draft, f"step {index + 1} was withdrawn")
    else:
        _ask(draft, index, child)


def what_a_step_waits_for(step: State) -> str | None:
    """A short wait for a place or a resource isn't worth an event on the plan."""
    if step.kind != "action" or step.held_for in ("action_busy", "resource_busy", "worker_stalled"):
        return None
    return {Status.UNKNOWN: "step_unknown", Status.PENDING: "step_approval"}.get(step.status, step.held_for)


def step_waits(draft: Draft, step: State) -> None:
    plan, code = draft.state, what_a_step_waits_for(step)
    if step.parent is None or plan.final or step.id != plan.children[-1] or code == plan.step_waits_for:
        return
    words = {
        None: "is under way",
        "step_unknown": "may or may not have taken effect, and waits for a lookup or an operator",
        "step_approval": "waits for an approval of its own",
    }.get(code, f"is on hold: {step.held}")
    index = step.parent.index
    _tell(
        draft,
        "step_waiting" if code else "step_resumed",
        index,
        sentence(f"Not finished: {_named(plan, index)} {words}"),
    )
    draft.set(step_waits_for=code)


def step_corrected(draft: Draft, step: State) -> None:
    """A step that took effect after all is done, so it is not tried again. A final plan keeps its status."""
    if step.parent is None:
        return
    index, named = step.parent.index, _named(draft.state, step.parent.index)
    if step.late_success:
        _mark_as_done(draft, index, step)
        news = f"{named} took effect after all, although it had been closed as {step.status}"
    else:
        if index in draft.state.doubled_steps:
            draft.set(doubled_steps=tuple(each for each in draft.state.doubled_steps if each != index))
        else:
            _mark(draft, index, status="skipped")
        news = f"the provider says that {named} was not done, although it had been closed as succeeded"
    plan = draft.state
    opening = f"Closed as {plan.status}, but" if plan.final else "Not finished, and"
    _tell(draft, "step_corrected", index, f"{opening} {news}. So {_effects(plan)}{_doubled(plan)}.")


def no_longer_needed(draft: Draft, earlier_try: str) -> None:
    if draft.state.status in UNCLAIMED:
        why = f"the step's earlier try, {earlier_try}, took effect after all"
        draft.move("stale", f"Stale, and nothing ran: {why}", cause="late_success")


def _mark_as_done(draft: Draft, index: int, step: State) -> None:
    if draft.state.steps[index].status == "succeeded":
        draft.set(doubled_steps=(*draft.state.doubled_steps, index))
    else:
        _mark(draft, index, status="succeeded", proposal_id=step.id, ended_as=step.status)


def _begin(draft: Draft, index: int) -> None:
    plan = draft.state
    if index == len(plan.steps):
        return _end(draft, None)
    child = admission.new_child(draft, admission.request_at(plan, index), index, plan.steps[index].ended_as)
    draft.children.append(child.finish())
    _mark(draft, index, status="running", proposal_id=child.state.id)
    return _tell(draft, "step_started", index, f"Not finished: {_named(plan, index)} is under way.")


def _ask(draft: Draft, index: int, ended: State) -> None:
    """Ask the plan's approvers and the backups that were called, or else the operators."""
    plan = draft.state
    anyone = (
        ask.demand.model_copy(update={"quorum": 1, "stage": 0, "group": ask.index}) for ask in plan.asks
    )
    demands = tuple(anyone) or (Requirement(role=OPERATOR),)
    text = (
        f"In the plan, {_named(plan, index)} ended as {ended.status}. Retry it, skip it, or cancel the rest?"
    )
    args = {"question": text, "role": demands[0].role or str(plan.asks[0]), "options": [], "blocking": True}
    request = plan.request.model_copy(
        update={
            "action": QUESTION,
            "args": args,
            "reason": ended.explanation,
            "evidence": (),
            "confidence": None,
        }
    )
    question = admission.new_child(draft, request, index)
    ruling = Ruling(
        effect="require_approval",
        policy_version=plan.ruling.policy_version if plan.ruling else "",
        expires_in=plan.expires_at - plan.received_at,
        demands=demands,
    )
    called = tuple(Progress(opened_at=draft.now, escalations=each.escalations) for each in plan.progress)
    admission.admit(question, Admit(None, ruling), called)
    draft.children.append(question.finish())
    _mark(draft, index, status="stuck", ended_as=ended.status)
    waits = f"{_named(plan, index)} ended as {ended.status}, and a person is asked to retry, skip or cancel"
    _tell(draft, "step_stuck", index, f"Not finished: {waits}.")
    if question.state.final:
        _follow(draft, index, question.state)


def _follow(draft: Draft, index: int, question: State) -> None:
    chosen = question.result["option"] if question.status is Status.ANSWERED else None
    if chosen == "retry":
        _begin(draft, index)
    elif chosen == "skip":
        _mark(draft, index, status="skipped")
        _begin(draft, index + 1)
    else:
        who = (
            f"{question.votes[0].sender.actor} cancelled the rest" if chosen else "nobody chose how to go on"
        )
        _end(draft, f"step {index + 1} ended as {draft.state.steps[index].ended_as}, and {who}")


def _end(draft: Draft, why: str | None) -> None:
    for index, step in enumerate(draft.state.steps):
        if step.status not in ("succeeded", "skipped"):
            _mark(draft, index, status="cancelled")
    plan = draft.state
    done, why = len(_done(plan)), why or "the rest failed and were skipped"
    if done == len(plan.steps):
        status, explanation = "succeeded", f"Done, every step, as {cleared_by(plan)}"
    elif done:
        status, explanation = "partial", f"{_effects(plan).capitalize()}: {why}"
    else:
        status, explanation = "failed", f"Failed, and {_effects(plan)}: {why}"
    draft.move(status, explanation + _doubled(plan), **_step_data(plan))


def _done(plan: State) -> list[str]:
    return [str(number) for number, step in enumerate(plan.steps, 1) if step.status == "succeeded"]


def _effects(plan: State) -> str:
    done = _done(plan)
    if len(done) in (0, len(plan.steps)):
        return f"{'every' if done else 'no'} step took effect"
    return f"only step{'s' * (len(done) > 1)} {', '.join(done)} of {len(plan.steps)} took effect"


def _doubled(plan: State) -> str:
    return "".join(
        f"; step {index + 1} took effect more than once" for index in sorted({*plan.doubled_steps})
    )


def _mark(draft: Draft, index: int, **changes: Any) -> None:
    steps = list(draft.state.steps)
    steps[index] = steps[index].model_copy(update=changes)
    draft.set(steps=tuple(steps))


def _tell(draft: Draft, event: str, index: int, explanation: str) -> None:
    draft.set(explanation=explanation)
    draft.note(event, details={"explanation": explanation}, step=index + 1, **_step_data(draft.state))


def _step_data(plan: State) -> JsonObject:
    return plan.model_dump(mode="json", include={"steps", "children"})


def _named(plan: State, index: int) -> str:
    return f"step {index + 1} of {len(plan.steps)} ({plan.request.args['steps'][index]['action']})"
