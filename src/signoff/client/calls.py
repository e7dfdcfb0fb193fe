"""Each call of the client, written once, with no I/O: it yields requests and pauses, and gets responses."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from signoff.model import views
from signoff.model.errors import SignoffError, check_key
from signoff.model.values import Json, JsonObject, exact, tame_result

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
V = TypeVar("V", bound=views.View)

_RETRY_PAUSES_SECONDS = (0.25, 0.5, 1.0)
_LONGEST_POLL_SECONDS = 20
_GATEWAY_TROUBLE = (502, 503, 504)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: Json = None
    params: JsonObject = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    slow_seconds: float = 0  # on top of the client's timeout


@dataclass(frozen=True)
class Run:
    """Call the user's function with this permit, and give back its value or its exception in a `Ran`."""

    permit: views.Permit


@dataclass(frozen=True)
class Ran:
    value: Any = None
    error: Exception | None = None


Script: TypeAlias = Generator[Request | Run | float, Any, T]
Args: TypeAlias = Mapping[str, Any] | BaseModel
Evidence: TypeAlias = Sequence[str | Mapping[str, Any]]


def _send(request: Request) -> Script[httpx.Response]:
    """Every request is safe to repeat, so one that found Signoff unavailable is, a few times."""
    for pause in (*_RETRY_PAUSES_SECONDS, None):
        answer = yield request
        if not isinstance(answer, SignoffError) and answer.is_success:
            return answer  # type: ignore[no-any-return]
        error = answer if isinstance(answer, SignoffError) else _error_in(answer)
        if error.code != "unavailable" or pause is None:
            break
        yield pause
    raise error


def _error_in(response: httpx.Response | None) -> SignoffError:
    try:
        problem = views.Problem.model_validate_json(response.content if response else b"")
    except ValidationError:
        status = response.status_code if response else 0
        code = "unavailable" if status in _GATEWAY_TROUBLE else "unexpected_response"
        return SignoffError(code, f"The server answered {status}, and not as Signoff does.")
    where = f" (Signoff at {response.url.netloc.decode()})" if response and problem.status == 401 else ""
    return SignoffError(
        problem.code, problem.detail + where, {found.field: found.message for found in problem.errors}
    )


def _as(view: type[V], response: httpx.Response) -> V:
    try:
        return view.model_validate_json(response.content)
    except ValidationError:
        raise _error_in(response) from None


def _ask(view: type[V], request: Request) -> Script[V]:
    return _as(view, (yield from _send(request)))


def _path(proposal_id: str, tail: str = "", under: str = "proposals") -> str:
    if not isinstance(proposal_id, str):
        raise TypeError(f"Pass the proposal's id, not a {type(proposal_id).__name__}.")
    if proposal_id.strip(".") == "":
        raise SignoffError("not_found", f"{proposal_id!r} is not a proposal's id.")
    return f"v1/{under}/{quote(proposal_id, safe='', errors='replace')}{tail}"


def _tell(
    proposal_id: str, route: str, body: JsonObject, under: str = "proposals"
) -> Script[views.Acknowledged]:
    response = yield from _send(Request("POST", _path(proposal_id, route, under), exact(body)))
    return views.Acknowledged(**dict(_as(views.Proposal, response)), counted=response.status_code != 202)


def _plain(args: Args) -> JsonObject:
    return (
        args.model_dump(mode="json", by_alias=True, round_trip=True)
        if isinstance(args, BaseModel)
        else dict(args)
    )


def _given(**values: object) -> JsonObject:
    return {name: value for name, value in values.items() if value is not None}


