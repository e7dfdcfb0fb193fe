"""From the claim to a known outcome. Whatever can't be known is `unknown`, never a guess.

Any of these messages may be applied again at any later time, since the answer to a commit can be lost.
So each names its attempt, and changes nothing once that has been dealt with. Only a success always counts.
"""

from dataclasses import replace
from datetime import timedelta

from signoff.lifecycle import clock
from signoff.lifecycle import messages as m
from signoff.lifecycle.decisions import check_separation
from signoff.lifecycle.draft import BY_SYSTEM, Draft, saying, sentence
from signoff.lifecycle.routing import cleared_by
from signoff.model.durations import spell_duration
from signoff.model.errors import SignoffError
from signoff.model.hooks import Ending, exit_code_of
from signoff.model.state import CLAIMED, UNCLAIMED, Attempt, Claim, Sender, State, Status
from signoff.model.values import Json, JsonObject, canonical

PROVIDER_IS_DOWN = m.Obstacle("provider_down", "the provider can't be reached")
WORKER_STALLED = m.Obstacle("worker_stalled", "its worker stalled, so the last check is made again")
FAILED_BY_TEST = "its result is one that the action's `failed_when` calls a failure"
TEST_FAILED = "the action's `failed_when` could not be evaluated on its result"


def attempted(draft: Draft, message: m.Attempted) -> None:
    reply, about = message.reply, _naming(message.attempt)
    said = {"cause": reply.cause or None, "result": reply.result}
    if claimed := _awaiting(draft.state, message.attempt):
        _update_claim(draft, answered=(*claimed.answered, message.attempt.number))
    if reply.ending is Ending.SUCCEEDED and not draft.state.took_effect:
        _succeed(draft, reply.result, BY_SYSTEM, via="execute", **about)
    elif claimed is None:
        return
    elif draft.state.final:
        _keep_late_reply(draft, claimed, reply.ending, said, about)
    # After a second attempt no refusal is conclusive: the provider may be refusing a repeat of our effect.
    elif reply.ending is Ending.UNCLEAR or claimed.attempts > 1:
        _update_claim(draft, unclear=True)
        draft.note("unclear", details=said, **about)
    elif reply.ending is Ending.NOT_SENT and draft.state.status is Status.EXECUTING:
        obstacle = WORKER_STALLED if message.stalled else PROVIDER_IS_DOWN
        if reply.retry_after is not None:
            wait = timedelta(seconds=reply.retry_after)
            obstacle = replace(obstacle, why=f"the provider asked for a wait of {spell_duration(wait)}")
            draft.set(not_before=draft.now + wait)
        draft.set(claim=None)
        draft.move("not_sent", f"Nothing has run yet: {obstacle.why}", details=said, **about)
        draft.set(held=obstacle.why, hold_code=obstacle.code)
        clock.apply_time(draft)
    elif reply.ending is Ending.STALE:
        draft.set(result=reply.result)
        explanation = f"Stale, and nothing ran: its target changed at the last moment ({reply.cause})"
        draft.move("stale", explanation, details={"result": reply.result}, cause="provider", **about)
    else:
        _fail(draft, reply.cause, reply.result, BY_SYSTEM, via="execute", **about)


def overdue(draft: Draft, message: m.Overdue) -> None:
    claimed = _awaiting(draft.state, message.attempt)
    if claimed and claimed.overdue < message.attempt.number and not draft.state.final:
        _update_claim(draft, unclear=True, overdue=message.attempt.number)
        draft.note("unclear", details={"cause": message.cause}, overdue=True, **_naming(message.attempt))


def _awaiting(state: State, attempt: Attempt) -> Claim | None:
    """The present claim, if this attempt is one of its own and has had no reply yet."""
    claimed = state.claim
    is_open = claimed and claimed.number == attempt.claim and attempt.number not in claimed.answered
    return claimed if is_open else None


def _naming(attempt: Attempt) -> JsonObject:
    return {"claim": attempt.claim, "attempt": attempt.number}


def _update_claim(draft: Draft, **changes: object) -> None:
    draft.set(claim=draft.state.claim and draft.state.claim.model_copy(update=changes))


def _keep_late_reply(
    draft: Draft, claimed: Claim, ending: Ending, said: JsonObject, about: JsonObject
) -> None:
    is_certain_no = ending not in (Ending.SUCCEEDED, Ending.UNCLEAR) and claimed.attempts == 1
    if is_certain_no and draft.state.status is Status.SUCCEEDED:
        draft.set(
            explanation="It was closed as succeeded, but the provider has since said that it was not done."
        )
        draft.note("late_failure", details=said | {"explanation": draft.state.explanation}, **about)
    else:
        draft.note("late_reply", details=said, ending=ending.value, **about)


