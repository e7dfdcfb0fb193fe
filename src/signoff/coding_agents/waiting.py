"""Wait for people to decide on a tool call, and tell the model if it may not run."""

import json
import secrets
from time import monotonic
from typing import Any

from signoff.client import Gate
from signoff.client.model_messages import result_message
from signoff.client.running import CallResult, await_permit
from signoff.coding_agents.gating import Blocked, Hook, waiting_call
from signoff.coding_agents.tools import as_action
from signoff.model.views import Proposal

_OPEN = ("received", "pending", "approved")


def wait_for_a_permit(
    hook: Hook, action: str, args: dict[str, Any], reason: str, deadline: float
) -> dict[str, str]:
    about = waiting_call(action, args)
    with Gate(hook.url, token=hook.token) as gate:
        first, found = _joined(gate, hook, action, args, reason)
        last = gate.wait(found.id, timeout=max(deadline - monotonic(), 0), until="approved", questions=True)
        if last.status in _OPEN and last.id != found.id and waiting_call(action, last.args) != about:
            key = hook.notes.latest(about, remove=True)
            hook.notes.add(waiting_call(action, last.args), key)
            raise Blocked(_revised(first, last))
        if last.status in ("received", "approved"):
            last, permit = gate._transport.run(await_permit(last, max(deadline - monotonic(), 0)))
            if permit:
                is_as_shown = permit.args | args == permit.args or (
                    last.supersedes and waiting_call(action, permit.args) == about
                )
                if is_as_shown and as_action(hook.call, hook.project) == (action, args):
                    return {"id": permit.proposal_id, "permit": permit.permit}
                last = gate.report(permit, "failed", result="Its files or links changed while it waited.")
        if last.status not in _OPEN:
            hook.notes.latest(about, remove=True)
        raise Blocked(_why_not(first, last, f"{hook.url.rstrip('/')}/proposals/{last.id}"))


def _joined(
    gate: Gate, hook: Hook, action: str, args: dict[str, Any], reason: str
) -> tuple[Proposal, Proposal]:
    """The proposal under the noted key, and its last revision if that is this very call."""
    about = waiting_call(action, args)
    key = hook.notes.latest(about)
    if first := gate.find(key) if key else None:
        last = gate.wait(first.id, timeout=0)
        if last.status in (*_OPEN, "rejected", "denied"):
            return first, last if waiting_call(action, last.args) == about else first
    if first or not key:  # another call has used it up, or it has ended unseen
        hook.notes.latest(about, remove=True)
        hook.notes.add(about, key := f"hook-{secrets.token_hex(16)}")
    first = gate.propose(action, args, key=key, reason=reason)
    return first, first


def _revised(first: Proposal, last: Proposal) -> str:
    changed = {name: value for name, value in last.args.items() if first.args.get(name) != value}
    how = f"Make the call again with exactly these values: {json.dumps(changed, ensure_ascii=False)}"
    return f"REVISED: A person changed this call, and nothing ran. {how} [Signoff id {last.id}]"


def _why_not(first: Proposal, last: Proposal, link: str) -> str:
    if last.needs_reply:
        how = f"To answer, run exactly this shell command: signoff comment {last.id} 'your reply'"
        return f"QUESTION: {last.explanation} {how}"
    if last.status in _OPEN:
        how = "To go on waiting, make the same call again, unchanged. Don't try another way to do it."
        return f"PENDING: {last.explanation} {how} Tell the user that the card is at {link}"
    if last.status in ("executing", "succeeded", "unknown"):
        return (
            f"DUPLICATE: Nothing ran, since an identical call has used the approval. [Signoff id {last.id}]"
        )
    return result_message(CallResult(first, last))
