"""The client calls that make, read and decide proposals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from time import monotonic
from typing import Any, Literal

from signoff.client.scripts import (
    Args,
    Evidence,
    HttpRequest,
    Script,
    V,
    as_view,
    fetch,
    given,
    path_of,
    plain,
    query,
    send,
    send_to,
)
from signoff.model import views
from signoff.model.errors import SignoffError, check_key
from signoff.model.hooks import ReportedOutcome
from signoff.model.values import JsonObject, coerce_result, exact

_LONGEST_POLL_SECONDS = 20
_CLAIM_SECONDS = 30  # a claim may wait for `inspect`


def _creating(route: str, key: str, body: JsonObject, **optional: object) -> HttpRequest:
    headers = {"Idempotency-Key": f'"{check_key(key)}"'}
    return HttpRequest("POST", f"v1/{route}", exact(body | given(**optional)), headers=headers)


def _create(view: type[V], route: str, key: str, body: JsonObject, **optional: object) -> Script[V]:
    return fetch(view, _creating(route, key, body, **optional))


def propose(
    action: str,
    args: Args,
    *,
    key: str,
    reason: str,
    evidence: Evidence = (),
    on_behalf_of: str | None = None,
    confidence: float | None = None,
    reference: str | None = None,
    doubt: str | None = None,
    alternatives: Sequence[str | Mapping[str, Any]] | None = None,
) -> Script[views.Proposal]:
    """Propose an action. `key` names the request for ever: sent again, it gives the same proposal."""
    body = {"action": action, "args": plain(args), "reason": reason, "evidence": evidence}
    more = {"on_behalf_of": on_behalf_of, "confidence": confidence, "reference": reference}
    return _create(views.Proposal, "proposals", key, body, doubt=doubt, alternatives=alternatives, **more)


def propose_and_claim(
    action: str, args: Args, *, key: str, reason: str, **optional: object
) -> Script[tuple[views.Proposal, views.Permit | None]]:
    """If there is a permit, the caller must run the action and report."""
    body = {"action": action, "args": plain(args), "reason": reason, "evidence": ()}
    request = _creating("proposals", key, body, claim=True, **optional)
    try:
        response = yield from send(replace(request, slow_seconds=_CLAIM_SECONDS))
    except SignoffError as error:
        if "claim" not in error.errors:  # the first release refuses the field
            raise
        return (yield from _create(views.Proposal, "proposals", key, body, **optional)), None
    proposal = as_view(views.Proposal, response)
    if proposal.status != "executing" or "permit" not in response.json():
        return proposal, None
    claimed = as_view(views.Claimed, response)
    return proposal, views.Permit(permit=claimed.permit, report_by=claimed.report_by, **claimed.call)


def plan(
    steps: Sequence[tuple[str, Args]],
    *,
    key: str,
    reason: str,
    evidence: Evidence = (),
    on_behalf_of: str | None = None,
    confidence: float | None = None,
    reference: str | None = None,
) -> Script[views.Proposal]:
    """Propose `(action, args)` steps that are approved as one, and then run in order."""
    if not all(isinstance(step, tuple | list) and len(step) == 2 for step in steps):
        raise TypeError("Each step is a pair: (action, args).")
    calls = [{"action": action, "args": plain(args)} for action, args in steps]
    more = {"on_behalf_of": on_behalf_of, "confidence": confidence, "reference": reference}
    return _create(
        views.Proposal, "plans", key, {"steps": calls, "reason": reason, "evidence": evidence}, **more
    )


def ask(
    question: str,
    *,
    role: str,
    key: str,
    reason: str,
    options: Sequence[str | Mapping[str, Any]] = (),
    suggestion: str | None = None,
    blocking: bool = True,
    evidence: Evidence = (),
    on_behalf_of: str | None = None,
    reference: str | None = None,
) -> Script[views.Question]:
    """Ask the holders of a role. It returns at once; `question(id, timeout=…)` waits for the answer."""
    body = {"question": question, "role": role, "reason": reason, "options": options, "blocking": blocking}
    more = {"suggestion": suggestion, "on_behalf_of": on_behalf_of, "reference": reference}
    return _create(views.Question, "questions", key, body, evidence=evidence, **more)


def question(question_id: str, *, timeout: float | timedelta | None = 0) -> Script[views.Question]:
    """Get a question, waiting up to `timeout` seconds for it to end. None waits without limit."""
    found = yield from _wait(question_id, timeout, "approved", follow=False)
    if found.choices is None:
        raise SignoffError("wrong_kind", f"{question_id} is not a question.")
    return views.Question.of(found)


def answer(
    question_id: str, *, option: str | None = None, text: str | None = None
) -> Script[views.Acknowledged]:
    """Choose an option by its id, or retry, skip or cancel; or answer in words; or both."""
    return send_to(question_id, "/answer", {"option": option, "text": text}, "questions")


def notify(
    message: str, *, role: str, key: str, on_behalf_of: str | None = None, reference: str | None = None
) -> Script[views.Proposal]:
    """Tell the holders of a role how things stand. Nothing comes back."""
    body = {"message": message, "role": role}
    return _create(views.Proposal, "notices", key, body, on_behalf_of=on_behalf_of, reference=reference)


def find(key: str) -> Script[views.Proposal | None]:
    """What you proposed under this key, if anything."""
    page = yield from query(views.ProposalPage, "v1/proposals", key=check_key(key))
    return next(iter(page.items), None)


def get(proposal_id: str) -> Script[views.Proposal]:
    """Get the proposal's current state."""
    return query(views.Proposal, path_of(proposal_id))


