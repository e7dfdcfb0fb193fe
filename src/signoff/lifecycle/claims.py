"""The claim: the one right to run the effect, given only after the last check."""

from datetime import timedelta

from signoff.lifecycle import clock
from signoff.lifecycle import messages as m
from signoff.lifecycle.draft import BY_SYSTEM, Draft, check_kind
from signoff.model.errors import SignoffError
from signoff.model.state import UNCLAIMED, Claim, Sender, Status
from signoff.model.values import JsonObject


def execute(draft: Draft, message: m.Execute) -> None:
    if draft.state.status is Status.APPROVED:
        _claim(draft, message.last_check, message.report_within, BY_SYSTEM, permit=None)


def claim(draft: Draft, message: m.RequestPermit) -> None:
    state = draft.state
    if message.sender.actor != state.requester:
        raise SignoffError("not_eligible", "Only the requester may claim a proposal.")
    check_kind(state, "claimed", "action")
    if message.report_within is None:
        raise SignoffError(
            "not_claimable", f"Signoff runs {state.request.action} itself; wait for the result."
        )
    if state.claim:
        raise SignoffError(
            "already_claimed", "This proposal's only permit was already given out; don't run the action."
        )
    if state.status is not Status.APPROVED:
        code = state.status.value if state.status in (Status.EXPIRED, Status.STALE) else "not_approved"
        raise SignoffError(code, state.explanation)
    if draft.now >= message.valid_until:  # its sender has stopped waiting, so nobody would get the permit
        raise SignoffError("unavailable", "The claim was not counted in time; claim again.")
    if message.last_check is None:
        return
    _claim(draft, message.last_check, message.report_within, message.sender, message.permit)
    if draft.attempt is None:
        raise SignoffError("stale" if draft.state.final else "held", draft.state.explanation)


def _claim(
    draft: Draft, last_check: m.LastCheck, report_within: timedelta, by: Sender, permit: str | None
) -> None:
    versions: JsonObject = {
        "policy_version": draft.state.ruling and draft.state.ruling.policy_version,
        "present_policy_version": last_check.policy_version,
    }
    if last_check.obstacle:
        draft.hold(last_check.obstacle)
    elif found := last_check.objection:
        explanation = f"Stale, and nothing ran: {found.why}"
        draft.move("stale", explanation, details=found.details, cause=found.cause, **versions)
    else:
        number = draft.state.last_claim + 1
        made = Claim(number=number, at=draft.now, report_by=draft.now + report_within, permit=permit)
        draft.set(claim=made, last_claim=number)
        explanation = "It passed its last check and is running"
        draft.move("claimed", explanation, by, claim=number, digest=draft.state.digest, **versions)
        draft.attempt = made.latest_attempt


def restored(draft: Draft, message: m.Restored) -> None:
    state = draft.state
    if state.status is Status.EXECUTING:  # its provider may have forgotten the key by now, so no retry either
        clock.mark_unknown(draft, "the ledger was restored from a backup")
    elif state.status in UNCLAIMED and state.kind in ("action", "plan") and message.may_have_run:
        draft.set(claim=Claim(at=draft.now, report_by=draft.now, restored=True))
        clock.mark_unknown(
            draft, "the ledger was restored from a backup, and it may have run since that was taken"
        )
    elif state.status in UNCLAIMED and state.kind in ("action", "plan") and message.ended_as:
        why = f"the ledger was restored from a backup, after which it had ended as {message.ended_as}"
        draft.move("stale", f"Stale, and nothing ran: {why}", cause="restore")
