"""Wait for a proposal's outcome. If the requester runs the action, claim it, run it and report."""

import logging
from dataclasses import dataclass
from time import monotonic

from signoff.client import calls
from signoff.client.scripts import Ran, Run, Script
from signoff.model.errors import NotDone, SignoffError
from signoff.model.hooks import ReportedOutcome
from signoff.model.values import Json, jsonable
from signoff.model.views import Permit, Proposal

log = logging.getLogger("signoff")

_MACHINE_SECONDS = 10  # This bounds waits that need no person: policy, a busy resource, a running effect.
_REPORT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 8  # between the claims of a held proposal
_STATUS_CHANGED = ("already_claimed", "not_approved", "expired", "stale")


class Unclear(Exception):
    """The tool returned an error that doesn't say whether it had an effect."""

    def __init__(self, result: Json) -> None:
        super().__init__(result)
        self.result = result


class Errored(Unclear):
    """It ran, and ended with an error of its own, after which its caller may go on."""


class TargetChanged(NotDone):
    """What the approvers were shown no longer holds, so it was not run."""


_OUTCOMES: tuple[tuple[type, ReportedOutcome], ...] = (
    (type(None), "succeeded"),
    (TargetChanged, "stale"),
    (NotDone, "failed"),
    (Errored, "errored"),
    (Exception, "unknown"),
)


@dataclass(frozen=True)
class CallResult:
    first: Proposal
    last: Proposal  # its last revision
    ran: Ran | None = None  # set if this call ran the function
    recorded: bool = True  # false if Signoff has not counted the report of that run


def run_to_outcome(
    first: Proposal, seconds: float | None, permit: Permit | None = None, *, questions: bool = False
) -> Script[CallResult]:
    """`seconds` bounds the wait for people, and None doesn't. `permit` is one that came with the proposal.

    With `questions`, it also returns while an approver's question needs a reply.
    """
    last, permit = (
        (first, permit) if permit else (yield from await_permit(first, seconds, questions=questions))
    )
    return (yield from run_and_report(first, last, permit)) if permit else CallResult(first, last)


def await_permit(
    last: Proposal, seconds: float | None, *, questions: bool = False
) -> Script[tuple[Proposal, Permit | None]]:
    """Its last revision, and the permit if this caller is the one to run it."""
    deadline = float("inf") if seconds is None else monotonic() + seconds
    if last.status == "received" and seconds is not None:
        last = yield from _wait_for_policy(last)
    if last.superseded_by or last.status in ("received", "pending"):
        left = max(deadline - monotonic(), 0)
        last = yield from calls.wait(last.id, timeout=left, until="approved", questions=questions)
    deadline, pause = max(deadline, monotonic() + _MACHINE_SECONDS), 0.25
    while calls.is_claimable(last):
        try:
            permit = yield from calls.claim(last.id)
        except SignoffError as refusal:
            if refusal.code == "not_claimable":
                break
            if refusal.code not in (*_STATUS_CHANGED, "held", "rate_limited", "unavailable"):
                raise
            if refusal.code not in _STATUS_CHANGED:
                if monotonic() >= deadline:
                    return (yield from calls.wait(last.id, timeout=0)), None
                yield min(pause, max(deadline - monotonic(), 0))
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            try:
                last = yield from calls.wait(
                    last.id, timeout=max(deadline - monotonic(), 0), until="approved", questions=questions
                )
            except SignoffError as error:
                # The next claim fails for the same cause, and that failure is handled.
                log.debug("Could not read %s between two claims: %s", last.id, error.code)
        else:
            return last, permit
    if last.status in ("approved", "executing", "running"):
        last = yield from calls.wait(last.id, timeout=max(deadline - monotonic(), 0))
    return last, None


def _wait_for_policy(proposal: Proposal) -> Script[Proposal]:
    deadline = monotonic() + _MACHINE_SECONDS
    while proposal.status == "received" and monotonic() < deadline:
        proposal = yield from calls.wait(proposal.id, timeout=0.5, until="approved")
    return proposal


def run_and_report(first: Proposal, last: Proposal, permit: Permit) -> Script[CallResult]:
    ran: Ran = yield Run(permit)
    outcome = next(name for kind, name in _OUTCOMES if isinstance(ran.error, kind))
    if isinstance(ran.error, Unclear):
        result = ran.error.result
    elif ran.error:
        said = f"{type(ran.error).__name__}: {ran.error}"[:1000]
        result = {"failed": said, "stale": str(ran.error)}.get(outcome, {"exception": said})
    else:
        result = ran.value
    deadline = monotonic() + _REPORT_SECONDS
    while True:
        try:
            acknowledged = yield from calls.report(permit, outcome, result=jsonable(result))
            last = (
                acknowledged
                if acknowledged.counted
                else (yield from calls.wait(acknowledged.id, timeout=_MACHINE_SECONDS))
            )
            return CallResult(first, last, ran, recorded=last.status != "executing")
        except SignoffError as error:
            # No error is raised, because the caller must learn that the function has run.
            if error.code != "unavailable" or monotonic() >= deadline:
                log.warning("%s has run, but its report was not taken: %s", permit.proposal_id, error)
                return CallResult(first, last, ran, recorded=False)
