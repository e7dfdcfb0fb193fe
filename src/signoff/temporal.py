"""The Temporal door: envelopes for the plain Temporal client, and a wait for other workflows."""

import asyncio
import json
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutType

with workflow.unsafe.imports_passed_through():
    from signoff.encryption import encrypting
    from signoff.model.envelope import TEMPORAL_DOOR, MessageKind, SigningKey
    from signoff.model.errors import HTTP_STATUS, check_key
    from signoff.model.hooks import ReportedOutcome
    from signoff.model.state import proposal_id as _proposal_id
    from signoff.model.values import check_size, coerce_result, exact, fingerprint, jsonable
    from signoff.model.views import Permit
    from signoff.workflows import wire
    from signoff.workflows.wire import Outcome

__all__ = ["Outcome", "Signer", "await_outcome", "encrypting"]

_TAKEN_WITHIN = timedelta(seconds=15)
_CLAIM_HOLDS = timedelta(seconds=30)
_ANSWERED_WITHIN = timedelta(seconds=60)
_PASSING = ("held", "unavailable", "rate_limited")


class Signer:
    """Signs envelopes for one person or service, whose public key is in the directory.

    Use it outside workflow code: it reads the clock and makes random ids.
    """

    def __init__(self, name: str, private_key: bytes, *, deployment: str = "default") -> None:
        self._name, self._key, self._deployment = name, SigningKey.from_pem(private_key), deployment

    def propose(
        self,
        action: str,
        args: Mapping[str, Any],
        *,
        key: str,
        reason: str,
        evidence: Sequence[str | Mapping[str, Any]] = (),
        on_behalf_of: str | None = None,
        confidence: float | None = None,
        reference: str | None = None,
        doubt: str | None = None,
        alternatives: Sequence[str | Mapping[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """The start argument of `signoff.proposal`. Its `proposal_id` must be the workflow id."""
        body = {"idempotency_key": check_key(key), "action": action, "args": dict(args), "reason": reason}
        extras: dict[str, Any] = {
            "evidence": evidence,
            "on_behalf_of": on_behalf_of,
            "confidence": confidence,
        }
        extras |= {"reference": reference, "doubt": doubt, "alternatives": alternatives}
        return self._seal("propose", _proposal_id(self._deployment, self._name, key), None, body | extras)

    def approve(
        self, proposal_id: str, *, digest: str, comment: str | None = None, grant_for: str | None = None
    ) -> dict[str, Any]:
        body = {"decision": "approve", "comment": comment} | ({"grant_for": grant_for} if grant_for else {})
        return self._seal("decide", proposal_id, digest, body)

    def reject(self, proposal_id: str, *, digest: str, comment: str | None = None) -> dict[str, Any]:
        return self._seal("decide", proposal_id, digest, {"decision": "reject", "comment": comment})

    def answer(
        self, question_id: str, *, digest: str, option: str | None = None, text: str | None = None
    ) -> dict[str, Any]:
        return self._seal("answer", question_id, digest, {"option": option, "text": text})

    def revise(
        self, proposal_id: str, args: Mapping[str, Any], *, digest: str | None, comment: str | None = None
    ) -> dict[str, Any]:
        return self._seal("revise", proposal_id, digest, {"args": dict(args), "comment": comment})

    def withdraw(self, proposal_id: str, *, comment: str | None = None) -> dict[str, Any]:
        return self._seal("withdraw", proposal_id, None, {"comment": comment})

    def retract(self, proposal_id: str, *, comment: str | None = None) -> dict[str, Any]:
        return self._seal("retract", proposal_id, None, {"comment": comment})

    def comment(self, proposal_id: str, text: str, *, needs_reply: bool = False) -> dict[str, Any]:
        return self._seal("comment", proposal_id, None, {"text": text, "needs_reply": needs_reply})

    def settle(self, proposal_id: str, *, applied: bool, comment: str) -> dict[str, Any]:
        return self._seal("settle", proposal_id, None, {"applied": applied, "comment": comment})

    async def claim(self, client: Client, proposal_id: str, *, task_queue: str = "signoff") -> Permit:
        """In an activity: take the one permit to run an approved action. If this raises, don't run it.

        A refusal is an `ApplicationError` with its code as the `type`. It is retryable only if it may pass.
        """
        secret, valid_until = secrets.token_urlsafe(24), datetime.now(UTC) + _CLAIM_HOLDS
        body = {"permit_hash": fingerprint(secret), "valid_until": valid_until.isoformat()}
        counted = await _send(client, self._seal("claim", proposal_id, None, body), task_queue)
        if counted.permit is None:
            raise ApplicationError(counted.outcome.explanation, type="not_approved", non_retryable=True)
        return Permit.model_validate_json(counted.permit).model_copy(update={"permit": secret})

    async def report(
        self,
        client: Client,
        permit: Permit,
        outcome: ReportedOutcome,
        *,
        result: Any = None,
        task_queue: str = "signoff",
    ) -> Outcome:
        """Say how the permitted run went. While Signoff is down this waits, since nobody else knows."""
        body = {"permit": permit.permit, "outcome": outcome, "result": coerce_result(jsonable(result))}
        envelope = self._seal("report", permit.proposal_id, None, body)
        while True:
            try:
                return (await _send(client, envelope, task_queue)).outcome
            except ApplicationError as error:
                if error.non_retryable:
                    raise
            await asyncio.sleep(1)

    def _seal(
        self, kind: MessageKind, proposal_id: str, digest: str | None, body: Mapping[str, Any]
    ) -> dict[str, Any]:
        content = exact(body)
        check_size(content)
        return self._key.seal(
            kind,
            content,
            deployment=self._deployment,
            proposal_id=proposal_id,
            digest=digest,
            actor=self._name,
            door=TEMPORAL_DOOR,
            now=datetime.now(UTC),
        ).model_dump()


async def _send(client: Client, envelope: Mapping[str, Any], task_queue: str) -> wire.Counted:
    try:
        counted: wire.Counted = await client.execute_workflow(
            wire.SEND,
            json.dumps(envelope).encode(),
            id=f"{wire.SEND}/{envelope['message_id']}",
            task_queue=task_queue,
            result_type=wire.Counted,
            execution_timeout=_ANSWERED_WITHIN,
        )
    except WorkflowFailureError as error:
        cause = getattr(error.cause, "cause", None)
        if isinstance(cause, ApplicationError) and cause.type in HTTP_STATUS:
            raise ApplicationError(
                cause.message, type=cause.type, non_retryable=cause.type not in _PASSING
            ) from None
        raise ApplicationError(
            f"No Signoff answered on the task queue {task_queue!r}.", type="unavailable"
        ) from error
    return counted


async def await_outcome(
    proposal: str | Mapping[str, Any],
    *,
    task_queue: str = "signoff",
    until: Literal["final", "approved"] = "final",
) -> Outcome:
    """In a workflow: wait until a proposal, or its last revision, is final.

    With `until="approved"`, stop as soon as it no longer waits for policy or people.

    `proposal` is an id, or an envelope from `Signer.propose`, which is then submitted first. A refused
    envelope raises `ActivityError`, whose cause has the refusal's code as its `type`. If no Signoff has
    ever served `task_queue` in this namespace, it raises `ApplicationError` of the type `not_served`.
    """
    name = {"final": wire.AWAIT_OUTCOME, "approved": wire.AWAIT_APPROVAL}[until]
    if isinstance(proposal, str):
        args: list[object] = [proposal, b""]
    else:
        args = [proposal["proposal_id"], json.dumps(dict(proposal)).encode()]
    try:
        return await _wait(name, args, task_queue, _TAKEN_WITHIN)
    except ActivityError as error:
        if getattr(error.cause, "type", None) is not TimeoutType.SCHEDULE_TO_START:
            raise
    try:
        await workflow.get_external_workflow_handle(f"{wire.MARKER}.{task_queue}").signal(wire.PROBE)
    except ApplicationError:
        raise ApplicationError(
            f"No Signoff serves the task queue {task_queue!r} in the namespace {workflow.info().namespace!r}."
            " Run this workflow in Signoff's namespace and name its task queue, or use the HTTP API.",
            type="not_served",
            non_retryable=True,
        ) from None
    return await _wait(name, args, task_queue, None)  # its workers are only down


async def _wait(name: str, args: list[object], task_queue: str, taken_within: timedelta | None) -> Outcome:
    outcome: Outcome = await workflow.execute_activity(
        name,
        args=args,
        result_type=Outcome,
        task_queue=task_queue,
        schedule_to_start_timeout=taken_within,
        start_to_close_timeout=timedelta(seconds=20),
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
    )
    return outcome
