"""A cleared plan: one child proposal at a time, and a question to people whenever a step doesn't succeed."""

from typing import Any

from signoff.lifecycle import admission
from signoff.lifecycle.draft import Draft
from signoff.lifecycle.messages import Admit
from signoff.lifecycle.routing import cleared_by
from signoff.model.directory import OPERATOR
from signoff.model.kinds import QUESTION
from signoff.model.ruling import Demand, Ruling
from signoff.model.state import Progress, State, Status, StepRun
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
    if child.kind == "question":
        _follow(draft, index, child)
    elif child.status is Status.SUCCEEDED:
        _mark(draft, index, status="succeeded", ended_as=child.status)
        _begin(draft, index + 1)
    elif child.status is Status.WITHDRAWN:
        _end(draft, f"step {index + 1} was withdrawn")
    else:
        _ask(draft, index, child)


def _begin(draft: Draft, index: int) -> None:
    plan = draft.state
    if index == len(plan.steps):
        return _end(draft, None)
    child = admission.new_child(draft, admission.request_at(plan, index), index, plan.steps[index].ended_as)
    draft.children.append(child.finish())
    _mark(draft, index, status="running", proposal_id=child.state.id)
    return _tell(draft, "step_started", index, f"Not finished: {_named(plan, index)} is under way.")


def _ask(draft: Draft, index: int, ended: State) -> None:
    """Whoever could decide the plan is asked, backups that were called included; else the operators."""
    plan = draft.state
    anyone = (
        ask.demand.model_copy(update={"quorum": 1, "stage": 0, "group": ask.index}) for ask in plan.asks
    )
    demands = tuple(anyone) or (Demand(role=OPERATOR),)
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
    done = [str(number) for number, step in enumerate(plan.steps, 1) if step.status == "succeeded"]
    why = why or "the rest failed and were skipped"
    if len(done) == len(plan.steps):
        draft.move("succeeded", f"Done, every step, as {cleared_by(plan)}", **_standing(plan))
    elif done:
        which = f"step{'s' * (len(done) > 1)} {', '.join(done)} of {len(plan.steps)}"
        draft.move("partial", f"Only {which} took effect: {why}", **_standing(plan))
    else:
        draft.move("failed", f"Failed, and no step took effect: {why}", **_standing(plan))


def _mark(draft: Draft, index: int, **changes: Any) -> None:
    steps = list(draft.state.steps)
    steps[index] = steps[index].model_copy(update=changes)
    draft.set(steps=tuple(steps))


def _tell(draft: Draft, event: str, index: int, explanation: str) -> None:
    draft.set(explanation=explanation)
    draft.note(event, details={"explanation": explanation}, step=index + 1, **_standing(draft.state))


def _standing(plan: State) -> JsonObject:
    return plan.model_dump(mode="json", include={"steps", "children"})


def _named(plan: State, index: int) -> str:
    return f"step {index + 1} of {len(plan.steps)} ({plan.request.args['steps'][index]['action']})"