def _make(view: type[V], route: str, key: str, body: JsonObject, **optional: object) -> Script[V]:
    headers = {"Idempotency-Key": f'"{check_key(key)}"'}
    return _ask(view, Request("POST", f"v1/{route}", exact(body | _given(**optional)), headers=headers))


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
) -> Script[views.Proposal]:
    """Propose an action. `key` names the request for ever: sent again, it gives the same proposal."""
    body = {"action": action, "args": _plain(args), "reason": reason, "evidence": evidence}
    more = {"on_behalf_of": on_behalf_of, "confidence": confidence, "reference": reference}
    return _make(views.Proposal, "proposals", key, body, **more)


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
    calls = [{"action": action, "args": _plain(args)} for action, args in steps]
    more = {"on_behalf_of": on_behalf_of, "confidence": confidence, "reference": reference}
    return _make(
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
    return _make(views.Question, "questions", key, body, evidence=evidence, **more)


def question(question_id: str, *, timeout: float | timedelta | None = 0) -> Script[views.Question]:
    """The question as it stands, having waited up to `timeout` seconds for its end; None waits until then."""
    found = yield from wait(question_id, timeout=timeout)
    if found.kind != "question":
        raise SignoffError("wrong_kind", f"{question_id} is not a question.")
    return views.Question.of(found)


def answer(
    question_id: str, *, option: str | None = None, text: str | None = None
) -> Script[views.Acknowledged]:
    """Choose an option by its id, or retry, skip or cancel; or answer in words; or both."""
    return _tell(question_id, "/answer", {"option": option, "text": text}, "questions")


def notify(
    message: str, *, role: str, key: str, on_behalf_of: str | None = None, reference: str | None = None
) -> Script[views.Proposal]:
    """Tell the holders of a role how things stand. Nothing comes back."""
    body = {"message": message, "role": role}
    return _make(views.Proposal, "notices", key, body, on_behalf_of=on_behalf_of, reference=reference)


def find(key: str) -> Script[views.Proposal | None]:
    """What you proposed under this key, if anything."""
    page = yield from _ask(views.ProposalPage, Request("GET", "v1/proposals", params={"key": check_key(key)}))
    return next(iter(page.items), None)


def get(proposal_id: str) -> Script[views.Proposal]:
    """The proposal as it stands."""
    return _ask(views.Proposal, Request("GET", _path(proposal_id)))


def wait(
    proposal_id: str,
    *,
    timeout: float | timedelta | None = None,
    until: Literal["final", "approved"] = "final",
) -> Script[views.Proposal]:
    """Wait until it is final or `unknown`, following revisions. After `timeout` seconds, return it as it is.

    With `until="approved"`, stop as soon as it no longer waits for policy or people. Once Signoff has
    answered, the wait outlasts its restarts and outages.
    """
    patience = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    deadline = monotonic() + (float("inf") if patience is None else patience)
    found = yield from get(proposal_id)
    while found.superseded_by or not (_is_there(found, until) or monotonic() >= deadline):
        seconds = round(min(max(deadline - monotonic(), 0), _LONGEST_POLL_SECONDS), 3)
        path, params = _path(found.superseded_by or found.id), {"wait": seconds, "until": until}
        try:
            found = yield from _ask(views.Proposal, Request("GET", path, params=params, slow_seconds=seconds))
        except SignoffError as error:
            if error.code != "unavailable" or monotonic() >= deadline:
                raise
    return found


def _is_there(proposal: views.Proposal, until: str) -> bool:
    if until == "approved":
        return proposal.status not in ("received", "pending")
    return proposal.final or proposal.status == "unknown"


def list_proposals(
    *, status: str | None = None, action: str | None = None, cursor: str | None = None, limit: int = 50
) -> Script[views.ProposalPage]:
    """A page of the proposals that you may read, newest first. Pass its `next_cursor` for the next."""
    params = _given(status=status, action=action, cursor=cursor, limit=limit)
    return _ask(views.ProposalPage, Request("GET", "v1/proposals", params=params))


def events(proposal_id: str) -> Script[list[views.Event]]:
    """The audit trail, oldest first."""
    return (yield from _ask(views.EventList, Request("GET", _path(proposal_id, "/events")))).items


def feed(*, cursor: str | None = None, limit: int = 100, wait: float = 0) -> Script[views.EventPage]:
    """The next events of all the proposals that you may read. Keep `next_cursor`, and pass it next time."""
    params = _given(cursor=cursor, limit=limit, wait=wait)
    return _ask(views.EventPage, Request("GET", "v1/events", params=params, slow_seconds=wait))


def approve(
    proposal_id: str, *, digest: str | None, comment: str | None = None
) -> Script[views.Acknowledged]:
    """Approve exactly what had this digest when you looked at it."""
    return _tell(proposal_id, "/decisions", {"decision": "approve", "digest": digest, "comment": comment})


def reject(proposal_id: str, *, digest: str | None, comment: str | None = None) -> Script[views.Acknowledged]:
    """Reject it. The requester gets the comment."""
    return _tell(proposal_id, "/decisions", {"decision": "reject", "digest": digest, "comment": comment})


def revise(
    proposal_id: str, args: Args, *, digest: str | None, comment: str | None = None
) -> Script[views.Acknowledged]:
    """Replace all its arguments. Once `counted`, the answer is the new proposal."""
    return _tell(proposal_id, "/revisions", {"digest": digest, "args": _plain(args), "comment": comment})


def withdraw(proposal_id: str, *, comment: str | None = None) -> Script[views.Acknowledged]:
    """Take it back. Once `counted`, there will never be an effect."""
    return _tell(proposal_id, "/withdrawal", {"comment": comment})


def settle(proposal_id: str, *, applied: bool, comment: str) -> Script[views.Acknowledged]:
    """As an operator, end an `unknown`, having asked the provider."""
    return _tell(proposal_id, "/settlement", {"applied": applied, "comment": comment})


def claim(proposal_id: str) -> Script[views.Permit]:
    """Take the one permit to run an approved action yourself. If this raises, don't run it."""
    return _ask(views.Permit, Request("POST", _path(proposal_id, "/claim"), slow_seconds=30))


def report(
    permit: views.Permit, outcome: Literal["succeeded", "failed", "unknown"], *, result: Any = None
) -> Script[views.Acknowledged]:
    """Say how the permitted run went. `failed` means that it certainly had no effect."""
    body = {"permit": permit.permit, "outcome": outcome, "result": tame_result(result)}
    return _tell(permit.proposal_id, "/report", body)


def pauses() -> Script[list[views.Pause]]:
    """The pauses in force."""
    return (yield from _ask(views.PauseList, Request("GET", "v1/pauses"))).items


def pause(
    *, action: str | None = None, requester: str | None = None, reason: str | None = None
) -> Script[list[views.Pause]]:
    """As an operator, hold all effects, or those of an action or a requester. Returns the pauses in force."""
    body = exact(_given(action=action, requester=requester, reason=reason))
    return (yield from _ask(views.PauseList, Request("POST", "v1/pauses", body))).items


def resume(*, action: str | None = None, requester: str | None = None) -> Script[list[views.Pause]]:
    """Lift the pause that has exactly this scope. Returns those that remain."""
    request = Request("DELETE", "v1/pauses", params=_given(action=action, requester=requester))
    return (yield from _ask(views.PauseList, request)).items