def reconcile(draft: Draft, message: m.Reconcile) -> None:
    claimed, found = draft.state.claim, message.lookup
    if found and found.applied:
        if draft.state.status in CLAIMED:
            _update_claim(draft, unclear=True)
        _succeed(draft, found.result, BY_SYSTEM, via="lookup")
    elif claimed is None or claimed.latest_attempt != message.attempt or draft.state.final:
        return  # the provider's answer is older than what has happened since
    elif found and found.final:
        _update_claim(draft, unclear=True)
        why = "the provider says that it was not applied and never will be"
        _fail(draft, why, found.result, BY_SYSTEM, via="lookup")
    elif draft.state.status is Status.EXECUTING:
        if why_not := _why_no_retry(draft, claimed, message):
            clock.mark_unknown(draft, f"the attempt had no clear answer, and {why_not}")
        else:
            draft.attempt = Attempt(claimed.number, claimed.attempts + 1)
            _update_claim(draft, attempts=draft.attempt.number, unclear=True)
            draft.note("retried", **_naming(draft.attempt))


def _why_no_retry(draft: Draft, claimed: Claim, message: m.Reconcile) -> str | None:
    if message.last_check is None or claimed.permit:
        return "the action is not safe to repeat"
    if draft.now >= min(claimed.at + message.retry_for, draft.state.expires_at):
        return "the time for retries is over"
    found = message.last_check.obstacle or message.last_check.objection
    return found.why if found else None


def report(draft: Draft, message: m.Report) -> None:
    state = draft.state
    if message.sender.actor != state.requester:
        raise SignoffError("not_eligible", "Only the requester may report on a proposal.")
    if state.claim is None or state.claim.permit != message.permit:
        raise SignoffError("invalid_permit", "That is not this proposal's permit.")
    if state.status == message.outcome or (state.late_success and message.outcome == "succeeded"):
        draft.repeat = True
    elif message.outcome == "succeeded":
        _succeed(draft, message.result, message.sender, via="report")
    elif state.final:
        raise draft.too_late()
    elif message.outcome == "failed":
        why = FAILED_BY_TEST if message.by_test else f"{state.requester} reports that it was not done"
        _fail(draft, why, message.result, message.sender, via="report")
    elif message.outcome in ("errored", "stale"):
        _end_as_reported(draft, message)
    else:
        draft.note("unclear", message.sender, {"result": message.result}, attempt=1)
        why = TEST_FAILED if message.by_test else f"{state.requester} could not tell"
        clock.mark_unknown(draft, why + saying(_briefly(state.masking.hide(message.result))))


def _end_as_reported(draft: Draft, message: m.Report) -> None:
    state, result = draft.state, message.result
    draft.set(result=result)
    if message.outcome == "stale":
        why = saying(_briefly(state.masking.hide(result)))
        explanation = f"Stale, and nothing ran, as {state.requester} reports{why}"
    else:
        error = "an error" if (code := exit_code_of(result)) is None else f"the exit code {code}"
        explanation = (
            f"It ran, as {cleared_by(state)}, and ended with {error}; it may have done part of its work"
        )
    about = {"cause": "precondition"} if message.outcome == "stale" else {}
    draft.move(message.outcome, explanation, message.sender, {"result": result}, via="report", **about)


def _briefly(result: Json) -> str:
    text = result if isinstance(result, str) else "" if result is None else canonical(result).decode()
    return text if len(text) <= 1000 else text[:1000] + "…"


def settle(draft: Draft, message: m.Settle) -> None:
    state, actor = draft.state, message.sender.actor
    check_separation(state, draft.directory, actor, "settle")
    if not draft.directory.is_operator(actor):
        raise SignoffError("not_eligible", "Only an operator may settle a proposal.")
    ending = Status.SUCCEEDED if message.applied else Status.FAILED
    if state.status is ending and state.claim and state.claim.unclear:
        draft.repeat = True
    elif state.final:
        raise SignoffError("already_decided", draft.too_late().detail)
    elif state.status is not Status.UNKNOWN:
        raise SignoffError(
            "not_unknown", f"Only an unknown outcome can be settled; this one is {state.status}."
        )
    else:
        finding = "Done" if message.applied else "Failed, and nothing changed"
        explanation = f"{finding}, as settled by {actor}{saying(message.comment)}"
        draft.move(ending.value, explanation, message.sender, {"comment": message.comment}, via="settlement")


def _succeed(draft: Draft, result: Json, by: Sender, **about: Json) -> None:
    if draft.state.status in UNCLAIMED:  # it must not run again, whatever was believed about its last claim
        draft.set(claim=Claim(at=draft.now, report_by=draft.now))
        clock.mark_unknown(
            draft, "the provider reports a success, although nothing was thought to have been sent"
        )
    state = draft.state
    if state.status in CLAIMED:
        draft.set(result=result)
        how = "found after a restore" if state.claim and state.claim.restored else cleared_by(state)
        draft.move("succeeded", f"Done, as {how}", by, {"result": result}, **about)
    elif not state.took_effect:
        explanation = sentence(f"It took effect after all, although it had been closed as {state.status}")
        draft.set(result=result, late_success=True, late_success_at=draft.now, explanation=explanation)
        draft.note("late_success", by, {"explanation": explanation, "result": result}, **about)


def _fail(draft: Draft, why: str, result: Json, by: Sender, **about: Json) -> None:
    draft.set(result=result)
    draft.move("failed", f"Failed, and nothing changed: {why}", by, {"result": result}, **about)