def wait(
    proposal_id: str,
    *,
    timeout: float | timedelta | None = None,
    until: Literal["final", "approved"] = "final",
    questions: bool = False,
) -> Script[views.Proposal]:
    """Wait until it is final or `unknown`, following revisions. After `timeout` seconds, return it as it is.

    With `until="approved"`, stop as soon as it no longer waits for policy or people. With `questions`, also
    stop while an approver's question `needs_reply`. Once Signoff has answered, the wait outlasts its
    restarts and outages.
    """
    return _wait(proposal_id, timeout, until, follow=True, questions=questions)


def _wait(
    proposal_id: str, timeout: float | timedelta | None, until: str, *, follow: bool, questions: bool = False
) -> Script[views.Proposal]:
    timeout_seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    deadline = monotonic() + (float("inf") if timeout_seconds is None else timeout_seconds)
    found = yield from get(proposal_id)
    while (follow and found.superseded_by) or not (
        _is_reached(found, until) or (questions and found.needs_reply) or monotonic() >= deadline
    ):
        seconds = round(min(max(deadline - monotonic(), 0), _LONGEST_POLL_SECONDS), 3)
        path, params = path_of(found.superseded_by or found.id), {"wait": seconds, "until": until}
        params |= {"questions": "true"} if questions else {}
        try:
            found = yield from fetch(
                views.Proposal, HttpRequest("GET", path, params=params, slow_seconds=seconds)
            )
        except SignoffError as error:
            if error.code != "unavailable" or monotonic() >= deadline:
                raise
    return found


def _is_reached(proposal: views.Proposal, until: str) -> bool:
    if until == "approved":
        return proposal.status not in ("received", "pending")
    return has_outcome(proposal)


def has_outcome(proposal: views.Proposal) -> bool:
    """`unknown` is not final, but only an operator can end it, so callers stop waiting."""
    return proposal.final or proposal.status == "unknown" or proposal.held_for == "step_unknown"


def is_claimable(proposal: views.Proposal) -> bool:
    return proposal.status == "approved" and proposal.run_by == "requester"


def list_proposals(
    *, status: str | None = None, action: str | None = None, cursor: str | None = None, limit: int = 50
) -> Script[views.ProposalPage]:
    """A page of the proposals that you may read, newest first. Pass its `next_cursor` for the next."""
    return query(views.ProposalPage, "v1/proposals", status=status, action=action, cursor=cursor, limit=limit)


def events(proposal_id: str) -> Script[list[views.Event]]:
    """The audit trail, oldest first."""
    return (yield from query(views.EventList, path_of(proposal_id, "/events"))).items


def feed(*, cursor: str | None = None, limit: int = 100, wait: float = 0) -> Script[views.EventPage]:
    """The next events of all the proposals that you may read. Keep `next_cursor`, and pass it next time."""
    params = given(cursor=cursor, limit=limit, wait=wait)
    return fetch(views.EventPage, HttpRequest("GET", "v1/events", params=params, slow_seconds=wait))


def approve(
    proposal_id: str, *, digest: str | None, comment: str | None = None, grant_for: str | None = None
) -> Script[views.Acknowledged]:
    """Approve exactly what had this digest when you looked at it. `grant_for` takes up its `grant_offer`."""
    body = {"decision": "approve", "digest": digest, "comment": comment}
    return send_to(proposal_id, "/decisions", body | given(grant_for=grant_for))


def reject(proposal_id: str, *, digest: str | None, comment: str | None = None) -> Script[views.Acknowledged]:
    """Reject it. The requester gets the comment."""
    return send_to(proposal_id, "/decisions", {"decision": "reject", "digest": digest, "comment": comment})


def comment(proposal_id: str, text: str, *, needs_reply: bool = False) -> Script[views.Acknowledged]:
    """As an approver, remark, or with `needs_reply` ask the requester. As the requester, reply."""
    return send_to(proposal_id, "/comments", {"text": text, "needs_reply": needs_reply})


def retract(proposal_id: str, *, comment: str | None = None) -> Script[views.Acknowledged]:
    """Take your approval back, until the claim."""
    return send_to(proposal_id, "/retraction", {"comment": comment})


def revise(
    proposal_id: str, args: Args, *, digest: str | None, comment: str | None = None
) -> Script[views.Acknowledged]:
    """Replace all its arguments. Once `counted`, the answer is the new proposal."""
    return send_to(proposal_id, "/revisions", {"digest": digest, "args": plain(args), "comment": comment})


def withdraw(proposal_id: str, *, comment: str | None = None) -> Script[views.Acknowledged]:
    """Withdraw the proposal. Once that is `counted`, there will never be an effect."""
    return send_to(proposal_id, "/withdrawal", {"comment": comment})


def settle(proposal_id: str, *, applied: bool, comment: str) -> Script[views.Acknowledged]:
    """As an operator, end an `unknown`, having asked the provider."""
    return send_to(proposal_id, "/settlement", {"applied": applied, "comment": comment})


def claim(proposal_id: str) -> Script[views.Permit]:
    """Take the one permit to run an approved action yourself. If this raises, don't run it."""
    return fetch(
        views.Permit, HttpRequest("POST", path_of(proposal_id, "/claim"), slow_seconds=_CLAIM_SECONDS)
    )


def report(
    permit: views.Permit, outcome: ReportedOutcome, *, result: Any = None
) -> Script[views.Acknowledged]:
    """Say how the permitted run went. `failed` and `stale` mean that it certainly had no effect.

    `errored` means that it ran and ended with an error.
    """
    body = {"permit": permit.permit, "outcome": outcome, "result": coerce_result(result)}
    return send_to(permit.proposal_id, "/report", body)
