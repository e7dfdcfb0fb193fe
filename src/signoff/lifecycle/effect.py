"""From the claim to a known outcome. Whatever can't be known is `unknown`, never a guess."""

from datetime import timedelta

from signoff.lifecycle import clock
from signoff.lifecycle import messages as m
from signoff.lifecycle.decisions import check_separation
from signoff.lifecycle.draft import BY_SYSTEM, Draft, check_kind, saying, sentence
from signoff.lifecycle.recheck import objection
from signoff.lifecycle.routing import cleared_by
from signoff.model.errors import SignoffError
from signoff.model.hooks import Ending
from signoff.model.state import CLAIMED, UNCLAIMED, Claim, Sender, Status
from signoff.model.values import Json, JsonObject, canonical

PROVIDER_IS_DOWN = "the provider can't be reached"
FAILED_BY_TEST = "its result is one that the action's `failed_when` calls a failure"
TEST_FAILED = "the action's `failed_when` could not be evaluated on its result"


def execute(draft: Draft, message: m.Execute) -> None:
    if draft.state.status is Status.APPROVED:
        _claim(draft, message.recheck, message.report_within, BY_SYSTEM, permit=None)


def claim(draft: Draft, message: m.Claim) -> None:
    state = draft.state
    if message.sender.actor != state.requester:
        raise SignoffError("not_eligible", "Only the requester may claim a proposal.")
    check_kind(state, "claimed", "action")
    if message.report_within is None:
        raise SignoffError(
            "not_claimable", f"Signoff runs {state.request.action} itself; wait for the result."
        )
    if state.claim:
        raise SignoffError("already_claimed", "Its one permit was already given out; don't run the action.")
    if state.status is not Status.APPROVED:
        code = state.status.value if state.status in (Status.EXPIRED, Status.STALE) else "not_approved"
        raise SignoffError(code, state.explanation)
    if draft.now >= message.valid_until:  # its sender has stopped waiting, so nobody would get the permit
        raise SignoffError("unavailable", "The claim was not counted in time; claim again.")
    if message.recheck is None:
        return
    _claim(draft, message.recheck, message.report_within, message.sender, message.permit)
    if draft.attempt is None:
        raise SignoffError("stale" if draft.state.final else "held", draft.state.explanation)


def _claim(
    draft: Draft, recheck: m.Recheck, report_within: timedelta, by: Sender, permit: str | None
) -> None:
    versions: JsonObject = {
        "policy_version": draft.state.ruling and draft.state.ruling.policy_version,
        "present_policy_version": recheck.ruling.policy_version,
    }
    if recheck.hold:
        draft.hold(recheck.hold)
    elif found := objection(draft, recheck):
        explanation = f"Stale, and nothing ran: {found.why}"
        draft.move("stale", explanation, details=found.details, cause=found.cause, **versions)
    else:
        draft.set(claim=Claim(at=draft.now, report_by=draft.now + report_within, permit=permit))
        draft.move(
            "claimed", "It passed its last check and is running", by, digest=draft.state.digest, **versions
        )
        draft.attempt = 1


def attempted(draft: Draft, message: m.Attempted) -> None:
    reply, claimed = message.reply, draft.state.claim
    said = {"cause": reply.cause or None, "result": reply.result}
    if claimed is None:
        return
    if reply.ending is Ending.SUCCEEDED and (
        draft.state.status in CLAIMED or not draft.state.may_have_effect
    ):
        _succeed(draft, reply.result, BY_SYSTEM, "execute")
    elif draft.state.final:
        _keep_late_reply(draft, claimed, reply.ending, said)
    # After a second attempt no refusal is conclusive: the provider may be refusing a repeat of our effect.
    elif reply.ending is Ending.UNCLEAR or claimed.attempts > 1:
        draft.set(claim=claimed.model_copy(update={"unclear": True}))
        draft.note("unclear", details=said, attempt=message.attempt)
    elif reply.ending is Ending.NOT_SENT and draft.state.status is Status.EXECUTING:
        draft.set(claim=None)
        draft.move("not_sent", f"Nothing has run yet: {PROVIDER_IS_DOWN}", details=said)
        draft.set(held=PROVIDER_IS_DOWN)
        clock.catch_up(draft)
    elif reply.ending is Ending.STALE:
        draft.set(result=reply.result)
        explanation = f"Stale, and nothing ran: its target changed at the last moment ({reply.cause})"
        draft.move("stale", explanation, details={"result": reply.result}, cause="provider")
    else:
        _fail(draft, reply.cause, reply.result, BY_SYSTEM, "execute")


