"""Oversight that holds nothing up: alerts, sampled reviews, feedback and summaries."""

from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Draft
from signoff.model.directory import AUDITOR, OPERATOR
from signoff.model.errors import SignoffError
from signoff.model.ruling import DOUBTFUL, Ruling
from signoff.model.state import GivenFeedback, Progress, RequirementState, State, Status
from signoff.policy import approvers
from signoff.policy.readers import graders


def within_budget(draft: Draft, ruling: Ruling) -> Ruling:
    """A rule with `over_budget: run` lets a doubtful action run if all approvers are past their budget."""
    grading = ruling.grading
    if not (
        grading and grading.over_budget == "run" and ruling.effect == "allow" and ruling.level in DOUBTFUL
    ):
        return ruling
    if draft.state.plan_id:
        return ruling
    anyone = approvers.at_its_widest(
        RequirementState(0, grading.demand, Progress()), Progress(opened_at=draft.now)
    )
    there = approvers.awaited(draft.state, draft.directory, [anyone])
    if there and there <= draft.directory.over_budget:
        return ruling.model_copy(update={"demands": (), "over_budget": True})
    return ruling


def alert(draft: Draft) -> None:
    state, directory, ruling = draft.state, draft.directory, draft.state.ruling
    if not (
        ruling and ruling.grading and not state.votes and (ruling.level == "notify" or ruling.over_budget)
    ):
        return
    holders = directory.holders([*graders(state), *[OPERATOR] * ruling.over_budget])
    told = {*holders, *(directory.away.get(name) for name in holders)} - {None} - approvers.barred(state)
    severity = "critical" if ruling.over_budget else "info"
    draft.note("alerted", severity=severity, to=sorted(map(str, told)))


def sample(draft: Draft, message: m.Sample) -> None:
    """Choose a proposal for review. That is done after the effect, so a requester can't know beforehand."""
    state, ruling = draft.state, draft.state.ruling
    if state.status is not Status.SUCCEEDED or state.votes or state.review_by or ruling is None:
        return
    if ruling.over_budget and ruling.grading:
        draft.set(review_by=ruling.grading.demand.role)
    elif ruling.sampling and message.draw < ruling.sampling.share:
        draft.set(review_by=ruling.sampling.role)
    if draft.state.review_by:
        draft.note("sampled", review_by=draft.state.review_by)


def take_feedback(draft: Draft, message: m.GiveFeedback) -> None:
    state, actor = draft.state, message.sender.actor
    if actor in (*approvers.barred(state), *state.adjusters):
        raise SignoffError("self_approval", f"{actor} may not grade a proposal that they were involved in.")
    roles = {*graders(state), *state.roles, OPERATOR, AUDITOR}
    holders = draft.directory.holders(roles)
    covers_one = not draft.directory.holders(graders(state)).isdisjoint(
        set(draft.directory.delegators(actor)) - approvers.barred(state)
    )
    if actor not in holders and not covers_one:
        raise SignoffError(
            "not_eligible",
            f"Only a person with the role {' or '.join(sorted(roles))} may grade this proposal.",
        )
    if not is_gradable(state):
        raise SignoffError(
            "not_gradable", "An action takes feedback only after it was allowed or decided, and has ended."
        )
    if given := state.feedback:
        if (given.sender.actor, given.right) != (actor, message.right):
            raise SignoffError("already_decided", f"{given.sender.actor} has graded it already.")
        draft.repeat = True
        return
    draft.set(
        feedback=GivenFeedback(
            sender=message.sender, right=message.right, at=draft.now, comment=message.comment
        )
    )
    draft.note("feedback", message.sender, {"comment": message.comment}, right=message.right)


def is_gradable(state: State) -> bool:
    return state.kind == "action" and state.final and bool(state.level or state.votes or state.claim)


def summarise(draft: Draft, message: m.Summarise) -> None:
    """Mark a proposal as summarised. Only one of a summary's proposals has the event that sends it."""
    state = draft.state
    if state.status is Status.PENDING and message.person in set(state.deferred) - set(state.summarised):
        draft.set(summarised=(*state.summarised, message.person))
        to = [message.person] if message.waiting else []
        draft.note("summary", person=message.person, to=to, waiting=message.waiting)
