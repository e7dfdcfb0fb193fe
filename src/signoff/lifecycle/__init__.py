"""A proposal's life as one pure function: state, message and time in; state and events out."""

from datetime import datetime
from typing import assert_never

from signoff.lifecycle import (
    admission,
    claims,
    clock,
    comments,
    decisions,
    effect,
    oversight,
    plans,
    questions,
    revisions,
)
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import Draft, Transition
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.model.state import State


def step(state: State, message: m.Message, directory: Directory, now: datetime) -> Transition:
    """The time is applied first, so a message that comes late finds the proposal expired."""
    draft = Draft(state, directory, now)
    # This comes first, because expiry would wrongly say that nothing ran.
    if isinstance(message, m.Restored):
        claims.restored(draft, message)
    clock.apply_time(draft)
    try:
        _apply(draft, message)
    except SignoffError as refusal:
        if not isinstance(message, m.Sent):
            raise
        draft.refuse(message.sender, message.verb, refusal)
    plans.start_if_cleared(draft)
    return draft.finish()


def _apply(draft: Draft, message: m.Message) -> None:
    match message:
        case m.Tick() | m.Restored():
            pass
        case m.Admit():
            admission.admit(draft, message)
        case m.ChildEnded():
            plans.child_ended(draft, message.child)
        case m.StepCorrected():
            plans.step_corrected(draft, message.step)
        case m.StepWaits():
            plans.step_waits(draft, message.step)
        case m.NoLongerNeeded():
            plans.no_longer_needed(draft, message.earlier_try)
        case m.Sample():
            oversight.sample(draft, message)
        case m.Summarise():
            oversight.summarise(draft, message)
        case m.GiveFeedback():
            oversight.take_feedback(draft, message)
        case m.GiveComment():
            comments.comment(draft, message)
        case m.Retract():
            decisions.retract(draft, message)
        case m.Hold():
            if message.version == draft.state.version:
                draft.hold(message.obstacle)
        case m.Decide():
            decisions.decide(draft, message)
        case m.Answer():
            questions.answer(draft, message)
        case m.Withdraw():
            decisions.withdraw(draft, message)
        case m.Revise():
            revisions.revise(draft, message)
        case m.Execute():
            claims.execute(draft, message)
        case m.RequestPermit():
            claims.claim(draft, message)
        case m.Attempted():
            effect.attempted(draft, message)
        case m.Overdue():
            effect.overdue(draft, message)
        case m.Reconcile():
            effect.reconcile(draft, message)
        case m.Report():
            effect.report(draft, message)
        case m.Settle():
            effect.settle(draft, message)
        case _:
            assert_never(message)