def _keep_late_reply(draft: Draft, claimed: Claim, ending: Ending, said: JsonObject) -> None:
    is_certain_no = ending not in (Ending.SUCCEEDED, Ending.UNCLEAR) and claimed.attempts == 1
    if is_certain_no and draft.state.status is Status.SUCCEEDED:
        draft.set(
            explanation="It was closed as succeeded, but the provider has since said that it was not done."
        )
        draft.note("late_failure", details=said | {"explanation": draft.state.explanation})
    else:
        draft.note("late_reply", details=said, ending=ending.value)


def reconcile(draft: Draft, message: m.Reconcile) -> None:
    state, found = draft.state, message.lookup
    if state.claim and state.status in CLAIMED:
        draft.set(claim=state.claim.model_copy(update={"unclear": True}))
    if found and found.applied:
        _succeed(draft, found.result, BY_SYSTEM, "lookup")
    elif found and found.final and state.status in CLAIMED:
        _fail(
            draft,
            "the provider says that it was not applied and never will be",
            found.result,
            BY_SYSTEM,
            "lookup",
        )
    elif state.claim and state.status is Status.EXECUTING:
        if why_not := _why_no_retry(draft, state.claim, message):
            clock.give_up(draft, f"the attempt had no clear answer, and {why_not}")
        else:
            draft.attempt = state.claim.attempts + 1
            draft.set(claim=state.claim.model_copy(update={"attempts": draft.attempt, "unclear": True}))
            draft.note("retried", attempt=draft.attempt)


def _why_no_retry(draft: Draft, claimed: Claim, message: m.Reconcile) -> str | None:
    if message.recheck is None or claimed.permit:
        return "the action is not safe to repeat"
    if draft.now >= min(claimed.at + message.retry_for, draft.state.expires_at):
        return "the time for retries is over"
    found = objection(draft, message.recheck)
    return message.recheck.hold or (found.why if found else None)


def report(draft: Draft, message: m.Report) -> None:
    state = draft.state
    if message.sender.actor != state.requester:
        raise SignoffError("not_eligible", "Only the requester may report on a proposal.")
    if state.claim is None or state.claim.permit != message.permit:
        raise SignoffError("invalid_permit", "That is not this proposal's permit.")
    if state.status == message.outcome or (state.late_success and message.outcome == "succeeded"):
        draft.repeat = True
    elif message.outcome == "succeeded":
        _succeed(draft, message.result, message.sender, "report")
    elif state.final:
        raise draft.too_late()
    elif message.outcome == "failed":
        why = FAILED_BY_TEST if message.by_test else f"{state.requester} reports that it was not done"
        _fail(draft, why, message.result, message.sender, "report")
    else:
        draft.note("unclear", message.sender, {"result": message.result}, attempt=1)
        why = TEST_FAILED if message.by_test else f"{state.requester} could not tell"
        clock.give_up(draft, why + saying(_briefly(state.masking.hide(message.result))))


def _briefly(result: Json) -> str:
    text = result if isinstance(result, str) else "" if result is None else canonical(result).decode()
    return text if len(text) <= 1000 else text[:1000] + "…"


def restored(draft: Draft, message: m.Restored) -> None:
    state = draft.state
    if state.status is Status.EXECUTING:  # its provider may have forgotten the key by now, so no retry either
        clock.give_up(draft, "the ledger was restored from a backup")
    elif state.status in UNCLAIMED and state.kind in ("action", "plan") and message.may_have_run:
        draft.set(claim=Claim(at=draft.now, report_by=draft.now, restored=True))
        clock.give_up(
            draft, "the ledger was restored from a backup, and it may have run since that was taken"
        )
    elif state.status in UNCLAIMED and state.kind in ("action", "plan") and message.ended_as:
        why = f"the ledger was restored from a backup, after which it had ended as {message.ended_as}"
        draft.move("stale", f"Stale, and nothing ran: {why}", cause="restore")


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


def _succeed(draft: Draft, result: Json, by: Sender, via: str) -> None:
    state = draft.state
    if state.status in CLAIMED:
        draft.set(result=result)
        how = "found after a restore" if state.claim and state.claim.restored else cleared_by(state)
        draft.move("succeeded", f"Done, as {how}", by, {"result": result}, via=via)
    elif state.claim and not state.may_have_effect:
        explanation = sentence(f"It took effect after all, although it had been closed as {state.status}")
        draft.set(result=result, late_success=True, explanation=explanation)
        draft.note("late_success", by, {"explanation": explanation, "result": result}, via=via)


def _fail(draft: Draft, why: str, result: Json, by: Sender, via: str) -> None:
    draft.set(result=result)
    draft.move("failed", f"Failed, and nothing changed: {why}", by, {"result": result}, via=via)
