"""The Temporal door: envelopes for the plain Temporal client, and a wait for other workflows."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutType

with workflow.unsafe.imports_passed_through():
    from signoff.encryption import encrypting
    from signoff.model.envelope import TEMPORAL_DOOR, MessageKind, SigningKey
    from signoff.model.errors import check_key
    from signoff.model.state import proposal_id as _proposal_id
    from signoff.model.values import check_size, exact
    from signoff.workflows import wire
    from signoff.workflows.wire import Outcome

__all__ = ["Outcome", "Signer", "await_outcome", "encrypting"]

_TAKEN_WITHIN = timedelta(seconds=15)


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


async def await_outcome(proposal: str | Mapping[str, Any], *, task_queue: str = "signoff") -> Outcome:
    """In a workflow: wait until a proposal, or its last revision, is final.

    `proposal` is an id, or an envelope from `Signer.propose`, which is then submitted first. A refused
    envelope raises `ActivityError`, whose cause has the refusal's code as its `type`. If no Signoff has
    ever served `task_queue` in this namespace, it raises `ApplicationError` of the type `not_served`.
    """
    if isinstance(proposal, str):
        args: list[object] = [proposal, b""]
    else:
        args = [proposal["proposal_id"], json.dumps(dict(proposal)).encode()]
    try:
        return await _wait(args, task_queue, _TAKEN_WITHIN)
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
    return await _wait(args, task_queue, None)  # its workers are only down


async def _wait(args: list[object], task_queue: str, taken_within: timedelta | None) -> Outcome:
    outcome: Outcome = await workflow.execute_activity(
        wire.AWAIT_OUTCOME,
        args=args,
        result_type=Outcome,
        task_queue=task_queue,
        schedule_to_start_timeout=taken_within,
        start_to_close_timeout=timedelta(seconds=20),
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
    )
    return outcome
